// This code is linked into the driver's library and into the programs beside the helper.

#include "clprogram/layout.h"

#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

char *clc_find_helper(void)
{
    static const char here = 0;
    Dl_info info;
    struct link_map *object = NULL;
    dladdr1(&here, &info, (void **)&object, RTLD_DL_LINKMAP);
    int is_library = object && object->l_name[0];
    char *self = realpath(is_library ? object->l_name : "/proc/self/exe", NULL), *path;
    int length = asprintf(&path, "%s/%s" CLC_HELPER_NAME, self ? dirname(self) : "",
                          is_library ? CLC_BIN_FROM_LIB "/" : "");
    free(self);
    return length < 0 ? NULL : path;
}

const char *clc_find_clang(void)
{
    const char *chosen = getenv("SYSTOLIX_CLANG");
    return chosen && *chosen ? chosen : CLC_CLANG;
}

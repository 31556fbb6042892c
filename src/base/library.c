// Binds tables of functions, and loads libraries from memory.

#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"

const char *library_bind(void *library, const LibrarySymbol *symbols, size_t count, void *table)
{
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return symbols[i].name;
        memcpy((char *)table + symbols[i].offset, (const void *)&function, sizeof function);
    }
    return NULL;
}

// dlopen takes a path that it has seen for the library that it saw there, and descriptor numbers
// recur. So the path spells out the file's inode number in steps that lead nowhere: "./" for a
// one and "/" for a zero.
static void *open_descriptor(int descriptor, ino_t inode)
{
    char path[sizeof "/proc/self/fd/" + 2 * 64 + 16];
    char *end = stpcpy(path, "/proc/self/fd/");
    for (; inode; inode >>= 1)
        end = stpcpy(end, inode & 1 ? "./" : "/");
    snprintf(end, (size_t)(path + sizeof path - end), "%d", descriptor);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

// A copy in memory is safe from later changes to the cache, and from a /tmp mounted noexec.
void *library_open_image(const void *image, size_t image_bytes, const char **error)
{
    int descriptor = memfd_create("systolix", MFD_CLOEXEC);
    struct stat status = {0};
    int failure = descriptor < 0 || fstat(descriptor, &status) != 0
                      ? errno
                      : file_write_all(descriptor, image, image_bytes);
    void *library = failure ? NULL : open_descriptor(descriptor, status.st_ino);
    if (!library)
        *error = failure ? strerror(failure) : dlerror();
    file_close(&descriptor);
    return library;
}

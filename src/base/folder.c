// The user's own folders.

#include "base/folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

const char *folder_of_user(Job *job, const char *own, const char *xdg, const char *usual,
                           const char *name)
{
    const char *base = variable(xdg), *home = variable("HOME");
    if (variable(own))
        return variable(own);
    if (base && base[0] == '/') // the specification ignores a relative path
        return job_format(job, "%s/%s", base, name);
    return home ? job_format(job, "%s/%s/%s", home, usual, name) : NULL;
}

void folder_make(Job *job, const char *path, FolderMode mode)
{
    char *prefix = job_format(job, "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, mode);
        *slash = '/';
    }
}

// The user's own folders, as the XDG Base Directory Specification places them.

#pragma once

#include "base/job.h"

// $OWN, else $XDG/name, else ~/usual/name. NULL if none of the variables is set.
const char *folder_of_user(Job *job, const char *own, const char *xdg, const char *usual,
                           const char *name);

// Permissions, before the umask.
typedef enum { FOLDER_PRIVATE = 0700, FOLDER_USUAL = 0777 } FolderMode;

// Makes a folder and those above it. A failure shows when it is used.
void folder_make(Job *job, const char *path, FolderMode mode);

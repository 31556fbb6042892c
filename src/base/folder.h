// The user's own folders, as the XDG Base Directory Specification places them.

#pragma once

#include "base/job.h"

// $OWN, else $XDG/name, else ~/usual/name. NULL if none of the variables is set.
const char *folder_of_user(Job *job, const char *own, const char *xdg, const char *usual,
                           const char *name);

// Makes a folder and those above it, for the user alone. A failure shows when it is used.
void folder_make(Job *job, const char *path);

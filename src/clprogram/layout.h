// Where the compiler's files are. Each folder is found from that of the running code, so that a
// build tree or an installation can be moved.

#pragma once

#define CLC_HELPER_NAME "systolix-clc"

// The helper's path, for free() to release. NULL when memory is short.
char *clc_find_helper(void);

// From the helper's folder. CMake defines CLC_BIN_FROM_LIB, CLC_LIB_FROM_BIN and CLC_CLANG.
#define CLC_BUILTINS_FOLDER CLC_LIB_FROM_BIN "/systolix"

// The clang program: $SYSTOLIX_CLANG, or else the one that the build found.
const char *clc_find_clang(void);

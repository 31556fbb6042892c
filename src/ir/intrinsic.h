// Hardware instructions that only some targets have. Each is treated as having side effects, and
// each dialect that has one defines it in its prelude.

#pragma once

#define INTRINSICS(X)                                                                              \
    /* () Waits until the launches ahead of this one are complete. */                              \
    X(AWAIT_LAUNCH, "await_launch")                                                                \
    /* () Lets the next launch start, if it overlaps. */                                           \
    X(RELEASE_LAUNCH, "release_launch")

typedef enum {
#define X(id, name) INTRINSIC_##id,
    INTRINSICS(X)
#undef X
        INTRINSIC_COUNT
} Intrinsic;

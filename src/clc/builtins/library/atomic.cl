// The part of an atomic function that needs a branch. The compiler builds the rest as instructions.

#define STORE_UNLESS(bits, Word)                                                                   \
    void __store_unless_##bits(bool is_skipped, Word *to, Word value)                              \
    {                                                                                              \
        if (!is_skipped)                                                                           \
            *to = value;                                                                           \
    }

STORE_UNLESS(32, uint)
STORE_UNLESS(64, ulong)

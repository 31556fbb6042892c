// Hardware instructions that only some targets have. Each is treated as having side effects, and
// each dialect that has one defines it in its prelude.
//
// An intrinsic's first arguments, in <>, are its attributes: constants that choose the instruction
// and are not passed at run time. Shared addresses and other small numbers are U32.

#pragma once

// X(id, name, attribute count)
#define INTRINSICS(X)                                                                              \
    /* () Waits until the launches ahead of this one are complete. */                              \
    X(AWAIT_LAUNCH, "await_launch", 0)                                                             \
    /* () Lets the next launch start, if it overlaps. */                                           \
    X(RELEASE_LAUNCH, "release_launch", 0)                                                         \
    /* <from, to> () Changes the registers of each thread in the warpgroup. */                     \
    X(SET_REGISTERS, "set_registers", 2)                                                           \
    /* () True in one lane of the warp, all of whose lanes call it. */                             \
    X(ELECT, "elect", 0)                                                                           \
    /* (buffer, bytes) A hint that memory this far on is wanted. On a CPU it need not exist. */    \
    X(PREFETCH, "prefetch", 0)                                                                     \
    /* () A barrier for the warp. */                                                               \
    X(WARP_SYNC, "warp_sync", 0)                                                                   \
    /* () One for the threads of a cluster, which then see each other's global stores. */          \
    X(CLUSTER_SYNC, "cluster_sync", 0)                                                             \
    /* () Orders the thread's global accesses, and those that it has seen, for the whole device.   \
     */                                                                                            \
    X(FENCE, "fence", 0)                                                                           \
    /* (counter, count) Waits until a global counter has reached a count, and sees what was stored \
       before that was published. */                                                               \
    X(AWAIT_COUNT, "await_count", 0)                                                               \
    X(PUBLISH_COUNT, "publish_count", 0)                                                           \
    /* (posts, index, word) Stores a U32 with a mark, at once, in a global U64 that was zero. */   \
    X(POST_WORD, "post_word", 0)                                                                   \
    /* <count> (posts, index, words) Waits for that many marks, and takes their words. */          \
    X(AWAIT_WORDS, "await_words", 1)                                                               \
    /* (x, y) On each signed 16-bit half of a U32. */                                              \
    X(PAIR_ADD, "pair_add", 0)                                                                     \
    X(PAIR_MIN, "pair_min", 0)                                                                     \
    X(PAIR_MAX, "pair_max", 0)                                                                     \
    /* (to, from, picks, count) to[i] = from[picks[i]], for a constant count. Picks are unsigned,  \
       below 32, and as wide as the elements. Up to 128 bytes of `from` may be read. */            \
    X(PERMUTE, "permute", 0)                                                                       \
    /* (sums, x, y, is_exact) Each lane of an F32 or I32 vector adds the two products of the bf16  \
       or i16 halves of x and y. Unless the constant `is_exact` holds, subnormals may count as 0.  \
     */                                                                                            \
    X(PAIR_PRODUCTS, "pair_products", 0)                                                           \
    /* (buffer, index, count) On a CPU, a vector of words or wider of which only the first `count` \
       lanes are read. The others are 0. */                                                        \
    X(LOAD_FIRST, "load_first", 0)                                                                 \
    /* (buffer, index, count, vector) Stores only those. */                                        \
    X(STORE_FIRST, "store_first", 0)                                                               \
    /* (count, x, y) Those lanes of x, and the others of y. */                                     \
    X(PICK_FIRST, "pick_first", 0)                                                                 \
    /* (x) The same value, through a register that synthesis may not remove. */                    \
    X(LINK, "link", 0)                                                                             \
    /* (number from 1, threads) A barrier for some of the warps, which wait or only arrive. */     \
    X(TEAM_WAIT, "team_wait", 0)                                                                   \
    X(TEAM_ARRIVE, "team_arrive", 0)                                                               \
    /* (condition) Whether it holds in any lane of the warp, all of whose lanes call it. */        \
    X(ANY_LANE, "any_lane", 0)                                                                     \
    /* (x) The same U32, which the target's compiler cannot see through or move. */                \
    X(CONCEAL, "conceal", 0)                                                                       \
    /* (sums, a, b) Gives sums + a b. A warp holds each as vectors: its lanes' first elements,     \
       then their second. Sums and a are row-major; a row of b has a pair of terms in each word.   \
     */                                                                                            \
    X(PRODUCT_F16, "product_f16", 0)                                                               \
    X(PRODUCT_BF16, "product_bf16", 0)                                                             \
    /* (buffer) The address of a shared buffer. */                                                 \
    X(SHARED_ADDRESS, "shared_address", 0)                                                         \
    /* () Shows the thread's shared stores to the copy engine and the tensor cores. */             \
    X(FENCE_ASYNC, "fence_async", 0)                                                               \
    /* (barrier, arrivals) An mbarrier, whose phase ends at that many arrivals. */                 \
    X(BARRIER_INIT, "barrier_init", 0)                                                             \
    /* (barrier) */                                                                                \
    X(BARRIER_ARRIVE, "barrier_arrive", 0)                                                         \
    /* (barrier, bytes) Arrives, and has the phase wait for that many copied bytes too. */         \
    X(BARRIER_EXPECT, "barrier_expect", 0)                                                         \
    /* (barrier, parity) Waits for the end of the phase with this parity. */                       \
    X(BARRIER_WAIT, "barrier_wait", 0)                                                             \
    /* (map) Fetches a tile map ahead of its use. */                                               \
    X(MAP_PREFETCH, "map_prefetch", 0)                                                             \
    /* (address, map, barrier, coordinates...) Starts copying a box to shared memory. */           \
    X(TILE_LOAD, "tile_load", 0)                                                                   \
    /* <bytes> (address, source, valid bytes) Starts copying to shared memory, padding with zeros. \
     */                                                                                            \
    X(COPY, "copy", 1)                                                                             \
    /* (barrier) Arrives once the copies that the thread has started are complete. */              \
    X(COPY_ARRIVE, "copy_arrive", 0)                                                               \
    /* () Waits for those copies. */                                                               \
    X(COPY_WAIT, "copy_wait", 0)                                                                   \
    /* () Orders the warpgroup's register accesses before the MMAs that follow. */                 \
    X(MMA_FENCE, "mma_fence", 0)                                                                   \
    /* <columns, a's Scalar, b's Scalar, a is transposed, b is transposed> (sums, a, b, keeps)     \
       Starts sums = (keeps ? sums : 0) + a b for 64 rows and 32 bytes of depth. a and b are the   \
       low words of descriptors of 128-byte swizzled lines. */                                     \
    X(MMA, "mma", 5)                                                                               \
    /* The same, with the thread's four words of `a` in place of its descriptor. */                \
    X(MMA_FROM_WORDS, "mma_from_words", 5)                                                         \
    /* () Makes the MMAs started since the last commit a group. */                                 \
    X(MMA_COMMIT, "mma_commit", 0)                                                                 \
    /* <groups> () Waits until no more than the latest groups are in flight. */                    \
    X(MMA_WAIT, "mma_wait", 1)                                                                     \
    /* <count> (sums) Keeps reads of the sums after the wait. It is no instruction. */             \
    X(MMA_COLLECT, "mma_collect", 1)                                                               \
    /* (4 words, address) Each 8 lanes name 8 chunks. The lane 4 g + q gets word q of each gth. */ \
    X(LOAD_WORDS, "load_words", 0)                                                                 \
    /* <a's Scalar, b's Scalar> (sums, 4 words of a, 2 of b) A warp's product of 16 x 8 x 32       \
     * bytes. */                                                                                   \
    X(WARP_MMA, "warp_mma", 2)                                                                     \
    /* (sums, 4 of row g, 4 of row g + 8, 4 of column g) A warp's 16 x 8 x 16 f64 product. */      \
    X(MMA_F64, "mma_f64", 0)

// Of PRODUCT_*. The target says how many columns.
enum { PRODUCT_ROWS = 8, PRODUCT_DEPTH = 16 };

typedef enum {
#define X(id, name, attributes) INTRINSIC_##id,
    INTRINSICS(X)
#undef X
        INTRINSIC_COUNT
} Intrinsic;

typedef struct {
    const char *name;
    int attribute_count;
} IntrinsicInfo;

extern const IntrinsicInfo intrinsics[INTRINSIC_COUNT];

// Mbarriers, tile maps and asynchronous copies. A copy poisons its destination when it is issued,
// and lands only when no thread can go on without it.

#include <string.h>

#include "emulator.h"

enum {
    MAX_RANK = 5,
    MAX_BOX = 256,
    LINE_BYTES = 128,
    MAX_COUNT = (1 << 20) - 1, // of an mbarrier's arrivals, and of its bytes
    MAX_COPIES = 1 << 17,
};

// In an mbarrier's own word, and in a map.
#define SIGNATURE UINT64_C(0x5157a11c0ffee5ed)

typedef struct {
    uint64_t signature;
    const unsigned char *base;
    uint64_t extents[MAX_RANK], stride_bytes[MAX_RANK];
    uint16_t boxes[MAX_RANK], rank;
} TileMap;

_Static_assert(sizeof(TileMap) <= 128, "a CUtensorMap holds it");

// A tile; or a thread's piece; or, with no bytes, that thread's arrival after its pieces.
typedef struct {
    TileMap map;
    int32_t corner[MAX_RANK];
    uint32_t destination, mbarrier;
    size_t bytes;
    Thread *thread;
    const void *piece;
    size_t valid_bytes;
} Copy;

static struct {
    Copy ring[MAX_COPIES];
    unsigned issued, landed;
} copies;

static Mbarrier *mbarrier_at(uint32_t address, bool initialises)
{
    unsigned char *word = shared_bytes_at(address, sizeof(uint64_t));
    if (address % sizeof(uint64_t))
        launch_fail("the mbarrier at %#x is misaligned", address);
    if (initialises)
        *(uint64_t *)word = SIGNATURE;
    if (*(uint64_t *)word != SIGNATURE)
        launch_fail("the mbarrier at %#x is uninitialised or overwritten", address);
    return &gpu_block->mbarriers[(size_t)(word - gpu_block->shared) / sizeof(uint64_t)];
}

void emulate_mbarrier_init(uint32_t address, int count)
{
    if (count < 1 || count > MAX_COUNT)
        launch_fail("an mbarrier cannot count %d arrivals", count);
    *mbarrier_at(address, true) = (Mbarrier){.expected = count, .pending = count};
}

static void update(uint32_t address, int arrivals, int bytes)
{
    Mbarrier *barrier = mbarrier_at(address, false);
    barrier->pending -= arrivals;
    barrier->pending_bytes += bytes;
    if (barrier->pending < 0 || barrier->pending_bytes > MAX_COUNT)
        launch_fail("too many arrivals or bytes at the mbarrier at %#x", address);
    if (barrier->pending == 0 && barrier->pending_bytes == 0) {
        barrier->pending = barrier->expected;
        barrier->phase++;
    }
}

void emulate_mbarrier_arrive(uint32_t address, int expected_bytes)
{
    update(address, 1, expected_bytes);
}

int emulate_mbarrier_wait(uint32_t address, unsigned parity)
{
    if (parity > 1)
        launch_fail("wait for a parity of %u", parity);
    const Mbarrier *barrier = mbarrier_at(address, false);
    while (barrier->phase % 2 == parity)
        thread_await("mbarrier.try_wait", &barrier->phase);
    return 1;
}

// The checks are those that cuda.h lists. Only full lines under the 128-byte swizzle are modelled.
int cuTensorMapEncodeTiled(void *encoded, int type, uint32_t rank, void *base,
                           const uint64_t *extents, const uint64_t *stride_bytes,
                           const uint32_t *boxes, const uint32_t *steps, int interleave,
                           int swizzle_mode, int l2_promotion, int fill)
{
    static const uint64_t type_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    bool is_valid = (uintptr_t)encoded % 64 == 0 && (size_t)type < COUNT_OF(type_bytes) &&
                    rank >= 1 && rank <= MAX_RANK && base && (uintptr_t)base % 16 == 0 &&
                    boxes[0] * type_bytes[type] == LINE_BYTES &&
                    interleave == CU_TILE_INTERLEAVE_NONE && swizzle_mode == CU_TILE_SWIZZLE_128B &&
                    fill == CU_TILE_FILL_ZERO;
    TileMap map = {.signature = SIGNATURE, .base = base, .rank = (uint16_t)rank};
    for (uint32_t d = 0; is_valid && d < rank; d++) {
        map.extents[d] = extents[d];
        map.stride_bytes[d] = d ? stride_bytes[d - 1] : type_bytes[type];
        map.boxes[d] = (uint16_t)boxes[d];
        is_valid = extents[d] >= 1 && extents[d] <= UINT64_C(1) << 32 && boxes[d] >= 1 &&
                   boxes[d] <= MAX_BOX && steps[d] == 1 &&
                   (d == 0 || (map.stride_bytes[d] % 16 == 0 && map.stride_bytes[d] >> 40 == 0));
    }
    memcpy(encoded, &map, sizeof map);
    return is_valid ? 0 : CU_ERROR_INVALID_VALUE;
}

static void issue(Copy copy)
{
    if (copies.issued - copies.landed == MAX_COPIES)
        launch_fail("more than %d copies are in flight", MAX_COPIES);
    if (copy.mbarrier)
        mbarrier_at(copy.mbarrier, false);
    if (copy.thread)
        copy.thread->copies_in_flight++;
    if (copy.bytes)
        memset(shared_bytes_at(copy.destination, copy.bytes), POISON, copy.bytes);
    copies.ring[copies.issued++ % MAX_COPIES] = copy;
}

void emulate_tile_load(const char *opcode, uint32_t destination, const uint64_t *source,
                       int source_count, uint32_t mbarrier)
{
    Copy copy = {
        .map = **(const TileMap *const *)source, .destination = destination, .mbarrier = mbarrier};
    int rank = opcode[strlen("cp.async.bulk.tensor.")] - '0';
    if (copy.map.signature != SIGNATURE || copy.map.rank != rank || source_count != 1 + rank)
        launch_fail("the tile map is blank, or not of rank %d", rank);
    copy.bytes = copy.map.stride_bytes[0];
    for (int d = 0; d < rank; d++) {
        copy.corner[d] = (int32_t)source[1 + d];
        copy.bytes *= copy.map.boxes[d];
    }
    if (destination % LINE_BYTES || copy.corner[0] * (int64_t)copy.map.stride_bytes[0] % 16)
        launch_fail("a tile is misaligned in shared or in global memory");
    issue(copy);
}

void emulate_copy(uint32_t destination, const void *source, unsigned bytes, unsigned valid_bytes)
{
    if (destination % bytes || (uintptr_t)source % bytes || valid_bytes > bytes)
        launch_fail("a copy is misaligned, or reads more than it writes");
    if (valid_bytes && !guarded_holds(source, valid_bytes))
        launch_fail("a copy reads outside any allocation");
    issue((Copy){.destination = destination,
                 .bytes = bytes,
                 .thread = self,
                 .piece = source,
                 .valid_bytes = valid_bytes});
}

void emulate_copy_arrive(uint32_t mbarrier)
{
    issue((Copy){.mbarrier = mbarrier, .thread = self});
}

void emulate_copy_wait(void)
{
    while (self->copies_in_flight)
        thread_await("cp.async.wait_all", &self->copies_in_flight);
}

static void read_line(const Copy *copy, size_t number, unsigned char line[LINE_BYTES])
{
    const TileMap *map = &copy->map;
    const unsigned char *row = map->base;
    memset(line, 0, LINE_BYTES);
    for (int d = 1; d < map->rank; d++) {
        uint64_t at = (uint64_t)(copy->corner[d] + (int64_t)(number % map->boxes[d]));
        if (at >= map->extents[d])
            return;
        row += at * map->stride_bytes[d];
        number /= map->boxes[d];
    }
    int64_t size = (int64_t)map->stride_bytes[0], corner = copy->corner[0];
    int64_t first = corner > 0 ? corner : 0, end = corner + map->boxes[0];
    end = end < (int64_t)map->extents[0] ? end : (int64_t)map->extents[0];
    if (first >= end)
        return;
    size_t bytes = (size_t)((end - first) * size);
    if (!guarded_holds(row + first * size, bytes))
        launch_fail("a tile map reaches outside its allocation");
    memcpy(line + (first - corner) * size, row + first * size, bytes);
}

static void land_tile(const Copy *copy)
{
    unsigned char *tile = shared_bytes_at(copy->destination, copy->bytes), line[LINE_BYTES];
    for (uint32_t offset = 0; offset < copy->bytes; offset += 16) {
        if (offset % LINE_BYTES == 0)
            read_line(copy, offset / LINE_BYTES, line);
        memcpy(tile + (swizzle(copy->destination + offset) - copy->destination),
               line + offset % LINE_BYTES, 16);
    }
    update(copy->mbarrier, 0, -(int)copy->bytes);
}

static void land_piece(const Copy *copy)
{
    copy->thread->copies_in_flight--;
    if (copy->mbarrier) {
        update(copy->mbarrier, 1, 0);
        return;
    }
    unsigned char *piece = shared_bytes_at(copy->destination, copy->bytes);
    memset(piece, 0, copy->bytes);
    memcpy(piece, copy->piece, copy->valid_bytes);
}

bool copies_land_one(void)
{
    if (copies.landed == copies.issued)
        return false;
    const Copy *copy;
    do {
        copy = &copies.ring[copies.landed++ % MAX_COPIES];
        (copy->thread ? land_piece : land_tile)(copy);
    } while (!copy->mbarrier && copies.landed != copies.issued);
    return true;
}

int copies_cancel(void)
{
    int count = (int)(copies.issued - copies.landed);
    copies.landed = copies.issued;
    return count;
}

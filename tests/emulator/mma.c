// The tensor cores. A wgmma reads shared memory and writes its accumulators only at the wait for
// it, after every other thread has gone as far as it can.

#include <stdio.h>
#include <string.h>

#include "emulator.h"

enum {
    WARP_ROWS = 16,
    GROUP_WARPS = 4,
    MAX_COLUMNS = 256,
    SLICE_BYTES = 32, // of k
    LINE_BYTES = 128,
    CHUNK_BYTES = 16,
    SWIZZLE_128B = 1,
};

// A 16-bit float has a sign, `exponent_bits`, and the rest for its fraction.
float emulate_widen(uint16_t bits, int exponent_bits)
{
    int fraction_bits = 15 - exponent_bits, top = (1 << exponent_bits) - 1;
    int exponent = bits >> fraction_bits & top, fraction = bits & ((1 << fraction_bits) - 1);
    float magnitude = exponent == top ? (fraction ? NAN : INFINITY)
                                      : ldexpf((float)(fraction + (!!exponent << fraction_bits)),
                                               exponent + !exponent - top / 2 - fraction_bits);
    return bits >> 15 ? -magnitude : magnitude;
}

uint16_t emulate_narrow(float number, int exponent_bits)
{
    int fraction_bits = 15 - exponent_bits, top = (1 << exponent_bits) - 1, bias = top / 2;
    if (isnan(number))
        return 0x7FFF;
    int bits = top << fraction_bits;
    if (!isinf(number)) {
        int exponent = number != 0 && ilogbf(number) > 1 - bias ? ilogbf(number) : 1 - bias;
        int steps = (int)rint(ldexp(fabsf(number), fraction_bits - exponent));
        int finite = ((exponent + bias - 1) << fraction_bits) + steps;
        bits = finite < bits ? finite : bits;
    }
    return (uint16_t)(bits | (signbit(number) ? 0x8000 : 0));
}

typedef enum { FORMAT_F16, FORMAT_BF16, FORMAT_S8, FORMAT_U8, FORMAT_COUNT } Format;

typedef struct {
    int columns, depth;
    Format formats[2];
    bool is_integer;
} Shape;

static Shape parse_shape(const Mma *mma)
{
    static const char *const names[FORMAT_COUNT] = {"f16", "bf16", "s8", "u8"};
    Shape shape = {0};
    char types[3][8] = {""};
    int end = 0;
    bool is_group = mma->opcode[0] == 'w';
    sscanf(mma->opcode,
           is_group ? "wgmma.mma_async.sync.aligned.m64n%dk%d.%7[^.].%7[^.].%7[^.]%n"
                    : "mma.sync.aligned.m16n%dk%d.row.col.%7[^.].%7[^.].%7[^.]%n",
           &shape.columns, &shape.depth, types[0], types[1], types[2], &end);
    shape.is_integer = strcmp(types[0], "s32") == 0;
    bool is_valid = end &&
                    strcmp(mma->opcode + end, is_group           ? ""
                                              : shape.is_integer ? ".s32"
                                                                 : ".f32") == 0 &&
                    (shape.is_integer || !strcmp(types[0], "f32")) &&
                    shape.depth == (shape.is_integer ? 32 : 16) && shape.columns <= MAX_COLUMNS &&
                    shape.columns % (shape.is_integer && shape.columns > 32 ? 16 : 8) == 0 &&
                    mma->accumulator_count == shape.columns / 2;
    for (int side = 0; side < 2; side++) {
        Format *format = &shape.formats[side];
        while (*format < FORMAT_COUNT && strcmp(names[*format], types[1 + side]) != 0)
            ++*format;
        is_valid &= *format < FORMAT_COUNT && (*format >= FORMAT_S8) == shape.is_integer;
    }
    if (!is_valid || (!shape.is_integer && shape.formats[0] != shape.formats[1]))
        launch_fail("%s with %d accumulators is not modelled", mma->opcode, mma->accumulator_count);
    return shape;
}

static double decode(const unsigned char *element, Format format)
{
    static float halves[2][1 << 16];
    if (format >= FORMAT_S8)
        return format == FORMAT_S8 ? (signed char)*element : *element;
    uint16_t bits = *(const uint16_t *)element;
    if (halves[format][bits] == 0)
        halves[format][bits] = emulate_widen(bits, format == FORMAT_F16 ? 5 : 8);
    return halves[format][bits];
}

// A descriptor holds, in chunks, the start at bit 0, the leading offset at 16 and the stride at 32.
// Where k is contiguous, a row is a line and the stride leads to the next eight rows. Otherwise a k
// is a line, the stride leads to the next eight k, and the leading offset to the next line of rows.
static void read_operand(const Mma *mma, const Shape *shape, int side, int first_row, int rows,
                         double elements[][MAX_COLUMNS])
{
    uint64_t descriptor = mma->descriptors[side];
    if (descriptor >> 62 != SWIZZLE_128B || (descriptor & UINT64_C(0x3FFFC000C000C000)))
        launch_fail("the matrix descriptor %#llx is not modelled", (unsigned long long)descriptor);
    uint32_t start = (descriptor & 0x3FFF) * CHUNK_BYTES;
    int leading = (int)(descriptor >> 16 & 0x3FFF) * CHUNK_BYTES;
    int stride = (int)(descriptor >> 32 & 0x3FFF) * CHUNK_BYTES;
    int size = SLICE_BYTES / shape->depth, per_chunk = CHUNK_BYTES / size;
    bool is_transposed = mma->is_transposed[side];

    for (int r = 0; r < rows; r += is_transposed ? per_chunk : 1) {
        for (int k = 0; k < shape->depth; k += is_transposed ? 1 : per_chunk) {
            int line = is_transposed ? k : first_row + r;
            int along = (is_transposed ? first_row + r : k) * size;
            int offset = line / 8 * stride + line % 8 * LINE_BYTES + along / LINE_BYTES * leading +
                         along % LINE_BYTES;
            const unsigned char *at =
                shared_bytes_at(swizzle(start + (uint32_t)offset), CHUNK_BYTES);
            for (int i = 0; i < per_chunk; i++, at += size)
                elements[is_transposed ? k : k + i][is_transposed ? r + i : r] =
                    decode(at, shape->formats[side]);
        }
    }
}

// The hardware truncates its sums, which is why long ones drift.
static float truncate_sum(double sum)
{
    float nearest = (float)sum;
    return fabsf(nearest) > fabs(sum) && !isinf(nearest) ? nextafterf(nearest, 0) : nearest;
}

// Lane 4 g + q holds, of each eight columns, 2 q and 2 q + 1 in row g and then in row g + 8.
static void locate_cell(int lane, int cell, int *row, int *column)
{
    *row = lane / 4 + cell / 2 % 2 * 8;
    *column = cell / 4 * 8 + lane % 4 * 2 + cell % 2;
}

// Lane 4 g + q holds word q of each half of a slice: of a in rows g and g + 8 by turns, and of b in
// column g.
static void read_words(const uint32_t *words, const Shape *shape, int side, int lane,
                       double elements[][MAX_COLUMNS])
{
    int size = SLICE_BYTES / shape->depth, rows = side ? 1 : 2;
    for (int word = 0; word < 2 * rows; word++)
        for (int byte = 0; byte < 4; byte += size)
            elements[(word / rows * CHUNK_BYTES + lane % 4 * 4 + byte) / size]
                    [word % rows * 8 + lane / 4] =
                        decode((const unsigned char *)&words[word] + byte, shape->formats[side]);
}

// What a warp's instruction works on.
static double a_slice[SLICE_BYTES][MAX_COLUMNS], b_slice[SLICE_BYTES][MAX_COLUMNS];
static double products[WARP_ROWS][MAX_COLUMNS];

static void multiply_slices(const Shape *shape)
{
    for (int row = 0; row < WARP_ROWS; row++) {
        memset(products[row], 0, (size_t)shape->columns * sizeof(double));
        for (int k = 0; k < shape->depth; k++)
            for (int column = 0; column < shape->columns; column++)
                products[row][column] += a_slice[k][row] * b_slice[k][column];
    }
}

static void accumulate(const Mma *mma, const Shape *shape, int lane)
{
    uint32_t *integers = mma->accumulators;
    float *floats = mma->accumulators;
    for (int cell = 0, row, column; cell < mma->accumulator_count; cell++) {
        locate_cell(lane, cell, &row, &column);
        double product = mma->sign * products[row][column];
        if (shape->is_integer)
            integers[cell] = (uint32_t)(int32_t)product + (mma->accumulates ? integers[cell] : 0);
        else
            floats[cell] = truncate_sum(product + (mma->accumulates ? floats[cell] : 0));
    }
}

static void multiply(Thread *lanes, int number)
{
    const Mma *first = &lanes->mmas.pending[number];
    Shape shape = parse_shape(first);
    if (first->descriptors[0])
        read_operand(first, &shape, 0, lanes->index / WARP_LANES % GROUP_WARPS * WARP_ROWS,
                     WARP_ROWS, a_slice);
    for (int lane = 0; lane < WARP_LANES && !first->descriptors[0]; lane++)
        read_words(lanes[lane].mmas.pending[number].words, &shape, 0, lane, a_slice);
    read_operand(first, &shape, 1, 0, shape.columns, b_slice);
    multiply_slices(&shape);

    for (int lane = 0; lane < WARP_LANES; lane++) {
        const Mma *mma = &lanes[lane].mmas.pending[number];
        if (lanes[lane].mmas.count != lanes->mmas.count || mma->accumulates != first->accumulates ||
            memcmp(mma->descriptors, first->descriptors, sizeof mma->descriptors) != 0)
            launch_fail("the lanes of a warp disagree on a wgmma");
        accumulate(mma, &shape, lane);
    }
}

void emulate_mma_fence(void)
{
    self->mmas.is_fenced = true;
}

// The operands: a as a descriptor or as words, b's descriptor, scale-d, and for floats two signs
// and a transposition for each descriptor.
void emulate_mma(const char *opcode, void *const *accumulators, int accumulator_count,
                 const int64_t *operands, int operand_count, int a_count)
{
    MmaQueue *queue = &self->mmas;
    bool is_float = !strstr(opcode, ".s32."), has_words = a_count == 4;
    bool is_modelled = queue->count < MAX_PENDING_MMAS &&
                       operand_count == a_count + (is_float ? 5 + !has_words : 2);
    for (int i = 0; i < accumulator_count; i++)
        is_modelled &= accumulators[i] == (uint32_t *)accumulators[0] + i;
    if (!is_modelled)
        launch_fail("this use of %s is not modelled", opcode);
    if (!queue->is_fenced)
        launch_fail("a wgmma comes before any wgmma.fence");
    const int64_t *rest = operands + a_count;
    Mma *mma = &queue->pending[queue->count++];
    *mma = (Mma){
        .opcode = opcode,
        .accumulators = accumulators[0],
        .accumulator_count = accumulator_count,
        .descriptors = {has_words ? 0 : (uint64_t)operands[0], (uint64_t)rest[0]},
        .accumulates = rest[1],
        .sign = is_float ? (int)(rest[2] * rest[3]) : 1,
        .is_transposed = {is_float && !has_words && rest[4], is_float && rest[4 + !has_words]},
        .group = queue->committed_groups,
    };
    for (int i = 0; i < a_count; i++)
        mma->words[i] = (uint32_t)operands[i];
}

void emulate_mma_commit(void)
{
    self->mmas.committed_groups++;
}

static void require_all_lanes(const Thread *lanes)
{
    if (lanes->warp->members != WARP_LANES)
        launch_fail("a matrix instruction lacks some lanes of its warp");
}

static void retire_groups(Thread *lanes)
{
    require_all_lanes(lanes);
    thread_await_stall();
    const MmaQueue *queue = &lanes->mmas;
    unsigned groups_left = *(unsigned *)lanes->offer;
    int done = 0;
    while (done < queue->count &&
           queue->committed_groups - queue->pending[done].group > groups_left)
        multiply(lanes, done++);
    for (int lane = 0; lane < WARP_LANES; lane++) {
        MmaQueue *own = &lanes[lane].mmas;
        own->count -= done;
        memmove(own->pending, own->pending + done, (size_t)own->count * sizeof(Mma));
    }
}

void emulate_mma_wait(unsigned groups_left)
{
    warp_meet("wgmma.wait_group", &groups_left, retire_groups);
}

typedef struct {
    uint32_t *const *words;
    uint32_t address;
} WordLoad;

static void load_words(Thread *lanes)
{
    require_all_lanes(lanes);
    for (int source = 0; source < WARP_LANES; source++) {
        uint32_t address = ((WordLoad *)lanes[source].offer)->address;
        if (address % CHUNK_BYTES)
            launch_fail("a row of ldmatrix is misaligned");
        const uint32_t *chunk = (const uint32_t *)shared_bytes_at(address, CHUNK_BYTES);
        for (int q = 0; q < 4; q++)
            *((WordLoad *)lanes[source % 8 * 4 + q].offer)->words[source / 8] = chunk[q];
    }
}

void emulate_load_words(uint32_t *const *words, uint32_t address)
{
    warp_meet("ldmatrix", &(WordLoad){words, address}, load_words);
}

typedef struct {
    Mma mma;
    const uint32_t *words;
} WarpMma;

static void multiply_words(Thread *lanes)
{
    require_all_lanes(lanes);
    Shape shape = parse_shape(&((WarpMma *)lanes->offer)->mma);
    for (int lane = 0; lane < WARP_LANES; lane++) {
        const WarpMma *own = lanes[lane].offer;
        read_words(own->words, &shape, 0, lane, a_slice);
        read_words(own->words + 4, &shape, 1, lane, b_slice);
    }
    multiply_slices(&shape);
    for (int lane = 0; lane < WARP_LANES; lane++)
        accumulate(&((WarpMma *)lanes[lane].offer)->mma, &shape, lane);
}

void emulate_warp_mma(const char *opcode, void *const *d, void *const *c, const uint32_t *words)
{
    for (int i = 0; i < 4; i++)
        if (d[i] != (uint32_t *)d[0] + i || c[i] != d[i])
            launch_fail("this use of %s is not modelled", opcode);
    Mma mma = {opcode, d[0], 4, .accumulates = true, .sign = 1};
    warp_meet("mma.sync", &(WarpMma){mma, words}, multiply_words);
}

typedef struct {
    void *const *d;
    int cell_count;
    const double *a, *b, *c;
    int depth;
} Fragments;

// Lane 4 g + q holds k = q, q + 4, ...: of b in column g, and of a in rows g and g + 8 by turns.
static void multiply_f64(Thread *lanes)
{
    require_all_lanes(lanes);
    for (int lane = 0; lane < WARP_LANES; lane++) {
        const Fragments *own = lanes[lane].offer;
        for (int cell = 0, row, column; cell < own->cell_count; cell++) {
            locate_cell(lane, cell, &row, &column);
            double sum = own->c[cell];
            for (int k = 0; k < own->depth; k++) {
                const Fragments *left = lanes[row % 8 * 4 + k % 4].offer;
                const Fragments *right = lanes[column * 4 + k % 4].offer;
                sum = fma(left->a[k / 4 * own->cell_count / 2 + row / 8], right->b[k / 4], sum);
            }
            *(double *)own->d[cell] = sum;
        }
    }
}

void emulate_mma_f64(void *const *d, int d_count, const double *a, const double *b, int b_count,
                     const double *c)
{
    warp_meet("mma.sync", &(Fragments){d, d_count, a, b, c, 4 * b_count}, multiply_f64);
}

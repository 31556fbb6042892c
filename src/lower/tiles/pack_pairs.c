// Folds a pack of 16-bit numbers, which were filled in as words, so that each word holds two
// neighbouring terms. It works in place, and leaves the second half of the terms unused.

#include "lower/fetch.h"
#include "lower/tiles/pack.h"

// A bf16 of at least 2^-50 is a multiple of 2^-57. No sum of products of those is subnormal.
enum { LEAST_SAFE_BITS = (127 - 50) << 23, SIGN_SHIFT = 1 };

typedef struct {
    const Tiling *t;
    IrValue *buffer;
    IrValue *least; // for each lane: the bits of the smallest magnitude but 0, doubled, less 1
} Folder;

static IrValue *note_size(const Folder *f, IrValue *bits, IrValue *lane)
{
    IrBuilder *b = f->t->b;
    if (f->least) {
        IrValue *size = ir_binary_int(b, OP_SUB, ir_binary_int(b, OP_SHL, bits, SIGN_SHIFT), 1);
        ir_store(b, f->least, lane, ir_binary(b, OP_MIN, ir_load(b, f->least, lane), size));
    }
    return bits;
}

static IrValue *load_bits(const Folder *f, IrValue *place, IrValue *lane)
{
    return note_size(f, ir_bitcast(f->t->b, TYPE(U32), ir_load(f->t->b, f->buffer, place)), lane);
}

// Lane n takes the elements at `from + n * stride` and `gap` further on. A bf16 is the high half of
// its word, and an integer the low.
static void fold_vector(const Folder *f, IrValue *to, IrValue *from, int stride, int gap)
{
    const Tiling *t = f->t;
    IrBuilder *b = t->b;
    IrValue *lane = simd_begin(b, ir_index(b, t->plan->lanes));
    IrValue *place = ir_add(b, from, tiling_times(t, lane, stride));
    IrValue *low = load_bits(f, place, lane),
            *high = load_bits(f, tiling_plus(t, place, gap), lane);
    if (t->plan->half == SCALAR_BF16) {
        low = ir_binary_int(b, OP_SHR, low, 16);
    } else {
        low = ir_binary_int(b, OP_AND, low, UINT16_MAX);
        high = ir_binary_int(b, OP_SHL, high, 16);
    }
    IrValue *word = ir_bitcast(b, f->buffer->type, ir_binary(b, OP_OR, low, high));
    ir_store(b, f->buffer, ir_add(b, to, lane), word);
    ir_end(b);
}

static void clear_vector(const Folder *f, IrValue *place)
{
    IrBuilder *b = f->t->b;
    IrValue *zero = ir_int(b, f->buffer->type.scalar, 0);
    ir_store_lanes(b, f->buffer, place, ir_splat(b, zero, f->t->plan->lanes), 1);
}

// The rows' access, if its memory holds the very pairs. Otherwise NULL.
static const Expr *find_ready_pairs(const Tiling *t)
{
    const TilesPlan *plan = t->plan;
    const Expr *value = plan->operands[SIDE_ROWS].value;
    const Expr *access = value->kind == EXPR_CAST ? value->args.items[0] : value;
    bool is_ready = plan->half && access->kind == EXPR_ACCESS &&
                    access->type.scalar == plan->half && plan->sides[SIDE_DEPTH].loop_count == 1 &&
                    tiles_stride(t->l->job, access, tiles_inner_loop(plan, SIDE_DEPTH)->index,
                                 t->l->setting) == 1;
    return is_ready ? access : NULL;
}

IrValue *pack_ready_terms(const Tiling *t, Span terms)
{
    return find_ready_pairs(t) ? round_down(t->b, span_length(t->b, terms), 2 * t->plan->lanes)
                               : ir_index(t->b, 0);
}

static void copy_pairs(const Folder *f, const Expr *access, IrValue *line, IrValue *count)
{
    const Tiling *t = f->t;
    IrBuilder *b = t->b;
    Element first = tiling_element(t, access);
    IrValue *words = ir_view(b, first.buffer, tiling_times(t, first.offset, 2), TYPE(U32));
    IrValue *start = walk_begin_count(t, "pair", count, t->plan->lanes);
    IrValue *lane = simd_begin(b, ir_index(b, t->plan->lanes)), *pair = ir_add(b, start, lane);
    IrValue *word = ir_load(b, words, pair);
    note_size(f, ir_binary_int(b, OP_SHL, word, 16), lane);
    note_size(f, ir_binary_int(b, OP_AND, word, 0xFFFF0000), lane);
    ir_store(b, f->buffer, ir_add(b, line, pair), ir_bitcast(b, f->buffer->type, word));
    ir_end(b);
    ir_end(b);
}

// Each line is a row, and ends in a vector of zeros. A second one follows that here.
static void fold_lines(const Folder *f, int pitch, Span depth, const Places *rows)
{
    const Tiling *t = f->t;
    int lanes = t->plan->lanes;
    IrValue *terms = span_length(t->b, depth);
    IrValue *ready = ir_binary_int(t->b, OP_DIV, pack_ready_terms(t, depth), 2);
    IrValue *line = tiling_times(t, places_begin(t, rows), pitch);
    if (find_ready_pairs(t)) {
        tiling_bind_flat(t, SIDE_DEPTH, depth.begin);
        copy_pairs(f, find_ready_pairs(t), line, ready);
    }
    clear_vector(f, tiling_plus(t, ir_add(t->b, line, terms), lanes));
    IrValue *pair = walk_begin(t, "pair", (Span){ready, tiling_cover(t, terms, 2)}, lanes);
    fold_vector(f, ir_add(t->b, line, pair), ir_add(t->b, line, tiling_times(t, pair, 2)), 2, 1);
    ir_end(t->b);
    ir_end(t->b);
}

// Each line is a term. The last may lack a partner, and gets a line of zeros.
static void fold_across_lines(const Folder *f, int pitch, IrValue *terms, IrValue *width)
{
    const Tiling *t = f->t;
    int lanes = t->plan->lanes;
    clear_vector(f, ir_add(t->b, tiling_times(t, terms, pitch),
                           walk_begin_count(t, "vector", width, lanes)));
    ir_end(t->b);
    IrValue *line =
        tiling_times(t, walk_begin_count(t, "pair", tiling_cover(t, terms, 2), 1), pitch);
    IrValue *place = ir_add(t->b, line, walk_begin_count(t, "vector", width, lanes));
    fold_vector(f, place, ir_add(t->b, place, line), 1, pitch);
    ir_end(t->b);
    ir_end(t->b);
}

void pack_fold_pairs(const Tiling *t, const Pack *pack, Span depth, const Places *rows,
                     IrValue *width, Element has_tiny)
{
    IrBuilder *b = t->b;
    Folder f = {.t = t, .buffer = pack->buffers.of[0]};
    if (t->plan->half == SCALAR_BF16)
        f.least = simd_array(b, "least", ir_int(b, SCALAR_U32, UINT32_MAX), t->plan->lanes);
    if (rows)
        fold_lines(&f, pack->pitch, depth, rows);
    else
        fold_across_lines(&f, pack->pitch, span_length(b, depth), width);
    if (!f.least)
        return;
    IrValue *count = ir_variable(b, "tiny", ir_int(b, SCALAR_I32, 0));
    IrValue *least =
        ir_load(b, f.least, walk_begin_count(t, "lane", ir_index(b, t->plan->lanes), 1));
    IrValue *is_tiny = ir_binary_int(b, OP_LT, least, ((int64_t)LEAST_SAFE_BITS << SIGN_SHIFT) - 1);
    ir_set(b, count, ir_add(b, ir_get(b, count), ir_convert(b, SCALAR_I32, is_tiny)));
    ir_end(b);
    ir_store(b, has_tiny.buffer, has_tiny.offset, ir_get(b, count));
}

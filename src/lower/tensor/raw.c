// Splits f32 rows in the consumers' registers, which saves packing them.
//
// A quad holds the same two rows of the operand and of the sums, so it can keep their scales to
// itself. A row has none until its first element that is not zero. When a later one would overflow,
// the quad lowers the scale and the row's sums with it, which is exact unless they underflow.

#include "lower/tensor/consumer.h"

// Sums are multiples of 2^-59. A smaller step down counts as one more faint element.
static const double EXACT_RATIO = 0x1p-64;

enum { ROW_ELEMENTS = 4 }; // that a thread has of each of its rows, in one slice

typedef struct {
    IrValue *at[2][LOW_SLICE * ROW_ELEMENTS]; // by the fragment's half
    int count;
} Elements;

static IrValue *own_place(const Design *d)
{
    return design_plus(d, ir_thread_id(d->b), -GROUP_THREADS);
}

// Counts seldom change, so they are kept out of the registers.
void raw_begin(Consumer *c)
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    int64_t threads = (int64_t)tensor_consumers(d->plan) * GROUP_THREADS;
    for (int half = 0; half < 2; half++) {
        c->row_factors[half] = ir_variable(b, "factor", ir_float(b, SCALAR_F32, 0));
        c->faint_counts[half] =
            ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), threads, 4), "faint_counts");
        ir_store(b, c->faint_counts[half], own_place(d), ir_int(b, SCALAR_U32, 0));
    }
}

static IrValue *across_quad(const Design *d, Op op, IrValue *x)
{
    return design_across_lanes(d, op, x, 1, QUAD_LANES);
}

static IrValue *find_peak(const Design *d, const Elements *x, int half, bool is_finite)
{
    IrValue *peak = NULL;
    for (int i = 0; i < x->count; i++) {
        IrValue *magnitude = is_finite ? split_finite_magnitude(d, x->at[half][i])
                                       : ir_unary(d->b, OP_ABS, x->at[half][i]);
        peak = peak ? ir_binary(d->b, OP_MAX, peak, magnitude) : magnitude;
    }
    return peak;
}

static IrValue *is_zero(const Design *d, IrValue *x)
{
    return ir_binary(d->b, OP_EQ, x, ir_float(d->b, SCALAR_F32, 0));
}

static IrValue *needs_scale(const Design *d, IrValue *factor, IrValue *peak)
{
    IrBuilder *b = d->b;
    IrValue *is_first = ir_binary(b, OP_AND, is_zero(d, factor), ir_binary(b, OP_GT, peak, factor));
    return ir_binary(b, OP_OR, is_first, split_overflows(d, peak, factor));
}

// Errs by one bit toward true. Less one, the bits of a zero's magnitude are the highest of all, and
// a NaN's.
static IrValue *has_faint(const Design *d, const Elements *x, int half, IrValue *factor)
{
    IrBuilder *b = d->b;
    IrValue *least = NULL;
    for (int i = 0; i < x->count; i++) {
        IrValue *key =
            design_plus(d, design_times(d, ir_bitcast(b, TYPE(U32), x->at[half][i]), 2), -1);
        least = least ? ir_binary(b, OP_MIN, least, key) : key;
    }
    return split_is_small(d, ir_bitcast(b, TYPE(F32), ir_binary_int(b, OP_SHR, least, 1)), factor);
}

// Also counts the faint elements. Returns what the row's sums must be multiplied by.
static IrValue *renew_scale(const Consumer *c, const Elements *x, int half)
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    IrValue *peak = across_quad(d, OP_MAX, find_peak(d, x, half, true));
    IrValue *old = ir_get(b, c->row_factors[half]);
    IrValue *factor = ir_select(b, needs_scale(d, old, peak), split_factor(d, peak, false), old);
    ir_set(b, c->row_factors[half], factor);

    IrValue *ratio = ir_select(b, is_zero(d, old), ir_float(b, SCALAR_F32, 1),
                               ir_mul(b, factor, split_inverse(d, old)));
    IrValue *may_underflow = ir_binary(b, OP_LT, ratio, ir_float(b, SCALAR_F32, EXACT_RATIO));
    IrValue *count =
        ir_add(b, ir_load(b, c->faint_counts[half], own_place(d)), design_u32(d, may_underflow));
    for (int i = 0; i < x->count; i++)
        count = ir_add(b, count, design_u32(d, split_is_faint(d, x->at[half][i], factor)));
    ir_store(b, c->faint_counts[half], own_place(d), count);
    return ratio;
}

static void rescale_sums(const Consumer *c, IrValue *const ratios[2], IrValue *const *accumulators)
{
    IrBuilder *b = c->d->b;
    IrValue *least = ir_binary(b, OP_MIN, ratios[0], ratios[1]);
    ir_begin_if(b,
                ir_call(b, ANY_LANE, BOOL, ir_binary(b, OP_LT, least, ir_float(b, SCALAR_F32, 1))));
    for (; *accumulators; accumulators++) {
        if (tensor_uses_warpgroups(c->d->plan))
            ir_call(b, MMA_COLLECT, VOID, ir_index(b, c->cell_count), *accumulators);
        for (int i = 0; i < c->cell_count; i++) {
            IrValue *at = ir_index(b, i);
            ir_store(b, *accumulators, at,
                     ir_mul(b, ir_load(b, *accumulators, at), ratios[i / 2 % 2]));
        }
    }
    ir_end(b);
}

// Of each slice the lane 4 g + q has elements 2 q and 2 q + 1, and the two that are 8 further on.
static Elements load_elements(const Consumer *c, int line)
{
    const Design *d = c->d;
    Elements x = {.count = c->slices * ROW_ELEMENTS};
    IrValue *quarter = design_digit(d, design_u32(d, ir_thread_id(d->b)), 1, QUAD_LANES);
    for (int i = 0; i < x.count; i += 2)
        for (int half = 0; half < 2; half++) {
            LinePlace place = {c->fragment.row, design_times(d, quarter, 2),
                               half * FRAGMENT_ROWS / 2, i * QUAD_LANES};
            cursor_load_pair(d, &c->cursor, SIDE_ROWS, line, place, &x.at[half][i]);
        }
    return x;
}

// Under a factor of zero, the first element that counts is faint.
static IrValue *is_unusual(const Consumer *c, const Elements *x)
{
    const Design *d = c->d;
    IrValue *any = ir_int(d->b, SCALAR_BOOL, 0);
    for (int half = 0; half < 2; half++) {
        IrValue *factor = ir_get(d->b, c->row_factors[half]);
        any = ir_binary(d->b, OP_OR, any, split_overflows(d, find_peak(d, x, half, false), factor));
        any = ir_binary(d->b, OP_OR, any, has_faint(d, x, half, factor));
    }
    return any;
}

void raw_split(const Consumer *c, int line, IrValue *const *accumulators, RowTerms *terms)
{
    IrBuilder *b = c->d->b;
    Elements x = load_elements(c, line);
    ir_begin_if(b, ir_call(b, ANY_LANE, BOOL, is_unusual(c, &x)));
    IrValue *ratios[2];
    for (int half = 0; half < 2; half++)
        ratios[half] = renew_scale(c, &x, half);
    rescale_sums(c, ratios, accumulators);
    ir_end(b);

    for (int i = 0; i < x.count; i += 2)
        for (int half = 0; half < 2; half++) {
            RowTerms *slice = &terms[i / ROW_ELEMENTS];
            int word = i % ROW_ELEMENTS + half;
            split_pair(c->d, &x.at[half][i], ir_get(b, c->row_factors[half]), NULL,
                       &slice->high[word], &slice->low[word]);
        }
}

void raw_end(Consumer *c)
{
    const Design *d = c->d;
    Fragment *fragment = &c->fragment;
    for (int half = 0; half < 2; half++) {
        IrValue *faint_count = ir_load(d->b, c->faint_counts[half], own_place(d));
        fragment->row_margins[half] = split_margin(d, ir_get(d->b, c->row_factors[half]),
                                                   across_quad(d, OP_ADD, faint_count));
    }
}

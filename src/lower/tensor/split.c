// The arithmetic of the f32 split: scales, terms and the guard. split.h explains the method.

#include "lower/tensor/split.h"

#include <math.h>

// The words of a scale's record. Magnitudes are the bits of an f32, which order as it does.
enum { RECORD_SAMPLE, RECORD_PEAK, RECORD_FAINT, RECORD_FAINT_REPACKED, RECORD_WORDS };

enum {
    F32_FRACTION_BITS = 23,
    F32_BIAS = 127,
    // A sample's largest element is scaled to below 2^12, which leaves room for elements 16 times
    // as large, and a true peak to below 2^15.
    SAMPLE_EXPONENT = 11,
    PEAK_EXPONENT = 14,
    SAMPLER_THREADS = 256,
    SAMPLE_RUN = 8,
};

static const double F16_LARGEST = 65504, FAINT_BELOW = 0x1p-13, FLOOR_PER_FAINT = 16;

static IrValue *f32_constant(const Design *d, double number)
{
    return ir_float(d->b, SCALAR_F32, number);
}

static IrValue *power_of_two(const Design *d, IrValue *exponent)
{
    IrValue *biased = design_plus(d, exponent, F32_BIAS);
    return ir_bitcast(d->b, TYPE(F32), ir_binary_int(d->b, OP_SHL, biased, F32_FRACTION_BITS));
}

static IrValue *exponent_of(const Design *d, IrValue *magnitude)
{
    IrValue *bits = ir_bitcast(d->b, TYPE(I32), magnitude);
    return design_plus(d, ir_binary_int(d->b, OP_SHR, bits, F32_FRACTION_BITS), -F32_BIAS);
}

// A normal number, and an even power of two so that it has an exact square root.
IrValue *split_factor(const Design *d, IrValue *largest, bool is_peak)
{
    IrBuilder *b = d->b;
    IrValue *goal = ir_int(b, SCALAR_I32, is_peak ? PEAK_EXPONENT : SAMPLE_EXPONENT);
    IrValue *exponent =
        ir_binary_int(b, OP_MIN, ir_sub(b, goal, exponent_of(d, largest)), F32_BIAS);
    return power_of_two(d, ir_binary_int(b, OP_AND, exponent, ~1));
}

IrValue *split_inverse(const Design *d, IrValue *factor)
{
    return power_of_two(d, ir_unary(d->b, OP_NEG, exponent_of(d, factor)));
}

IrValue *split_overflows(const Design *d, IrValue *magnitude, IrValue *factor)
{
    return ir_binary(d->b, OP_GT, ir_mul(d->b, magnitude, factor), f32_constant(d, F16_LARGEST));
}

IrValue *split_is_small(const Design *d, IrValue *x, IrValue *factor)
{
    IrValue *magnitude = ir_unary(d->b, OP_ABS, ir_mul(d->b, x, factor));
    return ir_binary(d->b, OP_LT, magnitude, f32_constant(d, FAINT_BELOW));
}

IrValue *split_is_faint(const Design *d, IrValue *x, IrValue *factor)
{
    return ir_binary(d->b, OP_AND, split_is_small(d, x, factor),
                     ir_binary(d->b, OP_NE, x, f32_constant(d, 0)));
}

static IrValue *recorded_factor(const Design *d, IrValue *sample, IrValue *peak, IrValue *use_peak)
{
    return ir_select(d->b, use_peak, split_factor(d, ir_bitcast(d->b, TYPE(F32), peak), true),
                     split_factor(d, ir_bitcast(d->b, TYPE(F32), sample), false));
}

IrValue *split_finite_magnitude(const Design *d, IrValue *x)
{
    IrValue *magnitude = ir_unary(d->b, OP_ABS, x);
    IrValue *is_finite = ir_binary(d->b, OP_LT, magnitude, f32_constant(d, INFINITY));
    return ir_select(d->b, is_finite, magnitude, f32_constant(d, 0));
}

static IrValue *find_record(const Design *d, Side side)
{
    const Packing *packing = &d->plan->operands[side].packing;
    IrValue *flat = ir_index(d->b, 0);
    for (int a = 0; a < packing->axes.count; a++)
        if (!packing->axes.items[a].meets_depth)
            flat = ir_add(d->b, ir_mul(d->b, flat, d->tables[side].axis_extents[a]),
                          map_get(&d->l->values, packing->axes.items[a].position));
    return design_times(d, flat, RECORD_WORDS);
}

static IrValue *load_word(const Design *d, Side side, IrValue *record, int word)
{
    return ir_load(d->b, d->guard.records[side], design_plus(d, record, word));
}

// Sampling

// A position below `extent` that differs by lane and by `salt`: a golden-ratio sequence, which
// spreads the lanes evenly and follows no period that the data may have.
static IrValue *scattered(const Design *d, IrValue *lane, int salt, IrValue *extent)
{
    IrBuilder *b = d->b;
    uint32_t stride = 0x9E3779B9U * (uint32_t)(2 * salt + 1);
    IrValue *fraction = ir_convert(b, SCALAR_U64, design_times(d, design_u32(d, lane), stride));
    IrValue *product = ir_mul(b, fraction, ir_convert(b, SCALAR_U64, extent));
    return ir_convert(b, SCALAR_INDEX, ir_binary_int(b, OP_SHR, product, 32));
}

// A warp fills the `index`th record, each lane looking at one element.
static void sample_record(const Design *d, Side side, IrValue *index, IrValue *lane)
{
    IrBuilder *b = d->b;
    const Packing *packing = &d->plan->operands[side].packing;
    IrValue *const *extents = d->tables[side].axis_extents;
    IrValue *counts[MAX_CONTRACTION_LOOPS] = {0}, *positions[MAX_CONTRACTION_LOOPS] = {0};
    int salt = 0;
    for (int a = 0; a < packing->axes.count; a++)
        if (packing->axes.items[a].meets_depth)
            positions[a] = scattered(d, lane, salt++, extents[a]);
        else
            counts[a] = extents[a];
    design_unflatten(d, index, counts, packing->axes.count, positions);
    for (int a = 0; a < packing->axes.count; a++)
        lower_bind(d->l, packing->axes.items[a].position, positions[a]);
    // Where memory runs along the innermost loop, a few whole sectors are far cheaper to read.
    int run = packing->is_along_depth ? SAMPLE_RUN : 1;
    for (int i = d->plan->loop_count - 1; i >= 0; i--) {
        if (!packing->boxes[i])
            continue;
        IrValue *runs = design_digit(d, design_plus(d, d->extents[i], run - 1), run, 0);
        IrValue *start =
            design_times(d, scattered(d, design_digit(d, lane, run, 0), salt++, runs), run);
        IrValue *at = ir_add(b, start, design_digit(d, lane, 1, run));
        lower_bind(d->l, d->plan->loops[i].index,
                   ir_binary(b, OP_MIN, at, design_plus(d, d->extents[i], -1)));
        run = 1;
    }

    IrValue *seen = ir_variable(b, "seen", f32_constant(d, 0));
    ir_begin_if(b, ir_binary_int(b, OP_GT, d->depth, 0));
    ir_set(b, seen, split_finite_magnitude(d, lower_expr(d->l, packing->value)));
    ir_end(b);
    IrValue *largest = ir_bitcast(b, TYPE(U32), ir_get(b, seen));
    largest = design_across_lanes(d, OP_MAX, largest, 1, WARP_LANES);

    ir_begin_if(b, ir_binary_int(b, OP_LT, lane, RECORD_WORDS));
    IrValue *is_sample = ir_binary_int(b, OP_EQ, lane, RECORD_SAMPLE);
    ir_store(b, d->guard.records[side], ir_add(b, design_times(d, index, RECORD_WORDS), lane),
             ir_select(b, is_sample, largest, ir_int(b, SCALAR_U32, 0)));
    ir_end(b);
}

void split_clear_counters(const Design *d)
{
    IrBuilder *b = d->b;
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary_int(b, OP_EQ, ir_block_id(b), 0),
                             ir_binary_int(b, OP_LT, ir_thread_id(b), COUNTER_COUNT)));
    ir_store(b, d->guard.counters, ir_thread_id(b), ir_int(b, SCALAR_U32, 0));
    ir_end(b);
}

void split_launch_sampler(const Design *d)
{
    IrBuilder *b = d->b;
    IrValue *const *counts = d->guard.record_counts;
    IrValue *warps = ir_add(b, counts[SIDE_ROWS], counts[SIDE_COLUMNS]);
    IrValue *blocks = ir_quotient_up(b, warps, ir_index(b, SAMPLER_THREADS / WARP_LANES));
    lower_begin_launch(d->l, "sample", blocks, (IrLaunch){.threads = SAMPLER_THREADS});

    IrValue *thread = ir_add(b, design_times(d, ir_block_id(b), SAMPLER_THREADS), ir_thread_id(b));
    IrValue *warp = design_digit(d, thread, WARP_LANES, 0);
    IrValue *lane = design_digit(d, thread, 1, WARP_LANES);
    split_clear_counters(d);

    ir_begin_if(b, ir_binary(b, OP_LT, warp, counts[SIDE_ROWS]));
    if (d->guard.records[SIDE_ROWS])
        sample_record(d, SIDE_ROWS, warp, lane);
    ir_else(b);
    ir_begin_if(b, ir_binary(b, OP_LT, warp, warps));
    sample_record(d, SIDE_COLUMNS, ir_sub(b, warp, counts[SIDE_ROWS]), lane);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

void split_begin(Design *d)
{
    IrBuilder *b = d->b;
    Guard *guard = &d->guard;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const Packing *packing = &d->plan->operands[side].packing;
        guard->record_counts[side] = ir_index(b, 0);
        if (!tensor_is_split(d->plan, side))
            continue;
        IrValue *count = ir_index(b, 1);
        for (int a = 0; a < packing->axes.count; a++)
            if (!packing->axes.items[a].meets_depth)
                count = ir_mul(b, count, d->tables[side].axis_extents[a]);
        guard->record_counts[side] = count;
        guard->records[side] =
            ir_workspace(b, "scales", TYPE(U32), design_times(d, count, RECORD_WORDS));
    }
    guard->counters = ir_workspace(b, "counters", TYPE(U32), ir_index(b, COUNTER_COUNT));
    guard->doubts = ir_workspace(b, "doubts", TYPE(U32),
                                 design_times(d, d->work_count, d->plan->operands[SIDE_ROWS].box));
}

// Splitting

Scale split_scale(const Design *d, Side side, IrValue *pass)
{
    IrBuilder *b = d->b;
    Scale scale = {.record = find_record(d, side)};
    IrValue *sample = load_word(d, side, scale.record, RECORD_SAMPLE);
    IrValue *peak = load_word(d, side, scale.record, RECORD_PEAK);
    scale.is_repacked = ir_binary_int(b, OP_NE, peak, 0);
    if (pass)
        scale.is_repacked =
            ir_binary(b, OP_AND, scale.is_repacked, ir_binary_int(b, OP_EQ, pass, 1));
    scale.factor = recorded_factor(d, sample, peak, scale.is_repacked);
    return scale;
}

Tally split_begin_tally(const Design *d)
{
    return (Tally){ir_variable(d->b, "peak", f32_constant(d, 0)),
                   ir_variable(d->b, "faint_count", ir_int(d->b, SCALAR_U32, 0))};
}

// On usual data neither report is due, and packing does no atomic operation at all.
void split_report_tally(const Design *d, Side side, const Scale *scale, const Tally *tally,
                        IrValue *pass)
{
    IrBuilder *b = d->b;
    IrValue *records = d->guard.records[side], *peak = ir_get(b, tally->peak);
    ir_begin_if(b, split_overflows(d, peak, scale->factor));
    ir_atomic(b, OP_MAX, records, design_plus(d, scale->record, RECORD_PEAK),
              ir_bitcast(b, TYPE(U32), peak));
    ir_store(b, d->guard.counters, ir_index(b, COUNTER_REPACK), ir_int(b, SCALAR_U32, 1));
    ir_end(b);

    IrValue *faint_count = ir_get(b, tally->faint_count);
    ir_begin_if(b, ir_binary_int(b, OP_NE, faint_count, 0));
    ir_atomic(b, OP_ADD, records, ir_add(b, design_plus(d, scale->record, RECORD_FAINT), pass),
              faint_count);
    ir_end(b);
}

void split_write_record(const Design *d, Side side, IrValue *peak, IrValue *faint_count)
{
    IrValue *bits = ir_bitcast(d->b, TYPE(U32), peak);
    IrValue *words[RECORD_WORDS] = {bits, bits, faint_count, faint_count};
    ir_store_lanes(d->b, d->guard.records[side], find_record(d, side),
                   ir_vector(d->b, words, RECORD_WORDS), 16);
}

static void tally_element(const Design *d, const Tally *tally, IrValue *x, IrValue *factor)
{
    IrBuilder *b = d->b;
    if (tally->peak)
        ir_set(b, tally->peak,
               ir_binary(b, OP_MAX, ir_get(b, tally->peak), split_finite_magnitude(d, x)));
    if (tally->faint_count)
        ir_set(
            b, tally->faint_count,
            ir_add(b, ir_get(b, tally->faint_count), design_u32(d, split_is_faint(d, x, factor))));
}

static IrValue *round_pair(const Design *d, IrValue *const x[2])
{
    IrValue *halves[2] = {ir_convert(d->b, SCALAR_F16, x[0]), NULL};
    halves[1] = ir_convert(d->b, SCALAR_F16, x[1]);
    return ir_bitcast(d->b, TYPE(U32), ir_vector(d->b, halves, 2));
}

// The high terms are taken back out of their word, since one instruction rounds both.
void split_pair(const Design *d, IrValue *const x[2], IrValue *factor, const Tally *tally,
                IrValue **high, IrValue **low)
{
    IrBuilder *b = d->b;
    IrValue *scaled[2], *rests[2];
    for (int i = 0; i < 2; i++) {
        scaled[i] = ir_mul(b, x[i], factor);
        if (tally)
            tally_element(d, tally, x[i], factor);
    }
    *high = round_pair(d, scaled);
    for (int i = 0; i < 2; i++) {
        IrValue *bits = ir_convert(b, SCALAR_U16, ir_binary_int(b, OP_SHR, *high, 16 * (int64_t)i));
        IrValue *term = ir_convert(b, SCALAR_F32, ir_bitcast(b, TYPE(F16), bits));
        rests[i] = ir_mul(b, ir_sub(b, scaled[i], term), f32_constant(d, 1 << SPLIT_LOW_SHIFT));
    }
    *low = round_pair(d, rests);
}

// Sums

Margin split_margin(const Design *d, IrValue *factor, IrValue *faint_count)
{
    IrBuilder *b = d->b;
    IrValue *met =
        ir_convert(b, SCALAR_F32, ir_binary(b, OP_MIN, faint_count, design_u32(d, d->depth)));
    IrValue *floor =
        ir_select(b, ir_binary_int(b, OP_LT, d->depth, MIN_SPLIT_DEPTH), f32_constant(d, INFINITY),
                  ir_mul(b, met, f32_constant(d, FLOOR_PER_FAINT)));
    IrValue *half = ir_binary_int(b, OP_SHR, exponent_of(d, factor), 1);
    return (Margin){power_of_two(d, ir_unary(b, OP_NEG, half)), floor};
}

Margin split_recorded_margin(const Design *d, Side side)
{
    IrBuilder *b = d->b;
    IrValue *record =
        ir_load_lanes(b, d->guard.records[side], find_record(d, side), RECORD_WORDS, 16);
    IrValue *words[RECORD_WORDS];
    for (int i = 0; i < RECORD_WORDS; i++)
        words[i] = ir_lane_at(b, record, i);

    IrValue *is_repacked = ir_binary_int(b, OP_NE, words[RECORD_PEAK], 0);
    IrValue *factor = recorded_factor(d, words[RECORD_SAMPLE], words[RECORD_PEAK], is_repacked);
    return split_margin(
        d, factor, ir_select(b, is_repacked, words[RECORD_FAINT_REPACKED], words[RECORD_FAINT]));
}

// The product of two scales may be beyond f32, but that of their roots never is, and two equal
// steps overflow or underflow only if the result does.
IrValue *split_unscale(const Design *d, IrValue *sum, Margin row, Margin column)
{
    IrValue *root = ir_mul(d->b, row.root, column.root);
    return ir_mul(d->b, ir_mul(d->b, sum, root), root);
}

IrValue *split_is_in_doubt(const Design *d, IrValue *sum, Margin row, Margin column)
{
    IrValue *floor = ir_add(d->b, row.floor, column.floor);
    return ir_unary(d->b, OP_NOT, ir_binary(d->b, OP_GE, ir_unary(d->b, OP_ABS, sum), floor));
}

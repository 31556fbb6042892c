// What the shape of an operand's expression allows: its type, its windows and its memory order.

#include "schedule/tensor_operand.h"

#include <stdlib.h>

#include "lang/expr.h"

// The rates are the H100's dense peaks.
static const CoreFormat formats[] = {
    {SCALAR_F16, SCALAR_F32, 64, 16, 1, 32, .has_group_mma = true},
    {SCALAR_BF16, SCALAR_F32, 64, 16, 1, 32, .has_group_mma = true},
    {SCALAR_I8, SCALAR_I32, 128, 32, 1, 32, .has_group_mma = true},
    {SCALAR_F32, SCALAR_F32, 32, 16, 3, 21, .has_group_mma = true, .is_split = true},
    {SCALAR_F64, SCALAR_F64, 16, 16, 2, 8, .has_group_mma = false},
};

static bool is_widening(Scalar from, Scalar to)
{
    bool is_same_kind = (scalar_is_float(from) && scalar_is_float(to)) ||
                        (scalar_is_integer(from) && scalar_is_integer(to));
    return is_same_kind && scalars[from].bytes < scalars[to].bytes;
}

static bool is_zero(const Expr *expr)
{
    return expr->kind == EXPR_CONSTANT && expr->constant.u == 0;
}

// The same values in their narrowest type: `c ? f32(x) : 0` becomes `c ? x : 0`.
static const Expr *narrowed(Job *job, const Expr *value)
{
    const Expr *const *args = value->args.items;
    if (value->kind == EXPR_CAST && is_widening(args[0]->type.scalar, value->type.scalar)) {
        // An unsigned type between the two would change a negative value.
        bool may_go_on = scalars[args[0]->type.scalar].class != CLASS_UNSIGNED;
        return may_go_on ? narrowed(job, args[0]) : args[0];
    }
    // These give one of their last arguments, or a float's other sign.
    bool is_op = value->kind == EXPR_OP;
    bool picks =
        value->kind == EXPR_SELECT || (is_op && (value->op == OP_MIN || value->op == OP_MAX));
    if (is_op && (value->op == OP_NEG || value->op == OP_ABS) &&
        scalar_is_float(args[0]->type.scalar))
        return expr_unary(job, value->op, narrowed(job, args[0]));
    if (!picks || (is_op && scalars[value->type.scalar].class == CLASS_UNSIGNED))
        return value;

    const Expr *arms[2] = {narrowed(job, args[!is_op]), narrowed(job, args[!is_op + 1])};
    for (int i = 0; i < 2; i++)
        if (is_zero(arms[i]))
            arms[i] = expr_cast(job, arms[!i]->type.scalar, arms[i]);
    if (!type_equal(arms[0]->type, arms[1]->type))
        return value;
    return is_op ? expr_binary(job, value->op, arms[0], arms[1])
                 : expr_select(job, args[0], arms[0], arms[1]);
}

static bool fits_format(Scalar scalar, const CoreFormat *format)
{
    if (scalar_is_integer(format->operand))
        return scalar_is_integer(scalar) && scalars[scalar].bytes == 1;
    return scalar == format->operand || is_widening(scalar, format->operand);
}

const CoreFormat *operand_find_format(Job *job, const Contraction *contraction,
                                      const Expr *values[2])
{
    Type sum = contraction->sum->type;
    for (int i = 0; i < 2; i++)
        values[i] = narrowed(job, contraction->operands[i]);

    for (const CoreFormat *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (sum.lanes > 1 || type_bytes(sum) > scalars[format->accumulator].bytes ||
            !fits_format(values[0]->type.scalar, format) ||
            !fits_format(values[1]->type.scalar, format))
            continue;
        for (int i = 0; i < 2 && scalar_is_float(format->operand); i++)
            values[i] = expr_cast(job, format->operand, values[i]);
        return format;
    }
    return NULL;
}

// Affine forms

typedef struct {
    int64_t of[MAX_CONTRACTION_LOOPS];
} Factors;

static bool uses_loops(const TensorPlan *plan, const Expr *expr)
{
    tensor_each_loop (loop, plan)
        if (expr_uses_var(expr, loop->index))
            return true;
    return false;
}

// Adds `scale` times each loop's factor in `expr`. False unless it is a sum of constant multiples
// of loops and of terms that the host can work out.
static bool add_factors(const TensorPlan *plan, const Expr *expr, int64_t scale, Factors *factors)
{
    if (expr->type.scalar != SCALAR_INDEX)
        return false;
    if (!uses_loops(plan, expr))
        return !expr_reads_tensor(expr, NULL);
    if (expr->kind == EXPR_VAR) {
        for (int i = 0; i < plan->loop_count; i++)
            factors->of[i] += plan->loops[i].index == expr->var ? scale : 0;
        return true;
    }
    if (expr->kind != EXPR_OP)
        return false;

    const Expr *const *args = expr->args.items;
    int64_t constant;
    switch (expr->op) {
    case OP_NEG: return add_factors(plan, args[0], -scale, factors);
    case OP_ADD:
    case OP_SUB:
        return add_factors(plan, args[0], scale, factors) &&
               add_factors(plan, args[1], expr->op == OP_ADD ? scale : -scale, factors);
    case OP_MUL:
        for (int i = 0; i < 2; i++)
            if (expr_match_int(args[i], &constant))
                return !__builtin_mul_overflow(scale, constant, &scale) &&
                       scale == (int32_t)scale && add_factors(plan, args[!i], scale, factors);
        return false;
    default: return false;
    }
}

// Direct access

// The loop that alone makes up the subscript along the tensor's memory, or -1.
static int find_unit_loop(const TensorPlan *plan, const DirectAccess *direct, int dimension)
{
    const Expr *subscript = direct->access->args.items[dimension];
    for (int i = 0; i < plan->loop_count && subscript->kind == EXPR_VAR; i++) {
        int uses = 0;
        for (int d = 0; d < direct->access->args.count; d++)
            uses += direct->factors[d][i] != 0;
        if (plan->loops[i].index == subscript->var && uses == 1)
            return i;
    }
    return -1;
}

static bool find_direct(const TensorPlan *plan, Side side, const Setting *setting,
                        DirectAccess *direct)
{
    const Expr *access = plan->operands[side].value;
    if (!plan->target->has_tensor_pipeline || access->kind != EXPR_ACCESS)
        return false;
    Layout layout = setting_layout(setting, access->tensor);
    if (layout.unit_dimension < 0 || layout.align_bytes < 16 || layout.has_extreme_stride)
        return false;

    *direct = (DirectAccess){.access = access};
    for (int d = 0; d < access->args.count; d++) {
        Factors factors = {0};
        if (!add_factors(plan, access->args.items[d], 1, &factors))
            return false;
        for (int i = 0; i < plan->loop_count; i++)
            if ((direct->factors[d][i] = factors.of[i]) < 0)
                return false;
    }
    if ((direct->unit_loop = find_unit_loop(plan, direct, layout.unit_dimension)) < 0)
        return false;

    int depth_boxes = 0;
    tensor_each_loop (loop, plan) {
        if (loop->box > 1 && loop->side != side_opposite(side) &&
            !expr_uses_var(access, loop->index))
            return false;
        depth_boxes += loop->side == SIDE_DEPTH && loop->box > 1;
    }
    const TiledLoop *unit = &plan->loops[direct->unit_loop];
    if (unit->side == SIDE_DEPTH)
        return depth_boxes == 1 && unit->box > 1;
    // It comes in squares of one line's length. Nothing transposes bytes.
    return depth_boxes == 1 && type_bytes(access->type) > 1 && unit->side == side &&
           unit->box == tensor_box(plan, side) && unit->box % plan->format->line_elements == 0;
}

// Gathering

// Whether an index is the whole of one subscript, and in no other.
static bool runs_along(const Expr *access, int dimension, const Var *index)
{
    for (int d = 0; d < access->args.count; d++) {
        const Expr *subscript = access->args.items[d];
        if (d == dimension ? subscript->kind != EXPR_VAR || subscript->var != index
                           : expr_uses_var(subscript, index))
            return false;
    }
    return true;
}

// The innermost loop of a step, if pieces of several elements can run along it; else -1.
static int find_piece_loop(const TensorPlan *plan, const Gather *gather, int unit_dimension)
{
    int i = plan->loop_count - 1;
    while (i > 0 && plan->loops[i].box == 1)
        i--;
    const Var *index = plan->loops[i].index;
    if (!runs_along(gather->access, unit_dimension, index))
        return -1;
    bool is_guarded = gather->condition && expr_uses_var(gather->condition, index);
    return plan->loops[i].side == SIDE_DEPTH && !is_guarded ? i : -1;
}

// Looks past a loop whose box is a single piece.
static bool runs_along_depth(const TensorPlan *plan, const Gather *gather, const Setting *setting)
{
    int closest[2] = {-1, -1},
        piece_elements = gather->piece_bytes / type_bytes(gather->access->type);
    tensor_each_loop (loop, plan) {
        bool is_depth = loop->side == SIDE_DEPTH;
        int closeness = operand_closeness(gather->access, loop->index, setting);
        if (closeness > closest[is_depth] &&
            !(is_depth &&
              loop->box == (loop - plan->loops == gather->unit_loop ? piece_elements : 1)))
            closest[is_depth] = closeness;
    }
    return closest[true] > closest[false];
}

// Addresses and conditions are worked out for a box's padding too, so they may read no tensor.
Gather operand_gather(Job *job, const TensorPlan *plan, Side side, const Setting *setting)
{
    enum { LEAST_PIECE_BYTES = 4 };
    const Expr *value = plan->operands[side].value, *condition = NULL;
    while (value->kind == EXPR_SELECT) {
        const Expr *const *args = value->args.items;
        bool is_negated = is_zero(args[1]);
        if ((!is_negated && !is_zero(args[2])) || expr_reads_tensor(args[0], NULL))
            return (Gather){0};
        const Expr *holds = is_negated ? expr_unary(job, OP_NOT, args[0]) : args[0];
        condition = condition ? expr_binary(job, OP_AND, condition, holds) : holds;
        value = args[1 + is_negated];
    }
    if (value->kind != EXPR_ACCESS)
        return (Gather){0};
    list_each (subscript, &value->args)
        if (expr_reads_tensor(*subscript, NULL))
            return (Gather){0};

    int bytes = type_bytes(value->type);
    Gather gather = {value, condition, bytes, .unit_loop = -1};
    Layout layout = setting_layout(setting, value->tensor);
    if (layout.unit_dimension >= 0)
        gather.unit_loop = find_piece_loop(plan, &gather, layout.unit_dimension);
    while (gather.unit_loop >= 0 && gather.piece_bytes < layout.align_bytes &&
           plan->loops[gather.unit_loop].box * bytes % (2 * gather.piece_bytes) == 0)
        gather.piece_bytes *= 2;
    gather.is_along_depth = runs_along_depth(plan, &gather, setting);
    return gather.piece_bytes < LEAST_PIECE_BYTES ? (Gather){0} : gather;
}

Feed operand_find_feed(TensorPlan *plan, Side side, const Setting *setting)
{
    Operand *operand = &plan->operands[side];
    if (plan->format->is_split && side == SIDE_COLUMNS)
        return FEED_COMPUTED;
    if (find_direct(plan, side, setting, &operand->direct))
        return FEED_DIRECT;
    return operand->gather.access ? FEED_GATHERED : FEED_COMPUTED;
}

// Results

// All but pairs need a lone equation, whose target runs along the tile's innermost columns.
Stores operand_find_stores(const TensorPlan *plan, const Setting *setting)
{
    int equations = 0;
    list_each (stmt, &plan->contraction->epilogue)
        equations += (*stmt)->kind != STMT_EQUATION ? 0 : (*stmt)->condition ? 2 : 1;
    const TiledLoop *inner = NULL;
    tensor_each_loop (loop, plan)
        inner = loop->side == SIDE_COLUMNS && loop->box > 1 ? loop : inner;
    const Expr *target = contraction_target(plan->contraction);
    Layout layout = setting_layout(setting, target->tensor);
    int bytes = type_bytes(target->type);
    if (equations != 1 || !inner || inner->box % 8 || bytes > 4 || target->type.lanes > 1 ||
        target->type.scalar == SCALAR_BOOL || layout.unit_dimension < 0 ||
        !runs_along(target, layout.unit_dimension, inner->index))
        return STORES_PAIRED;
    if (bytes < 4 && layout.align_bytes >= 8 * bytes)
        return STORES_TRADED;
    return layout.align_bytes < 2 * bytes ? STORES_STAGED : STORES_PAIRED;
}

// Windows

typedef struct {
    Job *job;
    const TensorPlan *plan;
    LIST(Factors) forms; // each distinct affine form in the operand
    Map zeros;           // each loop to 0
    Packing packing;
} WindowFinder;

static int64_t greatest_divisor(int64_t a, int64_t b)
{
    return b ? greatest_divisor(b, a % b) : llabs(a);
}

// Where `node` is affine, or compares two affine sides, finds its factors in lowest terms, the
// first one outside the depth being positive, and returns what they were divided by; else 0.
static int64_t find_form(const TensorPlan *plan, const Expr *node, Factors *form)
{
    *form = (Factors){0};
    bool is_comparison = node->kind == EXPR_OP && node->op >= OP_EQ && node->op <= OP_GE;
    if (is_comparison ? !add_factors(plan, node->args.items[0], 1, form) ||
                            !add_factors(plan, node->args.items[1], -1, form)
                      : !add_factors(plan, node, 1, form))
        return 0;

    int64_t divisor = 0, sign = 0;
    for (int i = 0; i < plan->loop_count; i++) {
        divisor = greatest_divisor(divisor, form->of[i]);
        if (!sign && plan->loops[i].side != SIDE_DEPTH)
            sign = (form->of[i] > 0) - (form->of[i] < 0);
    }
    divisor *= sign ? sign : 1;
    for (int i = 0; i < plan->loop_count && divisor; i++)
        form->of[i] /= divisor;
    return divisor;
}

static bool collect_form(const Expr *node, void *data)
{
    WindowFinder *finder = data;
    Factors form;
    if (!find_form(finder->plan, node, &form))
        return true;
    list_each (known, &finder->forms)
        if (memcmp(known, &form, sizeof form) == 0)
            return false;
    list_push(finder->job, &finder->forms, form);
    return false;
}

// A window slides one depth loop along other loops, and no other form uses any of them. A sum
// then meets each of its elements at most once, which the split's guard counts on.
static bool is_window(const WindowFinder *finder, const Factors *form, bool all_windows)
{
    int depth_loops = 0, other_loops = 0;
    for (int i = 0; i < finder->plan->loop_count; i++) {
        const TiledLoop *loop = &finder->plan->loops[i];
        if (!form->of[i])
            continue;
        list_each (other, &finder->forms)
            if (other != form && other->of[i])
                return false;
        if (loop->side == SIDE_DEPTH ? loop->box > 1 && !all_windows : form->of[i] < 0)
            return false;
        *(loop->side == SIDE_DEPTH ? &depth_loops : &other_loops) += 1;
    }
    return depth_loops == 1 && other_loops > 0;
}

static Axis window_axis(Job *job, const TensorPlan *plan, const Factors *form)
{
    Axis axis = {.extent = expr_index(job, 1),
                 .origin = expr_index(job, 0),
                 .is_window = true,
                 .meets_depth = true};
    axis.position = job_make(job, Var, .kind = VAR_INDEX, .name = "window", .type = TYPE(INDEX));
    for (int i = 0; i < plan->loop_count; i++) {
        if (!(axis.factors[i] = form->of[i]))
            continue;
        const Expr *last = expr_binary(job, OP_SUB, plan->loops[i].extent, expr_index(job, 1));
        const Expr *reach = expr_binary(job, OP_MUL, last, expr_index(job, llabs(form->of[i])));
        axis.extent = expr_binary(job, OP_ADD, axis.extent, reach);
        if (form->of[i] < 0)
            axis.origin = reach;
    }
    return axis;
}

static bool uses_window(const Packing *packing, const Expr *expr)
{
    list_each (axis, &packing->axes)
        if (axis->is_window && expr_uses_var(expr, axis->position))
            return true;
    return false;
}

static const Expr *rewrite_with_windows(const Expr *node, void *data);

// A window may have positions that no iteration reaches, and the proofs say nothing of those.
static const Expr *rewrite_access(WindowFinder *finder, const Expr *access)
{
    Job *job = finder->job;
    Expr *copy = job_copy(job, access, sizeof *access);
    copy->args = (Exprs){0};
    for (int d = 0; d < access->args.count; d++) {
        const Expr *index = expr_rewrite(job, access->args.items[d], rewrite_with_windows, finder);
        if (uses_window(&finder->packing, index)) {
            int width = access->is_view && access->view_dimension == d ? access->type.lanes : 1;
            const Expr *last =
                expr_binary(job, OP_SUB, access->tensor->shape[d], expr_index(job, width));
            index =
                expr_binary(job, OP_MAX, expr_binary(job, OP_MIN, index, last), expr_index(job, 0));
        }
        list_push(job, &copy->args, index);
    }
    return copy;
}

// `2 * y + ky - PAD` becomes `window - PAD`, and `t >= k` becomes `window - origin >= 0`.
static const Expr *rewrite_with_windows(const Expr *node, void *data)
{
    WindowFinder *finder = data;
    Job *job = finder->job;
    if (node->kind == EXPR_ACCESS)
        return rewrite_access(finder, node);
    Factors form;
    int64_t multiple = find_form(finder->plan, node, &form);
    if (!multiple)
        return NULL;

    list_each (axis, &finder->packing.axes) {
        if (memcmp(axis->factors, form.of, sizeof form.of) != 0)
            continue;
        bool is_comparison = node->type.scalar == SCALAR_BOOL;
        const Expr *shift = expr_binary(job, OP_SUB, expr_var(job, axis->position), axis->origin);
        const Expr *rest =
            expr_substitute(job, is_comparison ? node->args.items[0] : node, &finder->zeros);
        const Expr *sum = expr_binary(
            job, OP_ADD, expr_binary(job, OP_MUL, shift, expr_index(job, multiple)), rest);
        return is_comparison
                   ? expr_binary(job, node->op, sum,
                                 expr_substitute(job, node->args.items[1], &finder->zeros))
                   : sum;
    }
    return node;
}

static bool is_in_window(const Packing *packing, int loop)
{
    list_each (axis, &packing->axes)
        if (axis->factors[loop])
            return true;
    return false;
}

static void mark_meetings(Packing *packing, const TensorPlan *plan)
{
    const Expr *access = operand_main_access(packing->value);
    list_each (index, &access->args)
        for (int i = 0; i < plan->loop_count; i++)
            if (packing->boxes[i] && expr_uses_var(*index, plan->loops[i].index))
                list_each (axis, &packing->axes)
                    axis->meets_depth |= expr_uses_var(*index, axis->position);
}

// Sorts the axes as the operand's memory has them, so that neighbouring rows read neighbours.
static void follow_memory(Packing *packing, const TensorPlan *plan, const Setting *setting)
{
    const Expr *access = operand_main_access(packing->value);
    Axis *axes = packing->axes.items;
    for (int i = 1; i < packing->axes.count; i++)
        for (int j = i; j > 0 && operand_closeness(access, axes[j - 1].position, setting) >
                                     operand_closeness(access, axes[j].position, setting);
             j--) {
            Axis moved = axes[j];
            axes[j] = axes[j - 1];
            axes[j - 1] = moved;
        }
    int innermost = operand_closeness(access, list_last(&packing->axes).position, setting);
    for (int i = 0; i < plan->loop_count; i++)
        if (packing->boxes[i] &&
            operand_closeness(access, plan->loops[i].index, setting) > innermost)
            packing->is_along_depth = true;
}

Packing operand_packing(Job *job, const TensorPlan *plan, Side side, const Setting *setting,
                        bool all_windows)
{
    const Expr *value = plan->operands[side].value;
    WindowFinder finder = {.job = job, .plan = plan};
    Packing *packing = &finder.packing;
    expr_walk(value, collect_form, &finder);
    list_each (form, &finder.forms)
        if (is_window(&finder, form, all_windows))
            list_push(job, &packing->axes, window_axis(job, plan, form));
    tensor_each_loop (loop, plan)
        map_put(job, &finder.zeros, loop->index, expr_index(job, 0));
    packing->value = expr_rewrite(job, value, rewrite_with_windows, &finder);

    for (int i = 0; i < plan->loop_count; i++) {
        const TiledLoop *loop = &plan->loops[i];
        if (loop->side == side_opposite(side) || is_in_window(packing, i))
            continue;
        if (loop->side == SIDE_DEPTH) {
            packing->boxes[i] = loop->box;
            continue;
        }
        Axis axis = {.position = loop->index, .extent = loop->extent, .origin = expr_index(job, 0)};
        axis.factors[i] = 1;
        list_push(job, &packing->axes, axis);
    }
    mark_meetings(packing, plan);
    follow_memory(packing, plan, setting);
    return *packing;
}

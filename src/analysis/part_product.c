// Tries each way to share a term's factors between two operands, and keeps the one that leaves
// the fewest loops in both.

#include "analysis/part_product.h"

enum { MAX_FACTORS = 8 };

static bool is_in_bounds(const Facts *facts, const Steps *steps, const Expr *access)
{
    Job *job = facts->job;
    Range ranges[MAX_RANK];
    if (access->is_view || !steps_extent(job, steps, access->tensor, index_range, ranges))
        return false;
    const Expr *claim = condition_constant(job, true);
    for (int d = 0; d < access->args.count; d++)
        claim = condition_and(job, claim, condition_within(job, access->args.items[d], ranges[d]));
    return facts_imply(facts, claim);
}

bool product_is_safe(const Facts *facts, const Steps *steps, const Expr *expr)
{
    for (int n = 0; n < expr->args.count; n++)
        if (!product_is_safe(facts_and(facts, condition_of_argument(facts->job, expr, n)), steps,
                             expr->args.items[n]))
            return false;
    return expr->kind != EXPR_ACCESS || is_in_bounds(facts, steps, expr);
}

// One operand of one grouping, as it is cut out of the term.
typedef struct {
    Job *job;
    unsigned chosen;   // a bit for each factor, in the order in which they are met
    bool drops_guards; // and leaves those that it shares to the other operand
    int factor_count;
    bool is_negated;
} Cut;

static bool is_op(const Expr *expr, Op op)
{
    return expr->kind == EXPR_OP && expr->op == op;
}

// Widening a float product's factors fuses it with the sum. Narrowing an integer one is exact.
static bool cast_distributes(const Expr *cast)
{
    Scalar from = cast->args.items[0]->type.scalar, to = cast->type.scalar;
    if (scalar_is_float(from) && scalar_is_float(to))
        return scalars[to].bytes > scalars[from].bytes;
    return scalar_is_integer(from) && scalar_is_integer(to) &&
           scalars[to].bytes <= scalars[from].bytes;
}

// The side that is not zero of `c ? x : 0` or `c ? 0 : x`, as a place in the arguments; else 0.
static int guarded_side(const Expr *expr)
{
    if (expr->kind != EXPR_SELECT)
        return 0;
    return tree_is_zero(expr->args.items[2]) ? 1 : tree_is_zero(expr->args.items[1]) ? 2 : 0;
}

const Expr *product_without_guards(const Expr *expr)
{
    return guarded_side(expr) ? product_without_guards(expr->args.items[guarded_side(expr)]) : expr;
}

const Expr *product_support(Job *job, const Expr *expr)
{
    int side = guarded_side(expr);
    return side ? condition_and(job, condition_of_argument(job, expr, side),
                                product_support(job, expr->args.items[side]))
                : condition_constant(job, true);
}

static bool is_product(const Expr *expr)
{
    if (is_op(expr, OP_NEG) || (expr->kind == EXPR_CAST && cast_distributes(expr)) ||
        (is_op(expr, OP_DIV) && scalar_is_float(expr->type.scalar)))
        return is_product(expr->args.items[0]);
    if (guarded_side(expr))
        return is_product(expr->args.items[guarded_side(expr)]);
    return is_op(expr, OP_MUL) && expr->type.scalar != SCALAR_INDEX;
}

static bool choose_factor(Cut *cut)
{
    int place = cut->factor_count++;
    return place < MAX_FACTORS && cut->chosen >> place & 1;
}

static const Expr *cut_out(Cut *cut, const Expr *expr);

static const Expr *cut_guarded(Cut *cut, const Expr *choice)
{
    int side = guarded_side(choice), first = cut->factor_count;
    const Expr *kept = cut_out(cut, choice->args.items[side]);
    bool is_shared = false;
    for (int n = first; n < cut->factor_count && n < MAX_FACTORS; n++)
        is_shared |= !(cut->chosen >> n & 1);
    if (!kept || (is_shared && cut->drops_guards))
        return kept;
    const Expr *const *args = choice->args.items;
    return expr_select(cut->job, args[0], side == 1 ? kept : args[1], side == 1 ? args[2] : kept);
}

// The product of the chosen factors, or NULL if there are none.
static const Expr *cut_out(Cut *cut, const Expr *expr)
{
    Job *job = cut->job;
    if (is_op(expr, OP_NEG)) {
        cut->is_negated ^= true;
        return cut_out(cut, expr->args.items[0]);
    }
    if (!is_product(expr))
        return choose_factor(cut) ? expr : NULL;
    if (expr->kind == EXPR_SELECT)
        return cut_guarded(cut, expr);

    const Expr *left = cut_out(cut, expr->args.items[0]);
    if (expr->kind == EXPR_CAST)
        return left ? expr_cast(job, expr->type.scalar, left) : NULL;
    if (expr->op == OP_DIV) {
        if (!choose_factor(cut))
            return left;
        Scalar scalar = expr->type.scalar;
        left = left ? left : expr_constant(job, scalar, value_from_int(1, scalar));
        return expr_binary(job, OP_DIV, left, expr->args.items[1]);
    }
    const Expr *right = cut_out(cut, expr->args.items[1]);
    return left && right ? expr_binary(job, OP_MUL, left, right) : left ? left : right;
}

// Lower is better; -1 if the operands will not do.
static int grouping_cost(const Contraction *c, const Expr *const operands[2])
{
    int cost = 0;
    bool moves[2] = {false, false}, has_own[2] = {false, false};
    list_each (loop, &c->loops) {
        bool uses[2];
        for (int n = 0; n < 2; n++)
            uses[n] = expr_uses_var(operands[n], loop->index);
        for (int n = 0; n < 2; n++) {
            moves[n] |= uses[n] && loop->role == ROLE_DEPTH;
            has_own[n] |= uses[n] && !uses[!n] && loop->role != ROLE_DEPTH;
        }
        cost += loop->role != ROLE_DEPTH && uses[0] && uses[1];
    }
    if (!moves[0] || !moves[1])
        return -1;
    return cost + (has_own[0] && has_own[1] ? 0 : c->loops.count);
}

// The first operand is the one with the outermost loop of its own, whichever was written first.
void product_assign_roles(Contraction *c)
{
    bool is_ordered = false;
    list_each (loop, &c->loops) {
        bool first = expr_uses_var(c->operands[0], loop->index);
        bool second = expr_uses_var(c->operands[1], loop->index);
        if (loop->role == ROLE_DEPTH)
            continue;
        if (!is_ordered && second && !first) {
            const Contraction was = *c;
            for (int n = 0; n < 2; n++) {
                c->operands[n] = was.operands[!n];
                c->placeholders[n] = was.placeholders[!n];
            }
            first = true;
            second = false;
        }
        is_ordered |= first != second;
        loop->role = !second ? ROLE_FIRST : first ? ROLE_BATCH : ROLE_SECOND;
    }
}

// Whether the operands are the two sides of the term's last multiplication.
static bool is_as_written(const Expr *term, const Expr *const operands[2])
{
    const Expr *product = product_without_guards(term);
    for (int n = 0; n < 2 && is_op(product, OP_MUL); n++)
        if (expr_equal(product_without_guards(product->args.items[n]),
                       product_without_guards(operands[0])) &&
            expr_equal(product_without_guards(product->args.items[!n]),
                       product_without_guards(operands[1])))
            return true;
    return false;
}

static const Expr *sum_over_depth(Job *job, const Contraction *c, const Expr *term)
{
    Expr sum = {.kind = EXPR_REDUCE, .type = term->type, .op = OP_ADD, .args = EXPRS(term)};
    list_each (loop, &c->loops)
        if (loop->role == ROLE_DEPTH)
            list_push(job, &sum.loops, (Loop){loop->index, expr_index(job, 0), loop->extent});
    return expr_build(job, &sum);
}

bool product_split(const Facts *facts, const Steps *steps, const Expr *term,
                   Contraction *contraction, bool *is_negated)
{
    Cut census = {.job = facts->job};
    cut_out(&census, term);
    if (census.factor_count < 2 || census.factor_count > MAX_FACTORS)
        return false;
    *is_negated = census.is_negated;

    bool is_integer = scalar_is_integer(term->type.scalar);
    int best = -1;
    unsigned all = (1U << census.factor_count) - 1;
    for (int drops_guards = 0; drops_guards <= 1; drops_guards++) {
        for (unsigned chosen = 1; chosen < all; chosen++) {
            const Expr *operands[2] = {
                cut_out(&(Cut){.job = facts->job, .chosen = chosen}, term),
                cut_out(&(Cut){facts->job, all & ~chosen, drops_guards, 0, false}, term)};
            // Zero times any integer is zero, but a float may be infinite.
            bool needs_fallback = drops_guards && !is_integer;
            bool is_exact = is_integer || is_as_written(term, operands);
            int cost = 4 * grouping_cost(contraction, operands) + 2 * needs_fallback + !is_exact;
            if (cost < 0 || (best >= 0 && cost >= best) ||
                (drops_guards && !product_is_safe(facts, steps, operands[1])))
                continue;
            best = cost;
            memcpy(contraction->operands, operands, sizeof operands);
            contraction->is_exact = is_exact;
            const Expr *signless = *is_negated ? expr_unary(facts->job, OP_NEG, term) : term;
            contraction->fallback =
                needs_fallback ? sum_over_depth(facts->job, contraction, signless) : NULL;
        }
    }
    if (best >= 0)
        product_assign_roles(contraction);
    return best >= 0;
}

bool product_is_matrix(const Contraction *contraction)
{
    list_each (loop, &contraction->loops)
        if (loop->role == ROLE_SECOND)
            return true;
    return false;
}

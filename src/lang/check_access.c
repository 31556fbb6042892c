// Checks subscripts: a tensor's elements and views, and a vector's lanes.

#include <inttypes.h>

#include "lang/term.h"

static bool is_vector_width(int64_t lanes)
{
    return lanes >= 2 && lanes <= MAX_LANES && (lanes & (lanes - 1)) == 0;
}

// Makes `access` a view along its next dimension, and returns where the view begins.
static const Expr *check_view(Checker *c, Expr *access, const Node *node)
{
    if (access->is_view)
        check_fail(c, node->loc, "bad-view", NULL, "a view runs along one dimension only");
    if (access->type.lanes > 1)
        check_mismatch(c, node->loc, "bad-view", NULL, "the elements of '%s' are vectors already",
                       access->tensor->name);
    Range range = check_range(c, node);
    const char *help = "a view is 2, 4, 8 or 16 elements wide, as in 'j .. j + 4'";
    int64_t width;
    if (!expr_match_difference(c->job, range.end, range.begin, &width))
        check_mismatch(c, node->loc, "bad-view", help, "the width of this view is not constant");
    if (!is_vector_width(width))
        check_mismatch(c, node->loc, "bad-view", help, "the width of this view is %" PRId64, width);
    access->is_view = true;
    access->view_dimension = access->args.count;
    access->type.lanes = (int)width;
    return range.begin;
}

const Expr *check_access(Checker *c, const Tensor *tensor, const Node *node)
{
    if (node->args.count != tensor->rank) {
        diag_error(c->job, node->loc, "wrong-rank", "'%s' takes %d subscript%s, but has %d here",
                   tensor->name, tensor->rank, tensor->rank == 1 ? "" : "s", node->args.count);
        diag_note(c->job, tensor->loc, "its rank is set here");
        job_abandon(c->job, STATUS_BAD_SPEC);
    }
    Expr *access = job_make(c->job, Expr, EXPR_ACCESS, tensor->type, node->loc, .tensor = tensor);
    list_each (arg, &node->args)
        list_push(c->job, &access->args,
                  (*arg)->kind == NODE_RANGE ? check_view(c, access, *arg) : check_index(c, *arg));
    return access;
}

Term *check_tensor_read(Checker *c, const Symbol *symbol, const Node *node)
{
    const Expr *access = check_access(c, symbol->tensor, node);
    if (access->type.scalar != SCALAR_VOID)
        return term_typed(c, access, node->loc);
    Term *guess = term_guess(c, symbol->recurrence, node->loc);
    guess->type.lanes = access->type.lanes;
    return guess;
}

static const Expr *check_vector(Checker *c, Term *term)
{
    if (term->type.lanes == 1)
        check_mismatch(c, term->loc, "not-a-vector",
                       "only a vector has lanes, and only a tensor has subscripts, as in A[i, j]",
                       "this is a single %s",
                       term_is_loose(term) ? "number" : type_name(term->type).text);
    return term_settle(c, term);
}

const Expr *check_lane(Checker *c, const Expr *vector, const Expr *lane, Loc loc)
{
    limit_work(c, loc);
    int64_t number;
    if (expr_match_int(lane, &number) && (number < 0 || number >= vector->type.lanes))
        check_mismatch(c, loc, "bad-lane", NULL, "%s has no lane %" PRId64,
                       type_name(vector->type).text, number);
    return expr_build(c->job, &(Expr){EXPR_LANE, type_of(vector->type.scalar, 1), loc,
                                      .args = EXPRS(vector, lane)});
}

Term *check_subscript(Checker *c, const Node *node)
{
    const Symbol *symbol =
        node->base->kind == NODE_NAME ? scope_find(c, node->base->name.text, SYMBOL_DATA) : NULL;
    // The subscript of a vector variable of rank 0 is a lane.
    if (symbol && symbol->kind == SYMBOL_TENSOR &&
        !(symbol->recurrence && symbol->tensor->rank == 0 && node->args.count == 1))
        return check_tensor_read(c, symbol, node);

    Term *base = check_expr(c, node->base);
    if (base->is_guess)
        return term_guess(c, NULL, node->loc);
    const Expr *vector = check_vector(c, base);
    if (node->args.count != 1)
        check_fail(c, node->loc, "bad-lane", NULL, "a vector takes one subscript");
    return term_typed(c, check_lane(c, vector, check_index(c, node->args.items[0]), node->loc),
                      node->loc);
}

// A piece of a constructor may have any number of lanes, as in f32x4(v.yzw, 0).
Term *check_swizzle(Checker *c, const Node *node, bool is_piece)
{
    static const char lane_names[] = "xyzw";
    const char *letters = node->name.text;
    int count = (int)strlen(letters);
    if (letters[strspn(letters, lane_names)])
        check_fail(c, node->name.loc, "bad-lane",
                   "lanes are x, y, z and w, or v[n]; a complex number's parts are re(z) and im(z)",
                   "'%s' does not name lanes", letters);
    if (count > 1 && !is_vector_width(count) && !is_piece)
        check_fail(c, node->name.loc, "bad-lane", "a vector has 2, 4, 8 or 16 lanes",
                   "'%s' would make a vector of %d lanes", letters, count);

    Term *base = check_expr(c, node->base);
    if (base->is_guess)
        return term_guess(c, NULL, node->loc);
    const Expr *vector = check_vector(c, base);
    Expr swizzle = {EXPR_VECTOR, type_of(vector->type.scalar, count), .loc = node->loc};
    for (const char *letter = letters; *letter; letter++) {
        const Expr *lane = expr_index(c->job, strchr(lane_names, *letter) - lane_names);
        list_push(c->job, &swizzle.args, check_lane(c, vector, lane, node->loc));
    }
    return term_typed(c, count == 1 ? swizzle.args.items[0] : expr_build(c->job, &swizzle),
                      node->loc);
}

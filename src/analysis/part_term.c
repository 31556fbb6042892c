// Tries each pair of loops as the operands' own. An operand is then a largest subtree that uses
// one of the two and not the other:
//
//     (X[i, k] - 2 * Y[j, k]) * (X[i, k] - 2 * Y[j, k])   =>   (a - b) * (a - b)

#include "analysis/part_term.h"

#include "analysis/part_product.h"

typedef struct {
    Job *job;
    const Var *own[2];
    Contraction found;
    bool has_failed;
} Separation;

static const Expr *separate(const Expr *node, void *data)
{
    Separation *s = data;
    bool uses_first = expr_uses_var(node, s->own[0]), uses_second = expr_uses_var(node, s->own[1]);
    s->has_failed |= node->type.lanes > 1;
    if (uses_first && uses_second) {
        s->has_failed |=
            node->kind != EXPR_OP && node->kind != EXPR_CAST && node->kind != EXPR_SELECT;
        return s->has_failed ? node : NULL;
    }
    if (!uses_first && !uses_second) {
        s->has_failed |= !index_is_invariant(node);
        return node;
    }
    const Expr **operand = &s->found.operands[uses_second];
    const Var *placeholder = s->found.placeholders[uses_second];
    s->has_failed |=
        !type_equal(node->type, placeholder->type) || (*operand && !expr_equal(*operand, node));
    *operand = node;
    return s->has_failed ? node : expr_var(s->job, placeholder);
}

static bool note_choice(const Expr *node, void *has_choice)
{
    *(bool *)has_choice |= node->kind == EXPR_SELECT;
    return true;
}

// A choice in the term may have kept an operand's reads in bounds.
static bool is_safe(const Facts *facts, const Steps *steps, const Contraction *c)
{
    bool has_choice = false;
    expr_walk(c->term, note_choice, &has_choice);
    return !has_choice || (product_is_safe(facts, steps, c->operands[0]) &&
                           product_is_safe(facts, steps, c->operands[1]));
}

bool term_split(const Facts *facts, const Steps *steps, const Expr *term, Contraction *contraction)
{
    Job *job = facts->job;
    Contraction blank = *contraction;
    blank.fallback = NULL;
    blank.is_exact = true;
    for (int n = 0; n < 2; n++) {
        blank.operands[n] = NULL;
        blank.placeholders[n] =
            job_make(job, Var, .kind = VAR_INDEX, .name = n ? "b" : "a", .type = term->type);
    }
    list_each (first, &blank.loops) {
        for (const ContractionLoop *second = first + 1;
             second <= &list_last(&blank.loops) && second->role != ROLE_DEPTH; second++) {
            Separation s = {.job = job, .own = {first->index, second->index}, .found = blank};
            s.found.term = expr_rewrite(job, term, separate, &s);
            if (s.has_failed || !s.found.operands[0] || !s.found.operands[1] ||
                !is_safe(facts, steps, &s.found))
                continue;
            *contraction = s.found;
            product_assign_roles(contraction);
            return true;
        }
    }
    return false;
}

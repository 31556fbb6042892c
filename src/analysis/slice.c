// Connected components of symbols, which are joined by constraints and by their arguments.

#include "analysis/slice.h"

typedef struct {
    Forms *forms;
    Map parents; // union-find; a root is its own parent
} Components;

static Form *parent_of(const Components *c, Form *form)
{
    Form *parent = map_get(&c->parents, form);
    return parent ? parent : form;
}

static Form *root_of(Components *c, Form *form)
{
    Form *root = form;
    while (parent_of(c, root) != root)
        root = parent_of(c, root);
    map_put(c->forms->job, &c->parents, form, root);
    return root;
}

static void join(Components *c, Form *a, Form *b)
{
    map_put(c->forms->job, &c->parents, root_of(c, a), root_of(c, b));
}

static bool is_joined(Form *form, void *data)
{
    const Components *c = data;
    return form_is(form, FORM_CONSTANT) || map_get(&c->parents, form);
}

static void join_args(Form *form, void *data)
{
    root_of(data, form);
    for (int i = 0; i < form->head.arg_count; i++)
        if (!form_is(form->args[i], FORM_CONSTANT))
            join(data, form, form->args[i]);
}

// The matrix has a column for each symbol first.
static void join_rows(Components *c, const FormList *symbols, isl_mat *rows)
{
    Pool *pool = c->forms->pool;
    for (int row = 0; row < pool_size(pool, isl_mat_rows(rows)); row++) {
        int first = -1;
        for (int i = 0; i < symbols->count; i++) {
            if (pool_test(pool,
                          isl_val_is_zero(pool_keep(pool, isl_mat_get_element_val(rows, row, i)))))
                continue;
            first = first < 0 ? i : first;
            join(c, symbols->items[i], symbols->items[first]);
        }
    }
}

Formulas slice_nonlinear(Forms *forms, isl_set *piece)
{
    Pool *pool = forms->pool;
    Components c = {.forms = forms};
    FormList symbols = {0}, roots = {0};
    formula_add_symbols(forms, piece, &symbols);
    list_each (symbol, &symbols)
        form_visit(forms, *symbol, is_joined, join_args, &c);
    isl_basic_set *hull =
        pool_keep(pool, isl_set_simple_hull(isl_set_remove_divs(isl_set_copy(piece))));
    enum isl_dim_type p = isl_dim_param, s = isl_dim_set, d = isl_dim_div, k = isl_dim_cst;
    join_rows(&c, &symbols, pool_keep(pool, isl_basic_set_equalities_matrix(hull, p, s, d, k)));
    join_rows(&c, &symbols, pool_keep(pool, isl_basic_set_inequalities_matrix(hull, p, s, d, k)));

    Formulas slices = {0};
    list_each (symbol, &symbols) {
        Form *root = root_of(&c, *symbol);
        if (!form_is_nonlinear(*symbol) || form_list_has(&roots, root))
            continue;
        list_push(forms->job, &roots, root);
        FormList others = {0};
        list_each (other, &symbols)
            if (root_of(&c, *other) != root)
                list_push(forms->job, &others, *other);
        list_push(forms->job, &slices, formula_exists(forms, piece, &others));
    }
    return slices;
}

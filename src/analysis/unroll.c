// Finds the index in an exponent, and substitutes each of its few values.

#include "analysis/unroll.h"

enum { MAX_VALUES = 64 };

// low <= index <= high
typedef struct {
    Form *index;
    Bounds bounds;
} Exponent;

static Exponent find_exponent(Forms *forms, const Site *site)
{
    FormList symbols = {0};
    isl_set *guard = formula_truth(forms, site->guard);
    formula_add_symbols(
        forms, formula_tuple(forms, guard, site->subscripts, site->expr->tensor->rank), &symbols);
    for (int i = 0; i < symbols.count; i++) {
        Form *symbol = symbols.items[i];
        for (int j = 0; form_is_nonlinear(symbol) && j < symbol->head.arg_count; j++)
            formula_add_symbols(forms, formula_tuple(forms, guard, &symbol->args[j], 1), &symbols);
        if (!form_is(symbol, FORM_POWER) || symbol->indices.count != 1)
            continue;
        Exponent found = {.index = symbol->indices.items[0]};
        if (formula_bound(forms, guard, found.index, BOUND_LOW, &found.bounds.low) &&
            formula_bound(forms, guard, found.index, BOUND_HIGH, &found.bounds.high) &&
            found.bounds.high - found.bounds.low < MAX_VALUES)
            return found;
    }
    return (Exponent){0};
}

static void add_cases(Sites *sites, Site *site, Exponent exponent)
{
    Forms *forms = sites->forms;
    for (Wide n = exponent.bounds.low; n <= exponent.bounds.high; n++) {
        Form *value = form_number(forms, n);
        Map images = {0};
        map_put(forms->job, &images, exponent.index, value);
        Site *instance = job_copy(forms->job, site, sizeof *site);
        instance->guard = form_and(forms, form_substitute(forms, site->guard, &images),
                                   form_equal(forms, exponent.index, value));
        for (int i = 0; i < site->expr->tensor->rank; i++)
            instance->subscripts[i] = form_substitute(forms, site->subscripts[i], &images);
        sites_add(sites, instance);
    }
}

Sites *unroll_powers(const Sites *sites)
{
    Forms *forms = sites->forms;
    Map wanted = {0};
    list_each (site, &sites->all)
        if ((*site)->is_write && find_exponent(forms, *site).index)
            map_put(forms->job, &wanted, (*site)->expr->tensor, *site);

    Sites *unrolled = job_make(forms->job, Sites, .forms = forms, .kernel = sites->kernel,
                               .assumption = sites->assumption);
    list_each (site, &sites->all) {
        bool is_wanted =
            (*site)->expr->kind == EXPR_ACCESS && map_get(&wanted, (*site)->expr->tensor);
        Exponent exponent = is_wanted ? find_exponent(forms, *site) : (Exponent){0};
        if (exponent.index)
            add_cases(unrolled, *site, exponent);
        else
            sites_add(unrolled, *site);
    }
    return unrolled;
}

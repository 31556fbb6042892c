// Relates each read, and each element of an output, to the iterations that define it.

#include "analysis/definition.h"

#include "analysis/failure.h"
#include "analysis/invert.h"

typedef struct {
    Job *job;
    Forms *forms;
    Sites *sites;
    // Each index of a write to its twin, with which a formula can speak of a second iteration.
    Map twins;
    Map twin_images; // the same, and the forms made of them
} Prover;

// Who asks for an element: a read, or with none, the caller.
typedef struct {
    const Tensor *tensor;
    Form *const *element;
    Site *read;
    isl_set *where;
} Demand;

static FormList own_indices(Prover *p, const Site *write)
{
    FormList indices = site_indices(p->forms, write);
    if (write->lane)
        list_push(p->job, &indices, write->lane);
    return indices;
}

static Form *twin_of(Prover *p, Form *index)
{
    Form *twin = map_get(&p->twins, index);
    if (!twin) {
        twin = form_new_index(p->forms, ((const Var *)index->head.subject)->name);
        map_put(p->job, &p->twins, index, twin);
        map_put(p->job, &p->twin_images, index, twin);
    }
    return twin;
}

static FormList twins_of(Prover *p, FormList indices)
{
    FormList twins = {0};
    list_each (index, &indices)
        list_push(p->job, &twins, twin_of(p, *index));
    return twins;
}

// The iteration of `write` that `images` names defines the element.
static isl_set *defines(Prover *p, const Site *write, Map *images, Form *const *element)
{
    Forms *forms = p->forms;
    isl_set *set = formula_truth(forms, form_substitute(forms, write->guard, images));
    for (int i = 0; i < write->expr->tensor->rank; i++) {
        Form *subscript = form_substitute(forms, write->subscripts[i], images);
        set = formula_assume(forms, set, form_equal(forms, subscript, element[i]));
    }
    return set;
}

// The part of `set` where the iteration of `write` that `images` names comes before `later`.
static isl_set *restrict_to_earlier(Prover *p, isl_set *set, const Site *write, Map *images,
                                    const Site *later)
{
    if (!later)
        return set;
    Forms *forms = p->forms;
    isl_set *earlier = formula_truth(forms, form_truth(forms, false));
    int depth = model_common_depth(write->statement, later->statement);
    for (int i = 0; i < depth; i++) {
        Form *index = form_of_var(forms, later->statement->loops.items[i].index);
        Form *image = form_substitute(forms, index, images);
        earlier =
            formula_or(forms, earlier, formula_assume(forms, set, form_less(forms, image, index)));
        set = formula_assume(forms, set, form_equal(forms, image, index));
    }
    bool is_above = write->statement->number < later->statement->number;
    return is_above ? formula_or(forms, earlier, set) : earlier;
}

// Its symbols, other than indices, that depend on one of `indices`.
static FormList dependent_symbols(Prover *p, isl_set *set, const FormList *indices)
{
    FormList symbols = {0}, dependent = {0};
    formula_add_symbols(p->forms, set, &symbols);
    list_each (symbol, &symbols)
        list_each (index, &(*symbol)->indices)
            if (*index != *symbol && form_list_has(indices, *index)) {
                list_push(p->job, &dependent, *symbol);
                break;
            }
    return dependent;
}

// Sends the indices under `symbols` to forms of the element where it can, and the rest to twins.
static Map anchor(Prover *p, const Site *write, const FormList *symbols, Form *const *element)
{
    Map solved = invert_write(p->forms, write, element), images = {0};
    FormList indices = own_indices(p, write);
    list_each (index, &indices) {
        bool is_needed = false;
        list_each (symbol, symbols)
            is_needed |= form_list_has(&(*symbol)->indices, twin_of(p, *index));
        Form *image = is_needed ? map_get(&solved, *index) : NULL;
        map_put(p->job, &images, *index, image ? image : twin_of(p, *index));
    }
    return images;
}

static isl_set *supplies(Prover *p, const Site *write, Map *images, const Demand *demand)
{
    return restrict_to_earlier(p, defines(p, write, images, demand->element), write, images,
                               demand->read);
}

// Where some iteration of `write` is sure to meet the demand.
static isl_set *surely_supplies(Prover *p, const Site *write, const Demand *demand)
{
    Forms *forms = p->forms;
    FormList twins = twins_of(p, own_indices(p, write));
    isl_set *set = supplies(p, write, &p->twin_images, demand);
    FormList loose = dependent_symbols(p, set, &twins);
    if (loose.count) {
        Map images = anchor(p, write, &loose, demand->element);
        set = supplies(p, write, &images, demand);
        loose = dependent_symbols(p, set, &twins);
    }
    if (loose.count) { // it must then hold for any values of these
        isl_set *all = formula_truth(forms, form_truth(forms, true));
        set = formula_and_not(forms, all,
                              formula_exists(forms, formula_and_not(forms, all, set), &loose));
    }
    return formula_exists(forms, set, &twins);
}

static const char *element_name(Prover *p, const Witness *witness, const Tensor *tensor,
                                Form *const *element)
{
    return job_format(p->job, "%s%s", tensor->name, failure_tuple(witness, element, tensor->rank));
}

static void note_iteration(Prover *p, const Witness *witness, const Site *write, const char *text)
{
    FormList twins = twins_of(p, site_indices(p->forms, write));
    diag_note(p->job, write->expr->loc, "%s%s%s", text, twins.count ? ", at " : "",
              failure_indices(witness, &twins));
}

static _Noreturn void report_defined_twice(Prover *p, const Witness *witness, const Site *first,
                                           const Site *second)
{
    const Tensor *tensor = second->expr->tensor;
    const char *element = element_name(p, witness, tensor, second->subscripts);
    failure_report(
        witness, p->sites->kernel,
        &(Failure){
            .loc = second->expr->loc,
            .name = "defined-twice",
            .goal = job_format(p->job, "no element of '%s' is defined twice", tensor->name),
            .what = job_format(p->job, "%s is defined twice", element),
            .indices = site_indices(p->forms, second),
        });
    note_iteration(p, witness, first, "its other definition is here");
    if (first != second)
        diag_help(p->job, "separate the two equations by their loops' bounds or with `when`, or "
                          "join them with `?:`");
    else if (failure_has_data(witness))
        diag_help(p->job,
                  "data cannot choose where to write; loop over the elements of '%s' and "
                  "let it choose what to read",
                  tensor->name);
    else
        diag_help(p->job,
                  "give '%s' a subscript for each loop, pick one iteration with `when`, or "
                  "use a reduction such as `sum`",
                  tensor->name);
    job_abandon(p->job, STATUS_BAD_SPEC);
}

static void prove_disjoint(Prover *p, const Site *first, const Site *second)
{
    FormList twins = twins_of(p, own_indices(p, first));
    isl_set *both = formula_and(p->forms, sites_reached(p->sites, second),
                                defines(p, first, &p->twin_images, second->subscripts));
    if (first == second)
        both = restrict_to_earlier(p, both, first, &p->twin_images, second);
    const Witness *witness = search_witness(p->forms, both, &twins);
    if (witness)
        report_defined_twice(p, witness, first, second);
}

// An iteration of some equation that defines the element of a witness, or NULL.
static const Site *find_supplier(Prover *p, const Demand *demand, const Witness **witness)
{
    list_each (write, sites_writing(p->sites, demand->tensor)) {
        FormList twins = twins_of(p, own_indices(p, *write));
        isl_set *set =
            formula_and(p->forms, (*witness)->point, supplies(p, *write, &p->twin_images, demand));
        const Witness *found = search_witness(p->forms, set, &twins);
        if (found) {
            *witness = found;
            return *write;
        }
    }
    return NULL;
}

static const Witness *find_unmet(Prover *p, const Demand *demand)
{
    isl_set *unmet = demand->where;
    list_each (write, sites_writing(p->sites, demand->tensor)) {
        if (demand->read && !sites_may_overlap(p->sites, *write, demand->read))
            continue;
        unmet = formula_and_not(p->forms, unmet, surely_supplies(p, *write, demand));
        if (!formula_piece_count(p->forms, unmet))
            return NULL;
    }

    FormList shown = {.items = (Form **)demand->element, .count = demand->tensor->rank};
    Witness *witness = search_witness(p->forms, unmet, &shown);
    // An equation may meet the demand without being sure to.
    if (witness && find_supplier(p, demand, &(const Witness *){witness}))
        witness->is_certain = false;
    return witness;
}

static bool help_with_data(Prover *p, const Witness *witness)
{
    if (failure_has_nan(witness))
        diag_help(p->job,
                  "every comparison with NaN is false: write the other case as `when !(...)`");
    else if (!witness->is_certain)
        diag_help(p->job,
                  "let the subscripts on the left be plain loop indices, and choose the value "
                  "with `?:`");
    return failure_has_nan(witness) || !witness->is_certain;
}

static _Noreturn void report_early_read(Prover *p, const Witness *witness, const Demand *demand)
{
    const Site *read = demand->read;
    const char *element = element_name(p, witness, demand->tensor, demand->element);
    const Witness *late = witness;
    const Site *write =
        find_supplier(p, &(Demand){demand->tensor, demand->element, NULL, NULL}, &late);
    failure_report(
        witness, p->sites->kernel,
        &(Failure){
            .loc = read->expr->loc,
            .name = "read-before-definition",
            .goal = job_format(p->job, "'%s' is defined before it is read", demand->tensor->name),
            .what = job_format(p->job,
                               write ? "%s is read before its definition"
                                     : "%s is read, but no equation defines it",
                               element),
            .indices = site_indices(p->forms, read),
        });
    if (write)
        note_iteration(p, late, write,
                       late->is_certain ? "it is defined here" : "it may be defined here");
    if (!write)
        diag_help(p->job,
                  "guard the read, as in `i == 0 ? start : X[i - 1]`, or define the element");
    else if (write->statement == read->statement)
        diag_help(p->job, "an element is defined once, from earlier ones; to accumulate, use `sum` "
                          "or a recurrence variable with one more subscript");
    else
        diag_help(
            p->job,
            "equations are evaluated in the written order: move the definition before the read");
    help_with_data(p, witness);
    job_abandon(p->job, STATUS_BAD_SPEC);
}

static void prove_covered(Prover *p, const Tensor *output)
{
    Forms *forms = p->forms;
    Form *element[MAX_RANK];
    for (int i = 0; i < output->rank; i++)
        element[i] = form_new_index(forms, "element");
    isl_set *where = formula_assume(forms, formula_truth(forms, p->sites->assumption),
                                    form_in_shape(forms, output, element));
    const Witness *witness = find_unmet(p, &(Demand){output, element, NULL, where});
    if (!witness)
        return;

    failure_report(witness, p->sites->kernel,
                   &(Failure){
                       .loc = output->loc,
                       .name = "never-defined",
                       .goal = job_format(p->job, "every element of '%s' is defined", output->name),
                       .what = job_format(p->job, "%s is never defined",
                                          element_name(p, witness, output, element)),
                   });
    const SiteList *writes = sites_writing(p->sites, output);
    if (writes->count)
        diag_note(p->job, writes->items[0]->expr->loc, "other elements are defined here");
    if (!help_with_data(p, witness))
        diag_help(p->job, "extend the loops, add an equation for the rest, or rule these sizes out "
                          "with `require`");
    job_abandon(p->job, STATUS_BAD_SPEC);
}

void definitions_prove(Sites *sites)
{
    Pool *pool = sites->forms->pool;
    Prover p = {.job = pool->job, .forms = sites->forms, .sites = sites};
    list_each (it, &sites->all) {
        Site *site = *it;
        const Tensor *tensor = site->expr->kind == EXPR_ACCESS ? site->expr->tensor : NULL;
        if (!tensor || tensor->role == TENSOR_INPUT)
            continue;
        pool->place = site->expr->loc;
        if (site->is_write) {
            list_each (other, sites_writing(sites, tensor))
                if ((*other)->statement->number <= site->statement->number &&
                    sites_may_overlap(sites, *other, site))
                    prove_disjoint(&p, *other, site);
            continue;
        }
        Demand demand = {tensor, site->subscripts, site, sites_reached(sites, site)};
        const Witness *witness = find_unmet(&p, &demand);
        if (witness)
            report_early_read(&p, witness, &demand);
    }

    list_each (parameter, &sites->kernel->parameters)
        if (parameter->tensor && parameter->tensor->role == TENSOR_OUTPUT) {
            pool->place = parameter->tensor->loc;
            prove_covered(&p, parameter->tensor);
        }
}

// Runs the proofs, and makes those that concern one place alone: shapes, bounds and overflow.

#include "analysis/prove.h"

#include "analysis/definition.h"
#include "analysis/failure.h"
#include "analysis/overflow.h"

enum {
    SIZE_BITS = 48,
    // Arithmetic that overflows even for sizes this small is a fault of the kernel, not of a call.
    SMALL_SIZE = 4,
};

// The bounds on sizes under which to try a proof that guarded arithmetic does not overflow.
static const int size_bits[] = {SIZE_BITS, 30, 20};

struct Proof {
    const Kernel *kernel;
    bool is_size_dependent; // some arithmetic overflows only for large arguments
    Map guarded;            // each Expr that its guards keep safe, to its entry in size_bits
};

// A witness that the goal can fail in `where`, or NULL.
static Witness *refute(Sites *sites, isl_set *where, Term *goal, Term *const *shown, int count)
{
    Terms *terms = sites->terms;
    isl_set *failing = formula_and_not(terms, where, formula_truth(terms, goal));
    return search_witness(terms, failing, &(TermList){.items = (Term **)shown, .count = count});
}

static void prove_callable(Sites *sites)
{
    const Kernel *kernel = sites->kernel;
    if (!formula_is_empty(sites->terms, formula_truth(sites->terms, sites->assumption)))
        return;
    Job *job = sites->terms->job;
    diag_error(job,
               kernel->requirements.count ? list_last(&kernel->requirements)->loc : kernel->loc,
               "impossible-requirement", "no sizes meet the requirements of '%s'", kernel->name);
    diag_help(job, "correct the conditions that contradict each other; sizes are never negative");
    job_abandon(job, STATUS_BAD_SPEC);
}

static void prove_shape(Sites *sites, const Tensor *output)
{
    Terms *terms = sites->terms;
    Job *job = terms->job;
    for (int i = 0; i < output->rank; i++) {
        Term *extent = term_of(terms, output->shape[i]);
        const Witness *witness =
            refute(sites, formula_truth(terms, sites->assumption),
                   term_at_most(terms, term_number(terms, 0), extent), NULL, 0);
        if (!witness)
            continue;
        failure_report(
            witness, sites->kernel,
            &(Failure){
                .loc = output->loc,
                .name = "negative-extent",
                .goal = job_format(job, "the shape of '%s' is not negative", output->name),
                .what = job_format(job, "'%s' has an extent of %s", output->name,
                                   failure_value(witness, extent)),
            });
        diag_help(job, "rule these sizes out with `require`, or write the extent as `max(0, ...)`");
        job_abandon(job, STATUS_BAD_SPEC);
    }
}

static _Noreturn void report_stray(Sites *sites, const Witness *witness, const Site *site,
                                   Failure failure)
{
    Job *job = sites->terms->job;
    failure.loc = site->expr->loc;
    failure.name = "out-of-bounds";
    failure.indices = site_indices(sites->terms, site);
    failure_report(witness, sites->kernel, &failure);
    if (failure_has_wrap(witness))
        diag_help(job, "integer data wraps: convert it to a wider type before the arithmetic, or "
                       "bound the sizes with `require`");
    else if (failure_has_data(witness))
        diag_help(job,
                  "declare the input's range, as in `index: i32[P] in 0..N`, or guard or clamp "
                  "the subscript");
    else
        diag_help(job, "narrow the loop, guard the access with `?:` or `when`, or rule these sizes "
                       "out with `require`");
    job_abandon(job, STATUS_BAD_SPEC);
}

static void prove_in_bounds(Sites *sites, const Site *site)
{
    Terms *terms = sites->terms;
    const Tensor *tensor = site->expr->tensor;
    const Witness *witness = refute(sites, sites_reached(sites, site),
                                    term_in_shape(terms, tensor, site->subscripts), NULL, 0);
    if (!witness)
        return;
    Term *shape[MAX_RANK];
    for (int i = 0; i < tensor->rank; i++)
        shape[i] = term_of(terms, tensor->shape[i]);
    report_stray(
        sites, witness, site,
        (Failure){
            .goal = job_format(terms->job, "this subscript of '%s' is in bounds", tensor->name),
            .what = job_format(terms->job, "%s%s is outside the shape %s", tensor->name,
                               failure_tuple(witness, site->subscripts, tensor->rank),
                               failure_tuple(witness, shape, tensor->rank)),
        });
}

static void prove_lane(Sites *sites, const Site *site)
{
    Terms *terms = sites->terms;
    Type vector = site->expr->args.items[0]->type;
    Term *lane = term_of(terms, site->expr->args.items[1]);
    Term *goal = term_within(terms, term_number(terms, 0), lane, term_number(terms, vector.lanes));
    const Witness *witness = refute(sites, sites_reached(sites, site), goal, NULL, 0);
    if (witness)
        report_stray(sites, witness, site,
                     (Failure){
                         .goal = "this lane exists",
                         .what = job_format(terms->job, "%s has no lane %s", type_name(vector).text,
                                            failure_value(witness, lane)),
                     });
}

static const Witness *find_overflow(Sites *sites, const Site *site, int bits)
{
    Terms *terms = sites->terms;
    isl_set *where = sites_reached(sites, site);
    list_each (size, &sites->kernel->sizes)
        where = formula_assume(
            terms, where,
            term_less(terms, term_of_var(terms, *size), term_number(terms, (Wide)1 << bits)));
    Term *result = term_of(terms, site->expr);
    Wide limit = (Wide)1 << INDEX_BITS;
    if (site->expr->kind == EXPR_REDUCE) // its term is known only to have 64 bits
        limit = 0;
    Term *goal =
        term_within(terms, term_number(terms, -limit), result, term_number(terms, limit + 1));
    return refute(sites, where, goal, NULL, 0);
}

static void prove_guarded(Sites *sites, const Site *site, Proof *proof)
{
    Job *job = sites->terms->job;
    const Witness *witness = NULL;
    for (const int *bits = map_get(&proof->guarded, site->expr);
         bits < size_bits + COUNT_OF(size_bits); bits++) {
        map_put(job, &proof->guarded, site->expr, bits);
        witness = find_overflow(sites, site, *bits);
        if (!witness)
            return;
    }
    failure_report(witness, sites->kernel,
                   &(Failure){
                       .loc = site->expr->loc,
                       .name = "index-overflow",
                       .goal = "this index arithmetic does not overflow",
                       .what = job_format(job, "this index arithmetic passes 2^%d", INDEX_BITS),
                       .indices = site_indices(sites->terms, site),
                   });
    diag_help(
        job,
        "declare the range of the data in it, or convert its operands to i64 or u64, which wrap");
    job_abandon(job, STATUS_BAD_SPEC);
}

// Arithmetic that intervals show to be safe for small arguments is left to prove_call.
static Proof *plan_overflow_checks(Job *job, const Kernel *kernel)
{
    Proof *proof = job_make(job, Proof, .kernel = kernel);
    OverflowBounds any = {.max_size = ((int64_t)1 << SIZE_BITS) - 1};
    OverflowBounds small = {.max_size = SMALL_SIZE, .are_scalars_small = true};
    proof->is_size_dependent = overflow_find(job, kernel, any).count;
    Exprs risky = proof->is_size_dependent ? overflow_find(job, kernel, small) : (Exprs){0};
    list_each (expr, &risky)
        map_put(job, &proof->guarded, *expr, size_bits);
    return proof;
}

const Proof *prove_kernel(Job *job, const Kernel *kernel)
{
    Proof *proof = plan_overflow_checks(job, kernel);
    Pool *pool = pool_new(job, kernel->loc);
    Sites *sites = sites_collect(pool, kernel);
    prove_callable(sites);
    list_each (parameter, &kernel->parameters)
        if (parameter->tensor && parameter->tensor->role == TENSOR_OUTPUT)
            prove_shape(sites, parameter->tensor);

    list_each (it, &sites->all) {
        const Expr *expr = (*it)->expr;
        pool->place = expr->loc;
        if (expr->kind == EXPR_ACCESS && expr->tensor->role != TENSOR_RECURRENCE)
            prove_in_bounds(sites, *it);
        else if (expr->kind == EXPR_LANE)
            prove_lane(sites, *it);
        else if (map_get(&proof->guarded, expr))
            prove_guarded(sites, *it, proof);
    }
    definitions_prove(sites);
    pool_release(pool);
    return proof;
}

void prove_call(Job *job, const Proof *proof, const Map *values)
{
    if (!proof->is_size_dependent)
        return;
    int64_t largest = 0;
    list_each (size, &proof->kernel->sizes) {
        const Value *value = map_get(values, *size);
        largest = value->i > largest ? value->i : largest;
    }

    Exprs risky = overflow_find(job, proof->kernel, (OverflowBounds){.values = values});
    list_each (expr, &risky) {
        const int *bits = map_get(&proof->guarded, *expr);
        if (bits && largest >> *bits == 0)
            continue;
        diag_error(job, (*expr)->loc, "index-overflow",
                   "for these arguments, this index arithmetic could pass 2^%d", INDEX_BITS);
        diag_help(job, "use smaller sizes, or convert the operands to i64 or a float type first");
        job_abandon(job, STATUS_BAD_ARGUMENT);
    }
}

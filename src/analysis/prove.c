// Runs the proofs, and makes those that concern one place alone: shapes, bounds and overflow.

#include "analysis/prove.h"

#include <math.h>

#include "analysis/definition.h"
#include "analysis/failure.h"
#include "analysis/overflow.h"
#include "analysis/unroll.h"
#include "base/cache.h"

enum {
    SIZE_BITS = 48,
    // Arithmetic that overflows even for sizes this small is a fault of the kernel, not of a call.
    SMALL_SIZE = 4,
};

// The bounds on sizes under which to try a proof that guarded arithmetic does not overflow.
static const int size_bits[] = {SIZE_BITS, 30, 20};

// A witness that the goal can fail in `where`, or NULL.
static Witness *refute(Sites *sites, isl_set *where, Form *goal)
{
    Forms *forms = sites->forms;
    isl_set *failing = formula_and_not(forms, where, formula_truth(forms, goal));
    return search_witness(forms, failing, &(FormList){0});
}

static void prove_callable(Sites *sites)
{
    const Kernel *kernel = sites->kernel;
    if (!formula_is_empty(sites->forms, formula_truth(sites->forms, sites->assumption)))
        return;
    Job *job = sites->forms->job;
    diag_error(job,
               kernel->requirements.count ? list_last(&kernel->requirements)->loc : kernel->loc,
               "impossible-requirement", "no sizes meet the requirements of '%s'", kernel->name);
    diag_help(job, "correct the conditions that contradict each other; sizes are never negative");
    job_abandon(job, STATUS_BAD_SPEC);
}

static void prove_shape(Sites *sites, const Tensor *output)
{
    Forms *forms = sites->forms;
    Job *job = forms->job;
    for (int i = 0; i < output->rank; i++) {
        Form *extent = form_of(forms, output->shape[i]);
        const Witness *witness = refute(sites, formula_truth(forms, sites->assumption),
                                        form_at_most(forms, form_number(forms, 0), extent));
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
    Job *job = sites->forms->job;
    failure.loc = site->expr->loc;
    failure.name = "out-of-bounds";
    failure.indices = site_indices(sites->forms, site);
    failure_report(witness, sites->kernel, &failure);
    if (failure_has_wrap(witness))
        diag_help(job, "integer data wraps: convert it to a wider type before the arithmetic, or "
                       "bound the sizes with `require`");
    else if (!witness->is_certain)
        diag_help(job, "clamp the subscript, as in `min(max(x, 0), N - 1)`, or guard it with `?:`");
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
    Forms *forms = sites->forms;
    const Tensor *tensor = site->expr->tensor;
    Form *goal = form_in_shape(forms, tensor, site->subscripts);
    const Witness *witness = refute(sites, sites_reached(sites, site), goal);
    if (!witness) {
        search_remember(forms, form_and(forms, sites->assumption, site->guard), goal);
        return;
    }
    Form *shape[MAX_RANK];
    for (int i = 0; i < tensor->rank; i++)
        shape[i] = form_of(forms, tensor->shape[i]);
    report_stray(
        sites, witness, site,
        (Failure){
            .goal = job_format(forms->job, "this subscript of '%s' is in bounds", tensor->name),
            .what = job_format(forms->job, "%s%s is outside the shape %s", tensor->name,
                               failure_tuple(witness, site->subscripts, tensor->rank),
                               failure_tuple(witness, shape, tensor->rank)),
        });
}

static void prove_lane(Sites *sites, const Site *site)
{
    Forms *forms = sites->forms;
    Type vector = site->expr->args.items[0]->type;
    Form *lane = form_of(forms, site->expr->args.items[1]);
    Form *goal = form_within(forms, form_number(forms, 0), lane, form_number(forms, vector.lanes));
    const Witness *witness = refute(sites, sites_reached(sites, site), goal);
    if (witness)
        report_stray(sites, witness, site,
                     (Failure){
                         .goal = "this lane exists",
                         .what = job_format(forms->job, "%s has no lane %s", type_name(vector).text,
                                            failure_value(witness, lane)),
                     });
}

static const Witness *find_overflow(Sites *sites, const Site *site, int bits)
{
    Forms *forms = sites->forms;
    isl_set *where = sites_reached(sites, site);
    list_each (size, &sites->kernel->sizes)
        where = formula_assume(
            forms, where,
            form_less(forms, form_of_var(forms, *size), form_number(forms, (Wide)1 << bits)));
    Form *result = form_of(forms, site->expr);
    Wide limit = (Wide)1 << INDEX_BITS;
    if (site->expr->kind == EXPR_REDUCE) // its form is known only to have 64 bits
        limit = 0;
    Form *goal =
        form_within(forms, form_number(forms, -limit), result, form_number(forms, limit + 1));
    return refute(sites, where, goal);
}

static void prove_guarded(Sites *sites, const Site *site, Proof *proof)
{
    Job *job = sites->forms->job;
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
                       .indices = site_indices(sites->forms, site),
                   });
    diag_help(
        job,
        "declare the range of the data in it, or convert its operands to i64 or u64, which wrap");
    job_abandon(job, STATUS_BAD_SPEC);
}

// Arithmetic that intervals show to be safe for small arguments is left to prove_call.
static Proof *plan_overflow_checks(Job *job, const Kernel *kernel, Exprs *risky)
{
    Proof *proof = job_make(job, Proof, .kernel = kernel);
    OverflowBounds any = {.max_size = ((int64_t)1 << SIZE_BITS) - 1};
    OverflowBounds small = {.max_size = SMALL_SIZE, .are_scalars_small = true};
    proof->is_size_dependent = overflow_find(job, kernel, any).count;
    *risky = proof->is_size_dependent ? overflow_find(job, kernel, small) : (Exprs){0};
    list_each (expr, risky)
        map_put(job, &proof->guarded, *expr, size_bits);
    return proof;
}

static void prove(Job *job, Proof *proof)
{
    const Kernel *kernel = proof->kernel;
    Pool *pool = pool_new(job, kernel->loc);
    pool_limit_time(pool);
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
    definitions_prove(unroll_powers(sites));
    pool_release(pool);
}

const Proof *prove_kernel(Job *job, const Kernel *kernel)
{
    Proof *proof = plan_overflow_checks(job, kernel, &(Exprs){0});
    prove(job, proof);
    return proof;
}

// An entry says that the proof holds, and gives the bits for each guarded expression.
const Proof *prove_kernel_once(Job *job, const Kernel *kernel, const char *identity)
{
    Exprs risky;
    Proof *proof = plan_overflow_checks(job, kernel, &risky);
    Cache cache = cache_of_user(job);
    const char *key = job_format(job, "proof %s\n%s", cache_build_identity(job), identity);
    Bytes entry = cache_get(job, &cache, key);
    int *bits = job_array(job, int, risky.count);
    size_t bytes = (size_t)risky.count * sizeof *bits;
    if (entry.data && entry.count == bytes) {
        memcpy(bits, entry.data, bytes);
        for (int i = 0; i < risky.count; i++)
            map_put(job, &proof->guarded, risky.items[i], &bits[i]);
        return proof;
    }
    prove(job, proof);
    for (int i = 0; i < risky.count; i++)
        bits[i] = *(const int *)map_get(&proof->guarded, risky.items[i]);
    cache_put(job, &cache, key, (Bytes){(char *)bits, bytes});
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

static bool are_bits_safe(Job *job, const Proof *proof, const Map *bits)
{
    int widest = 0;
    list_each (size, &proof->kernel->sizes)
        widest = (int)fmax(widest, *(const int *)map_get(bits, *size));
    Exprs risky = overflow_find(job, proof->kernel, (OverflowBounds){.bits = bits});
    list_each (expr, &risky) {
        const int *guarded = map_get(&proof->guarded, *expr);
        if (!guarded || widest > *guarded)
            return false;
    }
    return true;
}

// They grow in turn, so that those in one product get equal shares.
const int *prove_safe_bits(Job *job, const Proof *proof, const Vars *vars)
{
    int *bits = job_array(job, int, (size_t)vars->count);
    Map by_var = {0};
    for (int i = 0; i < vars->count; i++)
        map_put(job, &by_var, vars->items[i], &bits[i]);
    for (int wanted = 1; wanted <= SIZE_BITS; wanted++)
        for (int i = 0; i < vars->count; i++) {
            if (bits[i] < wanted - 1)
                continue;
            bits[i] = wanted;
            if (proof->is_size_dependent && !are_bits_safe(job, proof, &by_var))
                bits[i]--;
        }
    return bits;
}

// Exported code meets sizes that no planner has seen, and has only schedule/limits.c to stop it. So
// wherever a plan's limits hold, its mapping must still accept that schedule. The sizes here are
// too large to run; tests/shipping runs exported code at those that can be.

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "api/binding.h"
#include "base/file.h"
#include "lang/expr.h"
#include "schedule/limits.h"

static const char *const TARGETS[][2] = {{"cuda", "sm_90a"}, {"cpu", "avx512"}, {"fpga", NULL}};
static const int64_t DIVISORS[] = {1, 16}, FACTORS[] = {2, 5, 1 << 6, 1 << 13, 1 << 20, 1 << 27};

typedef struct {
    const char *path;
    const Spec *spec;
    const Binding *point;
    const Plan *plan;       // at the point
    const Planner *planner; // which takes that plan as the user's schedule
    int failure_count;
    bool is_reached[MAPPING_COUNT];
} Audit;

typedef struct {
    const Audit *audit;
    const Binding *from;
    const Var *only; // the one size to scale, or NULL for all
    int64_t factor, divisor;
    const Binding *point; // NULL if the kernel cannot take the sizes
    const Plan *plan;     // NULL if the schedule is refused
} Trial;

static void bind_scaled(Job *job, void *data)
{
    Trial *trial = data;
    const Kernel *kernel = trial->audit->spec->kernel;
    const Map *values = &trial->from->sizes.values;
    Sizes sizes = sizes_new(job, trial->audit->spec);
    list_each (size, &kernel->sizes) {
        Value value = *(const Value *)map_get(values, *size);
        if ((!trial->only || trial->only == *size) && value.i >= trial->divisor)
            value.i = value.i * trial->factor / trial->divisor;
        sizes_set(&sizes, *size, value, NULL);
    }
    list_each (it, &kernel->parameters)
        if (it->scalar)
            sizes_set(&sizes, it->scalar, *(const Value *)map_get(values, it->scalar), NULL);
    trial->point = binding_of_sizes(&sizes);
}

static void plan_with_schedule(Job *job, void *data)
{
    Trial *trial = data;
    Setting setting = trial->audit->point->setting;
    setting.sizes = trial->point->setting.sizes;
    setting.is_exported = true;
    trial->plan = plan_complete(job, trial->audit->planner, &setting);
}

static bool is_within_limits(Job *job, const Audit *audit, const Binding *point)
{
    Exprs limits = plan_limits(job, audit->plan, audit->spec->target);
    return limits_hold(&limits, &point->sizes.values);
}

// Sweeps turn down the sizes at which loops are as fast, and their code is right for all.
static bool has_same_mappings(const Plan *plan, const Plan *other)
{
    for (int i = 0; i < plan->parts.count; i++) {
        const PartPlan *part = &plan->parts.items[i];
        if (part->mapping_plan && part->mapping != MAPPING_sweep &&
            !(other && other->parts.items[i].mapping_plan &&
              other->parts.items[i].mapping == part->mapping))
            return false;
    }
    return true;
}

static void try_larger(Job *parent, Audit *audit, const Var *size, int64_t factor)
{
    Job *job = job_new_child(parent);
    Trial trial = {audit, audit->point, size, factor, .divisor = 1};
    if (job_run(job, bind_scaled, &trial) != STATUS_OK ||
        !is_within_limits(job, audit, trial.point))
        return;
    job_run(job, plan_with_schedule, &trial);
    if (has_same_mappings(audit->plan, trial.plan))
        return;
    audit->failure_count++;
    print_error("%s: no limit stops this at %s = %lld:\n%s\nbut the planner says:\n%s\n",
                audit->path, size->name,
                (long long)((const Value *)map_get(&trial.point->sizes.values, size))->i,
                audit->plan->text, trial.plan ? trial.plan->text : job_messages(job));
}

static void audit_point(Job *job, void *data)
{
    Audit *audit = data;
    const Spec *spec = audit->spec;
    Setting setting = audit->point->setting;
    setting.is_exported = true;
    const Plan *plan = audit->plan = plan_complete(job, spec->planner, &setting);
    assert_true(is_within_limits(job, audit, audit->point));
    const Module *schedules = module_parse(
        job, &(ModuleSource){"schedule", plan->text, .text_bytes = strlen(plan->text)});
    audit->planner = planner_new(job, spec->kernel, schedules->schedules.items[0], spec->target);
    list_each (part, &plan->parts)
        audit->is_reached[part->mapping] |= part->mapping_plan != NULL;
    list_each (size, &spec->kernel->sizes)
        for (size_t i = 0; i < COUNT_OF(FACTORS); i++)
            try_larger(job, audit, *size, FACTORS[i]);
}

// A kernel that fits no FPGA at some sizes has nothing to audit there.
static void audit_file(Job *job, void *data)
{
    Audit *audit = data;
    Bytes text = file_read(job, audit->path, SIZE_MAX);
    SpecTexts texts = spec_parse(
        job, &(ModuleSource){audit->path, text.data, .text_bytes = text.count}, NULL, NULL);
    const Proof *proof = spec_prove(job, &texts, NULL);
    for (size_t t = 0; t < COUNT_OF(TARGETS); t++) {
        const Target *target = target_find(TARGETS[t][0], TARGETS[t][1]);
        audit->spec = spec_new(job, &texts, proof, target, MATH_DEFAULT);
        Sizes typical = sizes_new(job, audit->spec);
        sizes_choose_rest(&typical);
        for (size_t i = 0; i < COUNT_OF(DIVISORS); i++) {
            Trial trial = {audit, binding_of_sizes(&typical), NULL, 1, .divisor = DIVISORS[i]};
            job_run(job_new_child(job), bind_scaled, &trial);
            if ((audit->point = trial.point))
                assert_true(job_run(job_new_child(job), audit_point, audit) == STATUS_OK ||
                            target->is_spatial);
        }
    }
}

static void test_limits_cover_what_each_mapping_turns_down(void **state)
{
    (void)state;
    glob_t paths;
    assert_int_equal(
        glob("{examples/{*,blas/{dot,gemv,trsv,syrk}},bench/kernels/{min_plus,dtw,fir}}"
             ".ure",
             GLOB_BRACE, NULL, &paths),
        0);
    Audit audit = {0};
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        Job *job = job_new();
        audit.path = paths.gl_pathv[i];
        assert_int_equal(job_run(job, audit_file, &audit), STATUS_OK);
        job_free(job);
    }
    globfree(&paths);
    assert_int_equal(audit.failure_count, 0);
    for (int mapping = 0; mapping < MAPPING_COUNT; mapping++)
        if (!audit.is_reached[mapping])
            fail_msg("no kernel here reaches mapping %d", mapping);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limits_cover_what_each_mapping_turns_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// The verb tune: climbs from the automatic schedule to faster ones, for as long as it may.
//
// Compiling takes far longer than timing, so candidates come in batches, one for each core. A batch
// is compiled at once, and then each of its candidates is timed alone.

#include <stdio.h>
#include <unistd.h>

#include "api/tuning.h"
#include "cli/json.h"
#include "cli/run.h"
#include "device/thread_pool.h"
#include "schedule/variation.h"

enum { BAR_COLUMNS = 30, MAX_BATCH = 16 };
static const double TIMING_SECONDS = 0.2;
// A candidate must win by more than the noise, and then again right after the best is timed anew.
static const double LEAST_GAIN = 0.98;

typedef struct Tuner Tuner;

typedef struct {
    Tuner *tuner;
    Job *job;         // owns the runner
    const char *text; // a wish at first, and complete once there is a runner
    Runner *runner;
    Status status;
    bool has_run;
    double seconds;
} Candidate;

struct Tuner {
    Job *job;
    Run *run;
    const Setting *setting;
    Plan *automatic;
    Map tried; // texts
    Expectations *expected;
    int tried_count;
    double start, budget_seconds, automatic_seconds;
    ThreadPool *pool;
    Candidate best, batch[MAX_BATCH];
    int batch_count, batch_capacity;
};

static void show_progress(const Tuner *t)
{
    if (!isatty(STDERR_FILENO))
        return;
    double share = (phase_clock() - t->start) / t->budget_seconds;
    fputs("\r[", stderr);
    for (int column = 0; column < BAR_COLUMNS; column++)
        fputc(column < share * BAR_COLUMNS ? '#' : '.', stderr);
    fprintf(stderr, "] %d tried, best %.4g ms (%.2fx)\033[K", t->tried_count, t->best.seconds * 1e3,
            t->automatic_seconds / t->best.seconds);
}

// A schedule that falls from a tuned mapping to plain loops may take hours to run.
static bool keeps_mappings(const Plan *automatic, const Plan *plan)
{
    for (int p = 0; p < automatic->parts.count; p++)
        if (automatic->parts.items[p].mapping_plan &&
            (p >= plan->parts.count || !plan->parts.items[p].mapping_plan))
            return false;
    return true;
}

// The machine's load or its clock may have changed since, for the automatic schedule too.
static void retime_best(Tuner *t, Run run)
{
    run.runner = t->best.runner;
    double seconds = run_time(&run, 2 * TIMING_SECONDS);
    t->automatic_seconds = seconds * (t->automatic_seconds / t->best.seconds);
    t->best.seconds = seconds;
}

// Leaves no runner for a schedule that is not worth a try.
static void plan_candidate(Job *job, void *data)
{
    Candidate *candidate = data;
    Tuner *t = candidate->tuner;
    Plan *plan = tuning_plan(job, t->run->spec, t->setting, "candidate", candidate->text);
    if (!keeps_mappings(t->automatic, plan) ||
        map_get_bytes(&t->tried, plan->text, strlen(plan->text)))
        return;
    map_put_bytes(t->job, &t->tried, plan->text, strlen(plan->text), t);
    plan_check(job, plan, t->setting); // last, since it takes longest

    Spec spec = *t->run->spec;
    spec.planner = plan->planner;
    spec.identity = NULL;
    candidate->text = plan->text;
    candidate->runner = runner_new(job, job_copy(job, &spec, sizeof spec), t->run->tensors.place);
}

static void compile_candidate(Job *job, void *data)
{
    const Candidate *candidate = data;
    runner_compile(job, candidate->runner, candidate->tuner->setting);
}

static void time_candidate(Job *job, void *data)
{
    Candidate *candidate = data;
    Tuner *t = candidate->tuner;
    Run run = *t->run;
    run.job = run.tensors.job = job;
    run.runner = candidate->runner;
    tensors_poison_outputs(&run.tensors);
    run_once(&run);
    candidate->has_run = true;
    // The reference is worked out for the first candidate, and again only to describe a fault.
    if (!expectations_are_met(t->expected))
        run_check(&run, t->expected);
    candidate->seconds = run_time(&run, TIMING_SECONDS);
    if (t->best.job && candidate->seconds < LEAST_GAIN * t->best.seconds) {
        retime_best(t, run);
        candidate->seconds = run_time(&run, 2 * TIMING_SECONDS);
    }
}

// Takes a candidate through a step, unless an earlier one has failed.
static bool advance(Candidate *candidate, void (*step)(Job *job, void *candidate))
{
    if (candidate->status == STATUS_OK)
        candidate->status = job_run(candidate->job, step, candidate);
    return candidate->status == STATUS_OK;
}

// An illegal or unfit candidate is no news. A wrong result is, and so is any fault of the first.
static void report_failure(const Tuner *t, const Candidate *candidate)
{
    if (candidate->has_run || !t->best.job)
        job_forward(t->job,
                    job_format(t->job, "%snote: under this schedule:\n%s",
                               job_messages(candidate->job), candidate->text),
                    candidate->status);
}

static void propose(Tuner *t, const char *wish)
{
    Candidate *candidate = &t->batch[t->batch_count++];
    *candidate = (Candidate){.tuner = t, .job = job_new(), .text = wish};
    if (!candidate->job)
        job_out_of_memory(t->job);
    if (!advance(candidate, plan_candidate))
        report_failure(t, candidate);
    if (!candidate->runner)
        job_free(t->batch[--t->batch_count].job);
}

static void compile_some(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    (void)count;
    Candidate *batch = arguments[0];
    for (int64_t i = first; i < end; i++)
        advance(&batch[i], compile_candidate);
}

// Returns whether it is the new best, which is stored at once: an interrupted search loses nothing.
// The one that it beats takes its place in the batch.
static bool contest(Tuner *t, Candidate *candidate)
{
    if (!advance(candidate, time_candidate)) {
        report_failure(t, candidate);
        return false;
    }
    t->tried_count++;
    Candidate beaten = t->best;
    if (beaten.job && candidate->seconds >= LEAST_GAIN * beaten.seconds)
        return false;
    t->best = *candidate;
    *candidate = beaten;
    if (beaten.job)
        tuning_store(t->job, t->run->spec, t->setting, t->best.text);
    else
        t->automatic_seconds = t->best.seconds;
    return true;
}

static void empty_batch(Tuner *t)
{
    while (t->batch_count > 0)
        job_free(t->batch[--t->batch_count].job);
}

static bool has_time(const Tuner *t)
{
    show_progress(t);
    return phase_clock() - t->start < t->budget_seconds;
}

// Returns whether it has a new best. The first candidate is tried however late it is.
static bool try_batch(Tuner *t)
{
    if (!thread_pool_run(t->pool, compile_some, (void *[]){t->batch}, t->batch_count, 0))
        job_out_of_memory(t->job);
    bool has_won = false;
    for (int i = 0; i < t->batch_count && (i == 0 || has_time(t)); i++)
        has_won |= contest(t, &t->batch[i]);
    empty_batch(t);
    return has_won;
}

// Returns whether it found a better one.
static bool try_variations(Tuner *t)
{
    Job *job = t->job;
    const char *best = job_format(job, "%s", t->best.text);
    const Module *module = module_parse(
        job, &(ModuleSource){.name = "best", .text = best, .text_bytes = strlen(best)});
    Schedule schedule = *module->schedules.items[0];
    Variations variations = schedule_variations(job, &schedule.directives);
    for (int i = 0; i < variations.count && has_time(t); i++) {
        Text wish = text_new(job);
        schedule.directives = variations.items[i];
        schedule_print(&wish, &schedule);
        propose(t, wish.chars);
        if ((t->batch_count == t->batch_capacity || i == variations.count - 1) && try_batch(t))
            return true;
    }
    return false;
}

static void print_result(const Tuner *t, bool as_json)
{
    Job *job = t->job;
    const char *path = tuning_path(job, t->run->spec, t->setting);
    if (!as_json) {
        printf("%s# %.4g ms, %.2fx the automatic schedule's speed; the best of %d\n# kept in %s\n",
               t->best.text, t->best.seconds * 1e3, t->automatic_seconds / t->best.seconds,
               t->tried_count, path);
        return;
    }
    json_object *root = json_hold(job, json_object_new_object());
    json_set(job, root, "seconds", json_object_new_double(t->best.seconds));
    json_set(job, root, "automatic_seconds", json_object_new_double(t->automatic_seconds));
    json_set(job, root, "tried", json_object_new_int(t->tried_count));
    json_set(job, root, "schedule", json_object_new_string(t->best.text));
    json_set(job, root, "path", json_object_new_string(path));
    json_print(job, root);
}

static void free_tuner(void *tuner)
{
    Tuner *t = tuner;
    empty_batch(t);
    job_free(t->best.job);
    thread_pool_free(t->pool);
}

void command_tune(Command *command)
{
    Job *job = command->job;
    const Place *place = run_open_place(command);
    SpecTexts texts = command_parse(command);
    Run *run = run_prepare(command, place, &texts);
    Tuner *t =
        job_make(job, Tuner, .job = job, .run = run, .expected = expectations_new(job),
                 .start = phase_clock(), .budget_seconds = (double)command->options.budget_seconds);
    int cores = thread_pool_processors();
    t->batch_capacity = cores < MAX_BATCH ? cores : MAX_BATCH;
    t->pool = thread_pool_new(t->batch_capacity);
    if (!t->pool)
        job_out_of_memory(job);
    job_defer(job, free_tuner, t);
    const Spec *spec = t->run->spec;
    if (spec->target && spec->target->is_spatial)
        diag_abandon(
            job, STATUS_BAD_ARGUMENT, "nothing-to-tune",
            "each FPGA design takes hours to synthesize, so its model chooses; see 'explain'");
    if (!spec->identity)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "nothing-to-tune",
                     "only the automatic schedule of a compiled kernel is tuned: a written one "
                     "would be followed instead");
    t->setting = &t->run->operands.binding->setting;
    t->automatic = plan_complete(job, spec->planner, t->setting);
    const Plan *earlier = tuning_find(job, spec, t->setting);

    propose(t, t->automatic->text);
    try_batch(t);
    if (earlier) {
        propose(t, earlier->text);
        try_batch(t);
    }
    tuning_store(job, spec, t->setting, t->best.text);
    while (has_time(t) && try_variations(t))
        continue;
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    print_result(t, command->options.json);
}

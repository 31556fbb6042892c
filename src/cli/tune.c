// The verb tune: climbs from the automatic schedule to faster ones, for as long as it may.

#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "api/tuning.h"
#include "cli/json.h"
#include "cli/run.h"
#include "schedule/variation.h"

enum { BAR_COLUMNS = 30 };
static const double TIMING_SECONDS = 0.2;
// A candidate must win by more than the noise, and then again right after the best is timed anew.
static const double LEAST_GAIN = 0.98;

typedef struct {
    const char *text; // complete
    double seconds;
    Job *job; // owns the runner
    Runner *runner;
} Result;

typedef struct {
    Job *job;
    Run *run;
    const Setting *setting;
    Plan *automatic;
    Map tried;   // texts
    Map checked; // hashes of outputs that have passed
    int tried_count;
    double start, budget_seconds, automatic_seconds;
    Result best;
} Tuner;

typedef struct {
    Tuner *tuner;
    const char *wish;
    Result result;
    bool has_run;
} Trial;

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

// Outputs with the very bits of ones that have passed need no second look.
static void check_outputs(Tuner *t, Run *run)
{
    uint64_t hash = 0;
    for (int i = 0; i < run->tensors.count; i++)
        if (parameter_is_output(run->spec->kernel->parameters.items[i]))
            hash = XXH3_64bits_withSeed(run->tensors.on_host[i].tensor->data, run->tensors.bytes[i],
                                        hash);
    if (map_get_bytes(&t->checked, &hash, sizeof hash))
        return;
    run_check(run);
    map_put_bytes(t->job, &t->checked, &hash, sizeof hash, t);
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

static void run_trial(Job *job, void *data)
{
    Trial *trial = data;
    Tuner *t = trial->tuner;
    const Plan *plan = tuning_plan(job, t->run->spec, t->setting, "candidate", trial->wish);
    if (!keeps_mappings(t->automatic, plan) ||
        map_get_bytes(&t->tried, plan->text, strlen(plan->text)))
        return;
    map_put_bytes(t->job, &t->tried, plan->text, strlen(plan->text), t);

    Spec spec = *t->run->spec;
    spec.planner = plan->planner;
    spec.identity = NULL;
    Run run = *t->run;
    run.job = run.tensors.job = job;
    run.runner = runner_new(job, job_copy(job, &spec, sizeof spec), run.tensors.place);
    tensors_poison_outputs(&run.tensors);
    run_once(&run);
    trial->has_run = true;
    check_outputs(t, &run);
    double seconds = run_time(&run, TIMING_SECONDS);
    if (t->best.text && seconds < LEAST_GAIN * t->best.seconds) {
        retime_best(t, run);
        seconds = run_time(&run, 2 * TIMING_SECONDS);
    }
    trial->result = (Result){job_format(t->job, "%s", plan->text), seconds, job, run.runner};
}

// Returns whether it is the new best, which is stored at once: an interrupted search loses nothing.
static bool try_schedule(Tuner *t, const char *wish)
{
    Trial trial = {.tuner = t, .wish = wish};
    Job *job = job_new();
    if (!job)
        job_out_of_memory(t->job);
    Status status = job_run(job, run_trial, &trial);
    // An illegal or unfit candidate is no news. A wrong result is, and so is any fault of the
    // first.
    bool is_fatal = status != STATUS_OK && (trial.has_run || !t->best.text);
    char message[2048];
    snprintf(message, sizeof message, "%s", is_fatal ? job_messages(job) : "");
    bool is_first = !t->best.text;
    bool wins =
        trial.result.text && (is_first || trial.result.seconds < LEAST_GAIN * t->best.seconds);
    job_free(wins ? t->best.job : job);
    if (is_fatal)
        job_forward(t->job, job_format(t->job, "%snote: under this schedule:\n%s", message, wish),
                    status);

    t->tried_count += trial.result.text != NULL;
    if (!wins)
        return false;
    t->best = trial.result;
    if (is_first)
        t->automatic_seconds = t->best.seconds;
    else
        tuning_store(t->job, t->run->spec, t->setting, t->best.text);
    return true;
}

static bool has_time(const Tuner *t)
{
    show_progress(t);
    return phase_clock() - t->start < t->budget_seconds;
}

// Returns whether it found a better one.
static bool try_variations(Tuner *t)
{
    Job *job = t->job;
    const Module *module = module_parse(
        job,
        &(ModuleSource){.name = "best", .text = t->best.text, .text_bytes = strlen(t->best.text)});
    Schedule schedule = *module->schedules.items[0];
    Variations variations = schedule_variations(job, &schedule.directives);
    for (int i = 0; i < variations.count && has_time(t); i++) {
        Text wish = text_new(job);
        schedule.directives = variations.items[i];
        schedule_print(&wish, &schedule);
        if (try_schedule(t, wish.chars))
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

static void free_best(void *tuner)
{
    job_free(((Tuner *)tuner)->best.job);
}

void command_tune(Command *command)
{
    Job *job = command->job;
    const Place *place = run_open_place(command);
    SpecTexts texts = command_parse(command);
    Run *run = run_prepare(command, place, &texts);
    Tuner *t = job_make(job, Tuner, .job = job, .run = run, .start = phase_clock(),
                        .budget_seconds = (double)command->options.budget_seconds);
    job_defer(job, free_best, t);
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

    try_schedule(t, t->automatic->text);
    if (earlier)
        try_schedule(t, earlier->text);
    tuning_store(job, spec, t->setting, t->best.text);
    while (has_time(t) && try_variations(t))
        continue;
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    print_result(t, command->options.json);
}

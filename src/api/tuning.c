// Stores and finds the results of `systolix tune`.

#include "api/tuning.h"

#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/folder.h"
#include "schedule/constants.h"

enum { EXACT_SIZES = 8, MAX_SCHEDULE_BYTES = 1 << 20 };

const char *tuning_identity(Job *job, const Kernel *kernel, const char *const *defines,
                            int define_count)
{
    Text text = text_new(job);
    for (const char *at = kernel->loc.source->text; *at;) {
        size_t length = strcspn(at, " \t\r\n#");
        text_append(&text, at, length);
        at += length;
        at += *at == '#' ? strcspn(at, "\r\n") : *at != '\0';
    }
    text_printf(&text, " %s", kernel->name);
    for (int i = 0; i < define_count; i++)
        text_printf(&text, " %s", defines[i]);
    return text.chars;
}

// A class reaches from above one power of two up to the next. Small sizes are classes of their own.
static int64_t class_of(int64_t size)
{
    return size <= EXACT_SIZES ? size : INT64_C(1) << (64 - __builtin_clzll((uint64_t)size - 1));
}

static const char *describe_class(Job *job, const Spec *spec, const Setting *setting)
{
    Text text = text_new(job);
    text_printf(&text, "%s %s", spec->target->name, spec->target->arch);
    list_each (size, &spec->kernel->sizes) {
        const Value *value = map_get(&setting->sizes, *size);
        text_printf(&text, ", %s <= %" PRId64, (*size)->name, class_of(value ? value->i : 0));
    }
    return text.chars;
}

static const char *find_folder(Job *job)
{
    return folder_of_user(job, "SYSTOLIX_TUNING_DIR", "XDG_DATA_HOME", ".local/share",
                          "systolix/tuning");
}

const char *tuning_path(Job *job, const Spec *spec, const Setting *setting)
{
    const char *folder = find_folder(job);
    if (!folder)
        return NULL;
    const char *key = job_format(job, "%s\n%d\n%s", spec->identity, (int)spec->math,
                                 describe_class(job, spec, setting));
    XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
    return job_format(job, "%s/%016" PRIx64 "%016" PRIx64 ".ure", folder, hash.high64, hash.low64);
}

Plan *tuning_plan(Job *job, const Spec *spec, const Setting *setting, const char *name,
                  const char *text)
{
    SpecTexts texts = {
        .schedules = module_parse(
            job, &(ModuleSource){.name = name, .text = text, .text_bytes = strlen(text)})};
    const Schedule *schedule = spec_find_schedule(job, &texts, spec->kernel, spec->target);
    if (!schedule)
        diag_abandon(job, STATUS_BAD_SPEC, "no-schedule", "%s holds no schedule for this kernel",
                     name);
    return plan_complete(job, planner_new(job, spec->kernel, schedule, spec->target), setting);
}

typedef struct {
    const Spec *spec;
    const Setting *setting;
    const char *path;
    Plan *plan;
} Search;

static void read_plan(Job *job, void *data)
{
    Search *search = data;
    Bytes text = file_read(job, search->path, MAX_SCHEDULE_BYTES);
    Plan *plan = tuning_plan(job, search->spec, search->setting, search->path, text.data);
    plan_check(job, plan, search->setting);
    search->plan = plan;
}

Plan *tuning_find(Job *job, const Spec *spec, const Setting *setting)
{
    Search search = {spec, setting, tuning_path(job, spec, setting), NULL};
    if (!search.path || access(search.path, F_OK) != 0)
        return NULL;
    if (job_run(job_new_child(job), read_plan, &search) != STATUS_OK)
        diag_warning(job, NO_LOC, "stale-tuning",
                     "%s does not suit this call, which follows the automatic schedule",
                     search.path);
    return search.plan && constants_suit(search.plan, setting) ? search.plan : NULL;
}

void tuning_store(Job *job, const Spec *spec, const Setting *setting, const char *text)
{
    const char *path = tuning_path(job, spec, setting);
    if (!path)
        diag_abandon(job, STATUS_DEVICE, "no-folder",
                     "set HOME or SYSTOLIX_TUNING_DIR, for the result to be kept in");
    folder_make(job, find_folder(job), FOLDER_PRIVATE);
    const char *contents =
        job_format(job, "# Tuned for %s.\n%s", describe_class(job, spec, setting), text);
    PendingFile *file = file_begin(job, path);
    file_append(job, file, contents, strlen(contents));
    file_commit(job, &file, 1);
}

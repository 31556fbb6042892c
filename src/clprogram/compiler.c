// Every call is one request. Its reply comes from the on-disk cache, if the files that it was made
// from are as they were, and otherwise from a helper.

#include "clprogram/compiler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/cache.h"
#include "base/processor.h"
#include "clprogram/helpers.h"
#include "clprogram/layout.h"
#include "clprogram/options.h"
#include "clprogram/request.h"
#include "clprogram/wire.h"

struct Clc {
    Helpers helpers;
    FILE *phases, *code;
    Job *job;
    const char *identity; // of the compiler and the processor
};

// The helper's file changes with the built-ins too: see src/clc/CMakeLists.txt.
static void find_identity(Job *job, void *data)
{
    Clc *clc = data;
    const char *helper = cache_file_identity(job, clc->helpers.path);
    clc->identity = job_format(job, "%s %s %s", helper + strlen(clc->helpers.path),
                               cache_file_identity(job, clc_find_clang()), processor_identity(job));
}

Clc *clc_new(void)
{
    Clc *clc = calloc(1, sizeof *clc);
    if (!clc)
        return NULL;
    const char *shown = getenv("SYSTOLIX_SHOW") ?: "";
    clc_show(clc, strstr(shown, "phases") ? stderr : NULL, strstr(shown, "code") ? stderr : NULL);
    clc->helpers.path = clc_find_helper();
    clc->job = job_new();
    if (clc->helpers.path && clc->job && job_run(clc->job, find_identity, clc) == STATUS_OK)
        return clc;
    clc_free(clc);
    return NULL;
}

void clc_free(Clc *clc)
{
    if (!clc)
        return;
    helpers_stop(&clc->helpers);
    free(clc->helpers.path);
    job_free(clc->job);
    free(clc);
}

void clc_prepare(Clc *clc)
{
    helpers_prepare(&clc->helpers);
}

void clc_show(Clc *clc, FILE *phases, FILE *code)
{
    clc->phases = phases;
    clc->code = code;
}

static const char *hash_of(Job *job, Bytes bytes)
{
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.count);
    return job_format(job, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

static bool is_current(Job *job, const ClcReply *reply)
{
    Bytes contents;
    list_each (dependency, &reply->dependencies)
        if (clc_hash_file(job, dependency->path, &contents) != dependency->hash)
            return false;
    return true;
}

static ClcReply ask_helper(Job *job, Clc *clc, ClcRequest request, const char *key)
{
    char *folder = getcwd(NULL, 0);
    job_defer(job, free, folder);
    request.folder = folder;
    Bytes bytes = helpers_ask(job, &clc->helpers, clc_request_save(job, request));
    ClcReply reply = clc_reply_load(job, bytes);
    Cache cache = cache_of_user(job);
    if (reply.status == STATUS_OK && !reply.is_fleeting &&
        !request.shows_phases) // with their times
        cache_put(job, &cache, key, bytes);
    return reply;
}

typedef struct {
    Clc *clc;
    ClcRequest request;
    const ClcProgram *const *programs; // for the request's binaries
    int program_count;
    ClcReply reply;
} Question;

static void answer(Job *job, void *data)
{
    Question *question = data;
    Clc *clc = question->clc;
    ClcRequest request = question->request;
    request.shows_phases = clc->phases;
    request.shows_code = clc->code;
    for (int i = 0; i < question->program_count; i++)
        list_push(job, &request.binaries, clc_program_save(job, question->programs[i]));

    const char *key = job_format(job, "OpenCL C %s %s", clc->identity,
                                 hash_of(job, clc_request_save(job, request)));
    Cache cache = cache_of_user(job);
    Bytes cached = cache_get(job, &cache, key);
    if (cached.data)
        question->reply = clc_reply_load(job, cached);
    if (!cached.data || !is_current(job, &question->reply))
        question->reply = ask_helper(job, clc, request, key);

    if (clc->phases)
        fputs(question->reply.phases, clc->phases);
    if (clc->code)
        fputs(question->reply.code, clc->code);
    job_forward(job, question->reply.log, question->reply.status);
}

// The reply lasts until `scratch` is reset, so that a long-lived job keeps only what it needs.
static void ask(Job *job, Job *scratch, Question *question)
{
    Status status = job_run(scratch, answer, question);
    job_forward(job, job_messages(scratch), status);
}

// $SYSTOLIX_CLC_OPTIONS lets a user change how a program that they cannot edit builds.
static const char *with_users_options(Job *job, const char *options)
{
    const char *added = getenv("SYSTOLIX_CLC_OPTIONS");
    return added ? job_format(job, "%s %s", options ? options : "", added) : options;
}

static const ClcProgram *ask_for_program(Job *job, Question *question)
{
    Job *scratch = job_new_child(job);
    ask(job, scratch, question);
    Bytes binary = question->reply.result;
    const ClcProgram *program = clc_program_load(job, binary.data, binary.count);
    job_reset(scratch);
    return program;
}

static const ClcProgram *translate(Job *job, Clc *clc, ClcVerb verb, const ClcInput *input)
{
    Question question = {.clc = clc,
                         .request = {.verb = verb,
                                     .target = {.machine = input->target.machine},
                                     .options = with_users_options(job, input->options),
                                     .source = input->source}};
    clc_check_compile_options(job, question.request.options);
    for (int i = 0; i < input->header_count; i++)
        list_push(job, &question.request.headers, input->headers[i]);
    return ask_for_program(job, &question);
}

const ClcProgram *clc_compile(Job *job, Clc *clc, const ClcInput *input)
{
    return translate(job, clc, CLC_COMPILE, input);
}

const ClcProgram *clc_build(Job *job, Clc *clc, const ClcInput *input)
{
    return translate(job, clc, CLC_BUILD, input);
}

const ClcProgram *clc_link(Job *job, Clc *clc, const ClcProgram *const *parts, int part_count,
                           const char *options)
{
    clc_check_link_options(job, options);
    Question question = {
        .clc = clc,
        .request = {.verb = CLC_LINK, .target = {.machine = parts[0]->machine}, .options = options},
        .programs = parts,
        .program_count = part_count};
    return ask_for_program(job, &question);
}

const ClcProgram *clc_build_binary(Job *job, Clc *clc, const ClcProgram *program,
                                   const char *options)
{
    clc_check_compile_options(job, options);
    return program->kind == CLC_EXECUTABLE ? program : clc_link(job, clc, &program, 1, NULL);
}

ClcCode clc_specialise(Job *job, Clc *clc, ClcTarget target, const ClcProgram *program,
                       const ClcKernel *kernel, const ClcVariant *variant)
{
    Question question = {.clc = clc,
                         .request = {.verb = CLC_SPECIALISE,
                                     .target = target,
                                     .kernel = (int)(kernel - program->kernels.items),
                                     .variant = *variant},
                         .programs = &program,
                         .program_count = 1};
    Job *scratch = job_new_child(job);
    ask(job, scratch, &question);
    Bytes image = question.reply.result;
    const uint32_t *size = variant->local_size;
    ClcCode code = {.image = {job_copy(job, image.data, image.count + 1), image.count},
                    .stack = question.reply.stack,
                    .merge = question.reply.merge,
                    .group_items = size[0] * size[1] * size[2]};
    job_reset(scratch);
    return code;
}

bool clc_admits_values(Job *job, const ClcProgram *program, const ClcKernel *kernel,
                       const ClcVariant *variant)
{
    enum { MAX_SETS = 4, SET_BYTES = sizeof variant->values };
    const char *key = job_format(job, "OpenCL C values %s %d %s", hash_of(job, program->bitcode),
                                 program->machine, kernel->name);
    Cache cache = cache_of_user(job);
    Bytes sets = cache_get(job, &cache, key);
    for (size_t at = 0; at + SET_BYTES <= sets.count; at += SET_BYTES)
        if (memcmp(sets.data + at, variant->values, SET_BYTES) == 0)
            return true;
    if (sets.count / SET_BYTES >= MAX_SETS)
        return false;
    Wire more = wire_writer(job);
    wire_raw(&more, sets.data, sets.count);
    wire_raw(&more, (void *)variant->values, SET_BYTES);
    cache_put(job, &cache, key, wire_result(&more));
    return true;
}

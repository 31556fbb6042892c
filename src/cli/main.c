// The systolix command: its entry point, and the steps that its verbs share.

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/file.h"
#include "cli/clc.h"
#include "systolix.h"

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };
enum { MAX_TEXT_BYTES = 64 << 20 }; // above the language's own limit, which has the better message

static void show_phase(void *data, const char *phase, double seconds, const char *text)
{
    const Options *options = data;
    if (options->show_phases)
        fprintf(stderr, "==== %s: %.3f ms\n%s", phase, seconds * 1e3, text ? text : "");
    if (options->show_code && options->verb != VERB_EMIT && strcmp(phase, PHASE_EMIT) == 0)
        fputs(text, options->json ? stderr : stdout);
}

static ModuleSource read_source(Job *job, const char *path)
{
    Bytes bytes = file_read(job, path, MAX_TEXT_BYTES);
    return (ModuleSource){.name = path, .text = bytes.data, .text_bytes = bytes.count};
}

SpecTexts command_parse(Command *command)
{
    Options *options = &command->options;
    command->reads_command_line = false;
    command->observer = (PhaseObserver){show_phase, options};
    ModuleSource kernels = read_source(command->job, options->file), schedules = {0};
    if (options->verb == VERB_EMBED || blocks_suit_file(options->file)) {
        command->blocks = blocks_find(command->job, options->file,
                                      (Bytes){(char *)kernels.text, kernels.text_bytes});
        kernels.text = command->blocks.spec.data;
        kernels.text_bytes = command->blocks.spec.count;
    }
    kernels.defines = options->defines.items;
    kernels.define_count = options->defines.count;
    if (options->schedule)
        schedules = read_source(command->job, options->schedule);
    return spec_parse(command->job, &kernels, options->schedule ? &schedules : NULL,
                      options->show_phases || options->show_code ? &command->observer : NULL);
}

const Proof *command_prove(Command *command, const SpecTexts *texts)
{
    command->reads_command_line = true;
    const Proof *proof = spec_prove(command->job, texts, command->options.kernel);
    command->reads_command_line = false;
    return proof;
}

static void obey(Command *command)
{
    switch (command->options.verb) {
    case VERB_RUN:
    case VERB_BENCH: command_run(command); break;
    case VERB_TUNE: command_tune(command); break;
    case VERB_CHECK: command_check(command); break;
    case VERB_EMIT:
    case VERB_EXPLAIN: command_print_code(command); break;
    case VERB_BUILD: command_build(command); break;
    case VERB_EMBED: command_embed(command); break;
    case VERB_DEVICES: command_list_devices(command); break;
    case VERB_HELP: fputs(options_help, stdout); break;
    case VERB_VERSION: printf("systolix %s\n", sx_version()); break;
    }
}

typedef struct {
    int argc;
    char **argv;
    Command command;
} Invocation;

static void invoke(Job *job, void *data)
{
    Invocation *invocation = data;
    Command *command = &invocation->command;
    *command = (Command){.job = job, .reads_command_line = true};
    if (invocation->argc > 1 && strcmp(invocation->argv[1], "clc") == 0) {
        command_clc(command, invocation->argc - 2, invocation->argv + 2);
    } else {
        command->options = options_parse(job, invocation->argc, invocation->argv);
        obey(command);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        diag_abandon(job, STATUS_DEVICE, "cannot-write", "cannot write to standard output: %s",
                     strerror(errno));
}

int main(int argc, char **argv)
{
    // A write past the limit on file size then fails, and is cleaned up, like any other.
    signal(SIGXFSZ, SIG_IGN);
    Job *job = job_new();
    if (!job) {
        fputs(JOB_NO_MEMORY_MESSAGE, stderr);
        return EXIT_FAULT;
    }
    Invocation invocation = {.argc = argc, .argv = argv};
    Status status = job_run(job, invoke, &invocation);
    fflush(stdout);
    fputs(job_messages(job), stderr);
    job_free(job);
    if (status == STATUS_BAD_ARGUMENT && invocation.command.reads_command_line)
        return EXIT_USAGE;
    return status == STATUS_OK ? 0 : EXIT_FAULT;
}

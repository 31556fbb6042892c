// Parses the command line.

#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "base/diag.h"

const char options_help[] =
    "Systolix compiles kernels written as recurrence equations, and runs them.\n"
    "\n"
    "usage: systolix run     FILE A=a.npy gain=0.5 C=c.npy   run on files, or on sizes\n"
    "       systolix bench   FILE M=4096 N=4096 K=4096       time on sizes, or on files\n"
    "       systolix tune    FILE M=4096 N=4096 K=4096       find and remember a faster schedule\n"
    "       systolix check   FILE                            prove it well formed\n"
    "       systolix emit    FILE [sizes]                    print the generated source\n"
    "       systolix explain FILE [sizes]                    print the schedule in use\n"
    "       systolix build   FILE [sizes] -o DIR             write a header and standalone source\n"
    "       systolix embed   FILE.c [sizes] -o OUT.c         the same for the specs in a C file\n"
    "       systolix clc     FILE.cl                         compile OpenCL C; see its --help\n"
    "       systolix devices                                 list the devices, the default first\n"
    "\n"
    "options:\n"
    "  --device NAME    cpu, cuda[:N], opencl[:N|:NAME], fpga[:N][:FILE.aocx] or interp\n"
    "                   (default: cuda, else cpu)\n"
    "  --target NAME    c, cuda, opencl, esimd or fpga; emit, explain and build need no such "
    "device\n"
    "  --arch NAME      such as sm_90a or stratix10 (default: the device's)\n"
    "  --kernel NAME    which kernel, if the file holds several\n"
    "  -D NAME=VALUE    override a const or a type\n"
    "  --schedule FILE  take schedules from this file\n"
    "  --math MODE      default, strict or fast\n"
    "  -o PATH          with build: the folder to write; with embed: the file\n"
    "  --name NAME      with build and embed: for the files, NAME_error() and NAME_release()\n"
    "  --prefix TEXT    with build and embed: starts the name of each function\n"
    "  --check          compare the outputs with the reference interpreter\n"
    "  --seed N         for random inputs (default: 0)\n"
    "  --runs N         how often bench times the kernel (default: for about a second)\n"
    "  --budget N       seconds that tune may take (default: 60)\n"
    "  --roofline FILE  with bench: plot the kernel under the device's ceilings, as SVG;\n"
    "                   with explain: an FPGA's modelled ones\n"
    "  --svg FILE       with explain: draw the array and its streams\n"
    "  --json           print the results of run, bench, tune and devices as JSON\n"
    "  --report         with emit: print launches, registers and spills instead\n"
    "  --show-phases    print each phase's name, time and result to standard error\n"
    "  --show-code      print the generated source\n"
    "  -h, --help\n"
    "  --version\n"
    "\n"
    "exit status: 0; 1 for a fault in the spec, the data or the device; 2 for usage\n";

static const char *const verb_names[] = {
    [VERB_TUNE] = "tune",   [VERB_RUN] = "run",         [VERB_BENCH] = "bench",
    [VERB_CHECK] = "check", [VERB_EMIT] = "emit",       [VERB_EXPLAIN] = "explain",
    [VERB_BUILD] = "build", [VERB_EMBED] = "embed",     [VERB_DEVICES] = "devices",
    [VERB_HELP] = "help",   [VERB_VERSION] = "version",
};

enum { DEFAULT_BUDGET_SECONDS = 60 };
enum { OPERAND = 1 }; // what getopt returns for a word that is no option

static const struct option long_options[] = {
    {"device", required_argument, NULL, 'd'}, {"target", required_argument, NULL, 't'},
    {"arch", required_argument, NULL, 'a'},   {"kernel", required_argument, NULL, 'k'},
    {"math", required_argument, NULL, 'm'},   {"schedule", required_argument, NULL, 's'},
    {"seed", required_argument, NULL, 'e'},   {"runs", required_argument, NULL, 'n'},
    {"budget", required_argument, NULL, 'b'}, {"roofline", required_argument, NULL, 'f'},
    {"svg", required_argument, NULL, 'g'},    {"output", required_argument, NULL, 'o'},
    {"name", required_argument, NULL, 'N'},   {"prefix", required_argument, NULL, 'P'},
    {"check", no_argument, NULL, 'c'},        {"json", no_argument, NULL, 'j'},
    {"report", no_argument, NULL, 'r'},       {"show-phases", no_argument, NULL, 'p'},
    {"show-code", no_argument, NULL, 'C'},    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},      {0},
};

#define misuse(job, ...)                                                                           \
    (diag_error(job, NO_LOC, "usage", __VA_ARGS__), diag_help(job, "see 'systolix --help'"),       \
     job_abandon(job, STATUS_BAD_ARGUMENT))

bool parse_count(const char *text, int64_t *count)
{
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && errno == 0;
}

static int find_name(Job *job, const char *const *names, int count, const char *name,
                     const char *kind)
{
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    misuse(job, "there is no %s '%s'", kind, name);
}

static int64_t count_option(Job *job, const char *option, const char *text, int64_t least)
{
    int64_t count;
    if (!parse_count(text, &count) || count < least)
        misuse(job, "%s needs a whole number from %d up, not '%s'", option, (int)least, text);
    return count;
}

static const char *assignment(Job *job, const char *word)
{
    const char *equals = strchr(word, '=');
    if (!equals || equals == word || !equals[1])
        misuse(job, "expected NAME=VALUE, not '%s'", word);
    return word;
}

static const char *identifier(Job *job, const char *option, const char *text)
{
    bool is_valid = *text && !isdigit((unsigned char)*text);
    for (const char *at = text; *at; at++)
        is_valid &= isalnum((unsigned char)*at) || *at == '_';
    if (!is_valid)
        misuse(job, "%s needs what a name in C may start with, not '%s'", option, text);
    return text;
}

static void take_option(Job *job, Options *options, int letter, const char *value)
{
    switch (letter) {
    case 'D': list_push(job, &options->defines, assignment(job, value)); break;
    case 'd': options->device = value; break;
    case 't': options->target = value; break;
    case 'a': options->arch = value; break;
    case 'k': options->kernel = value; break;
    case 's': options->schedule = value; break;
    case 'm':
        options->math = find_name(job, math_names, COUNT_OF(math_names), value, "math mode");
        break;
    case 'e': options->seed = count_option(job, "--seed", value, 0); break;
    case 'n': options->runs = count_option(job, "--runs", value, 1); break;
    case 'b': options->budget_seconds = count_option(job, "--budget", value, 1); break;
    case 'f': options->roofline = value; break;
    case 'g': options->svg = value; break;
    case 'o': options->output = value; break;
    case 'N': options->name = identifier(job, "--name", value); break;
    case 'P': options->prefix = identifier(job, "--prefix", value); break;
    case 'c': options->check = true; break;
    case 'j': options->json = true; break;
    case 'r': options->report = true; break;
    case 'p': options->show_phases = true; break;
    default: options->show_code = true; break;
    }
}

static void take_words(Job *job, Options *options, const Words *words)
{
    if (words->count == 0)
        misuse(
            job,
            "expected a command: run, bench, tune, check, emit, explain, build, embed or devices");
    const char *verb = words->items[0];
    options->verb = find_name(job, verb_names, COUNT_OF(verb_names), verb, "command");
    if (options->verb >= VERB_DEVICES) {
        if (options->verb == VERB_DEVICES && words->count > 1)
            misuse(job, "'devices' takes no file");
        return;
    }
    if (words->count < 2)
        misuse(job, "'%s' needs a %s file", verb, options->verb == VERB_EMBED ? "C" : ".ure");
    options->file = words->items[1];
    for (int i = 2; i < words->count; i++)
        list_push(job, &options->operands, assignment(job, words->items[i]));

    bool exports = options->verb == VERB_BUILD || options->verb == VERB_EMBED;
    if (exports && !(options->output && *options->output))
        misuse(job, "'%s' needs -o %s", verb, options->verb == VERB_BUILD ? "DIR" : "OUT.c");
    if (!exports && (options->output || options->name || options->prefix))
        misuse(job, "-o, --name and --prefix are for 'build' and 'embed'");
    if (options->check && options->verb > VERB_BENCH)
        misuse(job, "--check is for 'run' and 'bench'");
    if (options->json && options->verb > VERB_TUNE)
        misuse(job, "--json is for 'run', 'bench', 'tune' and 'devices'");
    if (options->roofline && options->verb != VERB_BENCH && options->verb != VERB_EXPLAIN)
        misuse(job, "--roofline is for 'bench' and 'explain'");
    if (options->svg && options->verb != VERB_EXPLAIN)
        misuse(job, "--svg is for 'explain'");
    if (options->report && options->verb != VERB_EMIT)
        misuse(job, "--report is for 'emit'");
}

Options options_parse(Job *job, int argc, char **argv)
{
    Options options = {.budget_seconds = DEFAULT_BUDGET_SECONDS};
    Words words = {0};
    for (int at = optind, letter;
         (letter = getopt_long(argc, argv, "-:D:o:h", long_options, NULL)) != -1; at = optind) {
        if (letter == 'h' || letter == 'v')
            return (Options){.verb = letter == 'h' ? VERB_HELP : VERB_VERSION};
        if (letter == ':')
            misuse(job, "option '%s' needs a value", argv[at]);
        if (letter == '?')
            misuse(job, "there is no option '%s'", argv[at]);
        if (letter == OPERAND)
            list_push(job, &words, optarg);
        else
            take_option(job, &options, letter, optarg);
    }
    for (int i = optind; i < argc; i++)
        list_push(job, &words, argv[i]);
    take_words(job, &options, &words);
    return options;
}

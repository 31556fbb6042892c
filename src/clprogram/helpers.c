// A helper says that it has started, with an empty message, and ends when its socket closes.

#include "clprogram/helpers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/process.h"
#include "clprogram/request.h"

enum { MAX_LAST_WORDS = 4096 };

typedef struct Helper {
    pid_t owner; // the process that started it; a fork's child leaves it alone
    int socket;
    int errors; // its standard error, in memory
    bool has_started;
} Helper;

static void stop(Helper *helper)
{
    if (!helper)
        return;
    file_close(&helper->socket);
    file_close(&helper->errors);
    free(helper);
}

// In a host that has closed its standard streams, ours must not take their place, or printf would
// write to the helper.
static int past_standard_streams(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

// Returns NULL on failure, with errno set.
static Helper *start(const char *path)
{
    Helper *helper = malloc(sizeof *helper);
    if (!helper)
        return NULL;
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    *helper = (Helper){.owner = getpid(),
                       .socket = past_standard_streams(ends[0]),
                       .errors = past_standard_streams(memfd_create("errors", MFD_CLOEXEC))};
    ends[1] = past_standard_streams(ends[1]);
    const char *arguments[] = {path, CLC_SERVE, NULL};
    int error = helper->socket < 0 || helper->errors < 0 || ends[1] < 0
                    ? errno
                    : process_start_detached(arguments, ends[1], -1, helper->errors);
    file_close(&ends[1]);
    if (!error)
        return helper;
    stop(helper);
    errno = error;
    return NULL;
}

static Helper *take_idle(Helpers *helpers)
{
    for (int i = 0; i < MAX_IDLE_HELPERS; i++) {
        Helper *helper = atomic_exchange(&helpers->idle[i], NULL);
        if (helper && helper->owner == getpid())
            return helper;
        free(helper); // a parent's: its descriptors' numbers may have been put to other uses
    }
    return NULL;
}

static void put_idle(Helpers *helpers, Helper *helper)
{
    for (int i = 0; i < MAX_IDLE_HELPERS; i++) {
        Helper *none = NULL;
        if (atomic_compare_exchange_strong(&helpers->idle[i], &none, helper))
            return;
    }
    stop(helper);
}

void helpers_prepare(Helpers *helpers)
{
    put_idle(helpers, take_idle(helpers) ?: start(helpers->path));
}

void helpers_stop(Helpers *helpers)
{
    for (Helper *helper; (helper = take_idle(helpers));)
        stop(helper);
}

typedef struct {
    Helpers *helpers;
    Helper *helper;
    Bytes request, reply;
} Exchange;

static _Noreturn void report_death(Job *job, const Helper *helper)
{
    char *words = job_alloc(job, MAX_LAST_WORDS + 1, 1);
    if (pread(helper->errors, words, MAX_LAST_WORDS, 0) > 0)
        job_add_message(job, words);
    if (!helper->has_started)
        diag_abandon(job, STATUS_DEVICE, "no-compiler",
                     "the OpenCL C compiler did not start; it needs Clang and LLVM 22");
    diag_fail(job, NO_LOC, "compiler-crashed",
              "the OpenCL C compiler crashed; -cl-opt-disable may avoid that");
}

// An idle helper may have been ended meanwhile, as by the terminal's interrupt key.
static void exchange(Job *job, void *data)
{
    Exchange *it = data;
    while ((it->helper = take_idle(it->helpers)) && !clc_send(it->helper->socket, it->request))
        stop(it->helper);
    if (!it->helper) {
        if (!(it->helper = start(it->helpers->path)))
            diag_abandon(job, STATUS_DEVICE, "no-compiler",
                         "cannot start the OpenCL C compiler, %s: %s", it->helpers->path,
                         strerror(errno));
        clc_send(it->helper->socket, it->request);
    }
    Helper *helper = it->helper;
    helper->has_started = helper->has_started || clc_receive(job, helper->socket, &(Bytes){0});
    if (!helper->has_started || !clc_receive(job, helper->socket, &it->reply))
        report_death(job, helper);
}

Bytes helpers_ask(Job *job, Helpers *helpers, Bytes request)
{
    Exchange it = {.helpers = helpers, .request = request};
    Status status = job_run(job, exchange, &it);
    if (status != STATUS_OK) {
        stop(it.helper);
        job_abandon(job, status);
    }
    put_idle(helpers, it.helper);
    return it.reply;
}

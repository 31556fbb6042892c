// A helper ends when its socket closes. It serves from a grandchild of ours, so that a host that
// waits for all of its own children does not wait for it.

#include "clprogram/helpers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/process.h"
#include "clprogram/request.h"

enum { MAX_LAST_WORDS = 4096 };

typedef struct Helper {
    pid_t owner;   // the process that started it; a fork's child leaves it alone
    pid_t starter; // our child, until it has been waited for
    int socket;
    int errors; // its standard error, in memory
} Helper;

static void reap_starter(Helper *helper)
{
    if (helper->starter && helper->owner == getpid())
        while (waitpid(helper->starter, NULL, 0) < 0 && errno == EINTR)
            continue;
    helper->starter = 0;
}

static void stop(Helper *helper)
{
    if (!helper)
        return;
    file_close(&helper->socket);
    file_close(&helper->errors);
    reap_starter(helper);
    free(helper);
}

// Returns NULL on failure, with errno set.
static Helper *start(const char *path)
{
    Helper *helper = malloc(sizeof *helper);
    if (!helper)
        return NULL;
    *helper = (Helper){.owner = getpid(), .errors = memfd_create("errors", MFD_CLOEXEC)};
    int ends[2] = {-1, -1};
    const char *arguments[] = {path, CLC_SERVE, NULL};
    int error = helper->errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0
                    ? errno
                    : process_start(arguments, ends[1], -1, helper->errors, &helper->starter);
    helper->socket = ends[0];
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

static _Noreturn void report_death(Job *job, Helper *helper)
{
    int status = 0;
    if (helper->starter && waitpid(helper->starter, &status, 0) > 0)
        helper->starter = 0;
    char *words = job_alloc(job, MAX_LAST_WORDS + 1, 1);
    if (pread(helper->errors, words, MAX_LAST_WORDS, 0) > 0)
        job_add_message(job, words);
    if (status != 0)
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
    if (!clc_receive(job, it->helper->socket, &it->reply))
        report_death(job, it->helper);
}

Bytes helpers_ask(Job *job, Helpers *helpers, Bytes request)
{
    Exchange it = {.helpers = helpers, .request = request};
    Status status = job_run(job, exchange, &it);
    if (status != STATUS_OK) {
        stop(it.helper);
        job_abandon(job, status);
    }
    reap_starter(it.helper);
    put_idle(helpers, it.helper);
    return it.reply;
}

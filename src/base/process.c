// Finds and runs child processes by posix_spawn, which is safe and quick in a host of any size.

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

enum { MAX_OUTPUT_BYTES = 64 << 20 };

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *process_find(Job *job, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        const char *path = job_format(job, "%.*s/%s", length ? length : 1, length ? at : ".", name);
        if (is_program(path))
            return path;
        at += length;
        if (!*at)
            return NULL;
    }
}

int process_start(const char *const *arguments, int input, int output, int errors, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    // By way of higher numbers, since in a host that has closed its own these may be 0, 1 or 2.
    const int given[] = {input, output, errors};
    int spare = MAX(MAX(input, output), MAX(errors, STDERR_FILENO)) + 1;
    for (int i = 0; i < 3; i++)
        if (given[i] < 0)
            posix_spawn_file_actions_addopen(&actions, spare + i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, given[i], spare + i);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, spare + i, i);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int error =
        posix_spawnp(child, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

// In a host that ignores SIGCHLD the wait still lasts until the child ends, but its status is
// lost. That counts as success here, and the caller finds out from what the child left.
static int wait_for(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

// Its parent only starts it. That shares the host's memory, which a fork would take long to copy,
// and so must not run the host's signal handlers.
int process_start_detached(const char *const *arguments, int input, int output, int errors)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t parent = vfork(); // NOLINT(*vfork*)
    if (parent == 0)
        _exit(process_start(arguments, input, output, errors, NULL)); // NOLINT(*Vfork*)
    int error = parent < 0 ? errno : WEXITSTATUS(wait_for(parent));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

const char *process_wait(Job *job, pid_t child)
{
    int status = wait_for(child);
    if (WIFSIGNALED(status))
        return job_format(job, "was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return job_format(job, "exited with status %d", WEXITSTATUS(status));
    return NULL;
}

ProcessResult process_run(Job *job, const char *const *arguments)
{
    // Not a pipe, which would stay open in a process that another thread forks meanwhile.
    int *output = file_hold(job, memfd_create("output", MFD_CLOEXEC));
    pid_t child = 0;
    int error = *output < 0 ? errno : process_start(arguments, -1, *output, *output, &child);

    ProcessResult result = {.output = ""};
    result.failure =
        error ? job_format(job, "could not start: %s", strerror(error)) : process_wait(job, child);
    Bytes bytes;
    if (!error && lseek(*output, 0, SEEK_SET) == 0 &&
        file_read_all(job, *output, MAX_OUTPUT_BYTES, &bytes) == 0)
        result.output = bytes.data;
    file_close(output);
    return result;
}

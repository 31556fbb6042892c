// What tests of files and devices share: a job and an empty folder for each test.

#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "device/device.h"

typedef void Work(Job *job, void *data);

static inline int remove_path(const char *path, const struct stat *status, int kind, struct FTW *at)
{
    (void)status, (void)kind, (void)at;
    return remove(path);
}

// Calls `test` with the folder's name, which is also the cache's, and expects no failure.
static inline void run_in_scratch(Work *test)
{
    char folder[] = "/tmp/systolix-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    setenv("SYSTOLIX_CACHE_DIR", folder, 1);
    Job *job = job_new();
    if (job_run(job, test, folder) != STATUS_OK)
        fail_msg("%s", job_messages(job));
    job_free(job);
    nftw(folder, remove_path, 8, FTW_DEPTH | FTW_PHYS);
}

#define SCRATCH_TEST(name)                                                                         \
    static void name##_in(Job *job, void *folder);                                                 \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        run_in_scratch(name##_in);                                                                 \
    }                                                                                              \
    static void name##_in(Job *job, __attribute__((unused)) void *folder)

static inline void expect_failure(Work *work, void *data, Status status, const char *text)
{
    Job *job = job_new();
    assert_int_equal(job_run(job, work, data), status);
    if (!strstr(job_messages(job), text))
        fail_msg("'%s' is not in: %s", text, job_messages(job));
    job_free(job);
}

static inline void write_text(Job *job, const char *path, const char *text)
{
    PendingFile *file = file_begin(job, path);
    file_append(job, file, text, strlen(text));
    file_commit(job, &file, 1);
}

// How many files of a folder match, hidden ones too. `first` may be NULL.
static inline size_t find_files(Job *job, const char *folder, const char *pattern, char **first)
{
    glob_t found = {0};
    glob(job_format(job, "%s/%s", folder, pattern), GLOB_PERIOD, NULL, &found);
    size_t count = found.gl_pathc;
    if (count && first)
        *first = job_format(job, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static inline void expect_child_to_succeed(void)
{
    int status;
    assert_true(wait(&status) > 0);
    assert_int_equal(status, 0);
}

static inline void close_device(void *device)
{
    device_close(device);
}

static inline Device *open_device(Job *job, const char *name)
{
    Device *device = device_open(job, name);
    job_defer(job, close_device, device);
    return device;
}

// The C compiler is run once for each source, and its absence or failure is explained.

#include "scratch.h"

#include <dlfcn.h>
#include <signal.h>

#include "device/kind.h"

static DeviceModule *load(Job *job, const char *source)
{
    Device *cpu = open_device(job, "cpu");
    return device_load(job, cpu, device_info(cpu)->target, MATH_DEFAULT, source);
}

static void expect_answer(Job *job, int answer)
{
    DeviceModule *module = load(job, job_format(job, "int answer = %d;", answer));
    assert_int_equal(*(int *)dlsym(module->handle, "answer"), answer);
}

// Makes $CC a script that counts its runs in the size of the file that it returns.
static const char *count_compilations(Job *job, const char *folder)
{
    const char *script = job_format(job, "%s/counting-cc", folder);
    write_text(job, script, "#!/bin/sh\necho >> \"$0.runs\"\nexec \"$@\"\n");
    chmod(script, 0700);
    setenv("CC", job_format(job, "%s cc", script), 1);
    return job_format(job, "%s.runs", script);
}

SCRATCH_TEST(only_a_new_source_or_a_damaged_entry_is_compiled)
{
    const char *runs = count_compilations(job, folder);
    setenv("TMPDIR", folder, 1);
    expect_answer(job, 1);
    expect_answer(job, 1);
    assert_int_equal(file_read(job, runs, 9).count, 1);

    char *entry = "";
    assert_int_equal(find_files(job, folder, "*.systolix", &entry), 1);
    assert_int_equal(truncate(entry, 5000), 0);
    expect_answer(job, 1);
    expect_answer(job, 1);
    assert_int_equal(file_read(job, runs, 9).count, 2);

    expect_answer(job, 2);
    assert_int_equal(file_read(job, runs, 9).count, 3);
    assert_int_equal(find_files(job, folder, "systolix-*", NULL), 0);
}

SCRATCH_TEST(a_host_without_a_cache_or_sigchld_still_compiles)
{
    setenv("SYSTOLIX_CACHE_DIR", "/dev/null/cache", 1);
    signal(SIGCHLD, SIG_IGN);
    expect_answer(job, 3);
    signal(SIGCHLD, SIG_DFL);
}

static void try_load(Job *job, void *source)
{
    load(job, source);
}

SCRATCH_TEST(a_missing_or_failing_compiler_is_named)
{
    (void)job;
    expect_failure(try_load, "#error out of luck", STATUS_DEVICE, "out of luck");
    setenv("CC", "no-such-cc -O2", 1);
    expect_failure(try_load, "", STATUS_DEVICE, "'no-such-cc' was not found");
    setenv("CC", "false", 1);
    expect_failure(try_load, "", STATUS_DEVICE, "'false' exited with status 1 [compiler-failed]");
    setenv("CC", "true", 1);
    expect_failure(try_load, "", STATUS_DEVICE, "'true' wrote no library");
}

static void try_open(Job *job, void *name)
{
    open_device(job, name);
}

SCRATCH_TEST(a_wrong_device_name_is_refused)
{
    (void)job;
    char *names[] = {"", "gpu", "cpux", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expect_failure(try_open, names[i], STATUS_BAD_ARGUMENT, "[unknown-device]");
    expect_failure(try_open, "cuda:999", STATUS_DEVICE, "cuda");
}

static int forget_compiler(void **state)
{
    (void)state;
    return unsetenv("CC") || unsetenv("TMPDIR");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_a_new_source_or_a_damaged_entry_is_compiled, forget_compiler),
        cmocka_unit_test_setup(a_host_without_a_cache_or_sigchld_still_compiles, forget_compiler),
        cmocka_unit_test_setup(a_missing_or_failing_compiler_is_named, forget_compiler),
        cmocka_unit_test(a_wrong_device_name_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

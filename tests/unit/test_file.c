// Files are replaced whole or not at all, and child processes get their arguments as text.

#include "scratch.h"

#include "base/process.h"

#define ANY_FILE "???*" // but for . and ..

static void write_two(Job *job, void *paths)
{
    PendingFile *files[2];
    for (int i = 0; i < 2; i++) {
        files[i] = file_begin(job, ((char **)paths)[i]);
        file_append(job, files[i], "new", 3);
    }
    file_commit(job, files, 2);
}

SCRATCH_TEST(a_failed_write_leaves_other_outputs_alone)
{
    char *paths[] = {job_format(job, "%s/kept", (char *)folder), NULL};
    char *obstacles[] = {job_format(job, "%s/absent/file", (char *)folder), folder, "/dev/full"};
    write_text(job, paths[0], "old");
    for (size_t i = 0; i < COUNT_OF(obstacles); i++) {
        paths[1] = obstacles[i];
        expect_failure(write_two, (void *)paths, STATUS_BAD_ARGUMENT, paths[1]);
        assert_string_equal(file_read(job, paths[0], 3).data, "old");
        assert_int_equal(find_files(job, folder, ANY_FILE, NULL), 1);
    }
}

SCRATCH_TEST(a_write_follows_links_and_keeps_permissions)
{
    char *link = job_format(job, "%s/link", (char *)folder);
    char *file = job_format(job, "%s/file", (char *)folder);
    assert_int_equal(symlink("file", link), 0);
    write_text(job, link, "first");
    chmod(file, 0640);
    write_text(job, link, "second");

    struct stat status;
    assert_int_equal(lstat(file, &status), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0640);
    assert_string_equal(file_read(job, file, 6).data, "second");
}

static void read_a_little(Job *job, void *path)
{
    file_read(job, path, 100000);
}

SCRATCH_TEST(a_read_names_its_failure)
{
    expect_failure(read_a_little, job_format(job, "%s/absent", (char *)folder), STATUS_BAD_ARGUMENT,
                   "absent': No such file");
    expect_failure(read_a_little, folder, STATUS_BAD_ARGUMENT, "[cannot-read]");
    expect_failure(read_a_little, "/dev/zero", STATUS_BAD_ARGUMENT, "[file-too-large]");
}

SCRATCH_TEST(a_child_gets_text_and_reports_its_end)
{
    ProcessResult echo = process_run(job, (const char *[]){"echo", "$HOME; `x` *", NULL});
    assert_null(echo.failure);
    assert_string_equal(echo.output, "$HOME; `x` *\n");
    assert_string_equal(process_run(job, (const char *[]){"false", NULL}).failure,
                        "exited with status 1");
    assert_null(process_find(job, "no-such-program"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_write_leaves_other_outputs_alone),
        cmocka_unit_test(a_write_follows_links_and_keeps_permissions),
        cmocka_unit_test(a_read_names_its_failure),
        cmocka_unit_test(a_child_gets_text_and_reports_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// The cache gives back what was put in it or nothing, whatever happens to its folder.

#include "scratch.h"

#include <fcntl.h>

#include "base/cache.h"

enum { ENTRY_BYTES = 10000 };

static Bytes filled(Job *job, char byte)
{
    return (Bytes){memset(job_alloc(job, ENTRY_BYTES, 1), byte, ENTRY_BYTES), ENTRY_BYTES};
}

static bool holds(Job *job, const Cache *cache, const char *key, char byte)
{
    Bytes found = cache_get(job, cache, key);
    return found.count == ENTRY_BYTES && !memcmp(found.data, filled(job, byte).data, ENTRY_BYTES);
}

SCRATCH_TEST(entries_are_private_and_found_by_key)
{
    Cache cache = {job_format(job, "%s/new/folder", (char *)folder), 1 << 20};
    cache_put(job, &cache, "key", filled(job, 'a'));
    assert_true(holds(job, &cache, "key", 'a'));
    assert_null(cache_get(job, &cache, "other key").data);

    char *entry = "";
    struct stat status;
    assert_int_equal(find_files(job, cache.folder, "*.systolix*", &entry), 1);
    assert_true(stat(cache.folder, &status) == 0 && (status.st_mode & 077) == 0);
    assert_true(stat(entry, &status) == 0 && (status.st_mode & 077) == 0);
    chmod(entry, 0666);
    assert_null(cache_get(job, &cache, "key").data);
}

SCRATCH_TEST(a_damaged_entry_is_absent_until_put_again)
{
    Cache cache = cache_of_user(job);
    const off_t places[] = {0, 7, ENTRY_BYTES / 2, ENTRY_BYTES, ENTRY_BYTES + 15};
    for (size_t i = 0; i < 2 * COUNT_OF(places); i++) {
        cache_put(job, &cache, "key", filled(job, '\0'));
        assert_true(holds(job, &cache, "key", '\0'));
        char *entry = "", byte;
        find_files(job, folder, "*.systolix", &entry);
        int *file = file_hold(job, open(entry, O_RDWR));
        off_t place = places[i / 2];
        assert_int_equal(pread(*file, &byte, 1, place), 1);
        byte ^= 1;
        assert_true(i % 2 ? ftruncate(*file, place) == 0 : pwrite(*file, &byte, 1, place) == 1);
        assert_null(cache_get(job, &cache, "key").data);
    }
}

SCRATCH_TEST(the_least_recently_used_go_and_other_files_stay)
{
    Cache cache = {folder, 5 * ENTRY_BYTES / 2};
    char *stranger = job_format(job, "%s/0123456789abcdef0123456789abcdef", (char *)folder);
    write_text(job, stranger, "not an entry");
    enum { CLOCK_TICK_MICROSECONDS = 20000 };
    cache_put(job, &cache, "a", filled(job, 'a'));
    cache_put(job, &cache, "b", filled(job, 'b'));
    usleep(CLOCK_TICK_MICROSECONDS);
    assert_true(holds(job, &cache, "a", 'a'));
    cache_put(job, &cache, "c", filled(job, 'c'));

    assert_true(holds(job, &cache, "a", 'a') && holds(job, &cache, "c", 'c'));
    assert_null(cache_get(job, &cache, "b").data);
    assert_int_equal(access(stranger, F_OK), 0);
}

// A key that was ever put is always found whole, while others replace it.
SCRATCH_TEST(processes_share_a_cache)
{
    enum { PROCESSES = 6, ROUNDS = 100 };
    Cache cache = cache_of_user(job);
    for (int process = 0; process < PROCESSES; process++) {
        if (fork() != 0)
            continue;
        for (int round = 0; round < ROUNDS; round++) {
            char key[] = {(char)('a' + round % 3), '\0'};
            cache_put(job, &cache, key, filled(job, key[0]));
            if (!holds(job, &cache, key, key[0]))
                _exit(1);
        }
        _exit(0);
    }
    for (int process = 0; process < PROCESSES; process++)
        expect_child_to_succeed();
    assert_int_equal(find_files(job, folder, "???*", NULL), 3);
}

SCRATCH_TEST(an_unwritable_cache_is_empty)
{
    Cache cache = {"/dev/null/cache", 1 << 20};
    cache_put(job, &cache, "key", filled(job, 'a'));
    assert_null(cache_get(job, &cache, "key").data);
    assert_string_equal(job_messages(job), "");
}

SCRATCH_TEST(the_environment_names_the_folder)
{
    setenv("XDG_CACHE_HOME", "/caches", 1);
    setenv("HOME", "/home", 1);
    assert_string_equal(cache_of_user(job).folder, folder);
    unsetenv("SYSTOLIX_CACHE_DIR");
    assert_string_equal(cache_of_user(job).folder, "/caches/systolix");
    setenv("XDG_CACHE_HOME", "relative", 1);
    assert_string_equal(cache_of_user(job).folder, "/home/.cache/systolix");
    unsetenv("HOME");
    assert_null(cache_of_user(job).folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_private_and_found_by_key),
        cmocka_unit_test(a_damaged_entry_is_absent_until_put_again),
        cmocka_unit_test(the_least_recently_used_go_and_other_files_stay),
        cmocka_unit_test(processes_share_a_cache),
        cmocka_unit_test(an_unwritable_cache_is_empty),
        cmocka_unit_test(the_environment_names_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// The cache gives back what was put in it or nothing, whatever happens to its folder.

#include "scratch.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/cache.h"

enum { ENTRY_BYTES = 10000 };

static Bytes filled(Job *job, char byte)
{
    return (Bytes){memset(job_alloc(job, ENTRY_BYTES, 1), byte, ENTRY_BYTES), ENTRY_BYTES};
}

static bool is_filled(Job *job, Bytes found, char byte)
{
    return found.count == ENTRY_BYTES && !memcmp(found.data, filled(job, byte).data, ENTRY_BYTES);
}

static bool holds(Job *job, const Cache *cache, const char *key, char byte)
{
    return is_filled(job, cache_get(job, cache, key), byte);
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
    Cache cache = {folder, 3 * ENTRY_BYTES};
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

static uint64_t bytes_on_disk(Job *job, const char *folder)
{
    glob_t found = {0};
    glob(job_format(job, "%s/*", folder), 0, NULL, &found);
    uint64_t total = 0;
    struct stat status;
    for (size_t i = 0; i < found.gl_pathc; i++)
        total += stat(found.gl_pathv[i], &status) == 0 ? 512 * (uint64_t)status.st_blocks : 0;
    globfree(&found);
    return total;
}

SCRATCH_TEST(tiny_entries_stay_within_the_limit)
{
    setenv("SYSTOLIX_CACHE_MEGABYTES", "4", 1);
    Cache cache = cache_of_user(job);
    unsetenv("SYSTOLIX_CACHE_MEGABYTES");
    for (int i = 0; i < 1300; i++)
        cache_put(job, &cache, job_format(job, "%d", i), (Bytes){"tiny", 4});
    assert_in_range(find_files(job, folder, "*.systolix", NULL), 800, 1024);
    assert_in_range(bytes_on_disk(job, folder), 0, 4 << 20);
    assert_string_equal(cache_get(job, &cache, "1299").data, "tiny");
}

enum { KEYS = 26, WRITERS = 4, THREADS = 3 };

static bool holds_or_lacks(Job *job, const Cache *cache, const char *key)
{
    Bytes found = cache_get(job, cache, key);
    return !found.data || is_filled(job, found, key[0]);
}

// Ends the process if an entry is ever anything but absent or right.
static void churn(Job *job, void *cache)
{
    char key[] = {(char)('a' + random() % KEYS), '\0'};
    if (!holds_or_lacks(job, cache, key))
        _exit(1);
    cache_put(job, cache, key, filled(job, key[0]));
}

static void *churn_for_ever(void *cache)
{
    for (Job *job = job_new(); job_run(job, churn, cache) == STATUS_OK;)
        job_reset(job);
    _exit(1);
}

static pid_t start_writer(Cache *cache)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    srandom((unsigned)getpid());
    pthread_t thread;
    for (int i = 1; i < THREADS; i++)
        pthread_create(&thread, NULL, churn_for_ever, cache);
    churn_for_ever(cache);
    return 0;
}

// The cache has room for half the keys, so entries are evicted all the while too.
SCRATCH_TEST(writers_may_be_killed_at_any_moment)
{
    Cache cache = {folder, KEYS * ENTRY_BYTES / 2};
    for (int torn_rounds = 0, round = 0; torn_rounds < 10; round++) {
        assert_true(round < 10000);
        pid_t writers[WRITERS];
        for (int i = 0; i < WRITERS; i++)
            assert_true((writers[i] = start_writer(&cache)) > 0);
        for (int i = 0, status; i < WRITERS; i++) {
            usleep(5000);
            kill(writers[i], SIGKILL);
            assert_int_equal(waitpid(writers[i], &status, 0), writers[i]);
            assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        }
        torn_rounds += find_files(job, folder, "*.systolix.*", NULL) > 0;
    }
    for (char key[] = "a"; key[0] < 'a' + KEYS; key[0]++) {
        assert_true(holds_or_lacks(job, &cache, key));
        usleep(5000); // so that the clock tells the new entry from the rest
        cache_put(job, &cache, key, filled(job, key[0]));
        assert_true(holds(job, &cache, key, key[0]));
    }
    assert_int_equal(find_files(job, folder, "*.systolix.*", NULL), 0);
    assert_in_range(bytes_on_disk(job, folder), 0, cache.max_bytes);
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
        cmocka_unit_test(tiny_entries_stay_within_the_limit),
        cmocka_unit_test(writers_may_be_killed_at_any_moment),
        cmocka_unit_test(an_unwritable_cache_is_empty),
        cmocka_unit_test(the_environment_names_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

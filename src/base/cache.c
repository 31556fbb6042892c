// An entry is one file, named by its key's hash, that holds the contents and then a checksum.
// Entries appear by a rename and are read into memory whole, so nothing needs a lock.

#include "base/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/folder.h"
#include "base/list.h"

#define SUFFIX ".systolix"

enum { DEFAULT_MEGABYTES = 512, HASH_DIGITS = 32, BLOCK_BYTES = 4096 };

// Listing the folder takes time, so that is done at random: on average once for each 1/256 of the
// limit that is written. It leaves 1/8 free, which the writers fill unnoticed once in e^32 times.
enum { LISTINGS_PER_FILL = 256, SPARE_SHARE = 8 };

static uint64_t users_megabytes(void)
{
    const char *text = secure_getenv("SYSTOLIX_CACHE_MEGABYTES");
    size_t digits = text ? strspn(text, "0123456789") : 0;
    return digits > 0 && digits < 10 && !text[digits] ? strtoull(text, NULL, 10)
                                                      : DEFAULT_MEGABYTES;
}

Cache cache_of_user(Job *job)
{
    const char *folder =
        folder_of_user(job, "SYSTOLIX_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "systolix");
    return (Cache){.folder = folder, .max_bytes = users_megabytes() << 20};
}

const char *cache_file_identity(Job *job, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return job_format(job, "%s %jd %jd.%ld", path, (intmax_t)status.st_size,
                      (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// The linker's name for the header of the program or library that this code is in.
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

// Among the notes is the build ID, which is the linker's hash of the whole file.
const char *cache_build_identity(Job *job)
{
    const char *start = (const char *)&own_header;
    const ElfW(Phdr) *segments = (const void *)(start + own_header.e_phoff);
    uint64_t hash = 0;
    for (const ElfW(Phdr) *it = segments; it < segments + own_header.e_phnum; it++)
        if (it->p_type == PT_NOTE)
            hash = XXH3_64bits_withSeed(start + it->p_offset, it->p_filesz, hash);
    return job_format(job, "%016" PRIx64, hash);
}

typedef struct {
    const char *path;
    uint64_t seed; // of the checksum, so that an entry is valid under its own name only
} Place;

static Place place_of(Job *job, const Cache *cache, const char *key)
{
    XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
    return (Place){.path = job_format(job, "%s/%016" PRIx64 "%016" PRIx64 SUFFIX, cache->folder,
                                      hash.high64, hash.low64),
                   .seed = hash.low64};
}

static XXH128_hash_t checksum(Place place, Bytes contents)
{
    return XXH3_128bits_withSeed(contents.data, contents.count, place.seed);
}

// An entry is code that we will run.
static bool is_ours_alone(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool strip_checksum(Place place, Bytes *entry)
{
    if (entry->count < sizeof(XXH128_hash_t))
        return false;
    entry->count -= sizeof(XXH128_hash_t);
    XXH128_hash_t expected = checksum(place, *entry);
    bool is_intact = memcmp(entry->data + entry->count, &expected, sizeof expected) == 0;
    entry->data[entry->count] = '\0';
    return is_intact;
}

Bytes cache_get(Job *job, const Cache *cache, const char *key)
{
    if (!cache->folder)
        return (Bytes){0};
    Place place = place_of(job, cache, key);
    int *file = file_hold(job, open(place.path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    Bytes entry;
    bool is_found = *file >= 0 && is_ours_alone(*file) &&
                    file_read_all(job, *file, cache->max_bytes, &entry) == 0 &&
                    strip_checksum(place, &entry);
    if (is_found)
        futimens(*file, NULL);
    file_close(file);
    return is_found ? entry : (Bytes){0};
}

// The folder may hold other files. Our temporaries count, as a killed process leaves its own.
static bool is_entry_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
           strncmp(name + HASH_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

// A small file takes a whole block, which also bounds the number of entries.
static uint64_t disk_bytes(uint64_t file_bytes)
{
    return (file_bytes / BLOCK_BYTES + 1) * BLOCK_BYTES;
}

typedef struct {
    const char *name;
    uint64_t bytes;
    double used_at;
} Entry;

static int latest_first(const void *a, const void *b)
{
    double x = ((const Entry *)a)->used_at, y = ((const Entry *)b)->used_at;
    return (x < y) - (x > y);
}

typedef struct {
    DIR *folder;
    uint64_t max_bytes;
} Eviction;

static void evict_from(Job *job, void *data)
{
    const Eviction *eviction = data;
    int folder = dirfd(eviction->folder);
    LIST(Entry) entries = {0};
    for (struct dirent *it; (it = readdir(eviction->folder));) {
        struct stat status;
        if (is_entry_name(it->d_name) && fstatat(folder, it->d_name, &status, 0) == 0)
            list_push(job, &entries,
                      (Entry){.name = job_format(job, "%s", it->d_name),
                              .bytes = disk_bytes((uint64_t)status.st_size),
                              .used_at = (double)status.st_mtim.tv_sec +
                                         1e-9 * (double)status.st_mtim.tv_nsec});
    }
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof(Entry), latest_first);
    uint64_t total = 0;
    list_each (entry, &entries) {
        total += entry->bytes;
        if (total > eviction->max_bytes)
            unlinkat(folder, entry->name, 0);
    }
}

// In a job of its own, since the caller's may live long and the listing may be large.
static void evict(const Cache *cache)
{
    Job *scratch = job_new();
    Eviction eviction = {.folder = opendir(cache->folder),
                         .max_bytes = cache->max_bytes - cache->max_bytes / SPARE_SHARE};
    if (scratch && eviction.folder)
        job_run(scratch, evict_from, &eviction);
    if (eviction.folder)
        closedir(eviction.folder);
    job_free(scratch);
}

void cache_put(Job *job, const Cache *cache, const char *key, Bytes contents)
{
    if (!cache->folder || contents.count >= cache->max_bytes / 2) // it would push all else out
        return;
    folder_make(job, cache->folder, FOLDER_PRIVATE);
    Place place = place_of(job, cache, key);
    char *temporary = job_format(job, "%s.XXXXXX", place.path);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return;

    XXH128_hash_t sum = checksum(place, contents);
    bool is_written = file_write_all(file, contents.data, contents.count) == 0 &&
                      file_write_all(file, &sum, sizeof sum) == 0;
    if (file_close(&file) != 0 || !is_written || rename(temporary, place.path) != 0)
        unlink(temporary);
    if (sum.low64 % (cache->max_bytes / LISTINGS_PER_FILL + 1) < disk_bytes(contents.count))
        evict(cache);
}

// Hash maps: uthash over a job's memory.

#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_FUNCTION(key, bytes, hash) ((hash) = (unsigned)XXH3_64bits(key, bytes))
#define uthash_malloc(bytes) job_alloc(job, bytes, 1)
#define uthash_free(memory, bytes) ((void)0)
#include <uthash.h>

typedef struct MapEntry {
    void *value;
    UT_hash_handle hh;
} MapEntry;

static MapEntry *find(const Map *map, const void *key, size_t key_bytes)
{
    MapEntry *entry;
    HASH_FIND(hh, map->entries, key, key_bytes, entry);
    return entry;
}

void *map_get_bytes(const Map *map, const void *key, size_t key_bytes)
{
    MapEntry *entry = find(map, key, key_bytes);
    return entry ? entry->value : NULL;
}

void map_put_bytes(Job *job, Map *map, const void *key, size_t key_bytes, const void *value)
{
    MapEntry *entry = find(map, key, key_bytes);
    if (!entry) {
        entry = job_array(job, MapEntry, 1);
        void *copy = job_copy(job, key, key_bytes);
        HASH_ADD_KEYPTR(hh, map->entries, copy, key_bytes, entry);
    }
    entry->value = (void *)value;
}

void *map_get(const Map *map, const void *key)
{
    return map_get_bytes(map, &key, sizeof key);
}

void map_put(Job *job, Map *map, const void *key, const void *value)
{
    map_put_bytes(job, map, &key, sizeof key, value);
}

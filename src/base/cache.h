// The on-disk cache, which any number of threads and processes may use at once.
//
// It only ever saves time: an entry that is damaged or that another user could have written is
// absent, and one that cannot be stored is dropped.

#pragma once

#include "base/file.h"

typedef struct {
    const char *folder; // NULL for no cache
    uint64_t max_bytes; // on disk. To stay below it, the entries that were used longest ago go
} Cache;

// In $SYSTOLIX_CACHE_DIR, else $XDG_CACHE_HOME/systolix, else ~/.cache/systolix.
Cache cache_of_user(Job *job);

// `key` is a text that holds everything that the contents depend on. NULL data if absent.
Bytes cache_get(Job *job, const Cache *cache, const char *key);
void cache_put(Job *job, const Cache *cache, const char *key, Bytes contents);

// For a key: a text that changes when the file is replaced or edited.
const char *cache_file_identity(Job *job, const char *path);
// The same for this build of Systolix.
const char *cache_build_identity(Job *job);

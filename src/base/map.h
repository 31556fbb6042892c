// Hash maps in a job's memory, from a pointer or from a run of bytes. A zeroed map is empty.

#pragma once

#include "base/job.h"

typedef struct {
    struct MapEntry *entries;
} Map;

// Both return NULL for a key that is absent.
void *map_get(const Map *map, const void *key);
void *map_get_bytes(const Map *map, const void *key, size_t key_bytes);

// Both replace what the key held. The bytes of a key are copied.
void map_put(Job *job, Map *map, const void *key, const void *value);
void map_put_bytes(Job *job, Map *map, const void *key, size_t key_bytes, const void *value);

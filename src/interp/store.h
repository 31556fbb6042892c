// A sparse array over any integer subscripts, whose memory comes a short row at a time.

#pragma once

#include "lang/kernel.h"

// The lane of a vector, then the subscripts.
typedef struct {
    int64_t at[MAX_RANK + 1];
} Key;

// What several stores may take between them.
typedef struct {
    size_t used_bytes, limit_bytes;
} Quota;

typedef struct Store Store;

Store *store_new(Job *job, Quota *quota, int rank, size_t element_bytes);

// NULL if the element has not been added.
void *store_find(Store *store, const Key *key);

// Returns the room for a new element, or NULL when memory is short.
void *store_add(Store *store, const Key *key);

void store_clear(Store *store);

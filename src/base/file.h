// Reading whole files, and replacing files so that a failure leaves them as they were.

#pragma once

#include "base/job.h"

// Those that are read are aligned for any type, and followed by a NUL that is not counted.
typedef struct {
    char *data;
    size_t count;
} Bytes;

// Reads a file or a pipe. Abandons the job if it cannot, or if there are more than `max_bytes`.
Bytes file_read(Job *job, const char *path, size_t max_bytes);

// A file's next contents, kept in a temporary beside it that goes when the job is freed. A link
// is followed, and permissions are kept. A pipe or a device is written directly.
typedef struct PendingFile PendingFile;

// All three abandon the job on failure.
PendingFile *file_begin(Job *job, const char *path);
void file_append(Job *job, PendingFile *file, const void *bytes, size_t byte_count);
// Puts the files in their places, once all of them are known to be complete.
void file_commit(Job *job, PendingFile *const *files, int count);

// The same work on open descriptors. Both return 0 or an errno; EFBIG is for `max_bytes`.
int file_read_all(Job *job, int descriptor, size_t max_bytes, Bytes *bytes);
int file_write_all(int descriptor, const void *bytes, size_t byte_count);

// A descriptor that the job closes, unless file_close has. A failed open's -1 may be passed in.
int *file_hold(Job *job, int descriptor);
int file_close(int *descriptor);

// Whole-file reads, and writes by a temporary and a rename.

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/diag.h"

enum { FIRST_READ_BYTES = 4096, MAX_LINKS = 40 };

struct PendingFile {
    const char *path;        // as the user gave it
    const char *destination; // after links
    const char *temporary;   // NULL once renamed, or if the file is written directly
    int descriptor;
};

int file_close(int *descriptor)
{
    int error = *descriptor >= 0 && close(*descriptor) != 0 ? errno : 0;
    *descriptor = -1;
    return error;
}

static void close_held(void *descriptor)
{
    file_close(descriptor);
}

typedef struct {
    int descriptor;
    int *held;
} Holding;

static void hold(Job *job, void *data)
{
    Holding *holding = data;
    holding->held = job_make(job, int, holding->descriptor);
    holding->descriptor = -1;
    job_defer(job, close_held, holding->held);
}

int *file_hold(Job *job, int descriptor)
{
    int open_error = errno;
    Holding holding = {.descriptor = descriptor};
    Status status = job_run(job, hold, &holding);
    if (status != STATUS_OK) {
        file_close(&holding.descriptor);
        job_abandon(job, status);
    }
    errno = open_error;
    return holding.held;
}

int file_read_all(Job *job, int descriptor, size_t max_bytes, Bytes *bytes)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    size_t expected = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (expected > max_bytes)
        return EFBIG;

    // The end shows as a read of nothing, so there is always room left for the NUL.
    size_t capacity = expected + FIRST_READ_BYTES;
    *bytes = (Bytes){.data = job_alloc(job, capacity, 1)};
    for (;;) {
        ssize_t count = read(descriptor, bytes->data + bytes->count, capacity - bytes->count);
        if (count == 0)
            return 0;
        if (count < 0 && errno != EINTR)
            return errno;
        bytes->count += count > 0 ? (size_t)count : 0;
        if (bytes->count > max_bytes)
            return EFBIG;
        if (bytes->count == capacity) {
            bytes->data = memcpy(job_alloc(job, capacity, 2), bytes->data, capacity);
            capacity *= 2;
        }
    }
}

int file_write_all(int descriptor, const void *bytes, size_t byte_count)
{
    for (size_t done = 0; done < byte_count;) {
        ssize_t count = write(descriptor, (const char *)bytes + done, byte_count - done);
        if (count < 0 && errno != EINTR)
            return errno;
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

Bytes file_read(Job *job, const char *path, size_t max_bytes)
{
    Bytes bytes = {0};
    int *descriptor = file_hold(job, open(path, O_RDONLY | O_CLOEXEC));
    int error = *descriptor < 0 ? errno : file_read_all(job, *descriptor, max_bytes, &bytes);
    file_close(descriptor);
    if (error == EFBIG)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "file-too-large",
                     "'%s' is larger than the limit of %zu bytes", path, max_bytes);
    if (error)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "cannot-read", "cannot read '%s': %s", path,
                     strerror(error));
    return bytes;
}

static void check_write(Job *job, const PendingFile *file, int error)
{
    if (error)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "cannot-write", "cannot write '%s': %s", file->path,
                     strerror(error));
}

static const char *path_beside(Job *job, const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return job_format(job, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

// Unlike realpath, this also follows a link to a file that does not exist yet.
static const char *follow_links(Job *job, const char *path)
{
    char link[PATH_MAX];
    for (int i = 0; i < MAX_LINKS; i++) {
        ssize_t length = readlink(path, link, sizeof link - 1);
        if (length < 0)
            break;
        link[length] = '\0';
        path = path_beside(job, link[0] == '/' ? "" : path, link);
    }
    return path;
}

static void discard(void *resource)
{
    PendingFile *file = resource;
    file_close(&file->descriptor);
    if (file->temporary)
        unlink(file->temporary);
}

// Not mkstemp, which ignores the umask.
static void open_temporary(Job *job, PendingFile *file, mode_t mode)
{
    unsigned long long nonce;
    check_write(job, file, getentropy(&nonce, sizeof nonce) != 0 ? errno : 0);
    const char *temporary =
        path_beside(job, file->destination, job_format(job, ".systolix-%016llx", nonce));
    file->descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    check_write(job, file, file->descriptor < 0 ? errno : 0);
    file->temporary = temporary;
}

PendingFile *file_begin(Job *job, const char *path)
{
    PendingFile *file =
        job_make(job, PendingFile, .path = job_format(job, "%s", path),
                 .destination = follow_links(job, job_format(job, "%s", path)), .descriptor = -1);
    job_defer(job, discard, file);

    struct stat old;
    if (stat(path, &old) != 0) {
        check_write(job, file, errno == ENOENT && path[0] ? 0 : errno);
        open_temporary(job, file, 0666);
    } else if (S_ISREG(old.st_mode)) {
        check_write(job, file, access(path, W_OK) != 0 ? errno : 0);
        open_temporary(job, file, old.st_mode & 0777);
        (void)fchmod(file->descriptor, old.st_mode & 0777); // not every file system has modes
    } else {
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        check_write(job, file, file->descriptor < 0 ? errno : 0);
    }
    return file;
}

void file_append(Job *job, PendingFile *file, const void *bytes, size_t byte_count)
{
    check_write(job, file, file_write_all(file->descriptor, bytes, byte_count));
}

void file_commit(Job *job, PendingFile *const *files, int count)
{
    // A network file system may report a full disk as late as the close.
    for (int i = 0; i < count; i++)
        check_write(job, files[i], file_close(&files[i]->descriptor));
    for (int i = 0; i < count; i++) {
        PendingFile *file = files[i];
        if (file->temporary)
            check_write(job, file, rename(file->temporary, file->destination) != 0 ? errno : 0);
        file->temporary = NULL;
    }
}

// Reads and writes the .npy container:
//
//     "\x93NUMPY" major minor header_length {'descr': '<f4', 'fortran_order': False, 'shape': (2,)}
//
// and then the elements. The length is little-endian, of two bytes in format 1.0 and four after.

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "api/sizes.h"
#include "cli/npy.h"

#define MAGIC "\x93NUMPY"
#define HOST_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')
enum { MAGIC_BYTES = 6, VERSION_END = 8, HEADER_ALIGN_BYTES = 64, MAX_HEADER_BYTES = 1 << 20 };

typedef struct {
    Job *job;
    NpyArray *array;
    const char *at; // in a copy of the header that ends in a NUL
} Reader;

#define refuse(reader, format, ...)                                                                \
    diag_abandon((reader)->job, STATUS_BAD_ARGUMENT, "bad-npy", "%s: " format,                     \
                 (reader)->array->path, ##__VA_ARGS__)

static char kind_of(Scalar scalar)
{
    static const char kinds[] = {[CLASS_BOOL] = 'b',
                                 [CLASS_SIGNED] = 'i',
                                 [CLASS_UNSIGNED] = 'u',
                                 [CLASS_FLOAT] = 'f',
                                 [CLASS_COMPLEX] = 'c'};
    if (scalar == SCALAR_BF16)
        return 'V';
    return kinds[scalars[scalar].class];
}

static bool accept(Reader *reader, const char *token)
{
    reader->at += strspn(reader->at, " \t\r\n");
    bool is_there = strncmp(reader->at, token, strlen(token)) == 0;
    reader->at += is_there ? strlen(token) : 0;
    return is_there;
}

static void expect(Reader *reader, const char *token)
{
    if (!accept(reader, token))
        refuse(reader, "its header is damaged: expected '%s'", token);
}

static const char *read_string(Reader *reader)
{
    const char *quote = accept(reader, "\"") ? "\"" : (expect(reader, "'"), "'");
    const char *start = reader->at;
    while (isprint((unsigned char)*reader->at) && *reader->at != *quote)
        reader->at++;
    const char *text = job_format(reader->job, "%.*s", (int)(reader->at - start), start);
    expect(reader, quote);
    return text;
}

// descr = [order] kind bytes
static void read_type(Reader *reader)
{
    if (accept(reader, "["))
        refuse(reader, "it holds a structured array: save one of its fields");
    const char *descr = read_string(reader), *code = descr + (strspn(descr, "<>|=") > 0);
    if (*code == 'O')
        refuse(reader, "it holds an object array: convert it to numbers with astype");
    reader->array->is_swapped = (*descr == '<' || *descr == '>') && *descr != HOST_ORDER;
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_INDEX; scalar++) {
        const char *name = job_format(reader->job, "%c%d", kind_of(scalar), scalars[scalar].bytes);
        if (strcmp(code, name) == 0) {
            reader->array->scalar = scalar;
            return;
        }
    }
    refuse(reader, "its dtype '%s' is none that a kernel can take: convert it with astype", descr);
}

// shape = "(" {extent ["L"] ","} ")", where the last comma may be missing
static void read_shape(Reader *reader)
{
    NpyArray *array = reader->array;
    expect(reader, "(");
    for (array->rank = 0; !accept(reader, ")"); array->rank++) {
        if (array->rank == MAX_RANK)
            refuse(reader, "it has more than %d dimensions", MAX_RANK);
        if (!isdigit((unsigned char)*reader->at))
            refuse(reader, "its header is damaged: expected an extent");
        char *end;
        array->shape[array->rank] = strtoll(reader->at, &end, 10);
        reader->at = end;
        accept(reader, "L");
        accept(reader, ",");
    }
}

static void read_header(Reader *reader)
{
    bool has_order = false, has_shape = false;
    expect(reader, "{");
    while (!accept(reader, "}")) {
        const char *key = read_string(reader);
        expect(reader, ":");
        if (strcmp(key, "descr") == 0) {
            read_type(reader);
        } else if (strcmp(key, "shape") == 0) {
            read_shape(reader);
            has_shape = true;
        } else if (strcmp(key, "fortran_order") == 0) {
            reader->array->is_fortran = accept(reader, "True");
            has_order = reader->array->is_fortran || accept(reader, "False");
        } else {
            refuse(reader, "its header has an unknown key '%s'", key);
        }
        accept(reader, ",");
    }
    if (!has_order || !has_shape || reader->array->scalar == SCALAR_VOID)
        refuse(reader, "its header lacks one of 'descr', 'fortran_order' and 'shape'");
}

// Returns where the elements start.
static size_t read_preamble(Reader *reader, Bytes file)
{
    const unsigned char *bytes = (const unsigned char *)file.data;
    if (file.count >= 2 && memcmp(bytes, "PK", 2) == 0)
        refuse(reader, "it is a zip archive, such as .npz: save one array with numpy.save");
    if (file.count == 0)
        refuse(reader, "the file is empty");
    if (memcmp(bytes, MAGIC, file.count < MAGIC_BYTES ? file.count : MAGIC_BYTES) != 0)
        refuse(reader, "it is not a .npy file: save the array with numpy.save");
    if (file.count < VERSION_END + 4)
        refuse(reader, "it is truncated within its header");
    int major = bytes[MAGIC_BYTES], minor = bytes[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        refuse(reader, "it has format %d.%d, but only 1.0 to 3.0 can be read", major, minor);

    size_t start = VERSION_END + (major == 1 ? 2 : 4), length = 0;
    for (size_t i = start; i-- > VERSION_END;)
        length = length << 8 | bytes[i];
    if (length > file.count - start)
        refuse(reader, "it is truncated within its header");
    if (length > MAX_HEADER_BYTES)
        refuse(reader, "its header is longer than 1 MB");
    reader->at = job_format(reader->job, "%.*s", (int)length, file.data + start);
    return start + length;
}

static void unmap(void *resource)
{
    const Bytes *bytes = resource;
    munmap(bytes->data, bytes->count);
}

// A pipe cannot be mapped, and is read.
static Bytes map_or_read(Job *job, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return file_read(job, path, PTRDIFF_MAX);
    int *descriptor = file_hold(job, open(path, O_RDONLY | O_CLOEXEC));
    Bytes *bytes = job_make(job, Bytes, .count = (size_t)status.st_size);
    bytes->data = mmap(NULL, bytes->count, PROT_READ, MAP_PRIVATE, *descriptor, 0);
    file_close(descriptor);
    if (bytes->data == MAP_FAILED)
        return file_read(job, path, PTRDIFF_MAX);
    job_defer(job, unmap, bytes);
    return *bytes;
}

NpyArray npy_open(Job *job, const char *path)
{
    NpyArray array = {.path = path, .count = 1};
    Reader reader = {.job = job, .array = &array};
    Bytes file = map_or_read(job, path);
    size_t start = read_preamble(&reader, file);
    read_header(&reader);

    int64_t span = 1; // Extents of 0 aside, since an empty array has strides too.
    for (int d = 0; d < array.rank; d++) {
        if (__builtin_mul_overflow(span, array.shape[d] ?: 1, &span) || span >= SIZE_LIMIT)
            refuse(&reader, "its shape %s has room for 2^48 elements or more",
                   shape_text(job, array.shape, array.rank));
        array.count *= array.shape[d];
    }
    size_t needed = (size_t)array.count * (size_t)scalars[array.scalar].bytes;
    if (needed > file.count - start)
        refuse(&reader, "it is truncated: shape %s needs %zu bytes of data, but it has %zu",
               shape_text(job, array.shape, array.rank), needed, file.count - start);
    array.data = file.data + start;
    return array;
}

static void write_header(Job *job, PendingFile *file, Scalar scalar, const int64_t *shape, int rank)
{
    Text header = text_new(job);
    text_printf(&header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                scalars[scalar].bytes == 1 ? '|' : HOST_ORDER, kind_of(scalar),
                scalars[scalar].bytes);
    for (int d = 0; d < rank; d++)
        text_printf(&header, "%s%" PRId64, d ? ", " : "", shape[d]);
    text_printf(&header, "%s), }", rank == 1 ? "," : "");
    while ((VERSION_END + 2 + header.length + 1) % HEADER_ALIGN_BYTES != 0)
        text_append(&header, " ", 1);
    text_append(&header, "\n", 1);

    unsigned char version_and_length[] = {1, 0, header.length & 0xFF, header.length >> 8};
    file_append(job, file, MAGIC, MAGIC_BYTES);
    file_append(job, file, version_and_length, sizeof version_and_length);
    file_append(job, file, header.chars, header.length);
}

static void write_widened(Job *job, PendingFile *file, const uint16_t *elements, size_t count)
{
    enum { BATCH = 1 << 16 };
    uint32_t *wide = job_array(job, uint32_t, BATCH);
    for (size_t done = 0, batch; done < count; done += batch) {
        for (batch = 0; batch < BATCH && done + batch < count; batch++)
            wide[batch] = (uint32_t)elements[done + batch] << 16;
        file_append(job, file, wide, batch * sizeof *wide);
    }
}

void npy_write(Job *job, PendingFile *file, Scalar scalar, const int64_t *shape, int rank,
               const void *elements)
{
    size_t count = 1;
    for (int d = 0; d < rank; d++)
        count *= (size_t)shape[d];
    write_header(job, file, scalar == SCALAR_BF16 ? SCALAR_F32 : scalar, shape, rank);
    if (scalar == SCALAR_BF16)
        write_widened(job, file, elements, count);
    else
        file_append(job, file, elements, count * (size_t)scalars[scalar].bytes);
}

// Brings a .npy file's elements into the order, byte order and type that a kernel declares.

#include "api/sizes.h"
#include "api/view.h"
#include "cli/npy.h"

// A file's bool is any byte, so it is never taken as it lies.
bool npy_is_ready(const NpyArray *array, Scalar scalar)
{
    return array->scalar == scalar && scalar != SCALAR_BOOL && !array->is_swapped &&
           (!array->is_fortran || array->rank < 2) && (uintptr_t)array->data % MAX_ALIGN_BYTES == 0;
}

static void check_types(Job *job, const NpyArray *array, Scalar to)
{
    const char *problem = NULL;
    if (scalar_is_complex(array->scalar) && !scalar_is_complex(to))
        problem = "it holds complex numbers: save their real part or their magnitude";
    if (array->scalar == SCALAR_BF16 && to != SCALAR_BF16)
        problem = "it holds raw two-byte elements, which can only be bf16";
    if (array->scalar == SCALAR_U16 && to == SCALAR_BF16)
        problem = "its uint16 may be numbers or bit patterns: save numbers with "
                  "astype('float32'), or bit patterns with view('V2')";
    if (problem)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "type-mismatch", "%s: cannot be read as %s: %s",
                     array->path, scalars[to].name, problem);
}

// A complex number's parts are swapped one by one.
static const char *unswap(const NpyArray *array, const char *element, char *scratch)
{
    if (!array->is_swapped)
        return element;
    int part_bytes = scalars[scalar_real(array->scalar)].bytes;
    for (int i = 0; i < scalars[array->scalar].bytes; i++)
        scratch[i] = element[i ^ (part_bytes - 1)];
    return scratch;
}

static bool is_exact(Value given, Scalar from, Value converted, Scalar to)
{
    if (scalar_is_float(from)) {
        // A 64-bit integer that saturated would round back to the same float.
        double end = to == SCALAR_U64 ? 0x1p64 : 0x1p63;
        return given.re < end && value_convert(converted, to, SCALAR_F64).re == given.re;
    }
    return converted.u == given.u && (given.i >= 0 || scalars[from].class == scalars[to].class);
}

void npy_convert(Job *job, const NpyArray *array, Scalar scalar, void *elements)
{
    check_types(job, array, scalar);
    Scalar from = array->scalar;
    size_t from_bytes = (size_t)scalars[from].bytes, to_bytes = (size_t)scalars[scalar].bytes;
    bool must_be_exact = scalar_is_integer(scalar) || scalar == SCALAR_BOOL;

    int64_t strides[MAX_RANK] = {0}, index[MAX_RANK] = {0}, stride = 1, offset = 0;
    for (int i = 0; i < array->rank; i++) {
        int d = array->is_fortran ? i : array->rank - 1 - i;
        strides[d] = stride;
        stride *= array->shape[d];
    }
    for (size_t i = 0; i < (size_t)array->count; i++) {
        char scratch[sizeof(Value)];
        const char *element = unswap(array, array->data + (size_t)offset * from_bytes, scratch);
        char *destination = (char *)elements + i * to_bytes;
        if (from == scalar && from != SCALAR_BOOL) {
            memcpy(destination, element, to_bytes);
        } else {
            Value given = value_load(element, from), value = value_convert(given, from, scalar);
            if (must_be_exact && !is_exact(given, from, value, scalar))
                diag_abandon(job, STATUS_BAD_ARGUMENT, "does-not-fit",
                             "%s: element %s is %s, which does not fit in %s", array->path,
                             shape_text(job, index, array->rank), scalar_text(job, from, given),
                             scalars[scalar].name);
            value_store(destination, scalar, value);
        }
        for (int d = array->rank - 1; d >= 0; d--) {
            offset += strides[d];
            if (++index[d] < array->shape[d])
                break;
            offset -= index[d] * strides[d];
            index[d] = 0;
        }
    }
}

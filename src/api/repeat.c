// Compares a call with a copy of the one before it.

#include "api/repeat.h"

#include <stdlib.h>

typedef struct {
    SxArgument argument;
    DLTensor tensor; // its pointers to a shape and strides are not followed
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} Copy;

struct Repeat {
    ProgramFrame *frame; // NULL if there is nothing to repeat
    const Binding *binding;
    ProgramArgument *arguments;
    int count;
    Copy copies[];
};

Repeat *repeat_new(int argument_count)
{
    Repeat *repeat = calloc(1, sizeof *repeat + (size_t)argument_count * sizeof(Copy));
    if (repeat)
        repeat->count = argument_count;
    return repeat;
}

void repeat_forget(Repeat *repeat)
{
    repeat->frame = NULL;
}

void repeat_remember(Repeat *repeat, const SxArgument *given, ProgramArgument *arguments,
                     const Binding *binding, ProgramFrame *frame)
{
    if (!program_can_repeat(frame))
        return;
    for (int i = 0; i < repeat->count; i++) {
        Copy *copy = &repeat->copies[i];
        copy->argument = given[i];
        if (given[i].kind != SX_ARGUMENT_TENSOR)
            continue;
        if (!arguments[i].data.at) // it is empty
            return;
        const DLTensor *tensor = given[i].tensor;
        copy->tensor = *tensor;
        for (int d = 0; d < tensor->ndim; d++) {
            copy->shape[d] = tensor->shape[d];
            copy->strides[d] = tensor->strides ? tensor->strides[d] : 0;
        }
    }
    repeat->frame = frame;
    repeat->binding = binding;
    repeat->arguments = arguments;
}

// Whether two structs have the same bytes from one member up to another.
#define ARE_SAME(Type, a, b, first, end)                                                           \
    (memcmp((const char *)(a) + offsetof(Type, first), (const char *)(b) + offsetof(Type, first),  \
            (end)-offsetof(Type, first)) == 0)

static bool is_like_tensor(const Copy *copy, const DLTensor *given)
{
    if (!given || !ARE_SAME(DLTensor, given, &copy->tensor, device, offsetof(DLTensor, shape)) ||
        !given->data || !given->shape || !given->strides != !copy->tensor.strides)
        return false;
    const int64_t *strides = given->strides ? given->strides : copy->strides;
    int64_t differences = 0;
    for (int d = 0; d < copy->tensor.ndim; d++)
        differences |= (given->shape[d] ^ copy->shape[d]) | (strides[d] ^ copy->strides[d]);
    return !differences;
}

// Whether the binding holds for the tensors where they now lie.
static bool suits_binding(const Repeat *repeat)
{
    const Binding *binding = repeat->binding;
    for (int i = 0; i < repeat->count; i++) {
        uintptr_t address = repeat->arguments[i].data.at;
        int twin = binding->overwriters[i];
        if (repeat->copies[i].argument.kind == SX_ARGUMENT_TENSOR &&
            (address & (uintptr_t)(binding->views[i].layout.align_bytes - 1) ||
             (twin && address != repeat->arguments[twin].data.at)))
            return false;
    }
    return !binding_find_overlap(binding, repeat->arguments).output;
}

bool repeat_run(Repeat *repeat, const SxArgument *given, int count)
{
    if (!repeat->frame || count != repeat->count || !given)
        return false;
    bool has_moved = false;
    for (int i = 0; i < count; i++) {
        const Copy *copy = &repeat->copies[i];
        if (given[i].kind != copy->argument.kind)
            return false;
        if (given[i].kind != SX_ARGUMENT_TENSOR) {
            if (!ARE_SAME(SxArgument, &given[i], &copy->argument, bits, sizeof(SxArgument)))
                return false;
            continue;
        }
        if (!is_like_tensor(copy, given[i].tensor))
            return false;
        uintptr_t address = (uintptr_t)given[i].tensor->data + given[i].tensor->byte_offset;
        if (address != repeat->arguments[i].data.at) {
            repeat->arguments[i].data.at = address;
            has_moved = true;
        }
    }
    return (!has_moved || suits_binding(repeat)) &&
           program_repeat(repeat->frame, has_moved ? repeat->arguments : NULL);
}

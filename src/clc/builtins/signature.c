// Reads the part of the Itanium C++ mangling that Clang uses for OpenCL C's built-ins.

#include "clc/builtins/signature.h"

#include <string.h>

#include "base/job.h"

enum { LARGEST_NUMBER = 1000 };

typedef struct {
    const char *at;
    ParameterType earlier[4 * MAX_PARAMETERS]; // what a substitution may stand for
    size_t earlier_count;
    bool in_pointer; // no built-in takes a pointer to one
} Reader;

bool take_word(const char **name, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(*name, word, length) != 0)
        return false;
    *name += length;
    return true;
}

int take_number(const char **name, int otherwise)
{
    const char *start = *name;
    int number = 0;
    for (; **name >= '0' && **name <= '9' && number < LARGEST_NUMBER; ++*name)
        number = 10 * number + **name - '0';
    return *name == start ? otherwise : number;
}

// name = length, characters
static bool read_name(Reader *reader, const char **name, size_t *length)
{
    *length = (size_t)take_number(&reader->at, 0);
    *name = reader->at;
    reader->at += strnlen(*name, *length);
    return *length > 0 && reader->at == *name + *length;
}

static bool read_scalar(Reader *reader, ParameterType *type)
{
    static const struct {
        const char *code;
        NumberKind kind;
        int bits;
    } scalars[] = {
        {"c", NUMBER_SIGNED, 8},    {"h", NUMBER_UNSIGNED, 8},  {"s", NUMBER_SIGNED, 16},
        {"t", NUMBER_UNSIGNED, 16}, {"i", NUMBER_SIGNED, 32},   {"j", NUMBER_UNSIGNED, 32},
        {"l", NUMBER_SIGNED, 64},   {"m", NUMBER_UNSIGNED, 64}, {"Dh", NUMBER_FLOAT, 16},
        {"f", NUMBER_FLOAT, 32},    {"d", NUMBER_FLOAT, 64},    {"v", NUMBER_NONE, 0},
    };
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (take_word(&reader->at, scalars[i].code)) {
            *type = (ParameterType){.kind = scalars[i].kind, .bits = scalars[i].bits, .lanes = 1};
            return true;
        }
    return false;
}

// substitution = "S", [digit], "_"
static bool read_substitution(Reader *reader, ParameterType *type)
{
    int index = take_number(&reader->at, -1) + 1;
    if ((size_t)index >= reader->earlier_count)
        return false;
    *type = reader->earlier[index];
    return take_word(&reader->at, "_");
}

static bool read_named_type(Reader *reader, ParameterType *type)
{
    *type = (ParameterType){.lanes = 1};
    if (!read_name(reader, &type->name, &type->name_length))
        return false;
    const char *name = type->name;
    if (take_word(&name, "ocl_image"))
        type->name_length -= strlen("_ro");
    return true;
}

static bool read_type(Reader *reader, ParameterType *type);

static bool remember(Reader *reader, const ParameterType *type)
{
    if (reader->earlier_count == COUNT_OF(reader->earlier))
        return false;
    reader->earlier[reader->earlier_count++] = *type;
    return true;
}

// pointer = "P", ["U3AS", space], {"r" | "V" | "K"}, type
// The qualified type has a substitution even where its space, being 0, is not written.
static bool read_pointer(Reader *reader, ParameterType *type)
{
    int space = take_word(&reader->at, "U3AS") ? take_number(&reader->at, 0) : 0;
    reader->at += strspn(reader->at, "rVK");
    reader->in_pointer = true;
    if (!read_type(reader, type) || type->is_pointer)
        return false;
    reader->in_pointer = false;
    type->space = space;
    bool remembered = remember(reader, type);
    type->is_pointer = true;
    return remembered;
}

// compound = pointer | "Dv", lanes, "_", scalar | "U7_Atomic", scalar | name
static bool read_compound(Reader *reader, ParameterType *type)
{
    if (take_word(&reader->at, "P"))
        return !reader->in_pointer && read_pointer(reader, type);
    if (take_word(&reader->at, "U7_Atomic"))
        return read_scalar(reader, type);
    if (!take_word(&reader->at, "Dv"))
        return read_named_type(reader, type);
    int lanes = take_number(&reader->at, 0);
    bool valid = take_word(&reader->at, "_") && read_scalar(reader, type);
    type->lanes = lanes;
    return valid && lanes > 1 && lanes <= MAX_LANES;
}

// type = scalar | substitution | compound
static bool read_type(Reader *reader, ParameterType *type)
{
    if (read_scalar(reader, type))
        return true;
    if (take_word(&reader->at, "S"))
        return read_substitution(reader, type);
    return read_compound(reader, type) && remember(reader, type);
}

// symbol = "_Z", name, ("v" | type, {type})
bool signature_parse(const char *symbol, Signature *signature)
{
    Reader reader = {.at = symbol};
    const char *name;
    size_t length;
    *signature = (Signature){0};
    if (!take_word(&reader.at, "_Z") || !read_name(&reader, &name, &length) ||
        length >= sizeof signature->name)
        return false;
    memcpy(signature->name, name, length);
    if (strcmp(reader.at, "v") == 0)
        return true;
    while (*reader.at)
        if (signature->count == MAX_PARAMETERS ||
            !read_type(&reader, &signature->parameters[signature->count++]))
            return false;
    return true;
}

static bool types_equal(const ParameterType *a, const ParameterType *b)
{
    return a->kind == b->kind && a->bits == b->bits && a->lanes == b->lanes &&
           a->is_pointer == b->is_pointer && a->space == b->space &&
           a->name_length == b->name_length &&
           (!a->name || memcmp(a->name, b->name, a->name_length) == 0);
}

bool signature_equal(const Signature *a, const Signature *b)
{
    bool equal = a->count == b->count && strcmp(a->name, b->name) == 0;
    for (int i = 0; equal && i < a->count; i++)
        equal = types_equal(&a->parameters[i], &b->parameters[i]);
    return equal;
}

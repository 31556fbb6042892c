// A built-in's name and parameter types, as read from its mangled name.

#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum { NUMBER_NONE, NUMBER_SIGNED, NUMBER_UNSIGNED, NUMBER_FLOAT } NumberKind;

// For a pointer, all but `space` describe what it points to.
typedef struct {
    NumberKind kind;
    int bits, lanes;
    // Of an image, a sampler, an event or an enumeration. An image's access is left out.
    const char *name;
    size_t name_length;
    bool is_pointer;
    int space;
} ParameterType;

enum { MAX_PARAMETERS = 6, MAX_LANES = 16 };

typedef struct {
    char name[48];
    ParameterType parameters[MAX_PARAMETERS];
    int count;
} Signature;

// Fails for what cannot be the symbol of a built-in. The signature points into `symbol`.
bool signature_parse(const char *symbol, Signature *signature);
bool signature_equal(const Signature *a, const Signature *b);

// Moves `*name` past `word`, if it starts with that.
bool take_word(const char **name, const char *word);
// Moves it past a decimal number. Returns `otherwise` if there is none.
int take_number(const char **name, int otherwise);

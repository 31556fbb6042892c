// The types of values, shared by the language and the IR.

#pragma once

#include <stdbool.h>

typedef enum {
    CLASS_VOID,
    CLASS_BOOL,
    CLASS_SIGNED,
    CLASS_UNSIGNED,
    CLASS_FLOAT,
    CLASS_COMPLEX
} ScalarClass;

// INDEX is the type of sizes, loop indices and subscripts: 64 bits, signed, and never wrapping.
#define SCALARS(X)                                                                                 \
    X(VOID, "void", VOID, 0)                                                                       \
    X(BOOL, "bool", BOOL, 1)                                                                       \
    X(I8, "i8", SIGNED, 1)                                                                         \
    X(I16, "i16", SIGNED, 2)                                                                       \
    X(I32, "i32", SIGNED, 4)                                                                       \
    X(I64, "i64", SIGNED, 8)                                                                       \
    X(U8, "u8", UNSIGNED, 1)                                                                       \
    X(U16, "u16", UNSIGNED, 2)                                                                     \
    X(U32, "u32", UNSIGNED, 4)                                                                     \
    X(U64, "u64", UNSIGNED, 8)                                                                     \
    X(F16, "f16", FLOAT, 2)                                                                        \
    X(BF16, "bf16", FLOAT, 2)                                                                      \
    X(F32, "f32", FLOAT, 4)                                                                        \
    X(F64, "f64", FLOAT, 8)                                                                        \
    X(C64, "c64", COMPLEX, 8)                                                                      \
    X(C128, "c128", COMPLEX, 16)                                                                   \
    X(INDEX, "index", SIGNED, 8)

typedef enum {
#define X(id, name, class, bytes) SCALAR_##id,
    SCALARS(X)
#undef X
        SCALAR_COUNT
} Scalar;

typedef struct {
    const char *name;
    ScalarClass class;
    int bytes;
} ScalarInfo;

extern const ScalarInfo scalars[SCALAR_COUNT];

enum { MAX_LANES = 16 };

typedef struct {
    Scalar scalar;
    int lanes; // 1 for a scalar
} Type;

#define TYPE(id) ((Type){SCALAR_##id, 1})

static inline Type type_of(Scalar scalar, int lanes)
{
    return (Type){scalar, lanes};
}

static inline bool type_equal(Type a, Type b)
{
    return a.scalar == b.scalar && a.lanes == b.lanes;
}

static inline int type_bytes(Type type)
{
    return scalars[type.scalar].bytes * type.lanes;
}

static inline bool scalar_is_integer(Scalar scalar)
{
    return scalars[scalar].class == CLASS_SIGNED || scalars[scalar].class == CLASS_UNSIGNED;
}

static inline bool scalar_is_float(Scalar scalar)
{
    return scalars[scalar].class == CLASS_FLOAT;
}

static inline bool scalar_is_complex(Scalar scalar)
{
    return scalars[scalar].class == CLASS_COMPLEX;
}

// The type of a complex number's parts; any other type itself.
static inline Scalar scalar_real(Scalar scalar)
{
    return scalar == SCALAR_C64 ? SCALAR_F32 : scalar == SCALAR_C128 ? SCALAR_F64 : scalar;
}

// A type's spelling, such as "f32x4", returned by value: `type_name(t).text`.
typedef struct {
    char text[24];
} TypeName;

TypeName type_name(Type type);

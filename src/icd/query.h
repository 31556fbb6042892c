// Answering clGet*Info from tables, and reading the lists of properties that objects are made with.
//
//     const Answer answers[] = {
//         {CL_KERNEL_NUM_ARGS, VALUE(cl_uint, count)},
//         {CL_KERNEL_FUNCTION_NAME, STRING(name)},
//     };
//     return query_answer(QUERY, answers, COUNT_OF(answers));

#pragma once

#include <CL/cl.h>
#include <string.h>

#include "base/job.h"

typedef struct {
    cl_uint name;
    size_t capacity;
    void *value;
    size_t *bytes;
} Query;

// The last parameters of every query, and the Query that they make.
#define QUERY_PARAMETERS cl_uint name, size_t capacity, void *value, size_t *value_bytes
#define QUERY ((Query){name, capacity, value, value_bytes})

typedef struct {
    cl_uint name;
    const void *data;
    size_t bytes;
} Answer;

#define VALUE(T, value) &(T){value}, sizeof(T)
#define STRING(text) text, strlen(text) + 1
#define ARRAY(items, count) items, (count) * sizeof *(items)
#define NOTHING NULL, 0

cl_int query_reply(Query query, const void *data, size_t bytes);
cl_int query_answer(Query query, const Answer *answers, size_t count);

enum { MAX_PROPERTY_WORDS = 24 };

// A list as it was given, with its final 0. Empty if it was NULL.
typedef struct {
    cl_properties words[MAX_PROPERTY_WORDS];
    size_t count;
} Properties;

typedef struct {
    cl_properties name;
    bool is_list;               // its value is a list that ends with 0
    cl_properties value;        // the default, until it is read
    const cl_properties *given; // where its value stands in the user's list, or NULL
} Property;

// Returns false for a name that is unknown or repeated.
bool properties_read(const cl_properties *list, Property *known, size_t known_count,
                     Properties *copy);

static inline bool has_several(cl_bitfield bits)
{
    return bits & (bits - 1);
}

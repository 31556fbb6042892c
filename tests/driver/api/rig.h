// What the tests of the OpenCL API share. Each gets a new context over all devices, and a queue on
// the first, which is a GPU if there is one. It must release what it makes: the context has to die.

#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <CL/cl_ext.h>
#include <cmocka.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NO_EVENTS 0, NULL, NULL

#define assert_ok(call) assert_int_equal(call, CL_SUCCESS)
// For the functions whose last parameter is for their error.
#define made(function, ...)                                                                        \
    __extension__({                                                                                \
        cl_int error_ = 1;                                                                         \
        void *object_ = function(__VA_ARGS__, &error_);                                            \
        assert_ok(error_);                                                                         \
        object_;                                                                                   \
    })
#define assert_not_made(expected, function, ...)                                                   \
    do {                                                                                           \
        cl_int error_ = 1;                                                                         \
        assert_null(function(__VA_ARGS__, &error_));                                               \
        assert_int_equal(error_, expected);                                                        \
    } while (0)
// Asks for a value, whose size must be exactly its type's.
#define queried(T, function, ...)                                                                  \
    __extension__({                                                                                \
        T value_;                                                                                  \
        size_t bytes_ = 0;                                                                         \
        assert_ok(function(__VA_ARGS__, sizeof value_, &value_, &bytes_));                         \
        assert_int_equal(bytes_, sizeof value_);                                                   \
        value_;                                                                                    \
    })

enum { ITEMS = 256, MAX_DEVICES = 32 };

typedef struct {
    cl_platform_id platform;
    cl_device_id devices[MAX_DEVICES], device;
    cl_uint device_count;
    bool is_simulated;
    cl_context context;
    cl_command_queue queue;
    cl_program program; // see rig_source
} Rig;

extern Rig rig;
extern const char rig_source[];

// RIG_TEST(name) { ... } defines a test, and adds it to the program.
void rig_add_test(const char *name, CMUnitTestFunction function);
#define RIG_TEST(name)                                                                             \
    static void name(void **state);                                                                \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        rig_add_test(#name, name);                                                                 \
    }                                                                                              \
    static void name(__attribute__((unused)) void **state)

cl_program rig_build(cl_context context, const char *source, const char *options);
cl_command_queue rig_queue(cl_device_id device, cl_command_queue_properties flags);
// ITEMS ints, which count up from `first`.
cl_mem rig_counting(int first);
void assert_counting(cl_command_queue queue, cl_mem buffer, int first);
// Enqueues a kernel that makes each int x of a buffer x * factor + term.
cl_int rig_update(cl_command_queue queue, cl_mem buffer, int factor, int term, cl_uint wait_count,
                  const cl_event *waits, cl_event *event);
cl_int rig_status(cl_event event);
// Waits, with no call to the API, until another thread has brought the count that far.
void assert_reaches(atomic_int *count, int expected);

// A proved kernel with its tensors in host memory, for tests that interpret it.

#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "analysis/prove.h"
#include "interp/interp.h"
#include "lang/expr.h"
#include "lang/module.h"

typedef struct {
    Job *job;
    const Kernel *kernel;
    Arguments arguments;
    uint64_t random;
} Host;

// Runs `work` in a new job, which must end with `status` and have said `text`.
static inline void expect_job(void (*work)(Job *job, void *data), const void *data, Status status,
                              const char *text)
{
    Job *job = job_new();
    bool is_as_expected =
        job_run(job, work, (void *)data) == status && strstr(job_messages(job), text);
    if (!is_as_expected)
        print_error("expected status %d and \"%s\", and got:\n%s", status, text, job_messages(job));
    job_free(job);
    assert_true(is_as_expected);
}

// Runs `test` once for each entry of a table, which starts with its name and is the test's state.
#define run_cases(cases, test) run_table(cases, COUNT_OF(cases), sizeof((cases)[0]), test)

static inline int run_table(const void *table, size_t count, size_t entry_bytes,
                            CMUnitTestFunction test)
{
    struct CMUnitTest tests[count];
    for (size_t n = 0; n < count; n++) {
        void *entry = (char *)table + n * entry_bytes;
        tests[n] = (struct CMUnitTest){*(const char **)entry, test, .initial_state = entry};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// `source` is a kernel, or the name of an example.
static inline const Kernel *host_parse(Job *job, const char *source)
{
    enum { MOST_BYTES = 8192 };
    if (!strstr(source, "kernel")) {
        char *text = job_alloc(job, MOST_BYTES, 1);
        FILE *file = fopen(job_format(job, "examples/%s.ure", source), "r");
        assert_true(file && fread(text, 1, MOST_BYTES - 1, file) > 0 && fclose(file) == 0);
        source = text;
    }
    ModuleSource module = {.name = "test.ure", .text = source, .text_bytes = strlen(source)};
    return module_parse(job, &module)->kernels.items[0];
}

// Uniform in [-1, 1).
static inline double host_random(Host *host)
{
    host->random = host->random * 6364136223846793005 + 1442695040888963407;
    return (double)(host->random >> 11) * 0x1p-52 - 1;
}

static inline int64_t host_evaluate(const Host *host, const Expr *expr)
{
    Value value;
    assert_true(expr_evaluate(expr, &host->arguments.values, &value));
    return value.i;
}

static inline int64_t host_count(const Host *host, const Tensor *tensor)
{
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++)
        count *= host_evaluate(host, tensor->shape[d]);
    return count;
}

static inline Value host_random_value(Host *host, Scalar scalar, Range range)
{
    double re = host_random(host), im = host_random(host);
    if (range.begin) {
        int64_t begin = host_evaluate(host, range.begin), end = host_evaluate(host, range.end);
        return value_from_int(begin + (int64_t)((re + 1) / 2 * (double)(end - begin)), scalar);
    }
    if (scalar == SCALAR_BOOL || scalar_is_integer(scalar))
        return value_from_int((int64_t)(re * (scalar == SCALAR_BOOL ? 2 : 100)), scalar);
    return value_convert((Value){.re = re, .im = im}, SCALAR_C128, scalar);
}

// Gives a tensor new memory: random for an input, and otherwise all ones, which is NaN.
static inline void host_allocate(Host *host, const Tensor *tensor)
{
    HostTensor *memory = job_array(host->job, HostTensor, 1);
    int64_t count = 1, bytes = type_bytes(tensor->type);
    for (int d = tensor->rank - 1; d >= 0; d--) {
        memory->strides[d] = count;
        count *= memory->shape[d] = host_evaluate(host, tensor->shape[d]);
    }
    memory->data = job_alloc(host->job, (size_t)count + 1, (size_t)bytes);
    memset(memory->data, 0xff, (size_t)(count * bytes));
    for (int64_t n = 0; n < count && tensor->role == TENSOR_INPUT; n++)
        value_store((char *)memory->data + n * bytes, tensor->type.scalar,
                    host_random_value(host, tensor->type.scalar, tensor->range));
    map_put(host->job, &host->arguments.tensors, tensor, memory);
}

// `sizes` are in order of appearance.
static inline Host host_bind(Job *job, const Kernel *kernel, const int64_t *sizes)
{
    Host host = {.job = job, .kernel = kernel, .random = 1};
    for (int n = 0; n < kernel->sizes.count; n++)
        map_put(job, &host.arguments.values, kernel->sizes.items[n],
                job_make(job, Value, .i = sizes[n]));
    list_each (p, &kernel->parameters) {
        if (!p->scalar)
            continue;
        Value value = host_random_value(&host, p->scalar->type.scalar, p->scalar->range);
        map_put(job, &host.arguments.values, p->scalar, job_copy(job, &value, sizeof value));
    }
    list_each (p, &kernel->parameters)
        if (p->tensor)
            host_allocate(&host, p->tensor);
    return host;
}

static inline void *host_data(const Host *host, const Tensor *tensor)
{
    return ((const HostTensor *)map_get(&host->arguments.tensors, tensor))->data;
}

// What the tests of the IR share: a job around each test, seeded numbers, awkward values, and a way
// to run a function's one launch as compiled C.

#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/nvrtc.h"
#include "emit/emit.h"
#include "ir/builder.h"

static inline int start_job(void **state)
{
    *state = job_new();
    return *state ? 0 : -1;
}

static inline int end_job(void **state)
{
    job_free(*state);
    return 0;
}

static inline void run_in_job(Job *job, void (*work)(Job *job, void *data))
{
    if (job_run(job, work, NULL) != STATUS_OK)
        fail_msg("%s", job_messages(job));
}

#define JOB_TEST(name)                                                                             \
    static void name##_work(Job *job, void *data);                                                 \
    static void name(void **state)                                                                 \
    {                                                                                              \
        run_in_job(*state, name##_work);                                                           \
    }                                                                                              \
    static void name##_work(Job *job, void *data __attribute__((unused)))

#define job_test(name) cmocka_unit_test_setup_teardown(name, start_job, end_job)

static inline uint64_t random_bits(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed ^ *seed >> 32) * 0x9e3779b97f4a7c15U;
}

static inline int random_below(uint64_t *seed, size_t limit)
{
    return (int)((random_bits(seed) >> 33) % limit);
}

static inline IrBuilder *new_function(Job *job, const char *target)
{
    return ir_builder_new(ir_func_new(job, "test", target_find(target, NULL), MATH_STRICT));
}

static inline IrValue *add_tensor(IrBuilder *b, int index, Scalar scalar, bool is_read_only)
{
    IrValue *tensor = ir_parameter(b, is_read_only ? "in" : "out", type_of(scalar, 1),
                                   (IrParameter){PARAMETER_TENSOR, index, 0});
    tensor->is_read_only = is_read_only;
    tensor->align_bytes = 16;
    return tensor;
}

static inline IrValue *add_size(IrBuilder *b, int index)
{
    return ir_parameter(b, "n", TYPE(INDEX), (IrParameter){PARAMETER_SIZE, index, 0});
}

static inline IrValue *begin_counting(IrBuilder *b, IrValue *end)
{
    return ir_begin_for(b, "i", ir_index(b, 0), end, ir_index(b, 1));
}

static inline int count_in(const char *text, const char *part)
{
    int count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

// Skips the test where there is no NVRTC.
static inline const char *compile_to_ptx(Job *job, const IrFunc *func)
{
    Nvrtc nvrtc;
    if (nvrtc_open(job, &nvrtc, INT32_MAX))
        skip();
    Target target = *func->target;
    target.arch = "compute_90a";
    Compiler compiler = nvrtc_compiler(job, &nvrtc, &target, 0, func->math);
    const char *log;
    return (const char *)compiler.compile(job, &compiler, emit_source(func), &log).data;
}

// The caller removes the file whose path is returned.
static inline const char *compile_to_library(Job *job, const IrFunc *func)
{
    char *path = job_format(job, "/tmp/systolix-ir-XXXXXX");
    assert_int_equal(close(mkstemp(path)), 0);
    FILE *compiler = popen(job_format(job,
                                      "${CC:-cc} -O0 -shared -fPIC -ffp-contract=off "
                                      "-fsanitize=undefined,float-cast-overflow "
                                      "-fsanitize-undefined-trap-on-error -x c - -lm -o %s",
                                      path),
                           "w");
    assert_non_null(compiler);
    // Enough for a CUDA kernel of one thread that uses no built-in.
    const char *source = emit_source(func);
    if (func->target->dialect == DIALECT_CUDA) {
        fputs("#define SX_KERNEL\n#define __device__\n#define __forceinline__\n"
              "#define __launch_bounds__(threads)\n",
              compiler);
        source = strchr(source, '\n');
    }
    fputs(source, compiler);
    assert_int_equal(pclose(compiler), 0);
    return path;
}

// Runs block 0 of the only launch, whose arguments are all tensors. Undefined behaviour traps.
static inline void run_as_c(IrFunc *func, void *const *tensors)
{
    Job *job = func->job;
    ir_run_passes(func, NULL);
    const char *path = compile_to_library(job, func);
    void *library = dlopen(path, RTLD_NOW);
    unlink(path);
    assert_non_null(library);
    const IrValue *launch = ir_launches(func).items[0];
    IrValues used = ir_launch_arguments(func, launch);
    void *const **arguments = job_array(job, void *const *, used.count);
    for (int i = 0; i < used.count; i++) {
        assert_int_equal(used.items[i]->op, IR_PARAMETER);
        arguments[i] = &tensors[used.items[i]->parameter.index];
    }
    void *entry = dlsym(library, ir_launch_symbol(func, launch));
    if (func->target->dialect == DIALECT_CUDA) {
        assert_int_equal(used.count, 2);
        ((void (*)(void *, void *))entry)(*arguments[0], *arguments[1]);
    } else {
        ((void (*)(void *const **, int64_t, int64_t, int64_t))entry)(arguments, 0, 1, 1);
    }
    dlclose(library);
}

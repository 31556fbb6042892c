// Owns a request's LLVM context, and turns what LLVM reports into diagnostics.

#include "clc/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <time.h>

#include "base/diag.h"

static double seconds_now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// Copies a text of LLVM's into the job, and disposes of it.
static const char *take_message(Unit *unit, char *message)
{
    const char *copy = job_format(unit->job, "%s", message);
    LLVMDisposeMessage(message);
    return copy;
}

static void on_diagnostic(LLVMDiagnosticInfoRef info, void *data)
{
    Unit *unit = data;
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError)
        return;
    const char *text = take_message(unit, LLVMGetDiagInfoDescription(info));
    const char *quote = strchr(text, '\'');
    if (quote && strstr(text, "multiply defined"))
        unit_error(unit, NULL, "defined-twice", "'%.*s' is defined in more than one program",
                   (int)strcspn(quote + 1, "'"), quote + 1);
    else
        unit_error(unit, NULL, "unsupported", "%s", text);
}

// The context takes its modules with it.
static void release(void *data)
{
    Unit *unit = data;
    LLVMDisposeBuilder(unit->builder);
    LLVMContextDispose(unit->context);
}

Unit *unit_new(Job *job, Server *server, const ClcRequest *request, ClcReply *reply)
{
    Unit *unit = job_make(job, Unit, .job = job, .server = server, .request = request,
                          .reply = reply, .phases = text_new(job), .phase_started = seconds_now());
    LLVMContextRef context = unit->context = LLVMContextCreate();
    unit->builder = LLVMCreateBuilderInContext(context);
    job_defer(job, release, unit);
    LLVMContextSetDiagnosticHandler(context, on_diagnostic, unit);
    unit->module = LLVMModuleCreateWithNameInContext("program", context);
    unit->i8 = LLVMInt8TypeInContext(context);
    unit->i32 = LLVMInt32TypeInContext(context);
    unit->i64 = LLVMInt64TypeInContext(context);
    unit->pointer = LLVMPointerTypeInContext(context, CLC_SPACE_GENERIC);
    return unit;
}

void unit_verify(Unit *unit)
{
    char *message;
    bool is_broken = LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message);
    const char *text = take_message(unit, message);
    if (is_broken)
        diag_bug(unit->job, "the compiler made invalid code; --show-phases shows where:\n%s", text);
}

void unit_end_phase(Unit *unit, const char *name)
{
    if (!unit->request->shows_phases)
        return;
    double seconds = seconds_now() - unit->phase_started;
    text_printf(&unit->phases, "==== %s: %.3f ms\n%s", name, seconds * 1e3,
                take_message(unit, LLVMPrintModuleToString(unit->module)));
    unit->reply->phases = text_string(&unit->phases);
    unit_verify(unit);
    unit->phase_started = seconds_now();
}

static void stop_at_error(const Unit *unit)
{
    if (unit->has_error)
        job_abandon(unit->job, STATUS_BAD_SPEC);
}

void unit_run(Unit *unit, const Pass *passes, size_t count)
{
    for (const Pass *pass = passes; pass < passes + count; pass++) {
        pass->run(unit);
        stop_at_error(unit);
        unit_end_phase(unit, pass->name);
    }
}

void unit_run_llvm(Unit *unit, const char *pipeline)
{
    module_run_llvm(unit->job, unit->module, NULL, unit->machine, pipeline);
}

void unit_error(Unit *unit, LLVMValueRef at, const char *name, const char *format, ...)
{
    unsigned length = 0;
    const char *file = at ? LLVMGetDebugLocFilename(at, &length) : NULL;
    if (length)
        job_add_message(unit->job,
                        job_format(unit->job, "%.*s:%u:%u: ", (int)length, file,
                                   LLVMGetDebugLocLine(at),
                                   LLVMIsAInstruction(at) ? LLVMGetDebugLocColumn(at) : 1));
    Text text = text_new(unit->job);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    diag_error(unit->job, NO_LOC, name, "%s", text_string(&text));
    unit->has_error = true;
}

LLVMModuleRef unit_open_bitcode(Unit *unit, Bytes bitcode)
{
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(bitcode.data, bitcode.count, "program", false);
    LLVMModuleRef module = NULL;
    LLVMGetBitcodeModuleInContext2(unit->context, buffer, &module);
    stop_at_error(unit);
    return module;
}

void unit_link(Unit *unit, LLVMModuleRef part)
{
    LLVMLinkModules2(unit->module, part);
    stop_at_error(unit);
}

Bytes unit_take_buffer(Unit *unit, LLVMMemoryBufferRef buffer)
{
    Bytes bytes = {.count = LLVMGetBufferSize(buffer)};
    bytes.data = job_alloc(unit->job, bytes.count + 1, 1);
    memcpy(bytes.data, LLVMGetBufferStart(buffer), bytes.count);
    LLVMDisposeMemoryBuffer(buffer);
    return bytes;
}

Bytes unit_generate(Unit *unit, LLVMModuleRef module, LLVMCodeGenFileType type)
{
    char *message;
    LLVMMemoryBufferRef buffer;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, module, type, &message, &buffer))
        diag_bug(unit->job, "%s", take_message(unit, message));
    return unit_take_buffer(unit, buffer);
}

LLVMTargetMachineRef unit_new_machine(Unit *unit, const char *triple, const char *processor,
                                      const char *features)
{
    char *message;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, &message))
        diag_bug(unit->job, "%s", take_message(unit, message));
    return LLVMCreateTargetMachine(target, triple, processor, features, LLVMCodeGenLevelDefault,
                                   LLVMRelocPIC, LLVMCodeModelSmall);
}

void unit_target(Unit *unit, LLVMTargetMachineRef machine)
{
    unit->machine = machine;
    LLVMSetTarget(unit->module, take_message(unit, LLVMGetTargetMachineTriple(machine)));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetModuleDataLayout(unit->module, layout);
    LLVMDisposeTargetData(layout);
}

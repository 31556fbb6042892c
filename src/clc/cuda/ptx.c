// Inlines and optimises a kernel for a GPU, and prints it as PTX.

#include <float.h>
#include <llvm-c/Support.h>
#include <math.h>

#include "clc/instruction.h"
#include "clc/passes.h"
#include "clc/pieces.h"

// PTX for one runs on every later GPU. All of them are in the PTX 7.8 of CUDA 11.8.
static const int capabilities[] = {90, 89, 86, 80, CLC_OLDEST_CAPABILITY};

// A call costs a GPU its registers, so everything is inlined. Only where that would make a kernel
// longer than the first figure are functions longer than the second left to LLVM's judgement.
enum { MAX_INLINED_KERNEL = 200000, SMALL_FUNCTION = 1000 };

// In instructions of the unrolled loop. The first is LLVM's own. A loop that is too long to be
// unrolled whole gets a quarter of the second, in at most so many copies.
enum { USUAL_UNROLLED = 300, GPU_UNROLLED = 1200, MAX_UNROLLED = 5000, PARTIAL_COPIES = 16 };

static void dispose_machine(void *machine)
{
    LLVMDisposeTargetMachine(machine);
}

void ptx_choose(Unit *unit)
{
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // Their time grows with the square of a kernel's length, or faster. A context reads the
    // list when it runs its first pass.
    const char *words[] = {"", "-opt-disable=slsr,nary-reassociate"};
    LLVMParseCommandLineOptions(COUNT_OF(words), words, NULL);
    size_t i = 0;
    while (i + 1 < COUNT_OF(capabilities) && capabilities[i] > unit->request->target.capability)
        i++;
    LLVMTargetMachineRef machine = unit_new_machine(
        unit, CLC_TRIPLE, job_format(unit->job, "sm_%d", capabilities[i]), "+ptx78");
    job_defer(unit->job, dispose_machine, machine);
    unit_target(unit, machine);
}

static bool uses_halves(const Unit *unit)
{
    each_function (function, unit->module) {
        each_instruction (it, function) {
            LLVMTypeRef type = LLVMTypeOf(it);
            if (LLVMGetTypeKind(type) == LLVMVectorTypeKind)
                type = LLVMGetElementType(type);
            if (LLVMGetTypeKind(type) == LLVMHalfTypeKind)
                return true;
        }
    }
    return false;
}

void lower_ptx_calls(Unit *unit)
{
    // LLVM would flush halves too, which the option does not allow.
    if (unit->program.flags & CLC_FLUSH_TO_ZERO && !uses_halves(unit))
        attribute_add_text(unit->entry, "denormal-fp-math-f32", "preserve-sign,preserve-sign");
    Calls calls = calls_analyse(unit);
    bool is_long = calls_find(&calls, unit->entry)->inlined_instructions > MAX_INLINED_KERNEL;
    list_each (function, &calls.functions) {
        if (LLVMIsDeclaration(function->value) || function->value == unit->entry)
            continue;
        bool may_stay = attribute_get(function->value, WHOLE_FUNCTION, "noinline") ||
                        (is_long && function->inlined_instructions > SMALL_FUNCTION);
        if (function->does & DOES_SEE_LAUNCH || !may_stay)
            function_force_inline(function->value);
    }
    unit_run_llvm(unit, "always-inline,globaldce");
}

// OpenCL allows 2.5 ulp unless the program asks for more, which Clang marks with !fpmath. div.full
// has 2, without the branch and the call of the exact one. A division by a power of two has become
// a product by now.
static void opt_divide_quickly(Unit *unit, LLVMValueRef function)
{
    LLVMTypeRef single = LLVMFloatTypeInContext(unit->context);
    each_instruction (it, function) {
        if (LLVMGetInstructionOpcode(it) != LLVMFDiv || LLVMTypeOf(it) != single ||
            !value_metadata(it, "fpmath") || LLVMGetFastMathFlags(it) & LLVMFastMathApproxFunc)
            continue;
        build_before(unit->builder, it);
        LLVMValueRef operands[] = {LLVMGetOperand(it, 0), LLVMGetOperand(it, 1)};
        instruction_replace(
            it, build_named_call(unit->builder, "llvm.nvvm.div.full", single, operands, 2));
    }
}

// The least that a sum of squares and constants can be. Of anything else it is minus infinity.
static double least_of(LLVMValueRef value, int depth)
{
    LLVMBool is_rounded;
    if (LLVMIsAConstantFP(value))
        return LLVMConstRealGetDouble(value, &is_rounded);
    bool is_fused = is_call_to(value, "llvm.fmuladd") || is_call_to(value, "llvm.fma");
    if (!depth || (!is_fused && !LLVMIsABinaryOperator(value)))
        return -INFINITY;
    LLVMValueRef a = LLVMGetOperand(value, 0), b = LLVMGetOperand(value, 1);
    if (opcode_of(value) == LLVMFAdd)
        return least_of(a, depth - 1) + least_of(b, depth - 1);
    if (a == b && (is_fused || opcode_of(value) == LLVMFMul))
        return is_fused ? least_of(LLVMGetOperand(value, 2), depth - 1) : 0;
    return -INFINITY;
}

// A root takes three more instructions to scale a subnormal, which a softened distance never is.
static void opt_roots_of_normals(Unit *unit, LLVMValueRef function)
{
    enum { MOST_TERMS = 6 };
    static const char *const roots[][2] = {
        {"llvm.nvvm.rsqrt.approx.f", "llvm.nvvm.rsqrt.approx.ftz.f"},
        {"llvm.nvvm.sqrt.approx.f", "llvm.nvvm.sqrt.approx.ftz.f"}};
    each_instruction (it, function) {
        bool is_plain = is_call_to(it, roots[1][0]);
        if (!is_call_to(it, roots[is_plain][0]) ||
            !(least_of(LLVMGetOperand(it, 0), MOST_TERMS) >= FLT_MIN * 2))
            continue;
        build_before(unit->builder, it);
        instruction_replace(it, build_named_call(unit->builder, roots[is_plain][1], LLVMTypeOf(it),
                                                 ARGUMENTS(LLVMGetOperand(it, 0))));
    }
}

// LLVM takes these only as options of the process, so the cpu's kernels need them put back.
static void limit_unrolling(Unit *unit, int instructions, unsigned partial_copies)
{
    const char *words[] = {"",
                           job_format(unit->job, "-unroll-threshold-aggressive=%d", instructions),
                           job_format(unit->job, "-unroll-max-count=%u", partial_copies)};
    LLVMParseCommandLineOptions(COUNT_OF(words), words, NULL);
}

static void run_unrolling(Unit *unit, const char *pipeline, int instructions,
                          unsigned partial_copies)
{
    limit_unrolling(unit, instructions, partial_copies);
    unit_run_llvm(unit, pipeline);
    limit_unrolling(unit, USUAL_UNROLLED, UINT32_MAX);
}

bool has_private_memory(const Unit *unit)
{
    each_function (function, unit->module)
        each_instruction (it, function)
            if (LLVMIsAAllocaInst(it))
                return true;
    return false;
}

// A GPU's lanes are scalar, so vectors are taken apart, and what nobody uses of them goes. Their
// loads and stores stay whole. A private array can lie in registers only if all of its indices are
// constants, so ever longer loops are unrolled for as long as one is left.
void opt_ptx_registers(Unit *unit)
{
    unit_run_llvm(unit, "function(sroa,early-cse,scalarizer<min-bits=32>)");
    if (unit->program.flags & CLC_UNOPTIMISED)
        return;
    for (int most = USUAL_UNROLLED; most <= MAX_UNROLLED && has_private_memory(unit); most *= 4) {
        run_unrolling(unit,
                      "function(" INSTCOMBINE ",simplifycfg,"
                      "loop-mssa(loop-rotate,licm),loop(indvars),"
                      "loop-unroll<O3;no-partial;no-runtime;no-peeling>," INSTCOMBINE ",sroa)",
                      most, PARTIAL_COPIES);
    }
}

void opt_ptx(Unit *unit)
{
    if (unit->program.flags & CLC_UNOPTIMISED)
        return;
    opt_assume_values(unit); // only now, or the loops that they bound would have been unrolled too
    // A private array that a piece uses could no longer move to registers, so this comes late.
    bool is_cut = cut_into_pieces(unit->job, unit->builder, unit->entry).count;
    run_unrolling(unit, "default<O3>", GPU_UNROLLED, is_cut ? 1 : PARTIAL_COPIES);
    each_function (function, unit->module) {
        opt_divide_quickly(unit, function);
        opt_roots_of_normals(unit, function);
    }
}

// A `constant` argument is an ordinary buffer, and a pointer may be to that or to a program's
// table. So both lie in global memory, and are read through the read-only cache, which unlike the
// constant bank is also fast when lanes read different addresses.
static Bytes move_constants(Job *job, const char *ptx)
{
    Text out = text_new(job);
    const char *at = ptx;
    for (const char *found; (found = strstr(at, ".const")); at = found + strlen(".const")) {
        text_append(&out, at, (size_t)(found - at));
        const char *line = memrchr(ptx, '\n', (size_t)(found - ptx));
        bool is_space = strchr(". \t", found[strlen(".const")]) &&
                        !memchr(line, '"', (size_t)(found - line)); // not in a file's name
        bool is_load = strncmp(found - strlen("ld"), "ld", strlen("ld")) == 0;
        text_printf(&out, "%s", !is_space ? ".const" : is_load ? ".global.nc" : ".global");
    }
    text_printf(&out, "%s", at);
    return (Bytes){out.chars, out.length};
}

void ptx_generate(Unit *unit)
{
    unit_verify(unit);
    unit->reply->result =
        move_constants(unit->job, unit_generate(unit, unit->module, LLVMAssemblyFile).data);
    if (unit->request->shows_code)
        unit->reply->code = unit->reply->result.data;
}

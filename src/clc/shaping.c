// Finds the integer arguments whose values are worth compiling for. A known trip count lets a loop
// be unrolled, a known divisor becomes a product, and a known stride shows which loads are the
// same. The bound in `if (id < n)` saves nothing, and a new one costs no compilation.
//
// The cpu gains too little for its longer compilations: one counter there serves many work-items.

#include "clc/passes.h"

// Where the values change, a kernel is compiled twice, which a long one cannot afford.
enum { MAX_SHAPED_INSTRUCTIONS = 3000, MAX_COUNTER_STEPS = 3 };

static bool is_arithmetic(LLVMValueRef value)
{
    return LLVMIsABinaryOperator(value) || LLVMIsACastInst(value);
}

// Whether it is a phi, or a few steps from one, as a loop's counter is.
static bool is_counter(LLVMValueRef value, int steps)
{
    if (LLVMIsAPHINode(value))
        return true;
    for (int i = 0; steps && is_arithmetic(value) && i < LLVMGetNumOperands(value); i++)
        if (is_counter(LLVMGetOperand(value, (unsigned)i), steps - 1))
            return true;
    return false;
}

static bool gains_by_knowing(LLVMValueRef user, LLVMValueRef value)
{
    switch (LLVMGetInstructionOpcode(user)) {
    case LLVMICmp:
        return is_counter(LLVMGetOperand(user, LLVMGetOperand(user, 0) == value),
                          MAX_COUNTER_STEPS);
    case LLVMSDiv:
    case LLVMUDiv:
    case LLVMSRem:
    case LLVMURem: return LLVMGetOperand(user, 1) == value;
    case LLVMMul: return !LLVMIsAConstant(LLVMGetOperand(user, LLVMGetOperand(user, 0) == value));
    default: return false;
    }
}

// Whether the user would be a constant if the kernel's arguments were.
static bool stays_known(LLVMValueRef user, const Map *known)
{
    bool is_known = is_arithmetic(user);
    for (int i = 0; is_known && i < LLVMGetNumOperands(user); i++) {
        LLVMValueRef operand = LLVMGetOperand(user, (unsigned)i);
        is_known = LLVMIsAConstant(operand) || LLVMIsAArgument(operand) || map_get(known, operand);
    }
    return is_known;
}

typedef struct {
    Job *job;
    Values values;
    Map seen;
} Known;

static void add_known(Known *known, LLVMValueRef value)
{
    if (map_get(&known->seen, value))
        return;
    map_put(known->job, &known->seen, value, value);
    list_push(known->job, &known->values, value);
}

static void follow_call(Known *known, LLVMValueRef call, LLVMValueRef value)
{
    LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
    for (unsigned i = 0; callee && i < LLVMCountParams(callee); i++)
        if (LLVMGetOperand(call, i) == value)
            add_known(known, LLVMGetParam(callee, i));
}

static bool is_shaping(Job *job, LLVMValueRef parameter)
{
    Known known = {.job = job};
    add_known(&known, parameter);
    for (int i = 0; i < known.values.count; i++) {
        LLVMValueRef value = known.values.items[i];
        each_linked (use, LLVMGetFirstUse(value), LLVMGetNextUse) {
            LLVMValueRef user = LLVMGetUser(use);
            if (gains_by_knowing(user, value))
                return true;
            if (LLVMIsACallInst(user))
                follow_call(&known, user, value);
            else if (stays_known(user, &known.seen))
                add_known(&known, user);
        }
    }
    return false;
}

void find_shaping_arguments(Unit *unit, ClcKernel *kernel, const Function *function)
{
    if (unit->program.machine == CLC_CPU ||
        unit->program.flags & (CLC_UNOPTIMISED | CLC_ANY_VALUES) ||
        function->inlined_instructions > MAX_SHAPED_INSTRUCTIONS)
        return;
    kernel->adapts = true;
    for (int i = 0, count = 0; i < kernel->arguments.count && count < CLC_MAX_VALUES; i++) {
        LLVMValueRef parameter = LLVMGetParam(function->value, (unsigned)i);
        bool is_integer = LLVMGetTypeKind(LLVMTypeOf(parameter)) == LLVMIntegerTypeKind &&
                          kernel->arguments.items[i].bytes <= sizeof(uint64_t);
        count += kernel->arguments.items[i].is_shaping =
            is_integer && is_shaping(unit->job, parameter);
    }
}

void opt_assume_values(Unit *unit)
{
    const uint64_t *value = unit->variant->values;
    for (int i = 0; unit->variant->facts & CLC_KNOWN_VALUES && i < unit->kernel->arguments.count;
         i++) {
        LLVMValueRef parameter = LLVMGetParam(unit->entry, (unsigned)i);
        if (unit->kernel->arguments.items[i].is_shaping)
            LLVMReplaceAllUsesWith(parameter, LLVMConstInt(LLVMTypeOf(parameter), *value++, false));
    }
}

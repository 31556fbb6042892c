// Finds the integer arguments whose values are worth compiling for. A known trip count lets a loop
// be unrolled, and a known divisor becomes a product. A known stride saves less, so it is taken
// only beside one of those. The bound in `if (id < n)` saves nothing, and a new one costs no
// compilation.
//
// The cpu gains too little for its longer compilations: one counter there serves many work-items.

#include "clc/passes.h"

// Where the values change, a kernel is compiled twice, which a long one cannot afford.
enum { MAX_SHAPED_INSTRUCTIONS = 3000, MAX_COUNTER_STEPS = 3 };

enum { AS_STRIDE = 1 << 0, AS_BOUND_OR_DIVISOR = 1 << 1 };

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

static unsigned role_in(LLVMValueRef user, LLVMValueRef value)
{
    switch (LLVMGetInstructionOpcode(user)) {
    case LLVMICmp:
        return is_counter(LLVMGetOperand(user, LLVMGetOperand(user, 0) == value), MAX_COUNTER_STEPS)
                   ? AS_BOUND_OR_DIVISOR
                   : 0;
    case LLVMSDiv:
    case LLVMUDiv:
    case LLVMSRem:
    case LLVMURem: return LLVMGetOperand(user, 1) == value ? AS_BOUND_OR_DIVISOR : 0;
    case LLVMMul:
        return LLVMIsAConstant(LLVMGetOperand(user, LLVMGetOperand(user, 0) == value)) ? 0
                                                                                       : AS_STRIDE;
    default: return 0;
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

static unsigned roles_of(Job *job, LLVMValueRef parameter)
{
    unsigned roles = 0;
    Known known = {.job = job};
    add_known(&known, parameter);
    for (int i = 0; i < known.values.count; i++) {
        LLVMValueRef value = known.values.items[i];
        each_linked (use, LLVMGetFirstUse(value), LLVMGetNextUse) {
            LLVMValueRef user = LLVMGetUser(use);
            roles |= role_in(user, value);
            if (LLVMIsACallInst(user))
                follow_call(&known, user, value);
            else if (stays_known(user, &known.seen))
                add_known(&known, user);
        }
    }
    return roles;
}

void find_shaping_arguments(Unit *unit, ClcKernel *kernel, const Function *function)
{
    if (unit->program.machine == CLC_CPU ||
        unit->program.flags & (CLC_UNOPTIMISED | CLC_ANY_VALUES) ||
        function->inlined_instructions > MAX_SHAPED_INSTRUCTIONS)
        return;
    unsigned all_roles = 0;
    for (int i = 0, count = 0; i < kernel->arguments.count && count < CLC_MAX_VALUES; i++) {
        LLVMValueRef parameter = LLVMGetParam(function->value, (unsigned)i);
        bool is_integer = LLVMGetTypeKind(LLVMTypeOf(parameter)) == LLVMIntegerTypeKind &&
                          kernel->arguments.items[i].bytes <= sizeof(uint64_t);
        unsigned roles = is_integer ? roles_of(unit->job, parameter) : 0;
        count += kernel->arguments.items[i].is_shaping = roles;
        all_roles |= roles;
    }
    list_each (argument, &kernel->arguments)
        argument->is_shaping &= (all_roles & AS_BOUND_OR_DIVISOR) != 0;
}

LLVMValueRef shaping_value(const Unit *unit, int index)
{
    const ClcArgument *arguments = unit->kernel->arguments.items;
    if (!(unit->variant->facts & CLC_KNOWN_VALUES) || !arguments[index].is_shaping)
        return NULL;
    int place = 0;
    for (int i = 0; i < index; i++)
        place += arguments[i].is_shaping;
    return LLVMConstInt(LLVMIntTypeInContext(unit->context, 8 * arguments[index].bytes),
                        unit->variant->values[place], false);
}

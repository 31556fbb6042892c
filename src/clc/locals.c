// Clang makes a kernel's `local` variables global ones. They are laid out by falling alignment, so
// that there are no gaps and their order in the module does not change their total.

#include <sys/param.h>

#include "clc/passes.h"

bool is_local_variable(LLVMValueRef value)
{
    return LLVMIsAGlobalVariable(value) && value_space(value) == CLC_SPACE_LOCAL &&
           !LLVMIsDeclaration(value);
}

static uint64_t bytes_of(const Unit *unit, LLVMValueRef variable)
{
    return round_up(unit_bytes_of(unit, LLVMGlobalGetValueType(variable)),
                    LLVMGetAlignment(variable));
}

uint64_t locals_bytes(Unit *unit, const Calls *calls, const bool *is_reached)
{
    uint64_t total = 0;
    each_global (variable, unit->module) {
        Values users = is_local_variable(variable) ? value_instruction_users(unit->job, variable)
                                                   : (Values){0};
        bool is_used = false;
        list_each (user, &users)
            is_used |= is_reached[calls_find(calls, instruction_function(*user))->index];
        total += is_used ? bytes_of(unit, variable) : 0;
    }
    return total;
}

void opt_align_locals(Unit *unit)
{
    each_global (variable, unit->module) {
        uint64_t bytes = is_local_variable(variable) ? bytes_of(unit, variable) : 0;
        unsigned free_alignment = (unsigned)MIN(bytes & -bytes, CLC_ALIGN_BYTES);
        if (free_alignment > LLVMGetAlignment(variable))
            LLVMSetAlignment(variable, free_alignment);
    }
}

LLVMValueRef build_local_memory(Unit *unit)
{
    LLVMValueRef call =
        build_named_call(unit->builder, "__sx_local_memory", unit->pointer, NULL, 0);
    static const char *const of_pure[] = {"memory", "nounwind", "willreturn"};
    for (size_t i = 0; i < COUNT_OF(of_pure); i++)
        attribute_add(LLVMGetCalledValue(call), WHOLE_FUNCTION, of_pure[i], 0);
    return call;
}

static LLVMValueRef build_base(Unit *unit, LLVMValueRef variable)
{
    return LLVMBuildPointerCast(unit->builder, build_local_memory(unit), LLVMTypeOf(variable), "");
}

void lower_locals(Unit *unit)
{
    unsigned largest = CLC_ALIGN_BYTES;
    each_global (variable, unit->module)
        largest = MAX(largest, is_local_variable(variable) ? LLVMGetAlignment(variable) : 0);
    unit->local_align = largest;
    uint64_t offset = 0;
    for (unsigned alignment = largest; alignment; alignment /= 2) {
        each_global (variable, unit->module) {
            if (is_local_variable(variable) && LLVMGetAlignment(variable) == alignment &&
                place_variable(unit, variable, build_base, offset))
                offset += bytes_of(unit, variable);
        }
    }
}

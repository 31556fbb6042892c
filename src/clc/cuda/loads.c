// Loads that LLVM has no form for: those with a predicate, and those that ptxas keeps in order.

#include "clc/cuda/loads.h"

#include <sys/param.h>

#include "clc/builtins/lanes.h"
#include "clc/division.h"

enum { WIDEST_BYTES = 16, MOST_ARGUMENTS = 2 };

// A pointer that a loop steps along stays in its buffer.
LLVMValueRef buffer_of(LLVMValueRef address)
{
    LLVMValueRef base = address_base(address);
    if (!LLVMIsAPHINode(base) || LLVMCountIncoming(base) != 2)
        return LLVMIsAArgument(base);
    LLVMValueRef a = address_base(LLVMGetIncomingValue(base, 0));
    LLVMValueRef b = address_base(LLVMGetIncomingValue(base, 1));
    return a == base ? LLVMIsAArgument(b) : b == base ? LLVMIsAArgument(a) : NULL;
}

static bool is_fixed_memory(const Unit *unit, LLVMValueRef address)
{
    LLVMValueRef buffer = value_space(address) == CLC_SPACE_GLOBAL ? buffer_of(address) : NULL;
    for (int i = 0; buffer && i < unit->kernel->arguments.count; i++)
        if (LLVMGetParam(unit->entry, (unsigned)i) == buffer)
            return attribute_get(unit->entry, i, "noalias") &&
                   !unit->kernel->arguments.items[i].may_be_written;
    return value_space(address) == CLC_SPACE_CONSTANT;
}

static bool is_number_load(const Unit *unit, LLVMValueRef value)
{
    if (!LLVMIsALoadInst(value) || !is_plain_access(value))
        return false;
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMTypeKind kind = LLVMGetTypeKind(lane_type(type));
    return kind != LLVMPointerTypeKind && kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind &&
           LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(unit->module), type) ==
               8 * unit_bytes_of(unit, type);
}

bool is_fixed_load(const Unit *unit, LLVMValueRef value)
{
    return is_number_load(unit, value) && is_fixed_memory(unit, LLVMGetOperand(value, 0)) &&
           unit_bytes_of(unit, LLVMTypeOf(value)) <= MIN(LLVMGetAlignment(value), WIDEST_BYTES);
}

bool can_speculate(LLVMValueRef instruction)
{
    int64_t divisor;
    if (is_division(instruction))
        return match_integer(LLVMGetOperand(instruction, 1), &divisor) && divisor > 0;
    // Two copies of a freeze may differ, though only where the kernel's result is undefined.
    if (!LLVMIsACallInst(instruction))
        return is_pure(instruction);
    LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(instruction));
    return callee && attribute_get(callee, WHOLE_FUNCTION, "speculatable");
}

LLVMValueRef build_ptx(Unit *unit, LLVMTypeRef result, const char *text, const char *constraints,
                       LLVMValueRef *arguments, unsigned count)
{
    enum { INACCESSIBLE_MEMORY_ONLY = 3 << 2 };
    LLVMTypeRef types[MOST_ARGUMENTS];
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                         true, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(unit->builder, type, code, arguments, count, "");
    LLVMAddCallSiteAttribute(
        call, LLVMAttributeFunctionIndex,
        LLVMCreateEnumAttribute(unit->context, attribute_kind("memory"), INACCESSIBLE_MEMORY_ONLY));
    return call;
}

// The registers are set first, or ptxas would keep whatever they held from the kernel's start.
LLVMValueRef build_load_if(Unit *unit, const char *qualifiers, LLVMValueRef load,
                           LLVMValueRef address, LLVMValueRef condition)
{
    uint64_t bytes = unit_bytes_of(unit, LLVMTypeOf(load));
    unsigned words = (unsigned)value_words(unit, load);
    Text text = text_new(unit->job), constraints = text_new(unit->job);
    for (unsigned i = 0; i < words; i++) {
        text_printf(&text, "mov.b32 $%u, 0; ", i);
        text_printf(&constraints, "=&r,");
    }
    const char *target = bytes == 1   ? "u8 $0"
                         : bytes == 2 ? "u16 $0"
                         : words == 1 ? "b32 $0"
                         : words == 2 ? "v2.b32 {$0, $1}"
                                      : "v4.b32 {$0, $1, $2, $3}";
    text_printf(&text, "@$%u ld.%s.%s, [$%u];", words + 1, qualifiers, target, words);
    text_printf(&constraints, "l,b");
    LLVMTypeRef parts[] = {unit->i32, unit->i32, unit->i32, unit->i32};
    LLVMTypeRef result =
        words == 1 ? unit->i32 : LLVMStructTypeInContext(unit->context, parts, words, false);
    return build_ptx(unit, result, text_string(&text), text_string(&constraints),
                     ARGUMENTS(address, condition));
}

void replace_load(Unit *unit, LLVMValueRef load, LLVMValueRef words)
{
    LLVMBuilderRef b = unit->builder;
    build_before(b, load);
    unsigned count = (unsigned)value_words(unit, load);
    unsigned bits = 8 * (unsigned)unit_bytes_of(unit, LLVMTypeOf(load));
    LLVMValueRef value =
        count > 1
            ? LLVMGetPoison(LLVMVectorType(unit->i32, count))
            : LLVMBuildTruncOrBitCast(b, words, LLVMIntTypeInContext(unit->context, bits), "");
    for (unsigned i = 0; count > 1 && i < count; i++)
        value = LLVMBuildInsertElement(b, value, LLVMBuildExtractValue(b, words, i, ""),
                                       LLVMConstInt(unit->i32, i, false), "");
    LLVMReplaceAllUsesWith(load, LLVMBuildBitCast(b, value, LLVMTypeOf(load), ""));
}

// A float16 takes four loads, which share cache lines. Given more than it has registers for, ptxas
// makes the first load of every vector before the second of any, and by then the lines are gone.
// It does not reorder relaxed loads, which the L1 serves just the same.
void opt_order_wide_loads(Unit *unit)
{
    enum { FEW_LOADS = 16 };
    each_block (block, unit->entry) {
        Values wide = {0};
        each_in_block (it, block)
            if (is_fixed_load(unit, it) && unit_bytes_of(unit, LLVMTypeOf(it)) == WIDEST_BYTES)
                list_push(unit->job, &wide, it);
        for (int i = 0; wide.count > FEW_LOADS && i < wide.count; i++) {
            LLVMValueRef load = wide.items[i];
            build_before(unit->builder, load);
            replace_load(unit, load,
                         build_load_if(unit, "relaxed.cta.global", load, LLVMGetOperand(load, 0),
                                       always(unit)));
        }
    }
}

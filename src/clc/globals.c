// Variables at program scope outlive a launch and are shared by all kernels, while each variant of
// a kernel is a module of its own. So they move into one block, which the driver allocates for the
// program and every launch points to.

#include <sys/param.h>

#include "base/diag.h"
#include "clc/passes.h"

typedef struct {
    Unit *unit;
    Values moved;
    Map offsets; // of each, as a constant
    uint64_t bytes;
} Block;

static void add(Block *block, LLVMValueRef variable)
{
    Unit *unit = block->unit;
    if (map_get(&block->offsets, variable))
        return;
    uint64_t offset = round_up(block->bytes, MAX(LLVMGetAlignment(variable), 1));
    block->bytes = offset + unit_bytes_of(unit, LLVMGlobalGetValueType(variable));
    map_put(unit->job, &block->offsets, variable, LLVMConstInt(unit->i64, offset, false));
    list_push(unit->job, &block->moved, variable);
}

static uint64_t offset_of(const Block *block, LLVMValueRef variable)
{
    return LLVMConstIntGetZExtValue(map_get(&block->offsets, variable));
}

static void add_pointed_to(Block *block, LLVMValueRef constant)
{
    if (LLVMIsAGlobalVariable(constant))
        add(block, constant);
    else if (!LLVMIsAGlobalValue(constant))
        for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(constant); i++)
            add_pointed_to(block, LLVMGetOperand(constant, i));
}

static void add_pointing(Block *block, LLVMValueRef constant)
{
    each_linked (use, LLVMGetFirstUse(constant), LLVMGetNextUse) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAGlobalVariable(user))
            add(block, user);
        else if (LLVMIsAConstant(user))
            add_pointing(block, user);
    }
}

static void write_value(Block *block, LLVMValueRef value, uint64_t at);

// Clang gives an address as a variable's, cast and moved by a number of bytes.
static void write_address(Block *block, LLVMValueRef value, uint64_t at)
{
    Unit *unit = block->unit;
    uint64_t offset = 0;
    for (; LLVMIsAConstantExpr(value); value = LLVMGetOperand(value, 0)) {
        if (LLVMGetNumOperands(value) == 1)
            continue;
        if (LLVMGetConstOpcode(value) != LLVMGetElementPtr ||
            LLVMGetGEPSourceElementType(value) != unit->i8)
            break;
        offset += (uint64_t)LLVMConstIntGetSExtValue(LLVMGetOperand(value, 1));
    }
    if (LLVMIsAGlobalVariable(value)) {
        offset += offset_of(block, value);
        list_push(unit->job, &unit->program.pointers, at);
    } else if (LLVMIsAConstantInt(value)) {
        offset += LLVMConstIntGetZExtValue(value);
    } else if (!LLVMIsNull(value)) {
        unit_error(unit, NULL, "unsupported", "a variable starts as an address that is not data's");
    }
    memcpy(unit->program.variables.data + at, &offset, sizeof offset);
}

static void write_members(Block *block, LLVMValueRef value, uint64_t at)
{
    const Unit *unit = block->unit;
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(unit->module);
    LLVMValueRef member;
    for (unsigned i = 0; (member = LLVMGetAggregateElement(value, i)); i++)
        write_value(block, member,
                    at + (LLVMGetTypeKind(type) == LLVMStructTypeKind
                              ? LLVMOffsetOfElement(layout, type, i)
                              : i * unit_bytes_of(unit, LLVMTypeOf(member))));
}

static void write_value(Block *block, LLVMValueRef value, uint64_t at)
{
    Unit *unit = block->unit;
    LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(value));
    if (LLVMIsNull(value) || LLVMIsUndef(value))
        return;
    if (kind == LLVMStructTypeKind || kind == LLVMArrayTypeKind || kind == LLVMVectorTypeKind) {
        write_members(block, value, at);
    } else if (LLVMIsAConstantInt(value) || LLVMIsAConstantFP(value)) {
        size_t bytes = MIN(unit_bytes_of(unit, LLVMTypeOf(value)), sizeof(uint64_t));
        if (LLVMIsAConstantFP(value))
            value =
                LLVMConstBitCast(value, LLVMIntTypeInContext(unit->context, 8 * (unsigned)bytes));
        uint64_t bits = LLVMConstIntGetZExtValue(value);
        memcpy(unit->program.variables.data + at, &bits, bytes);
    } else {
        write_address(block, value, at);
    }
}

static LLVMValueRef build_base(Unit *unit, LLVMValueRef variable)
{
    LLVMValueRef launch = build_named_call(unit->builder, "__sx_launch", unit->pointer, NULL, 0);
    return build_fixed_load(unit->builder, LLVMTypeOf(variable), launch,
                            offsetof(ClcLaunch, variables));
}

// A constant goes along if it holds an address in the block, or the block holds its address.
void lower_globals(Unit *unit)
{
    Block block = {.unit = unit};
    each_global (variable, unit->module)
        if (value_space(variable) == CLC_SPACE_GLOBAL && !LLVMIsDeclaration(variable))
            add(&block, variable);
    for (int i = 0; i < block.moved.count; i++) {
        add_pointed_to(&block, LLVMGetInitializer(block.moved.items[i]));
        add_pointing(&block, block.moved.items[i]);
    }
    if (block.bytes > CLC_MAX_VARIABLE_BYTES)
        diag_fail(unit->job, NO_LOC, "large-variables",
                  "the program's variables take more than %d MiB; pass a buffer in their place",
                  CLC_MAX_VARIABLE_BYTES >> 20);

    unit->program.variables =
        (Bytes){job_alloc(unit->job, block.bytes + sizeof(uint64_t), 1), block.bytes};
    list_each (variable, &block.moved) {
        write_value(&block, LLVMGetInitializer(*variable), offset_of(&block, *variable));
        place_variable(unit, *variable, build_base, offset_of(&block, *variable));
    }
    if (block.moved.count)
        unit_run_llvm(unit, "globaldce");
}

// Atomic functions and fences, under the names of OpenCL C 1.0, 1.1 and 2.0.
//
// Every atomic instruction is relaxed, and a stronger order is fences around it: LLVM's PTX target
// ignores the order of a read-modify-write.

#include <string.h>

#include "base/job.h"
#include "clc/builtins/expand.h"
#include "clprogram/abi.h"

// Clang's values.
enum { ORDER_RELAXED = 0, ORDER_ACQUIRE = 2, ORDER_RELEASE = 3, ORDER_BOTH = 4, ORDER_TOTAL = 5 };
enum { SCOPE_ITEM, SCOPE_GROUP, SCOPE_DEVICE, SCOPE_ALL_DEVICES, SCOPE_SUB_GROUP };
enum { FENCE_LOCAL = 1 };

typedef enum {
    ATOMIC_UPDATE,
    ATOMIC_LOAD,
    ATOMIC_STORE,
    ATOMIC_SWAP_IF_EQUAL, // returns the old value
    ATOMIC_SWAP_OR_LOAD, // returns success, or else leaves the old value where the expected one was
} Action;

typedef struct {
    const char *name;
    Action action;
    int operands; // counting the object. A missing one is 1 for an update, and 0 for a store
    int order;    // unless it is given
    LLVMAtomicRMWBinOp update;
} Operation;

static const Operation operations[] = {
    {"add", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpAdd},
    {"sub", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpSub},
    {"inc", ATOMIC_UPDATE, 1, ORDER_RELAXED, LLVMAtomicRMWBinOpAdd},
    {"dec", ATOMIC_UPDATE, 1, ORDER_RELAXED, LLVMAtomicRMWBinOpSub},
    {"min", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpMin},
    {"max", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpMax},
    {"and", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpAnd},
    {"or", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpOr},
    {"xor", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpXor},
    {"xchg", ATOMIC_UPDATE, 2, ORDER_RELAXED, LLVMAtomicRMWBinOpXchg},
    {"cmpxchg", ATOMIC_SWAP_IF_EQUAL, 3, ORDER_RELAXED, 0},
    {"init", ATOMIC_STORE, 2, ORDER_RELAXED, 0},
    {"load", ATOMIC_LOAD, 1, ORDER_TOTAL, 0},
    {"store", ATOMIC_STORE, 2, ORDER_TOTAL, 0},
    {"exchange", ATOMIC_UPDATE, 2, ORDER_TOTAL, LLVMAtomicRMWBinOpXchg},
    {"compare_exchange_strong", ATOMIC_SWAP_OR_LOAD, 3, ORDER_TOTAL, 0},
    {"compare_exchange_weak", ATOMIC_SWAP_OR_LOAD, 3, ORDER_TOTAL, 0},
    {"flag_test_and_set", ATOMIC_UPDATE, 1, ORDER_TOTAL, LLVMAtomicRMWBinOpXchg},
    {"flag_clear", ATOMIC_STORE, 1, ORDER_TOTAL, 0},
};

// name = ("atomic_" | "atom_"), ["fetch_"], operation, ["_explicit"]
static bool find_operation(const char *name, Operation *found)
{
    if (!take_word(&name, "atomic_") && !take_word(&name, "atom_"))
        return false;
    bool is_fetch = take_word(&name, "fetch_");
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const char *rest = name;
        if (take_word(&rest, operations[i].name) && (!*rest || strcmp(rest, "_explicit") == 0)) {
            *found = operations[i];
            found->order = is_fetch ? ORDER_TOTAL : found->order;
            return true;
        }
    }
    return false;
}

// An argument that is not a constant must be taken at its strongest.
static int constant_argument(const Call *call, int index, int if_absent, int strongest)
{
    if (index >= call->signature->count)
        return if_absent;
    LLVMValueRef value = call->arguments[index];
    return LLVMIsAConstantInt(value) ? (int)LLVMConstIntGetZExtValue(value) : strongest;
}

// On the cpu, one thread runs a whole group.
static unsigned scope_id(const Call *call, int scope)
{
    bool in_group = scope != SCOPE_DEVICE && scope != SCOPE_ALL_DEVICES;
    const char *name = !call->cuda             ? (in_group ? "singlethread" : "")
                       : in_group              ? "block"
                       : scope == SCOPE_DEVICE ? "device"
                                               : "";
    return LLVMGetSyncScopeID(LLVMGetTypeContext(call->result_type), name, strlen(name));
}

static void build_fence(const Call *call, int order, int scope)
{
    LLVMAtomicOrdering ordering = order == ORDER_TOTAL ? LLVMAtomicOrderingSequentiallyConsistent
                                                       : LLVMAtomicOrderingAcquireRelease;
    if (order != ORDER_RELAXED && scope != SCOPE_ITEM)
        LLVMBuildFenceSyncScope(call->builder, ordering, scope_id(call, scope), "");
}

static LLVMAtomicRMWBinOp update_for(LLVMAtomicRMWBinOp update, NumberKind kind)
{
    bool is_float = kind == NUMBER_FLOAT, is_unsigned = kind == NUMBER_UNSIGNED;
    switch (update) {
    case LLVMAtomicRMWBinOpAdd: return is_float ? LLVMAtomicRMWBinOpFAdd : update;
    case LLVMAtomicRMWBinOpSub: return is_float ? LLVMAtomicRMWBinOpFSub : update;
    case LLVMAtomicRMWBinOpMin:
        return is_float ? LLVMAtomicRMWBinOpFMin : is_unsigned ? LLVMAtomicRMWBinOpUMin : update;
    case LLVMAtomicRMWBinOpMax:
        return is_float ? LLVMAtomicRMWBinOpFMax : is_unsigned ? LLVMAtomicRMWBinOpUMax : update;
    default: return update;
    }
}

static LLVMValueRef make_atomic(LLVMValueRef access, unsigned scope)
{
    LLVMSetOrdering(access, LLVMAtomicOrderingMonotonic);
    LLVMSetAtomicSyncScopeID(access, scope);
    return access;
}

// The comparison is of bits, also for floats.
static LLVMValueRef build_swap(const Call *call, Action action, unsigned scope)
{
    LLVMBuilderRef b = call->builder;
    LLVMTypeRef type = integers_like(call->result_type, call->signature->parameters[0].bits);
    LLVMValueRef expected = call->arguments[1];
    if (action == ATOMIC_SWAP_OR_LOAD)
        expected = LLVMBuildLoad2(b, type, expected, "");
    LLVMValueRef outcome = LLVMBuildAtomicCmpXchgSyncScope(
        b, call->arguments[0], expected, LLVMBuildBitCast(b, call->arguments[2], type, ""),
        LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingMonotonic, scope);
    LLVMValueRef old = LLVMBuildExtractValue(b, outcome, 0, "");
    if (action == ATOMIC_SWAP_IF_EQUAL)
        return old;
    // After a success the expected value may be another's to change, as a pushed node's link is.
    LLVMTypeRef pointer = LLVMPointerTypeInContext(LLVMGetTypeContext(type), CLC_SPACE_GENERIC);
    LLVMValueRef arguments[] = {LLVMBuildExtractValue(b, outcome, 1, ""),
                                LLVMBuildPointerCast(b, call->arguments[1], pointer, ""), old};
    const char *name = LLVMGetIntTypeWidth(type) == 32 ? "__store_unless_32" : "__store_unless_64";
    build_named_call(b, name, LLVMVoidTypeInContext(LLVMGetTypeContext(type)), arguments,
                     COUNT_OF(arguments));
    return arguments[0];
}

static LLVMValueRef build_operation(const Call *call, const Operation *operation, unsigned scope)
{
    LLVMBuilderRef b = call->builder;
    const ParameterType *object = &call->signature->parameters[0];
    LLVMValueRef address = call->arguments[0], value = call->arguments[1];
    if (operation->operands == 1)
        value = integer_constant(integers_like(call->result_type, object->bits),
                                 operation->action == ATOMIC_UPDATE);

    switch (operation->action) {
    case ATOMIC_LOAD: return make_atomic(LLVMBuildLoad2(b, call->result_type, address, ""), scope);
    case ATOMIC_STORE: make_atomic(LLVMBuildStore(b, value, address), scope); return NULL;
    case ATOMIC_UPDATE:
        value = LLVMBuildAtomicRMWSyncScope(b, update_for(operation->update, object->kind), address,
                                            value, LLVMAtomicOrderingMonotonic, scope);
        // A flag's old value is wanted as a bool.
        return LLVMTypeOf(value) == call->result_type ? value : LLVMBuildIsNotNull(b, value, "");
    default: return build_swap(call, operation->action, scope);
    }
}

bool expand_atomic(Call *call)
{
    Operation operation;
    const ParameterType *object = &call->signature->parameters[0];
    if (!find_operation(call->signature->name, &operation) ||
        call->signature->count < operation.operands || !object->is_pointer || !object->kind)
        return false;

    // After the operands come the order, a swap's order on failure, which is no stronger, and the
    // scope.
    int scope_at = operation.operands + 1 + (operation.action == ATOMIC_SWAP_OR_LOAD);
    int order = constant_argument(call, operation.operands, operation.order, ORDER_TOTAL);
    int scope = constant_argument(call, scope_at, SCOPE_DEVICE, SCOPE_ALL_DEVICES);
    if (order != ORDER_ACQUIRE)
        build_fence(call, order, scope);
    // LLVM may drop the atomicity of an access for one thread, which other groups would see.
    int reach = object->space == CLC_SPACE_LOCAL ? SCOPE_GROUP : call->cuda ? scope : SCOPE_DEVICE;
    call->result = build_operation(call, &operation, scope_id(call, reach));
    if (order != ORDER_RELEASE && operation.action != ATOMIC_STORE)
        build_fence(call, order == ORDER_RELAXED ? order : ORDER_ACQUIRE, scope);
    return true;
}

bool expand_fence(Call *call)
{
    const char *name = call->signature->name;
    int count = call->signature->count;
    if (strcmp(name, "atomic_work_item_fence") == 0 && count == 3) {
        build_fence(call, constant_argument(call, 1, 0, ORDER_TOTAL),
                    constant_argument(call, 2, 0, SCOPE_ALL_DEVICES));
        return true;
    }
    if (!take_word(&name, "read_"))
        take_word(&name, "write_");
    if (strcmp(name, "mem_fence") != 0 || count != 1)
        return false;
    // These promise only a group's scope, but programs pass results between groups with them.
    bool is_local = constant_argument(call, 0, 0, 0) == FENCE_LOCAL;
    build_fence(call, ORDER_BOTH, is_local ? SCOPE_GROUP : SCOPE_DEVICE);
    return true;
}

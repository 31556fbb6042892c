// Optimises the kernel while it is still scalar code, which is when that costs least.
//
// The passes are few, and leave out those that suit only scalar code: widening of induction
// variables, threading of jumps, and partial unrolling.

#include <sys/param.h>

#include "clc/cpu/item.h"
#include "clc/pieces.h"

enum {
    REGISTERS_PER_VALUE = 4, // the most that a value of an explicit vector type should take
    MOST_PRIVATE_BYTES = 64 << 10,
    LOOP_WEIGHT_BITS = 3,
    DEEPEST_WEIGHED_LOOP = 4,
    LONGEST_WHOLE_COPY_BYTES = 128,
};

// A structure's copy becomes a load and a store, which can be widened as any others are.
static void lower_short_copy(const Code *code, LLVMValueRef call)
{
    bool is_fill = is_call_to(call, "llvm.memset");
    int64_t bytes;
    if ((!is_fill && !is_call_to(call, "llvm.memcpy") && !is_call_to(call, "llvm.memmove")) ||
        !match_integer(LLVMGetOperand(call, 2), &bytes) || bytes <= 0 ||
        bytes > LONGEST_WHOLE_COPY_BYTES || bytes % 4)
        return;
    LLVMValueRef from = LLVMGetOperand(call, 1);
    if (is_fill && !LLVMIsNull(from))
        return;
    place_before(code, call);
    LLVMTypeRef type = LLVMVectorType(code->i32, bytes / 4);
    LLVMValueRef value =
        is_fill ? LLVMConstNull(type) : build_load(code, type, from, argument_alignment(call, 1));
    build_store(code, value, LLVMGetOperand(call, 0), argument_alignment(call, 0));
    LLVMInstructionEraseFromParent(call);
}

// Kernels for GPUs make indices volatile to steer a compiler, though nothing else can see private
// memory. A volatile float stays, since it may be there to force a rounding.
static void ignore_private_volatile(LLVMValueRef function)
{
    each_instruction (it, function) {
        if (opcode_of(it) != LLVMLoad && opcode_of(it) != LLVMStore)
            continue;
        LLVMValueRef pointer = address_base(LLVMGetOperand(it, address_operand(it)));
        if (opcode_of(pointer) == LLVMAlloca &&
            LLVMGetTypeKind(lane_type(accessed_type(it))) == LLVMIntegerTypeKind)
            LLVMSetVolatile(it, false);
    }
}

static bool is_splat_step(LLVMValueRef instruction)
{
    if (opcode_of(instruction) == LLVMInsertElement) {
        LLVMUseRef use = LLVMGetFirstUse(instruction);
        instruction = use && !LLVMGetNextUse(use) ? LLVMGetUser(use) : instruction;
    }
    if (opcode_of(instruction) != LLVMShuffleVector)
        return false;
    for (unsigned i = 0; i < LLVMGetNumMaskElements(instruction); i++)
        if (LLVMGetMaskValue(instruction, i) > 0)
            return false;
    return true;
}

// The shuffles and spills that each layout of explicit vectors would take, with loops counted as if
// they ran several times.
typedef struct {
    int64_t together, apart;
    int64_t widest_bytes;
} Layouts;

static void weigh(const Code *code, Layouts *costs, LLVMValueRef instruction, int64_t weight)
{
    LLVMOpcode opcode = opcode_of(instruction);
    bool reads_vector = opcode == LLVMStore || opcode == LLVMExtractElement;
    LLVMTypeRef type = LLVMTypeOf(reads_vector ? LLVMGetOperand(instruction, 0) : instruction);
    if (!is_vector(type))
        return;
    int count = lanes_of(type), steps = 32 - __builtin_clz(count | 1) - 1;
    int64_t registers = MAX(count, allocated_bytes(code, type) / 4); // once it is taken apart
    costs->widest_bytes = MAX(costs->widest_bytes, allocated_bytes(code, type));
    if (opcode == LLVMLoad || opcode == LLVMStore)
        costs->apart += weight * count * steps;
    else if (is_splat_step(instruction))
        return;
    else if (opcode == LLVMExtractElement || opcode == LLVMInsertElement)
        costs->together += weight * steps;
    else if (opcode == LLVMShuffleVector)
        costs->together += weight * count;
    else if (2 * registers >= code->simd.registers)
        costs->apart += weight * registers / 2; // two such values would leave no register free
}

// A splat is nearly always of something that a loop does not change, and can wait in memory.
static int busy_vector_bytes(const void *code, LLVMValueRef value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    return is_vector(type) && !is_splat_step(value) ? (int)allocated_bytes(code, type) : 0;
}

// A vector that is used whole keeps its elements together, as they lie in memory. One that is
// taken apart is split into scalars, each of which then fills a register across work-items. That
// wins a close call, since it needs no wider masks and leaves out the elements that go unused.
static void lay_out_vectors(Item *item)
{
    const Code *code = item->code;
    const Flow *flow = flow_of(code->job, item->function);
    Layouts costs = {0};
    list_each (block, &flow->blocks)
        each_in_block (it, (*block)->llvm)
            weigh(code, &costs, it,
                  1 << LOOP_WEIGHT_BITS * MIN((*block)->depth, DEEPEST_WEIGHED_LOOP));
    if (4 * costs.together > costs.apart) {
        run_passes(code, item->function, "scalarizer,early-cse");
        return;
    }
    // Work-items hide each other's latency, which is worth spilling as much again as there are
    // registers.
    int live_bytes = peak_live_size(code->job, item->function, busy_vector_bytes, code);
    while (!item->has_sub_groups && item->lanes > 2 &&
           (costs.widest_bytes * item->lanes > REGISTERS_PER_VALUE * code->simd.bytes ||
            live_bytes * item->lanes > 2 * code->simd.registers * code->simd.bytes))
        item->lanes /= 2;
}

static void optimise(const Code *code, LLVMValueRef function)
{
    run_passes(code, function, "sroa");
    Values parts = cut_into_pieces(code->job, code->builder, function);
    list_each (piece, &parts)
        function_force_inline(*piece);
    list_push(code->job, &parts, function);
    list_each (part, &parts)
        run_passes(code, *part,
                   "early-cse," INSTCOMBINE ",simplifycfg,loop-mssa(loop-rotate,licm)," UNROLL);
    if (parts.count > 1)
        run_passes(code, NULL, "always-inline");
    run_passes(code, function,
               "sroa,early-cse<memssa>," INSTCOMBINE ",simplifycfg<switch-to-lookup>,adce");
}

void item_simplify(Item *item)
{
    const Code *code = item->code;
    // Each copy of a barrier would be another region to compile, so its loops stay rolled.
    LLVMValueRef barrier = LLVMGetNamedFunction(code->module, BARRIER);
    if (barrier)
        attribute_add(barrier, WHOLE_FUNCTION, "noduplicate", 0);
    ignore_private_volatile(item->function);
    if (!code->options->is_unoptimised)
        optimise(code, item->function);

    each_instruction (it, item->function) {
        if (is_hint(it) && !is_call_to(it, "llvm.experimental.noalias"))
            LLVMInstructionEraseFromParent(it);
        else if (item->lanes > 1)
            lower_short_copy(code, it);
    }
    flow_normalise(code->job, item->function);
    if (item->lanes > 1 && !item->has_sub_groups && !item->has_barriers &&
        stack_bytes_of(code, item->function) > MOST_PRIVATE_BYTES) {
        item_remark(item, "its private arrays are too large to keep for every lane");
        item->lanes = 1;
    }
    if (item->lanes > 1)
        lay_out_vectors(item);
}

// Makes and merges neighbouring accesses of one work-item.

#include "clc/cpu/chunk.h"

#include <sys/param.h>

enum {
    CHUNK_BYTES = 32,
    MOST_ELEMENTS = 8,
    LARGEST_UNROLLED = 256, // instructions, after unrolling
    FARTHEST_PARTNER = 300, // instructions away
    DEEPEST_SEARCH = 8,
};

// The most elements that one lane's chunk may have; 1 if the access gains nothing.
static int room_for_chunk(const Shapes *shapes, LLVMValueRef access)
{
    if (!is_plain_access(access))
        return 1;
    LLVMTypeRef type = accessed_type(access);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    int64_t bytes = stored_bytes(shapes->code, type);
    if ((kind != LLVMIntegerTypeKind && kind != LLVMFloatTypeKind && kind != LLVMDoubleTypeKind) ||
        !is_packed(shapes->code, type))
        return 1;
    Shape shape = shape_of(shapes, LLVMGetOperand(access, address_operand(access)));
    int64_t room = shape.kind == SHAPE_VARYING ? CHUNK_BYTES : MIN(shape.stride, CHUNK_BYTES);
    return (int)MIN(MAX(room / bytes, 1), MOST_ELEMENTS);
}

static bool find_step(const Shapes *shapes, const Block *loop, LLVMValueRef value, int depth,
                      uint64_t *step);

static bool find_gep_step(const Shapes *shapes, const Block *loop, LLVMValueRef gep, int depth,
                          uint64_t *step)
{
    bool is_known = find_step(shapes, loop, LLVMGetOperand(gep, 0), depth, step);
    GepSteps steps = gep_steps(shapes->code, gep);
    list_each (it, &steps) {
        uint64_t own = 0;
        is_known = is_known && (!it->index || find_step(shapes, loop, it->index, depth, &own));
        *step += own * it->scale;
    }
    return is_known;
}

static bool find_phi_step(const Shapes *shapes, const Block *loop, LLVMValueRef phi, uint64_t *step)
{
    if (LLVMGetInstructionParent(phi) != loop->llvm)
        return false;
    int64_t offset;
    LLVMValueRef next = phi_value_from(phi, loop->latch->llvm);
    bool is_known = opcode_of(next) == LLVMAdd ? LLVMGetOperand(next, 0) == phi &&
                                                     match_integer(LLVMGetOperand(next, 1), &offset)
                                               : strip_offset(shapes->code, next, &offset) == phi;
    *step = is_known ? offset : 0;
    return is_known;
}

// How much the value grows in each iteration. It is a guess, since it ignores wrap-around.
static bool find_step(const Shapes *shapes, const Block *loop, LLVMValueRef value, int depth,
                      uint64_t *step)
{
    *step = 0;
    if (!LLVMIsAInstruction(value) ||
        !loop_holds(loop, flow_block(shapes->flow, LLVMGetInstructionParent(value))))
        return true;
    if (!depth--)
        return false;
    uint64_t other = 0;
    int64_t factor = 0;
    switch (opcode_of(value)) {
    case LLVMPHI: return find_phi_step(shapes, loop, value, step);
    case LLVMGetElementPtr: return find_gep_step(shapes, loop, value, depth, step);
    case LLVMZExt:
    case LLVMSExt:
    case LLVMTrunc: return find_step(shapes, loop, LLVMGetOperand(value, 0), depth, step);
    case LLVMAdd:
    case LLVMOr: {
        bool is_known = find_step(shapes, loop, LLVMGetOperand(value, 0), depth, step) &&
                        find_step(shapes, loop, LLVMGetOperand(value, 1), depth, &other);
        *step += other;
        return is_known;
    }
    case LLVMShl:
    case LLVMMul:
        if (!match_integer(LLVMGetOperand(value, 1), &factor) ||
            !find_step(shapes, loop, LLVMGetOperand(value, 0), depth, step))
            return false;
        *step = opcode_of(value) == LLVMMul ? *step * factor : *step << (factor & 63);
        return true;
    default: return false;
    }
}

static int wanted_copies(const Shapes *shapes, const Block *loop)
{
    int copies = 1, size = 0;
    each_in_block (it, loop->llvm) {
        int room = room_for_chunk(shapes, it);
        uint64_t step;
        if (room > copies &&
            find_step(shapes, loop, LLVMGetOperand(it, address_operand(it)), DEEPEST_SEARCH,
                      &step) &&
            step == (uint64_t)stored_bytes(shapes->code, accessed_type(it)))
            copies = room;
        size++;
    }
    int allowed = MOST_ELEMENTS;
    while (allowed > 1 && (allowed > copies || allowed * size > LARGEST_UNROLLED))
        allowed /= 2;
    return allowed;
}

bool unroll_for_chunks(const Shapes *shapes)
{
    bool has_changed = false;
    list_each (it, &shapes->flow->blocks) {
        int copies = (*it)->latch == *it ? wanted_copies(shapes, *it) : 1;
        if (copies > 1)
            ask_to_unroll(*it, copies);
        has_changed |= copies > 1;
    }
    if (has_changed) {
        run_passes(shapes->code, shapes->flow->function, UNROLL "," SIMPLIFY_CFG);
        flow_normalise(shapes->code->job, shapes->flow->function);
    }
    return has_changed;
}

// By what `restrict` and the launch promise.
static bool is_promised_apart(LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef own = value_metadata(a, "alias.scope"), foreign = value_metadata(b, "noalias");
    int found = 0;
    for (int i = 0; own && foreign && i < LLVMGetNumOperands(own); i++)
        for (int j = 0; j < LLVMGetNumOperands(foreign); j++)
            found += LLVMGetOperand(own, i) == LLVMGetOperand(foreign, j);
    return found && found == LLVMGetNumOperands(own);
}

// Whether an access must not be moved past the instruction.
static bool conflicts(LLVMValueRef access, LLVMValueRef other)
{
    if (!is_plain_access(other))
        return opcode_of(other) == LLVMLoad || has_effect(other);
    unsigned own = value_space(LLVMGetOperand(access, address_operand(access)));
    unsigned theirs = value_space(LLVMGetOperand(other, address_operand(other)));
    bool are_apart = own != theirs && own != CLC_SPACE_GENERIC && theirs != CLC_SPACE_GENERIC &&
                     (own == CLC_SPACE_LOCAL || theirs == CLC_SPACE_LOCAL);
    return (opcode_of(access) == LLVMStore || opcode_of(other) == LLVMStore) && !are_apart &&
           !is_promised_apart(access, other) && !is_promised_apart(other, access);
}

// Accesses by their distance from the first one, which stands in the middle.
typedef struct {
    LLVMValueRef accesses[2 * MOST_ELEMENTS];
    int order[2 * MOST_ELEMENTS];
} Partners;

static Partners find_partners(const Code *code, LLVMValueRef first)
{
    int64_t own_offset, offset, bytes = stored_bytes(code, accessed_type(first));
    int operand = address_operand(first);
    LLVMValueRef base = strip_offset(code, LLVMGetOperand(first, operand), &own_offset);
    Partners partners = {.accesses[MOST_ELEMENTS] = first};
    LLVMValueRef it = LLVMGetNextInstruction(first);
    for (int order = 1; it && order < FARTHEST_PARTNER; it = LLVMGetNextInstruction(it), order++) {
        bool is_alike = opcode_of(it) == opcode_of(first) && is_plain_access(it) &&
                        accessed_type(it) == accessed_type(first) &&
                        strip_offset(code, LLVMGetOperand(it, operand), &offset) == base &&
                        (offset - own_offset) % bytes == 0;
        if (!is_alike) {
            if (conflicts(first, it))
                break;
            continue;
        }
        int64_t place = (offset - own_offset) / bytes + MOST_ELEMENTS;
        if (place < 0 || place >= 2 * MOST_ELEMENTS)
            continue;
        if (partners.accesses[place])
            break;
        partners.accesses[place] = it;
        partners.order[place] = order;
    }
    return partners;
}

// Loads move up to the first, and stores down to the last.
static void merge(const Code *code, const Partners *partners, int start, int count)
{
    LLVMBuilderRef b = code->builder;
    LLVMValueRef first = partners->accesses[MOST_ELEMENTS];
    const LLVMValueRef *accesses = partners->accesses + start;
    bool is_store = opcode_of(first) == LLVMStore;
    int last = MOST_ELEMENTS;
    for (int i = start; is_store && i < start + count; i++)
        last = partners->order[i] > partners->order[last] ? i : last;
    place_before(code, partners->accesses[last]);

    LLVMTypeRef type = LLVMVectorType(accessed_type(first), count);
    int64_t offset;
    LLVMValueRef address = strip_offset(code, LLVMGetOperand(accesses[0], is_store), &offset);
    address = build_offset(code, address, const_i64(code, offset));
    LLVMValueRef chunk = is_store ? LLVMGetPoison(type) : build_load(code, type, address, 1);
    for (int i = 0; i < count; i++) {
        if (is_store)
            chunk = build_with_lane(b, chunk, i, LLVMGetOperand(accesses[i], 0));
        else
            LLVMReplaceAllUsesWith(accesses[i], build_lane(b, chunk, i));
    }
    if (is_store)
        build_store(code, chunk, address, 1);
    for (int i = 0; i < count; i++)
        LLVMInstructionEraseFromParent(accesses[i]);
}

bool merge_chunks(const Shapes *shapes)
{
    const Code *code = shapes->code;
    Values all = instructions_of(code->job, shapes->flow->function), firsts = {0};
    LIST(int) rooms = {0};
    list_each (it, &all) {
        int room = room_for_chunk(shapes, *it);
        if (room > 1) {
            list_push(code->job, &firsts, *it);
            list_push(code->job, &rooms, room);
        }
    }
    Map is_gone = {0};
    for (int i = 0; i < firsts.count; i++) {
        if (map_get(&is_gone, firsts.items[i]))
            continue;
        Partners partners = find_partners(code, firsts.items[i]);
        int start = MOST_ELEMENTS, count = 1;
        for (; count < rooms.items[i] && partners.accesses[start - 1]; count++)
            start--;
        while (count < rooms.items[i] && partners.accesses[start + count])
            count++;
        if (count == 1)
            continue;
        for (int k = start; k < start + count; k++)
            map_put(code->job, &is_gone, partners.accesses[k], &is_gone);
        merge(code, &partners, start, count);
    }
    return is_gone.entries;
}

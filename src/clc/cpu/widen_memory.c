// Loads and stores for a row of lanes.
//
// From cheapest to dearest: one address for all, a contiguous run, a run with short gaps, and
// addresses that are scattered. Where a run is likely but not certain, the code checks.

#include <sys/param.h>

#include "clc/cpu/widen.h"

enum {
    // In the elements that one lane moves. Past this, a gather beats loading the gaps too.
    LONGEST_STRIDE = 4,
    LINE_BYTES = 64,
    GROUPS_AHEAD = 4,
    FARTHEST_PREFETCH_BYTES = 1024,
};

typedef struct {
    Widener *w;
    const Code *code;
    LLVMValueRef instruction, pointer;
    int row;
    LLVMValueRef mask;
    LLVMTypeRef type;
    int count; // of elements in `type`
    int64_t bytes;
    unsigned align;
    LLVMValueRef value; // wide; NULL for a load
} Access;

static LLVMValueRef build_spare(const Access *a)
{
    return LLVMBuildPointerCast(a->code->builder, a->w->spare, LLVMTypeOf(a->pointer), "");
}

// The address of a row without active lanes may be anything.
static LLVMValueRef build_safe_address(const Access *a, LLVMValueRef address)
{
    if (!a->mask)
        return address;
    return LLVMBuildSelect(a->code->builder, build_any(a->w, a->mask), address, build_spare(a), "");
}

static LLVMValueRef build_scalar_access(const Access *a, LLVMValueRef address, LLVMValueRef value)
{
    LLVMValueRef access = value ? build_store(a->code, value, address, a->align)
                                : build_load(a->code, a->type, address, a->align);
    LLVMSetVolatile(access, LLVMGetVolatile(a->instruction));
    LLVMSetOrdering(access, LLVMGetOrdering(a->instruction));
    return value ? NULL : access;
}

// The last active lane's, as if the work-items had run in order.
static LLVMValueRef build_last_value(const Access *a)
{
    const Code *code = a->code;
    LLVMValueRef stored = LLVMGetOperand(a->instruction, 0);
    if (shape_is_flat(shape_of(a->w->shapes, stored)))
        return scalar_of(a->w, stored, a->row);
    LLVMValueRef bits = LLVMBuildZExt(code->builder, build_mask_bits(a->w, a->mask), code->i32, "");
    LLVMValueRef zeros =
        build_direct_call(code->builder, intrinsic(code, "llvm.ctlz", TYPES(code->i32)),
                          ARGUMENTS(bits, LLVMConstNull(code->i1)));
    LLVMValueRef lane = LLVMBuildSub(code->builder, const_i32(code, 31), zeros, "");
    return build_get_lane(a->w, a->type, a->value, lane);
}

static LLVMValueRef build_masked(const Access *a, const char *name, LLVMTypeRef type,
                                 LLVMValueRef address, LLVMValueRef value, LLVMValueRef mask)
{
    const Code *code = a->code;
    LLVMValueRef function = intrinsic(code, name, TYPES(type, LLVMTypeOf(address)));
    LLVMValueRef call =
        value ? build_direct_call(code->builder, function, ARGUMENTS(value, address, mask))
              : build_direct_call(code->builder, function,
                                  ARGUMENTS(address, mask, LLVMConstNull(type)));
    LLVMSetInstrParamAlignment(call, value ? 2 : 1, a->align);
    return value ? NULL : call;
}

// What lies ahead in x is for the next groups. A processor's own prefetcher misses that where a
// group touches short pieces of many rows, and on AMD's a masked access does not train it: saxpy
// takes twice as long without this on Zen 5.
static void build_prefetch(const Access *a, LLVMValueRef address, int64_t bytes, bool is_masked)
{
    const Code *code = a->code;
    const uint32_t *size = code->options->variant.local_size;
    bool is_plain_stream = !is_masked && size[1] <= 1 && (a->value || bytes > LINE_BYTES);
    if (value_space(address) != CLC_SPACE_GLOBAL || is_plain_stream)
        return;
    int64_t distance = size[1] > 1 ? GROUPS_AHEAD * size[0] * a->bytes : FARTHEST_PREFETCH_BYTES;
    distance = MIN(MAX(distance, GROUPS_AHEAD * LINE_BYTES), FARTHEST_PREFETCH_BYTES);
    LLVMValueRef prefetch = intrinsic(code, "llvm.prefetch", TYPES(LLVMTypeOf(address)));
    LLVMValueRef to_read = const_i32(code, 0), keep = const_i32(code, 3), data = const_i32(code, 1);
    for (int64_t at = 0; at < (is_masked ? bytes : 1); at += LINE_BYTES)
        build_direct_call(code->builder, prefetch,
                          ARGUMENTS(build_offset(code, address, const_i64(code, distance + at)),
                                    to_read, keep, data));
}

// `mask` has an entry for each element, or is NULL.
static LLVMValueRef build_run_access(const Access *a, LLVMTypeRef type, LLVMValueRef address,
                                     LLVMValueRef value, LLVMValueRef mask)
{
    build_prefetch(a, address, stored_bytes(a->code, type), mask);
    if (mask)
        return build_masked(a, value ? "llvm.masked.store" : "llvm.masked.load", type, address,
                            value, mask);
    if (!value)
        return build_load(a->code, type, address, a->align);
    build_store(a->code, value, address, a->align);
    return NULL;
}

static bool is_short_stride(const Access *a, int64_t stride)
{
    int64_t element = a->bytes / a->count;
    if (stride == a->bytes || stride == -a->bytes)
        return !a->mask || a->code->simd.has_masked_memory;
    bool can_mask =
        a->code->simd.has_mask_registers || (a->code->simd.has_masked_memory && element >= 4);
    return can_mask && stride > a->bytes && stride <= LONGEST_STRIDE * a->bytes &&
           stride % element == 0;
}

static LLVMValueRef build_strided(const Access *a, LLVMValueRef address, int64_t stride)
{
    const Code *code = a->code;
    int lanes = a->w->lanes, count = a->count;
    if (stride == a->bytes)
        return build_run_access(a, wide_type(a->w, a->type), address, a->value,
                                a->mask ? build_each_repeated(code, a->mask, count) : NULL);

    int pitch = (int)((stride < 0 ? -stride : stride) * count / a->bytes), length = lanes * pitch;
    if (stride < 0)
        address = build_offset(code, address, const_i64(code, stride * (lanes - 1)));
    int *in_memory = job_array(code->job, int, lanes *count);
    int *in_value = job_array(code->job, int, length), *in_mask = job_array(code->job, int, length);
    for (int i = 0; i < length; i++) {
        int lane = stride < 0 ? lanes - 1 - i / pitch : i / pitch;
        bool is_gap = i % pitch >= count;
        in_value[i] = is_gap ? -1 : lane * count + i % pitch;
        // A load may read the gaps between active lanes, which spares most of it a mask.
        bool is_needed = !is_gap || (!a->value && !a->mask && i / pitch < lanes - 1);
        in_mask[i] = is_needed ? lane : lanes;
        if (!is_gap)
            in_memory[in_value[i]] = i;
    }
    LLVMValueRef mask = a->mask;
    LLVMTypeRef masks = wide_type(a->w, code->i1);
    if (mask || pitch > count)
        mask = build_shuffle(code, full_mask(a->w, mask), LLVMConstNull(masks), in_mask, length);
    LLVMValueRef value = a->value ? build_shuffle(code, a->value, NULL, in_value, length) : NULL;
    LLVMValueRef run =
        build_run_access(a, LLVMVectorType(lane_type(a->type), length), address, value, mask);
    return run ? build_shuffle(code, run, NULL, in_memory, lanes * count) : NULL;
}

// An address as base[index] + offset, where only the index differs between lanes.
typedef struct {
    LLVMValueRef base, index, offset;
    LLVMTypeRef element;
    LLVMValueRef gep; // in the region, with the index as its last operand
} Indexed;

static bool is_simple_gep(const Access *a, LLVMValueRef pointer, int flat_operand)
{
    return opcode_of(pointer) == LLVMGetElementPtr && LLVMGetNumOperands(pointer) == 2 &&
           shape_is_flat(shape_of(a->w->shapes, LLVMGetOperand(pointer, flat_operand)));
}

static bool find_index(const Access *a, Indexed *indexed)
{
    const Code *code = a->code;
    LLVMValueRef pointer = a->pointer;
    indexed->offset = const_i64(code, 0);
    if (is_simple_gep(a, pointer, 1) && LLVMGetGEPSourceElementType(pointer) == code->i8) {
        indexed->offset = scalar_of(a->w, LLVMGetOperand(pointer, 1), a->row);
        pointer = LLVMGetOperand(pointer, 0);
    }
    if (!is_simple_gep(a, pointer, 0))
        return false;
    indexed->base = scalar_of(a->w, LLVMGetOperand(pointer, 0), a->row);
    indexed->index = wide_of(a->w, LLVMGetOperand(pointer, 1), a->row);
    indexed->element = LLVMGetGEPSourceElementType(pointer);
    indexed->gep = pointer;
    return true;
}

// So that neighbouring indices give neighbouring addresses.
static bool cannot_wrap(const Code *code, const Indexed *indexed)
{
    return lane_type(LLVMTypeOf(indexed->index)) == code->i64 ||
           get_note(indexed->gep, NOTE_IN_RANGE, NULL);
}

// For one index, or a vector of them.
static LLVMValueRef build_indexed(const Code *code, const Indexed *indexed, LLVMValueRef index)
{
    LLVMValueRef base = build_offset(code, indexed->base, indexed->offset);
    return LLVMBuildGEP2(code->builder, indexed->element, base, &index, 1, "");
}

static LLVMValueRef build_gather(const Access *a)
{
    const Code *code = a->code;
    LLVMBuilderRef b = code->builder;
    Indexed indexed;
    LLVMValueRef addresses = find_index(a, &indexed) ? build_indexed(code, &indexed, indexed.index)
                                                     : wide_of(a->w, a->pointer, a->row);
    LLVMTypeRef type =
        a->count > 1 ? LLVMIntTypeInContext(code->context, 8 * a->bytes) : lane_type(a->type);
    type = wide_type(a->w, type);
    LLVMValueRef mask = full_mask(a->w, a->mask);
    if (a->value)
        return build_masked(a, "llvm.masked.scatter", type, addresses,
                            LLVMBuildBitCast(b, a->value, type, ""), mask);
    return LLVMBuildBitCast(b, build_masked(a, "llvm.masked.gather", type, addresses, NULL, mask),
                            wide_type(a->w, a->type), "");
}

// One access for each lane, without branches: idle lanes are sent to the spare memory.
static LLVMValueRef build_separately(const Access *a)
{
    const Code *code = a->code;
    const Widener *w = a->w;
    Indexed indexed;
    Shape shape = shape_of(w->shapes, a->pointer);
    bool is_linear = !a->mask && shape.kind == SHAPE_LINEAR;
    bool is_indexed = !a->mask && find_index(a, &indexed);
    LLVMValueRef places = is_indexed ? indexed.index
                                     : build_blend(w, a->mask, wide_of(w, a->pointer, a->row),
                                                   build_broadcast(w, build_spare(a)));
    LLVMValueRef result = LLVMGetPoison(wide_type(w, a->type));
    LLVMValueRef *pieces = job_array(code->job, LLVMValueRef, w->lanes);
    for (int i = 0; i < w->lanes; i++) {
        LLVMValueRef lane = const_i32(code, i);
        LLVMValueRef address = LLVMBuildExtractElement(code->builder, places, lane, "");
        if (is_linear)
            address = build_offset(code, scalar_of(w, a->pointer, a->row),
                                   const_i64(code, (int64_t)((uint64_t)shape.stride * i)));
        else if (is_indexed)
            address = build_indexed(code, &indexed, address);
        pieces[i] = build_scalar_access(
            a, address, a->value ? build_get_lane(w, a->type, a->value, lane) : NULL);
        if (a->value)
            list_push(code->job, &a->w->scattered,
                      LLVMGetLastInstruction(LLVMGetInsertBlock(code->builder)));
        else if (!is_vector(a->type))
            result = build_set_lane(w, result, pieces[i], lane);
    }
    if (a->value)
        return NULL;
    return is_vector(a->type) ? build_concatenation(code, pieces, w->lanes) : result;
}

static LLVMValueRef build_scattered(const Access *a)
{
    bool fits_gather = a->code->simd.has_gathers && (a->bytes == 4 || a->bytes == 8);
    return fits_gather ? build_gather(a) : build_separately(a);
}

// Gives whether the active lanes' addresses form a run from lane 0's, and that address.
static LLVMValueRef build_run_check(const Access *a, int64_t stride, LLVMValueRef *first)
{
    const Code *code = a->code;
    LLVMBuilderRef b = code->builder;
    Indexed indexed;
    bool is_indexed = find_index(a, &indexed) && allocated_bytes(code, indexed.element) &&
                      stride % allocated_bytes(code, indexed.element) == 0;
    is_indexed = is_indexed && cannot_wrap(code, &indexed);
    LLVMValueRef places = is_indexed ? indexed.index : wide_of(a->w, a->pointer, a->row);
    places = LLVMBuildFreeze(b, places, "");
    *first = LLVMBuildExtractElement(b, places, const_i32(code, 0), "");
    LLVMValueRef run = build_run(
        a->w, *first, is_indexed ? stride / allocated_bytes(code, indexed.element) : stride);
    if (is_indexed)
        *first = build_indexed(code, &indexed, *first);
    LLVMValueRef strays = LLVMBuildICmp(b, LLVMIntNE, places, run, "");
    return LLVMBuildNot(b, build_any(a->w, build_masked_condition(a->w, a->mask, strays)), "");
}

static LLVMValueRef build_checked(const Access *a, int64_t stride)
{
    const Code *code = a->code;
    LLVMValueRef first, results[2];
    LLVMBasicBlockRef ways[2] = {new_block(code), new_block(code)}, after = new_block(code);
    LLVMBuildCondBr(code->builder, build_run_check(a, stride, &first), ways[0], ways[1]);
    place_at_end(code, ways[0]);
    results[0] =
        stride ? build_strided(a, first, stride)
               : build_broadcast(a->w, build_scalar_access(a, build_safe_address(a, first), NULL));
    LLVMBuildBr(code->builder, after);
    place_at_end(code, ways[1]);
    results[1] = build_scattered(a);
    LLVMBuildBr(code->builder, after);
    place_at_end(code, after);
    if (a->value)
        return NULL;
    LLVMValueRef phi = LLVMBuildPhi(code->builder, LLVMTypeOf(results[0]), "");
    LLVMAddIncoming(phi, results, ways, 2);
    return phi;
}

// For an index of the form run ^ flat, plus anything flat, returns the flat operand of the XOR.
static LLVMValueRef find_butterfly(const Shapes *shapes, LLVMValueRef index)
{
    LLVMOpcode opcode = opcode_of(index);
    for (int i = 0; i < 2 && (opcode == LLVMAdd || opcode == LLVMXor); i++) {
        LLVMValueRef flat = LLVMGetOperand(index, i), other = LLVMGetOperand(index, !i);
        if (!shape_is_flat(shape_of(shapes, flat)))
            continue;
        if (opcode == LLVMAdd)
            return find_butterfly(shapes, other);
        Shape run = shape_of(shapes, other);
        bool is_aligned = run.zeros >= __builtin_ctz(shapes->tile.lanes);
        return run.kind == SHAPE_LINEAR && run.stride == 1 && is_aligned ? flat : NULL;
    }
    return NULL;
}

// Sorting networks and transforms pair work-item i with i ^ k. Those form a run, in which lane i
// has element i ^ k, and that exchange is its own inverse.
static LLVMValueRef build_butterfly(const Access *a, const Indexed *indexed, LLVMValueRef distance)
{
    const Code *code = a->code;
    const Widener *w = a->w;
    LLVMBuilderRef b = code->builder;
    LLVMValueRef low = LLVMBuildIntCast2(b, scalar_of(w, distance, a->row), code->i32, false, "");
    low = LLVMBuildAnd(b, low, const_i32(code, w->lanes - 1), "");
    LLVMValueRef partners =
        LLVMBuildXor(b, build_run(w, const_i32(code, 0), 1), build_broadcast(w, low), "");
    LLVMValueRef first = LLVMBuildExtractElement(b, indexed->index, const_i32(code, 0), "");
    first = LLVMBuildSub(b, first, LLVMBuildZExtOrBitCast(b, low, LLVMTypeOf(first), ""), "");

    Access run = *a;
    run.align = 1;
    if (a->mask) {
        LLVMValueRef numbers = LLVMBuildSExt(b, a->mask, LLVMTypeOf(partners), "");
        run.mask = LLVMBuildIsNotNull(b, build_permutation(w, numbers, partners), "");
    }
    run.value = a->value ? build_permutation(w, a->value, partners) : NULL;
    LLVMValueRef loaded = build_strided(&run, build_indexed(code, indexed, first), a->bytes);
    return loaded ? build_permutation(w, loaded, partners) : NULL;
}

LLVMValueRef widen_access(Widener *w, LLVMValueRef access, int row, LLVMValueRef mask)
{
    const Code *code = w->code;
    LLVMTypeRef type = accessed_type(access);
    Access a = {.w = w,
                .code = code,
                .instruction = access,
                .pointer = LLVMGetOperand(access, address_operand(access)),
                .row = row,
                .mask = mask,
                .type = type,
                .count = lanes_of(type),
                .bytes = stored_bytes(code, type),
                .align = LLVMGetAlignment(access)};
    bool is_store = opcode_of(access) == LLVMStore;
    if (is_store)
        a.value = wide_of(w, LLVMGetOperand(access, 0), row);
    Shape shape = shape_of(w->shapes, a.pointer);
    bool is_linear = shape.kind == SHAPE_LINEAR;

    if (is_store ? shape_is_flat(shape) : shape_of(w->shapes, access).kind == SHAPE_LINEAR) {
        // A block that touches memory runs only with some lane, but one of its rows may have none.
        LLVMValueRef address = scalar_of(w, a.pointer, row);
        if (w->rows > 1 && (is_store || shape.by_row))
            address = build_safe_address(&a, address);
        return build_scalar_access(&a, address, is_store ? build_last_value(&a) : NULL);
    }
    // Another group may be writing what a volatile load reads, and a masked one cannot say so.
    bool is_polled =
        !is_store && LLVMGetVolatile(access) && value_space(a.pointer) != CLC_SPACE_LOCAL;
    if (!is_packed(code, type) || a.bytes > SPARE_BYTES || is_polled ||
        LLVMGetOrdering(access) != LLVMAtomicOrderingNotAtomic)
        return widen_lane_by_lane(w, access, row, mask);
    Indexed indexed;
    if (!is_linear && !is_vector(type) && can_permute(w, a.bytes) && find_index(&a, &indexed) &&
        allocated_bytes(code, indexed.element) == a.bytes && cannot_wrap(code, &indexed)) {
        LLVMValueRef distance = find_butterfly(w->shapes, LLVMGetOperand(indexed.gep, 1));
        if (distance)
            return build_butterfly(&a, &indexed, distance);
    }
    if (shape.kind == SHAPE_VARYING)
        return build_scattered(&a);
    // Lane 0's alignment is not promised when it is idle.
    a.align = mask || shape.stride < 0 ? 1 : a.align;
    if (is_linear && is_short_stride(&a, shape.stride))
        return build_strided(&a, scalar_of(w, a.pointer, row), shape.stride);
    if (!is_linear && (shape.stride ? is_short_stride(&a, shape.stride) : !is_store))
        return build_checked(&a, shape.stride);
    return build_scattered(&a);
}

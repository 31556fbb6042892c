// Gives the primitives of cpu/groups.h their meaning on a GPU, with all that the variant knows.

#include <sys/param.h>

#include "clc/passes.h"
#include "clprogram/variants.h"

enum { WARP_LANES = 32, MAX_GROUP_ITEMS = 1024 };

static LLVMValueRef word(const Unit *unit, uint64_t value)
{
    return LLVMConstInt(unit->i32, value, false);
}

static LLVMValueRef widen(const Unit *unit, LLVMValueRef value)
{
    return LLVMBuildZExt(unit->builder, value, unit->i64, "");
}

// A special register, whose value is from `least` to below `end`.
static LLVMValueRef read_register(Unit *unit, const char *name, int d, uint64_t least, uint64_t end)
{
    if (end == least + 1)
        return word(unit, least);
    const char *intrinsic = job_format(unit->job, "llvm.nvvm.read.ptx.sreg.%s.%c", name, "xyz"[d]);
    LLVMValueRef value = build_named_call(unit->builder, intrinsic, unit->i32, NULL, 0);
    instruction_set_metadata(value, "range", (LLVMValueRef[]){word(unit, least), word(unit, end)},
                             2);
    return value;
}

static LLVMValueRef read_launch(Unit *unit, size_t array, int d)
{
    LLVMValueRef launch = build_named_call(unit->builder, "__sx_launch", unit->pointer, NULL, 0);
    return build_fixed_load(unit->builder, unit->i64, launch, array + sizeof(uint64_t) * (size_t)d);
}

static bool knows(const Unit *unit, uint32_t fact)
{
    return unit->variant->facts & fact;
}

// In one grid.
static uint64_t max_groups(const Unit *unit, int d)
{
    uint32_t size = unit->variant->local_size[d];
    uint64_t most = knows(unit, CLC_SMALL_RANGE) && size ? INT32_MAX / size : INT32_MAX;
    return most < clc_max_grid(d) ? most : clc_max_grid(d);
}

static LLVMValueRef local_id(Unit *unit, int d)
{
    uint32_t size = unit->variant->local_size[d];
    return widen(unit, read_register(unit, "tid", d, 0, size ? size : MAX_GROUP_ITEMS));
}

static LLVMValueRef local_size(Unit *unit, int d)
{
    uint32_t size = unit->variant->local_size[d];
    return widen(unit,
                 size ? word(unit, size) : read_register(unit, "ntid", d, 1, MAX_GROUP_ITEMS + 1));
}

static LLVMValueRef group_id(Unit *unit, int d)
{
    LLVMValueRef id = widen(unit, read_register(unit, "ctaid", d, 0, max_groups(unit, d)));
    if (knows(unit, CLC_ONE_GRID))
        return id;
    return LLVMBuildNUWAdd(unit->builder, id,
                           read_launch(unit, offsetof(ClcLaunch, first_group), d), "");
}

static LLVMValueRef group_count(Unit *unit, int d)
{
    if (knows(unit, CLC_ONE_GRID))
        return widen(unit, read_register(unit, "nctaid", d, 1, max_groups(unit, d) + 1));
    return read_launch(unit, offsetof(ClcLaunch, group_count), d);
}

static LLVMValueRef global_offset(Unit *unit, int d)
{
    return knows(unit, CLC_ZERO_OFFSET) ? LLVMConstNull(unit->i64)
                                        : read_launch(unit, offsetof(ClcLaunch, global_offset), d);
}

static LLVMValueRef never_wraps(const Unit *unit, LLVMValueRef value)
{
    if (LLVMIsABinaryOperator(value)) {
        LLVMSetNUW(value, true);
        LLVMSetNSW(value, knows(unit, CLC_SMALL_RANGE));
    }
    return value;
}

// A GPU has no 64-bit integer unit, so this is done in 32 bits where it fits.
static LLVMValueRef global_id(Unit *unit, int d)
{
    LLVMBuilderRef builder = unit->builder;
    LLVMValueRef terms[] = {group_id(unit, d), local_size(unit, d), local_id(unit, d),
                            global_offset(unit, d)};
    for (size_t i = 0; knows(unit, CLC_SMALL_RANGE) && i < COUNT_OF(terms); i++)
        terms[i] = LLVMBuildTrunc(builder, terms[i], unit->i32, "");
    LLVMValueRef id = never_wraps(unit, LLVMBuildMul(builder, terms[0], terms[1], ""));
    id = never_wraps(unit, LLVMBuildAdd(builder, id, terms[2], ""));
    id = never_wraps(unit, LLVMBuildAdd(builder, id, terms[3], ""));
    return LLVMBuildZExtOrBitCast(builder, id, unit->i64, "");
}

static LLVMValueRef parameter(const Unit *unit, unsigned index)
{
    LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(unit->builder));
    return LLVMBuildIntCast2(unit->builder, LLVMGetParam(function, index), unit->i32, false, "");
}

static LLVMValueRef local_memory(Unit *unit)
{
    LLVMValueRef memory = LLVMAddGlobalInAddressSpace(unit->module, LLVMArrayType2(unit->i8, 0),
                                                      "__local_memory", CLC_SPACE_LOCAL);
    LLVMSetAlignment(memory, MAX(unit->local_align, CLC_ALIGN_BYTES));
    return memory;
}

static LLVMValueRef barrier(Unit *unit)
{
    return build_named_call(unit->builder, "llvm.nvvm.barrier.cta.sync.aligned.all",
                            LLVMVoidTypeInContext(unit->context), (LLVMValueRef[]){word(unit, 0)},
                            1);
}

static LLVMValueRef sub_group_width(Unit *unit)
{
    return word(unit, WARP_LANES);
}

static LLVMValueRef sub_group_lane(Unit *unit)
{
    return build_named_call(unit->builder, "llvm.nvvm.read.ptx.sreg.laneid", unit->i32, NULL, 0);
}

// Lanes that have ended, or that a partial warp lacks, are not waited for.
static LLVMValueRef whole_warp(const Unit *unit)
{
    return LLVMConstAllOnes(unit->i32);
}

static LLVMValueRef active_lanes(Unit *unit)
{
    return build_named_call(unit->builder, "llvm.nvvm.activemask", unit->i32, NULL, 0);
}

static LLVMValueRef sub_group_shuffle(Unit *unit)
{
    bool is_free = unit->program.flags & CLC_FREE_SHUFFLES;
    LLVMValueRef arguments[] = {is_free ? active_lanes(unit) : whole_warp(unit), parameter(unit, 0),
                                parameter(unit, 1), word(unit, WARP_LANES - 1)};
    return build_named_call(unit->builder, "llvm.nvvm.shfl.sync.idx.i32", unit->i32, arguments,
                            COUNT_OF(arguments));
}

static LLVMValueRef sub_group_ballot(Unit *unit)
{
    LLVMValueRef arguments[] = {active_lanes(unit),
                                LLVMBuildIsNotNull(unit->builder, parameter(unit, 0), "")};
    return build_named_call(unit->builder, "llvm.nvvm.vote.ballot.sync", unit->i32, arguments,
                            COUNT_OF(arguments));
}

static LLVMValueRef sub_group_barrier(Unit *unit)
{
    return build_named_call(unit->builder, "llvm.nvvm.bar.warp.sync",
                            LLVMVoidTypeInContext(unit->context),
                            (LLVMValueRef[]){whole_warp(unit)}, 1);
}

typedef struct {
    const char *name;
    LLVMValueRef (*build)(Unit *unit);
    // Or, for those that take a dimension:
    LLVMValueRef (*build_in)(Unit *unit, int d);
    unsigned past_last;
} Primitive;

static const Primitive primitives[] = {
    {"__sx_local_id", .build_in = local_id},
    {"__sx_group_id", .build_in = group_id},
    {"__sx_global_id", .build_in = global_id},
    {"__sx_global_offset", .build_in = global_offset},
    {"__sx_local_size", .build_in = local_size, .past_last = 1},
    {"__sx_group_count", .build_in = group_count, .past_last = 1},
    {"__sx_local_memory", .build = local_memory},
    {"__sx_barrier", .build = barrier},
    {"__sx_sub_group_width", .build = sub_group_width},
    {"__sx_sub_group_lane", .build = sub_group_lane},
    {"__sx_sub_group_shuffle", .build = sub_group_shuffle},
    {"__sx_sub_group_ballot", .build = sub_group_ballot},
    {"__sx_sub_group_barrier", .build = sub_group_barrier},
};

static LLVMValueRef choose_dimension(Unit *unit, const Primitive *primitive)
{
    LLVMValueRef value = LLVMConstInt(unit->i64, primitive->past_last, false);
    for (int d = 0; d < 3; d++) {
        LLVMValueRef is_asked = LLVMBuildICmp(unit->builder, LLVMIntEQ, parameter(unit, 0),
                                              word(unit, (unsigned)d), "");
        value = LLVMBuildSelect(unit->builder, is_asked, primitive->build_in(unit, d), value, "");
    }
    return value;
}

static void define(Unit *unit, const Primitive *primitive, LLVMValueRef function)
{
    LLVMBuilderRef builder = unit->builder;
    function_begin_body(builder, function);
    LLVMValueRef value =
        primitive->build ? primitive->build(unit) : choose_dimension(unit, primitive);
    LLVMTypeRef type = LLVMGetReturnType(LLVMGlobalGetValueType(function));
    if (LLVMGetTypeKind(type) == LLVMVoidTypeKind)
        LLVMBuildRetVoid(builder);
    else if (LLVMGetTypeKind(type) == LLVMPointerTypeKind)
        LLVMBuildRet(builder, LLVMBuildPointerCast(builder, value, type, ""));
    else
        LLVMBuildRet(builder, LLVMBuildIntCast2(builder, value, type, false, ""));
}

void lower_ptx_primitives(Unit *unit)
{
    for (const Primitive *it = primitives; it < primitives + COUNT_OF(primitives); it++) {
        LLVMValueRef function = LLVMGetNamedFunction(unit->module, it->name);
        if (function)
            define(unit, it, function);
    }
    unit_run_llvm(unit, "always-inline,globaldce");

    // Every function that may ask for it has been inlined into the entry.
    LLVMValueRef launch = LLVMGetLastParam(unit->entry);
    Values asks = value_users(unit->job, LLVMGetNamedFunction(unit->module, "__sx_launch"));
    list_each (ask, &asks) {
        build_before(unit->builder, *ask);
        instruction_replace(*ask,
                            LLVMBuildPointerCast(unit->builder, launch, LLVMTypeOf(*ask), ""));
    }
}

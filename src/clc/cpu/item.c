// Gathers a kernel into one function, and gives the work-item primitives their meaning.

#include "clc/cpu/item.h"

#include <llvm-c/DebugInfo.h>

#include "base/diag.h"

enum {
    // Inlining can multiply a program's size. A function of more instructions than this stays a
    // call, unless it needs a primitive.
    LARGEST_INLINED = 50000,
    // With fewer work-items than this in x, vectors are filled from y and z too.
    NARROWEST_ROW = 4,
};

typedef struct {
    int64_t size; // once its callees are inlined
    bool uses_primitives, stays_call;
} Callee;

static bool is_primitive(LLVMValueRef call)
{
    return is_call_to(call, FRAME_ADDRESS) || (strncmp(callee_of(call), "__sx_", 5) == 0 &&
                                               LLVMIsDeclaration(LLVMGetCalledValue(call)));
}

static void survey(const Code *code, Map *callees, LLVMValueRef function, Values *work)
{
    Callee own = {0};
    int waiting = work->count;
    each_block (block, function) {
        each_in_block (instruction, block) {
            own.size++;
            if (opcode_of(instruction) != LLVMCall)
                continue;
            LLVMRemoveCallSiteEnumAttribute(instruction, LLVMAttributeFunctionIndex,
                                            attribute_kind("noinline"));
            own.uses_primitives |= is_primitive(instruction);
            LLVMValueRef target = LLVMIsAFunction(LLVMGetCalledValue(instruction));
            if (!target || LLVMIsDeclaration(target))
                continue;
            const Callee *callee = map_get(callees, target);
            if (!callee)
                list_push(code->job, work, target);
            else if (!callee->stays_call)
                own.size += callee->size;
            own.uses_primitives |= callee && callee->uses_primitives;
        }
    }
    // Only a rare path is left as a call by choice, since a call runs one lane at a time.
    own.stays_call = !own.uses_primitives && (own.size > LARGEST_INLINED ||
                                              attribute_get(function, WHOLE_FUNCTION, "cold"));
    map_put(code->job, callees, function, job_copy(code->job, &own, sizeof own));
    if (work->count > waiting)
        return;
    work->count--;
    attribute_remove(function, WHOLE_FUNCTION, "optnone");
    attribute_remove(function, WHOLE_FUNCTION, own.stays_call ? "alwaysinline" : "noinline");
    attribute_add(function, WHOLE_FUNCTION, own.stays_call ? "noinline" : "alwaysinline", 0);
}

static void choose_inlining(const Code *code, LLVMValueRef kernel)
{
    Map callees = {0};
    Values work = {0};
    list_push(code->job, &work, kernel);
    while (work.count)
        survey(code, &callees, list_last(&work), &work);

    // Either would make the back end split the vectors that are made here.
    static const char *const limits[] = {"min-legal-vector-width", "prefer-vector-width"};
    each_function (function, code->module) {
        for (size_t i = 0; i < COUNT_OF(limits); i++)
            LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, limits[i],
                                             strlen(limits[i]));
        if (!LLVMIsDeclaration(function))
            LLVMSetLinkage(function, LLVMInternalLinkage);
    }
}

void describe_launch_parameters(LLVMValueRef function)
{
    for (int at = PARAM_BLOCK; at <= PARAM_LAUNCH; at++) {
        attribute_add(function, at, "noalias", 0);
        attribute_add(function, at, "nofree", 0);
        attribute_add(function, at, "dereferenceable", READABLE_BYTES);
        attribute_add(function, at, "align", 8);
    }
}

static LLVMValueRef wrap_kernel(const Code *code, LLVMValueRef kernel)
{
    LLVMTypeRef types[PARAM_COUNT];
    for (int i = 0; i < PARAM_COUNT; i++) {
        bool is_pointer = i < PARAM_GROUP || i == PARAM_FRAME;
        types[i] = is_pointer ? code->pointer : i < PARAM_FRAME ? code->i64 : code->i32;
    }
    LLVMTypeRef type = LLVMFunctionType(code->nothing, types, PARAM_COUNT, false);
    LLVMValueRef function = new_function(code, "item", type, kernel);
    LLVMSetLinkage(function, LLVMExternalLinkage);
    describe_launch_parameters(function);
    LLVMValueRef arguments[PARAM_LOCAL + 1];
    for (int i = 0; i <= PARAM_LOCAL; i++)
        arguments[i] = LLVMBuildPointerCast(code->builder, LLVMGetParam(function, i),
                                            LLVMTypeOf(LLVMGetParam(kernel, i)), "");
    LLVMValueRef call = build_direct_call(code->builder, kernel, arguments, COUNT_OF(arguments));
    LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(kernel));
    LLVMBuildRetVoid(code->builder);
    return function;
}

LLVMValueRef build_launch_field(const Code *code, LLVMValueRef launch, LLVMTypeRef type,
                                size_t offset, int dimension)
{
    int64_t bytes = stored_bytes(code, type);
    LLVMValueRef at = const_i64(code, (int64_t)offset + dimension * bytes);
    return build_load(code, type, build_offset(code, launch, at), bytes);
}

static LLVMValueRef build_local_size(const Code *code, LLVMValueRef launch, int dimension)
{
    uint32_t known = code->options->variant.local_size[dimension];
    return known ? const_i32(code, known)
                 : build_launch_field(code, launch, code->i32, offsetof(ClcLaunch, local_size),
                                      dimension);
}

LLVMValueRef item_build_extent(const Item *item, LLVMValueRef launch, int dimension)
{
    const Code *code = item->code;
    if (item->extent[dimension])
        return const_i32(code, item->extent[dimension]);
    LLVMValueRef extent = build_local_size(code, launch, dimension);
    for (int i = 1; item->is_flat && i < 3; i++)
        extent = LLVMBuildNSWMul(code->builder, extent, build_local_size(code, launch, i), "");
    return extent;
}

static void choose_sweep(Item *item)
{
    const Code *code = item->code;
    const uint32_t *size = code->options->variant.local_size;
    LLVMValueRef barrier = LLVMGetNamedFunction(code->module, BARRIER);
    item->has_barriers = barrier && LLVMGetFirstUse(barrier);
    item->has_sub_groups = uses_sub_groups(code->module);
    item->lanes = code->simd.bytes / 4;
    // Rows are padded to whole vectors, so rows of unknown length would leave the frame unbounded.
    if (!size[0])
        item->is_flat = item->has_sub_groups || item->has_barriers;
    else
        item->is_flat = item->has_sub_groups ? size[0] % item->lanes : size[0] < NARROWEST_ROW;

    memcpy(item->extent, size, sizeof item->extent);
    if (item->is_flat) {
        item->extent[0] = size[0] * size[1] * size[2];
        item->extent[1] = item->extent[2] = 1;
    }
    if (item->has_sub_groups)
        return;
    while (item->extent[0] && (uint32_t)item->lanes / 2 >= item->extent[0])
        item->lanes /= 2;
    if (code->options->is_scalar || code->options->is_unoptimised)
        item->lanes = 1;
}

typedef enum { LOCAL_ID, GROUP_ID, GLOBAL_ID, LOCAL_SIZE, GROUP_COUNT, OFFSET, QUERY_COUNT } Query;

static const char *const query_names[QUERY_COUNT] = {
    "__sx_local_id",   "__sx_group_id",    "__sx_global_id",
    "__sx_local_size", "__sx_group_count", "__sx_global_offset",
};

// As i64, for the three dimensions and for any past them.
typedef struct {
    LLVMValueRef of[QUERY_COUNT][4];
} Answers;

static void limit_parameter(const Item *item, int parameter, uint64_t end)
{
    const Code *code = item->code;
    uint64_t zero = 0;
    unsigned bits = LLVMGetIntTypeWidth(LLVMTypeOf(LLVMGetParam(item->function, parameter)));
    LLVMAddAttributeAtIndex(item->function, parameter + 1,
                            LLVMCreateConstantRangeAttribute(code->context, attribute_kind("range"),
                                                             bits, &zero, &end));
}

// Ids are computed in 32 bits where they fit, since that doubles the lanes in a register.
static void answer_dimension(const Item *item, int d, LLVMValueRef id, LLVMValueRef size,
                             Answers *answers)
{
    const Code *code = item->code;
    LLVMBuilderRef b = code->builder;
    uint32_t facts = code->options->variant.facts;
    LLVMValueRef launch = LLVMGetParam(item->function, PARAM_LAUNCH);
    LLVMValueRef of[QUERY_COUNT] = {
        [LOCAL_ID] = id,
        [LOCAL_SIZE] = size,
        [GROUP_ID] = LLVMGetParam(item->function, PARAM_GROUP + d),
        [GROUP_COUNT] =
            build_launch_field(code, launch, code->i64, offsetof(ClcLaunch, group_count), d),
        [OFFSET] = facts & CLC_ZERO_OFFSET
                       ? const_i64(code, 0)
                       : build_launch_field(code, launch, code->i64,
                                            offsetof(ClcLaunch, global_offset), d),
    };
    bool is_small = facts & CLC_SMALL_RANGE;
    for (Query q = 0; q < QUERY_COUNT; q++)
        if (of[q])
            of[q] = LLVMBuildIntCast2(b, of[q], is_small ? code->i32 : code->i64, false, "");
    LLVMValueRef first = LLVMBuildNUWMul(b, of[GROUP_ID], of[LOCAL_SIZE], "");
    LLVMValueRef start = LLVMBuildNUWAdd(b, first, of[OFFSET], "");
    of[GLOBAL_ID] = LLVMBuildNUWAdd(b, start, of[LOCAL_ID], "");
    if (is_small) {
        limit_parameter(item, PARAM_GROUP + d, 1U << 31);
        LLVMSetNSW(first, true);
        LLVMSetNSW(start, true);
        LLVMSetNSW(of[GLOBAL_ID], true);
    }
    for (Query q = 0; q < QUERY_COUNT; q++) {
        answers->of[q][d] = LLVMBuildIntCast2(b, of[q], code->i64, false, "");
        answers->of[q][3] = const_i64(code, q == LOCAL_SIZE || q == GROUP_COUNT);
    }
}

static Answers build_answers(const Item *item)
{
    const Code *code = item->code;
    LLVMBuilderRef b = code->builder;
    place_before(code, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(item->function)));
    Answers answers;
    LLVMValueRef rest = LLVMGetParam(item->function, PARAM_PLACE);
    for (int d = 0; d < 3; d++) {
        limit_parameter(item, PARAM_PLACE + d, item->extent[d] ? item->extent[d] : 1U << 24);
        LLVMValueRef size = build_local_size(code, LLVMGetParam(item->function, PARAM_LAUNCH), d);
        LLVMValueRef place = LLVMGetParam(item->function, PARAM_PLACE + d), id = place;
        if (item->is_flat) {
            bool is_last = d == 2 || (d == 0 && item->extent[0] &&
                                      item->extent[0] == code->options->variant.local_size[0]);
            id = is_last ? rest : LLVMBuildURem(b, rest, size, "");
            rest = is_last ? const_i32(code, 0) : LLVMBuildUDiv(b, rest, size, "");
        }
        answer_dimension(item, d, id, size, &answers);
    }
    return answers;
}

static LLVMValueRef build_choice(const Code *code, LLVMValueRef dimension,
                                 const LLVMValueRef choices[4])
{
    int64_t known;
    if (match_integer(dimension, &known))
        return choices[known >= 0 && known < 3 ? known : 3];
    LLVMValueRef chosen = choices[3];
    for (int d = 0; d < 3; d++) {
        LLVMValueRef is_it = LLVMBuildICmp(code->builder, LLVMIntEQ, dimension,
                                           integer_constant(LLVMTypeOf(dimension), d), "");
        chosen = LLVMBuildSelect(code->builder, is_it, choices[d], chosen, "");
    }
    return chosen;
}

// NULL for a primitive that is lowered later.
static LLVMValueRef build_answer(const Item *item, const Answers *answers, LLVMValueRef call)
{
    const Code *code = item->code;

    for (Query q = 0; q < QUERY_COUNT; q++)
        if (is_call_to(call, query_names[q]))
            return build_choice(code, LLVMGetOperand(call, 0), answers->of[q]);
    if (is_call_to(call, "__sx_launch"))
        return LLVMGetParam(item->function, PARAM_LAUNCH);
    if (is_call_to(call, "__sx_local_memory"))
        return LLVMGetParam(item->function, PARAM_LOCAL);
    if (is_call_to(call, FRAME_ADDRESS))
        return build_load(code, code->pointer,
                          build_offset(code, LLVMGetParam(item->function, PARAM_CELLS),
                                       const_i64(code, STACK_TOP_CELL)),
                          CELL_ALIGN);
    if (is_call_to(call, "__sx_sub_group_width"))
        return const_i32(code, item->lanes);
    if (is_call_to(call, "__sx_sub_group_lane"))
        return LLVMGetParam(item->function, PARAM_LANE);
    return NULL;
}

static void lower_primitives(const Item *item)
{
    const Code *code = item->code;
    Values instructions = instructions_of(code->job, item->function);
    Answers answers = build_answers(item);
    limit_parameter(item, PARAM_LANE, code->simd.bytes / 4);
    list_each (it, &instructions) {
        if (!is_primitive(*it))
            continue;
        place_before(code, *it);
        LLVMValueRef answer = build_answer(item, &answers, *it);
        LLVMTypeRef type = LLVMTypeOf(*it);
        if (!answer) {
            // `restrict` speaks of one work-item, but at a barrier the others write too.
            forget_aliasing(code, *it);
        } else if (LLVMGetTypeKind(type) == LLVMPointerTypeKind) {
            instruction_replace(*it, LLVMBuildPointerCast(code->builder, answer, type, ""));
        } else {
            instruction_replace(*it, LLVMBuildIntCast2(code->builder, answer, type, false, ""));
        }
    }
}

static void refuse_recursion(const Item *item)
{
    each_function (function, item->code->module) {
        if (function == item->function)
            continue;
        Values instructions = instructions_of(item->code->job, function);
        list_each (it, &instructions)
            if (is_primitive(*it))
                diag_fail(item->code->job, NO_LOC, "recursion",
                          "kernel '%s' calls a function that calls itself, which OpenCL C forbids",
                          item->code->options->kernel_name);
    }
}

Item *item_new(const Code *code, LLVMValueRef kernel)
{
    Item *item = job_make(code->job, Item, .code = code, .frame_align = 1);
    LLVMStripModuleDebugInfo(code->module);
    LLVMSetValueName2(kernel, "", 0);

    choose_inlining(code, kernel);
    item->function = wrap_kernel(code, kernel);
    run_passes(code, NULL,
               "globaldce,function(sroa,early-cse,simplifycfg),always-inline,globaldce");
    refuse_recursion(item);
    choose_sweep(item);
    lower_primitives(item);
    return item;
}

int64_t item_reserve_frame(Item *item, int64_t bytes, unsigned align)
{
    // A block starts at a multiple of lanes * frame_align.
    int64_t start = (item->frame_bytes + align - 1) / align * align;
    item->frame_bytes = start + bytes;
    item->frame_align = align > item->frame_align ? align : item->frame_align;
    return start * item->lanes;
}

void item_remark(const Item *item, const char *reason)
{
    Job *job = item->code->job;
    const char *remark =
        job_format(job, "remark: kernel '%s' is not vectorised throughout: %s [scalar-code]\n",
                   item->code->options->kernel_name, reason);
    if (!strstr(job_messages(job), remark))
        job_add_message(job, remark);
}

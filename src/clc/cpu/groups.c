// The phases, and the function that runs a range of groups by calling their regions' sweeps.

#include <sys/param.h>

#include "clc/cpu/sweep.h"

enum {
    // More sweeps than this stay functions, since LLVM's time grows faster than a function's size.
    MOST_INLINED_SWEEPS = 24,
    LONGEST_BLOCK = 500,
    SPILL_BYTES_PER_INSTRUCTION = 32,
};

typedef struct {
    const Item *item;
    const Code *code;
    Regions regions;
    Sweep *sweeps;
    LLVMValueRef arguments[SWEEP_PARAM_COUNT];
} Runner;

static void report(const Code *code, const char *phase)
{
    if (code->options->on_phase)
        code->options->on_phase(code->options->observer, phase, code->module);
}

static LLVMValueRef build_stack_memory(const Code *code, LLVMValueRef bytes, unsigned align)
{
    int64_t count;
    LLVMValueRef memory = match_integer(bytes, &count)
                              ? LLVMBuildAlloca(code->builder, LLVMArrayType2(code->i8, count), "")
                              : LLVMBuildArrayAlloca(code->builder, code->i8, bytes, "");
    LLVMSetAlignment(memory, align);
    return memory;
}

static int most_rows(const Runner *r)
{
    int rows = 1;
    for (int i = 0; i < r->regions.count; i++)
        rows = MAX(rows, r->sweeps[i].rows);
    return rows;
}

static void build_memory(Runner *r, LLVMValueRef function)
{
    const Code *code = r->code;
    const Item *item = r->item;
    LLVMBuilderRef b = code->builder;
    for (int i = PARAM_BLOCK; i <= PARAM_LAUNCH; i++) {
        LLVMValueRef at = build_offset(code, LLVMGetParam(function, 0), const_i64(code, 8 * i));
        r->arguments[i] = build_load(code, code->pointer, at, 8);
        set_note(code, r->arguments[i], "dereferenceable", READABLE_BYTES);
        set_note(code, r->arguments[i], "align", 8);
    }
    LLVMValueRef launch = r->arguments[PARAM_LAUNCH];
    r->arguments[PARAM_CELLS] =
        build_stack_memory(code, const_i64(code, r->regions.cell_bytes), CELL_ALIGN);

    LLVMValueRef top = build_direct_call(b, intrinsic(code, FRAME_ADDRESS, TYPES(code->pointer)),
                                         ARGUMENTS(const_i32(code, 0)));
    build_store(code, top,
                build_offset(code, r->arguments[PARAM_CELLS], const_i64(code, STACK_TOP_CELL)),
                CELL_ALIGN);

    LLVMValueRef blocks = const_i32(code, most_rows(r));
    if (item->has_barriers) {
        blocks = build_blocks_in_row(item, launch);
        for (int d = 1; d < 3; d++)
            blocks = LLVMBuildMul(b, blocks, item_build_extent(item, launch, d), "");
    }
    LLVMValueRef frame_bytes = LLVMBuildMul(b, LLVMBuildZExt(b, blocks, code->i64, ""),
                                            const_i64(code, frame_block_bytes(item)), "");
    r->arguments[PARAM_FRAME] =
        build_stack_memory(code, frame_bytes, MAX(item->frame_align, CLC_ALIGN_BYTES));
    r->arguments[PARAM_LOCAL] = build_stack_memory(
        code, build_launch_field(code, launch, code->i64, offsetof(ClcLaunch, local_bytes), 0),
        code->options->local_align);
}

static void commit_cells(const Runner *r, const Region *region)
{
    const Code *code = r->code;
    list_each (it, &region->written_cells) {
        LLVMValueRef cell =
            build_offset(code, r->arguments[PARAM_CELLS], const_i64(code, (*it)->offset));
        LLVMValueRef bytes = const_i64(code, (*it)->bytes);
        LLVMBuildMemCpy(code->builder, cell, CELL_ALIGN, build_offset(code, cell, bytes),
                        CELL_ALIGN, bytes);
    }
}

static LLVMValueRef build_choice(const Runner *r, LLVMBasicBlockRef end)
{
    LLVMValueRef next = build_load(r->code, r->code->i32, r->arguments[PARAM_CELLS], 4);
    return LLVMBuildSwitch(r->code->builder, next, end, 2);
}

// Leaves the builder where the group has ended.
static void build_group(Runner *r)
{
    const Code *code = r->code;
    LLVMBuilderRef b = code->builder;
    int count = r->regions.count;
    LLVMBasicBlockRef *starts = job_array(code->job, LLVMBasicBlockRef, count + 1) - REGION_END;
    for (int i = 0; i < count; i++)
        starts[i] = new_block(code);
    starts[REGION_END] = new_block(code);
    LLVMBuildBr(b, starts[0]);
    LLVMBasicBlockRef to_any = r->regions.may_part ? new_block(code) : NULL;
    if (to_any) {
        place_at_end(code, to_any);
        LLVMValueRef choice = build_choice(r, starts[REGION_END]);
        for (int i = 1; i < count; i++)
            LLVMAddCase(choice, const_i32(code, i), starts[i]);
    }

    for (int i = 0; i < count; i++) {
        const Region *region = &r->regions.items[i];
        LLVMValueRef sweep = r->sweeps[i].function, cells = r->arguments[PARAM_CELLS];
        attribute_add(sweep, WHOLE_FUNCTION,
                      count <= MOST_INLINED_SWEEPS ? "alwaysinline" : "noinline", 0);
        place_at_end(code, starts[i]);
        if (to_any || region->exits.count > 1)
            build_store(code, const_i32(code, REGION_END), cells, 4);
        build_direct_call(code->builder, sweep, r->arguments, SWEEP_PARAM_COUNT);
        commit_cells(r, region);
        if (to_any) {
            LLVMBuildBr(b, to_any);
        } else if (region->exits.count <= 1) {
            LLVMBuildBr(b, starts[region->exits.count ? region->exits.items[0] : REGION_END]);
        } else {
            LLVMValueRef choice = build_choice(r, starts[REGION_END]);
            list_each (exit, &region->exits)
                LLVMAddCase(choice, const_i32(code, *exit), starts[*exit]);
        }
    }
    place_at_end(code, starts[REGION_END]);
}

// Divides only for the first group, and counts on from there.
static void build_group_loop(Runner *r, LLVMValueRef first, LLVMValueRef end)
{
    const Code *code = r->code;
    LLVMBuilderRef b = code->builder;
    LLVMValueRef counts[3], ids[3], rest = first;
    for (int d = 0; d < 3; d++) {
        counts[d] = build_launch_field(code, r->arguments[PARAM_LAUNCH], code->i64,
                                       offsetof(ClcLaunch, group_count), d);
        ids[d] = new_variable(code, code->i64);
        LLVMBuildStore(b, d < 2 ? LLVMBuildURem(b, rest, counts[d], "") : rest, ids[d]);
        rest = LLVMBuildUDiv(b, rest, counts[d], "");
    }
    Counter groups = loop_begin(code, LLVMBuildSub(b, end, first, ""), 1);
    for (int d = 0; d < 3; d++)
        r->arguments[PARAM_GROUP + d] = build_read(code, ids[d]);
    build_group(r);
    LLVMValueRef carry = const_i64(code, 1);
    for (int d = 0; d < 3; d++) {
        LLVMValueRef next = LLVMBuildAdd(b, r->arguments[PARAM_GROUP + d], carry, "");
        LLVMValueRef wraps = LLVMBuildICmp(b, LLVMIntEQ, next, counts[d], "");
        LLVMBuildStore(b, d < 2 ? LLVMBuildSelect(b, wraps, const_i64(code, 0), next, "") : next,
                       ids[d]);
        carry = LLVMBuildZExt(b, wraps, code->i64, "");
    }
    loop_end(code, &groups);
}

static void build_runner(Runner *r, const char *name)
{
    const Code *code = r->code;
    LLVMTypeRef types[] = {code->pointer, code->i64, code->i64, code->i64};
    LLVMTypeRef type = LLVMFunctionType(code->nothing, types, COUNT_OF(types), false);
    LLVMValueRef namesake = LLVMGetNamedFunction(code->module, name);
    if (namesake)
        LLVMSetValueName2(namesake, "", 0);
    LLVMValueRef function = new_function(code, name, type, r->item->function);
    LLVMSetLinkage(function, LLVMExternalLinkage);
    build_memory(r, function);
    build_group_loop(r, LLVMGetParam(function, 1), LLVMGetParam(function, 2));
    LLVMBuildRetVoid(code->builder);
}

// The back end's time grows with the square of a block's length. It would join blocks again unless
// a branch that it cannot see through stood between them.
static void break_long_blocks(const Code *code, LLVMValueRef function)
{
    Values breaks = {0};
    each_block (block, function) {
        int length = 0;
        each_in_block (it, block)
            if (!LLVMIsAPHINode(it) && !LLVMIsAAllocaInst(it) && ++length % LONGEST_BLOCK == 0)
                list_push(code->job, &breaks, it);
    }
    if (!breaks.count)
        return;
    LLVMBuilderRef b = code->builder;
    LLVMValueRef always = LLVMAddGlobal(code->module, code->i1, "");
    LLVMSetInitializer(always, LLVMConstAllOnes(code->i1));
    LLVMSetGlobalConstant(always, true);
    LLVMSetLinkage(always, LLVMPrivateLinkage);
    LLVMBasicBlockRef never = LLVMAppendBasicBlockInContext(code->context, function, "");
    place_at_end(code, never);
    build_direct_call(b, intrinsic(code, "llvm.trap", (LLVMTypeRef[]){NULL}), NULL, 0);
    LLVMBuildUnreachable(b);
    list_each (it, &breaks) {
        LLVMBasicBlockRef head = split_before(code->builder, *it);
        LLVMInstructionEraseFromParent(LLVMGetBasicBlockTerminator(head));
        place_at_end(code, head);
        LLVMValueRef condition = build_load(code, code->i1, always, 1);
        LLVMSetVolatile(condition, true);
        LLVMBuildCondBr(b, condition, LLVMGetInstructionParent(*it), never);
    }
}

static void tidy(const Item *item)
{
    const Code *code = item->code;
    run_passes(code, NULL, "globaldce,function(mem2reg),always-inline,globaldce");
    if (!code->options->is_unoptimised)
        run_passes(code, NULL,
                   "function(sroa,early-cse," SIMPLIFY_CFG "," INSTCOMBINE
                   ",loop-mssa(licm)," SIMPLIFY_CFG ")");
    // A group of one work-item is how kernels are written for a cpu, with loops over the data.
    if (item->lanes == 1 && !code->options->is_scalar)
        run_passes(code, NULL, "function(loop(indvars),loop-vectorize," INSTCOMBINE ")");
    each_function (function, code->module)
        break_long_blocks(code, function);
}

static ClcStack measure_stack(const Item *item)
{
    const Code *code = item->code;
    uint64_t bytes = code->options->local_align, longest = 0;
    each_function (function, code->module) {
        uint64_t length = 0;
        each_instruction (it, function)
            length++;
        longest = MAX(longest, length);
        bytes += stack_bytes_of(code, function);
    }
    // Such a group is one row, whose last block may be part empty.
    uint64_t block = item->has_barriers && !item->extent[0] ? frame_block_bytes(item) : 0;
    return (ClcStack){bytes + block + longest * SPILL_BYTES_PER_INSTRUCTION, block / item->lanes};
}

ClcStack cpu_make_groups(Job *job, LLVMValueRef kernel, const char *name, const CpuOptions *options)
{
    const Code *code = code_new(job, LLVMGetGlobalParent(kernel), options);
    Item *item = item_new(code, kernel);
    report(code, "inline");
    item_simplify(item);
    item_lower_private(item);
    flow_normalise(code->job, item->function);
    report(code, "simplify");

    Runner runner = {item, code, .regions = regions_of(item)};
    report(code, "cut-at-barriers");
    runner.sweeps = job_array(job, Sweep, runner.regions.count);
    for (int i = 0; i < runner.regions.count; i++)
        runner.sweeps[i] = sweep_of(item, &runner.regions.items[i]);
    build_runner(&runner, name);
    LLVMDeleteFunction(item->function);
    report(code, "vectorise");

    tidy(item);
    report(code, "tidy");
    return measure_stack(item);
}

// Control flow for a tile: each block takes its turn with the lanes that have reached it.
//
// An edge adds its lanes to the target's mask and gives the target's phis their values. Both are
// variables until LLVM promotes them. Then the first block that may have lanes runs.

#include "clc/cpu/widen.h"

// A block of no more than this is run even without lanes, since a branch may be mispredicted.
enum { LONGEST_UNGUARDED = 8 };

typedef struct {
    LLVMBasicBlockRef start;
    LLVMValueRef mask[MAX_ROWS]; // variables, if it can run without some lanes
} Stage;

typedef struct {
    Widener w;
    const TileCall *call;
    Stage *stages; // for each block
    Map variables; // of each phi, for each row
} Linearizer;

static const Turn *turn_of(const Linearizer *l, const Block *block)
{
    return &l->w.shapes->turns[block->index];
}

static int rows_of(const Widener *w, LLVMValueRef value)
{
    return shape_of(w->shapes, value).by_row ? w->rows : 1;
}

static void make_variables(Linearizer *l, const Block *block)
{
    const Widener *w = &l->w;
    Stage *stage = &l->stages[block->index];
    stage->start = new_block(w->code);
    for (int row = 0; row < w->rows && turn_of(l, block)->waiting.count; row++)
        stage->mask[row] = new_variable(w->code, wide_type(w, w->code->i1));
    each_phi (phi, block->llvm) {
        LLVMTypeRef type = LLVMTypeOf(phi);
        if (shape_of(w->shapes, phi).kind != SHAPE_LINEAR)
            type = wide_type(w, type);
        LLVMValueRef *variables = job_array(w->code->job, LLVMValueRef, w->rows);
        for (int row = 0; row < rows_of(w, phi); row++)
            variables[row] = new_variable(w->code, type);
        map_put(w->code->job, &l->variables, phi, variables);
    }
}

static void write(const Code *code, LLVMValueRef variable, LLVMValueRef value)
{
    build_store(code, value, variable, LLVMGetAlignment(variable));
}

// One that all the current lanes will reach gets their mask at once.
static void empty_block(const Linearizer *l, const Block *block)
{
    const Widener *w = &l->w;
    if (!turn_of(l, block)->is_waited_for)
        return;
    const Stage *stage = &l->stages[block->index];
    for (int row = 0; row < w->rows && stage->mask[row]; row++)
        write(w->code, stage->mask[row],
              block->rejoins ? full_mask(w, w->mask[row])
                             : LLVMConstNull(wide_type(w, w->code->i1)));
    each_phi (phi, block->llvm) {
        LLVMValueRef *variables = map_get(&l->variables, phi);
        for (int row = 0; row < rows_of(w, phi); row++)
            write(w->code, variables[row], LLVMGetPoison(LLVMGetAllocatedType(variables[row])));
    }
}

// Lanes gather at the blocks past a loop over all its iterations.
static void empty_children(const Linearizer *l, const Block *block)
{
    list_each (child, &block->children) {
        if (!block->latch || loop_holds(block, *child))
            empty_block(l, *child);
        list_each (past, &(*child)->children)
            if ((*child)->latch && !loop_holds(*child, *past))
                empty_block(l, *past);
    }
}

static void send_lanes(const Linearizer *l, const Block *from, const Block *to,
                       const LLVMValueRef *masks)
{
    const Widener *w = &l->w;
    const Code *code = w->code;
    bool joins_others = is_waiting(turn_of(l, from), to);
    const Stage *stage = &l->stages[to->index];
    bool leaves_loop = from->loop && !loop_holds(from->loop, to);
    bool has_its_mask = to->rejoins && turn_of(l, to)->is_waited_for;
    for (int row = 0; row < w->rows && stage->mask[row] && !has_its_mask; row++) {
        LLVMValueRef mask = full_mask(w, masks[row]);
        if (joins_others)
            mask = LLVMBuildOr(code->builder, build_read(code, stage->mask[row]), mask, "");
        write(code, stage->mask[row], mask);
    }
    each_phi (phi, to->llvm) {
        LLVMValueRef *variables = map_get(&l->variables, phi);
        LLVMValueRef source = phi_value_from(phi, from->llvm);
        bool is_scalar = shape_of(w->shapes, phi).kind == SHAPE_LINEAR;
        for (int row = 0; row < rows_of(w, phi); row++) {
            LLVMValueRef value = is_scalar ? scalar_of(w, source, row) : wide_of(w, source, row);
            // Lanes that stay in a loop will overwrite this when they do leave.
            if (joins_others)
                value = build_blend(w, leaves_loop ? w->mask[row] : masks[row], value,
                                    build_read(code, variables[row]));
            write(code, variables[row], value);
        }
    }
}

// Of the waiting blocks and these two, which may be NULL.
static LLVMBasicBlockRef first_of(const Linearizer *l, const Block *block, const Block *a,
                                  const Block *b)
{
    const Blocks *waiting = &turn_of(l, block)->waiting;
    const Block *candidates[] = {a, b, waiting->count ? waiting->items[0] : NULL}, *first = NULL;
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (candidates[i] && (!first || candidates[i]->index < first->index))
            first = candidates[i];
    return first ? l->stages[first->index].start : l->call->done;
}

static void take_edge(const Linearizer *l, const Block *from, const Block *to)
{
    send_lanes(l, from, to, l->w.mask);
    LLVMBuildBr(l->w.code->builder, first_of(l, from, to, NULL));
}

static void build_divergent_branch(const Linearizer *l, const Block *block)
{
    const Widener *w = &l->w;
    LLVMBuilderRef b = w->code->builder;
    LLVMValueRef masks[2][MAX_ROWS] = {0};
    for (int row = 0; row < w->rows; row++) {
        LLVMValueRef condition = wide_of(w, block->condition, row);
        masks[0][row] = build_masked_condition(w, w->mask[row], condition);
        masks[1][row] = build_masked_condition(w, w->mask[row], LLVMBuildNot(b, condition, ""));
    }
    for (int side = 0; side < 2; side++)
        send_lanes(l, block, block->successors[side], masks[side]);
    for (int side = 0; side < 2; side++) {
        const Block *header = block->successors[side];
        if (header->index > block->index)
            continue;
        LLVMBuildCondBr(b, build_any(w, build_union(w, masks[side])),
                        l->stages[header->index].start,
                        first_of(l, block, block->successors[!side], NULL));
        return;
    }
    LLVMBuildBr(b, first_of(l, block, block->successors[0], block->successors[1]));
}

static void build_wager(const Linearizer *l, const Block *block, LLVMBasicBlockRef sides[2])
{
    const Widener *w = &l->w;
    LLVMBuilderRef b = w->code->builder;
    LLVMValueRef all = wide_of(w, block->condition, 0), any = all;
    for (int row = 1; row < rows_of(w, block->condition); row++) {
        LLVMValueRef condition = wide_of(w, block->condition, row);
        all = LLVMBuildAnd(b, all, condition, "");
        any = LLVMBuildOr(b, any, condition, "");
    }
    LLVMBasicBlockRef not_all = new_block(w->code);
    LLVMBuildCondBr(b, build_all(w, all), sides[0], not_all);
    place_at_end(w->code, not_all);
    LLVMBuildCondBr(b, build_any(w, any), l->call->lost_wager, sides[1]);
}

static void build_branch(const Linearizer *l, const Block *block)
{
    const Code *code = l->w.code;
    const Turn *turn = turn_of(l, block);
    if (!block->successor_count) {
        LLVMBuildBr(code->builder, first_of(l, block, NULL, NULL));
    } else if (!block->condition) {
        take_edge(l, block, block->successors[0]);
    } else if (turn->diverges) {
        build_divergent_branch(l, block);
    } else {
        LLVMBasicBlockRef sides[2] = {new_block(code), new_block(code)};
        if (turn->is_wager)
            build_wager(l, block, sides);
        else
            LLVMBuildCondBr(code->builder, scalar_of(&l->w, block->condition, 0), sides[0],
                            sides[1]);
        for (int side = 0; side < 2; side++) {
            place_at_end(code, sides[side]);
            take_edge(l, block, block->successors[side]);
        }
    }
}

// Whatever follows such a block checks for lanes itself.
static bool may_run_idle(const Linearizer *l, const Block *block)
{
    if (block->condition
            ? !turn_of(l, block)->diverges
            : !block->successor_count || !turn_of(l, block->successors[0])->is_waited_for)
        return false;
    int count = 0;
    for (LLVMValueRef it = first_after_phis(block->llvm); !LLVMIsATerminatorInst(it);
         it = LLVMGetNextInstruction(it)) {
        LLVMOpcode opcode = opcode_of(it);
        bool is_dear = (opcode >= LLVMUDiv && opcode <= LLVMFRem) ||
                       (opcode == LLVMCall && !LLVMGetIntrinsicID(LLVMGetCalledValue(it)));
        if (!is_pure(it) || is_dear || ++count > LONGEST_UNGUARDED)
            return false;
    }
    return true;
}

static void build_block(Linearizer *l, const Block *block)
{
    Widener *w = &l->w;
    const Code *code = w->code;
    const Stage *stage = &l->stages[block->index];
    LLVMMoveBasicBlockAfter(stage->start, LLVMGetInsertBlock(code->builder));
    place_at_end(code, stage->start);
    for (int row = 0; row < w->rows; row++)
        w->mask[row] = stage->mask[row] ? build_read(code, stage->mask[row]) : NULL;
    if (w->mask[0] && turn_of(l, block)->is_waited_for &&
        (block->is_rare || !may_run_idle(l, block))) {
        LLVMBasicBlockRef body = new_block(code);
        LLVMValueRef guard = LLVMBuildCondBr(code->builder, build_any(w, build_union(w, w->mask)),
                                             body, first_of(l, block, NULL, NULL));
        set_rare_side(guard, block->is_rare && !block->parent->is_rare ? 0 : -1);
        place_at_end(code, body);
    }
    each_phi (phi, block->llvm) {
        LLVMValueRef *variables = map_get(&l->variables, phi), *rows = define_rows(w, phi);
        for (int row = 0; row < rows_of(w, phi); row++)
            rows[row] = build_read(code, variables[row]);
    }
    empty_children(l, block);
    for (LLVMValueRef it = first_after_phis(block->llvm); !LLVMIsATerminatorInst(it);
         it = LLVMGetNextInstruction(it))
        widen_instruction(w, it);
    build_branch(l, block);
}

void widen_region(const Shapes *shapes, const TileCall *call)
{
    const Code *code = shapes->code;
    const Flow *flow = shapes->flow;
    Linearizer l = {.w = {code, shapes, shapes->tile.lanes, .rows = shapes->tile.rows},
                    .call = call,
                    .stages = job_array(code->job, Stage, flow->blocks.count)};
    l.w.spare = new_variable(code, LLVMVectorType(code->i8, SPARE_BYTES));
    LLVMSetAlignment(l.w.spare, SPARE_BYTES);
    for (int i = 0; i < PARAM_COUNT; i++) {
        LLVMValueRef *rows = define_rows(&l.w, LLVMGetParam(flow->function, i));
        for (int row = 0; row < l.w.rows; row++)
            rows[row] = call->arguments[row][i];
    }
    list_each (it, &flow->blocks)
        make_variables(&l, *it);
    LLVMBuildBr(code->builder, l.stages[0].start);
    list_each (it, &flow->blocks)
        build_block(&l, *it);
}

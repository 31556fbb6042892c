// Finds shapes and waiting lanes together, by passes over the blocks until nothing changes.

#include "clc/cpu/shape.h"

#include "clc/cpu/item.h"

Shape shape_of(const Shapes *shapes, LLVMValueRef value)
{
    if (LLVMIsConstant(value)) {
        int64_t number = 1;
        match_integer(value, &number);
        return (Shape){.kind = SHAPE_LINEAR, .zeros = __builtin_ctzll(number | 1 << MOST_ZEROS)};
    }
    const Shape *shape = map_get(&shapes->of_value, value);
    return shape ? *shape : (Shape){0};
}

// Returns whether that is a change.
static bool set_shape(Shapes *shapes, LLVMValueRef value, Shape shape)
{
    Job *job = shapes->code->job;
    Shape *old = map_get(&shapes->of_value, value);
    if (!old) {
        map_put(job, &shapes->of_value, value, job_copy(job, &shape, sizeof shape));
        return true;
    }
    bool differs = old->kind != shape.kind || old->stride != shape.stride ||
                   old->zeros != shape.zeros || old->by_row != shape.by_row ||
                   old->is_smooth != shape.is_smooth;
    *old = shape;
    return differs;
}

static void set_parameters(Shapes *shapes)
{
    RowsKind kind = shapes->tile.kind;
    int lanes = shapes->tile.lanes;
    for (int i = 0; i < PARAM_COUNT; i++) {
        Shape shape = {.kind = SHAPE_LINEAR};
        if (i == PARAM_LANE || i == PARAM_PLACE) {
            shape.stride = lanes > 1;
            shape.zeros = i == PARAM_LANE ? MOST_ZEROS : __builtin_ctz(lanes);
        }
        if (i == PARAM_FRAME)
            shape.by_row = kind != ROWS_ONE;
        else if (i >= PARAM_PLACE)
            shape.by_row = kind == ROWS_WHOLE_GROUP || (int)kind - ROWS_ALONG_X == i - PARAM_PLACE;
        set_shape(shapes, LLVMGetParam(shapes->flow->function, i), shape);
    }
}

bool is_waiting(const Turn *turn, const Block *block)
{
    list_each (it, &turn->waiting)
        if (*it == block)
            return true;
    return false;
}

// Returns whether `into` grew. Both are in order.
static bool unite(Job *job, Blocks *into, Block *const *blocks, int count)
{
    int at = 0, missing = 0;
    for (int i = 0; i < count; i++) {
        while (at < into->count && into->items[at]->index < blocks[i]->index)
            at++;
        missing += at == into->count || into->items[at] != blocks[i];
    }
    int old = into->count - 1;
    for (int i = 0; i < missing; i++)
        list_push(job, into, NULL);
    for (int i = count - 1, to = into->count - 1; to > old; to--) {
        bool is_old = old >= 0 && into->items[old]->index >= blocks[i]->index;
        i -= is_old && into->items[old] == blocks[i];
        into->items[to] = is_old ? into->items[old--] : blocks[i--];
    }
    return missing;
}

// The first of the blocks runs next, and the others wait.
static void hand_on(Shapes *shapes, const Blocks *blocks)
{
    if (blocks->count)
        unite(shapes->code->job, &shapes->turns[blocks->items[0]->index].waiting, blocks->items + 1,
              blocks->count - 1);
}

// Returns whether the lanes that wait at a loop's header have changed.
static bool pass_waiting_lanes(Shapes *shapes, const Block *block, Blocks *scratch)
{
    Job *job = shapes->code->job;
    const Turn *turn = &shapes->turns[block->index];
    bool has_changed = false;
    if (turn->is_waited_for || !block->successor_count)
        hand_on(shapes, &turn->waiting); // when it turns out to have no lanes
    for (int side = 0; side < block->successor_count; side++) {
        Block *target = block->successors[side], *other = block->successors[!side];
        scratch->count = 0;
        unite(job, scratch, turn->waiting.items, turn->waiting.count);
        if (turn->diverges && other->index > block->index)
            unite(job, scratch, &other, 1);
        if (target->index <= block->index) {
            has_changed |=
                unite(job, &shapes->turns[target->index].waiting, scratch->items, scratch->count);
            continue;
        }
        unite(job, scratch, &target, 1);
        hand_on(shapes, scratch);
        if (turn->diverges || scratch->items[0] != target)
            shapes->turns[target->index].is_waited_for = true;
    }
    return has_changed;
}

static void find_pristine_blocks(Shapes *shapes)
{
    list_each (it, &shapes->flow->blocks) {
        bool is_pristine = !(*it)->loop;
        list_each (before, &(*it)->predecessors)
            is_pristine &= shapes->turns[(*before)->index].is_pristine;
        each_in_block (instruction, (*it)->llvm)
            is_pristine = is_pristine && !has_effect(instruction);
        shapes->turns[(*it)->index].is_pristine = is_pristine;
    }
}

static bool update_phis(Shapes *shapes, const Block *block)
{
    bool is_meeting = false, has_changed = false;
    if (shapes->turns[block->index].is_waited_for)
        list_each (it, &block->predecessors)
            is_meeting |= is_waiting(&shapes->turns[(*it)->index], block);
    each_phi (phi, block->llvm) {
        Shape shape = shape_of(shapes, phi);
        for (unsigned i = 0; i < LLVMCountIncoming(phi); i++)
            shape = shape_either(shape, shape_of(shapes, LLVMGetIncomingValue(phi, i)));
        if (is_meeting) {
            shape = shape_blended(shape, shape);
            shape.by_row = shapes->tile.kind != ROWS_ONE;
        }
        has_changed |= set_shape(shapes, phi, shape);
    }
    return has_changed;
}

static void update_branch(Shapes *shapes, const Block *block)
{
    Turn *turn = &shapes->turns[block->index];
    if (!block->condition || turn->diverges)
        return;
    Shape condition = shape_of(shapes, block->condition);
    bool may_differ = !shape_is_uniform(condition);
    turn->is_wager = may_differ && turn->is_pristine && !turn->waiting.count &&
                     (condition.is_smooth || shape_is_flat(condition));
    turn->diverges = may_differ && !turn->is_wager;
}

// Only a back edge can bring news to a block that this pass has already been through.
static bool run_pass(Shapes *shapes)
{
    bool has_changed = false;
    Blocks scratch = {0};
    list_each (it, &shapes->flow->blocks) {
        const Block *block = *it;
        has_changed |= update_phis(shapes, block) && block->loop;
        for (LLVMValueRef instruction = first_after_phis(block->llvm); instruction;
             instruction = LLVMGetNextInstruction(instruction))
            if (LLVMTypeOf(instruction) != shapes->code->nothing)
                has_changed |=
                    set_shape(shapes, instruction, shape_of_result(shapes, instruction)) &&
                    block->loop;
        update_branch(shapes, block);
        has_changed |= pass_waiting_lanes(shapes, block, &scratch);
    }
    return has_changed;
}

Shapes *shapes_of(const Code *code, const Flow *flow, Tile tile)
{
    Shapes *shapes = job_make(code->job, Shapes, .code = code, .flow = flow, .tile = tile,
                              .turns = job_array(code->job, Turn, flow->blocks.count));
    set_parameters(shapes);
    if (tile.expects_agreement)
        find_pristine_blocks(shapes);
    while (run_pass(shapes))
        continue;
    for (int i = 0; i < flow->blocks.count; i++) {
        const Turn *turn = &shapes->turns[i];
        shapes->wager_count += turn->is_wager;
        if (turn->waiting.count > shapes->most_waiting)
            shapes->most_waiting = turn->waiting.count;
    }
    return shapes;
}

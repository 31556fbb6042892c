// The loops over a group's work-items, around a region's scalar or vector code.

#include "clc/cpu/sweep.h"

#include "clc/cpu/widen.h"

enum { PAGE_BYTES = 4096 };
enum { FINISHED = -1 }; // as a vector's state

typedef struct {
    const Item *item;
    const Code *code;
    LLVMValueRef function;
    LLVMValueRef place[3]; // of the tile's first work-item
    RowsKind rows_kind;
} Sweeper;

int64_t frame_block_bytes(const Item *item)
{
    int64_t align = item->frame_align;
    int64_t bytes = (item->frame_bytes + align - 1) / align * align * item->lanes;
    // Blocks a whole number of pages apart would compete for the same sets of the cache.
    return bytes && bytes % (PAGE_BYTES / MAX_ROWS) == 0 ? bytes + align * item->lanes : bytes;
}

LLVMValueRef build_blocks_in_row(const Item *item, LLVMValueRef launch)
{
    const Code *code = item->code;
    LLVMValueRef padded = LLVMBuildAdd(code->builder, item_build_extent(item, launch, 0),
                                       const_i32(code, item->lanes - 1), "");
    return LLVMBuildUDiv(code->builder, padded, const_i32(code, item->lanes), "");
}

static LLVMValueRef build_step(const Code *code, LLVMValueRef start, LLVMValueRef count,
                               LLVMValueRef step)
{
    LLVMValueRef distance = LLVMBuildNUWMul(code->builder, count, step, "");
    return LLVMBuildNUWAdd(code->builder, start, distance, "");
}

// For the first lane of one of the tile's rows.
static void build_arguments(const Sweeper *s, LLVMValueRef row, LLVMValueRef *arguments)
{
    const Code *code = s->code;
    const Item *item = s->item;
    LLVMBuilderRef b = code->builder;
    LLVMValueRef lanes = const_i32(code, item->lanes), *place = arguments + PARAM_PLACE;
    for (int i = 0; i < SWEEP_PARAM_COUNT; i++)
        arguments[i] = LLVMGetParam(s->function, i);
    memcpy(place, s->place, sizeof s->place);
    if (s->rows_kind == ROWS_ALONG_X)
        place[0] = build_step(code, place[0], row, lanes);
    else if (s->rows_kind == ROWS_ALONG_Y)
        place[1] = LLVMBuildNUWAdd(b, place[1], row, "");
    arguments[PARAM_LANE] = const_i32(code, 0);

    LLVMValueRef block = row;
    if (item->has_barriers) {
        LLVMValueRef launch = arguments[PARAM_LAUNCH];
        LLVMValueRef line =
            build_step(code, place[1], place[2], item_build_extent(item, launch, 1));
        block = build_step(code, LLVMBuildUDiv(b, place[0], lanes, ""), line,
                           build_blocks_in_row(item, launch));
    }
    LLVMValueRef offset = LLVMBuildNUWMul(b, LLVMBuildZExt(b, block, code->i64, ""),
                                          const_i64(code, frame_block_bytes(item)), "");
    arguments[PARAM_FRAME] = build_offset(code, arguments[PARAM_FRAME], offset);
}

static void build_scalar_call(const Sweeper *s, const Region *region)
{
    const Code *code = s->code;
    LLVMValueRef arguments[PARAM_COUNT];
    build_arguments(s, const_i32(code, 0), arguments);
    arguments[PARAM_LANE] =
        LLVMBuildAnd(code->builder, s->place[0], const_i32(code, s->item->lanes - 1), "");
    attribute_add(region->function, WHOLE_FUNCTION, "alwaysinline", 0);
    build_direct_call(code->builder, region->function, arguments, PARAM_COUNT);
    LLVMBasicBlockRef after = LLVMGetInsertBlock(code->builder);
    lower_local_atomics(code, region->function);
    place_at_end(code, after);
}

static void build_tile(const Sweeper *s, const Tiling *tiling)
{
    const Code *code = s->code;
    int rows = tiling->tile->tile.rows;
    TileCall whole = {.done = new_block(code), .lost_wager = tiling->row ? new_block(code) : NULL};
    for (int row = 0; row < rows; row++)
        build_arguments(s, const_i32(code, row), whole.arguments[row]);
    widen_region(tiling->tile, &whole);
    if (tiling->row) {
        place_at_end(code, whole.lost_wager);
        Counter row = loop_begin(code, const_i32(code, rows), 1);
        TileCall one = {.done = new_block(code)};
        build_arguments(s, row.index, one.arguments[0]);
        widen_region(tiling->row, &one);
        place_at_end(code, one.done);
        loop_end(code, &row);
        LLVMBuildBr(code->builder, whole.done);
    }
    place_at_end(code, whole.done);
}

// With the first `count` of item.h's parameters, and then `extra` unless that is NULL.
static LLVMValueRef new_part(const Item *item, const char *name, int count, LLVMTypeRef extra)
{
    LLVMTypeRef types[PARAM_COUNT + 1];
    LLVMGetParamTypes(LLVMGlobalGetValueType(item->function), types);
    types[count] = extra;
    LLVMTypeRef type = LLVMFunctionType(item->code->nothing, types, count + (extra != NULL), false);
    LLVMValueRef function = new_function(item->code, name, type, item->function);
    describe_launch_parameters(function);
    attribute_add(function, PARAM_CELLS, "noalias", 0);
    return function;
}

static void begin_loops(Sweeper *s, Tile tile, Counter counters[3])
{
    int steps[3] = {tile.lanes * (tile.kind == ROWS_ALONG_X ? tile.rows : 1),
                    tile.kind == ROWS_ALONG_Y ? tile.rows : 1, 1};
    for (int d = 2; d >= 0; d--) {
        LLVMValueRef launch = LLVMGetParam(s->function, PARAM_LAUNCH);
        counters[d] = loop_begin(s->code, item_build_extent(s->item, launch, d), steps[d]);
        s->place[d] = counters[d].index;
    }
}

static void end_loops(const Code *code, const Counter counters[3])
{
    for (int d = 0; d < 3; d++)
        loop_end(code, &counters[d]);
}

static void build_plain_sweep(Sweeper *s, const Region *region, const Tiling *tiling)
{
    const Code *code = s->code;
    Counter counters[3];
    begin_loops(s, tiling->tile ? tiling->tile->tile : (Tile){.lanes = 1}, counters);
    if (tiling->tile)
        build_tile(s, tiling);
    else
        build_scalar_call(s, region);
    if (tiling->ends_early) {
        LLVMValueRef cells = LLVMGetParam(s->function, PARAM_CELLS);
        counters[0].goes_on =
            build_load(code, code->i1, build_offset(code, cells, const_i64(code, GOES_ON_CELL)), 1);
    }
    end_loops(code, counters);
}

// Runs one vector until it yields or ends. After item.h's parameters comes its state.
static LLVMValueRef build_turn(const Item *item, const Tiling *tiling, int64_t *state_bytes)
{
    const Code *code = item->code;
    LLVMValueRef function = new_part(item, "turn", PARAM_COUNT, code->pointer);
    LLVMValueRef state = LLVMGetParam(function, PARAM_COUNT);
    TileCall call = {.done = new_block(code)};
    for (int i = 0; i < PARAM_COUNT; i++)
        call.arguments[0][i] = LLVMGetParam(function, i);
    widen_region(tiling->tile, &call);
    place_at_end(code, call.done);
    build_store(code, const_i32(code, FINISHED), state, 4);
    LLVMBuildRetVoid(code->builder);
    lower_local_atomics(code, function);
    *state_bytes = make_resumable(code, function, state);
    return function;
}

// Goes round the vectors until all have finished.
static void build_yielding_sweep(Sweeper *s, const Tiling *tiling)
{
    const Code *code = s->code;
    const Item *item = s->item;
    LLVMBuilderRef b = code->builder;
    int64_t state_bytes;
    LLVMValueRef turn = build_turn(item, tiling, &state_bytes);
    int64_t items =
        item->extent[0] ? item->extent[0] * item->extent[1] * item->extent[2] : CPU_MAX_GROUP_ITEMS;
    int64_t bytes = (items + item->lanes - 1) / item->lanes * state_bytes;

    place_at_end(code, LLVMGetEntryBasicBlock(s->function));
    LLVMValueRef states = new_variable(code, LLVMArrayType2(code->i8, bytes));
    LLVMSetAlignment(states, STATE_ALIGN);
    LLVMBuildMemSet(b, states, LLVMConstNull(code->i8), const_i64(code, bytes), STATE_ALIGN);
    LLVMValueRef cursor = new_variable(code, code->pointer), is_busy = new_variable(code, code->i1);
    Counter rounds = loop_begin(code, const_i64(code, INT64_MAX), 1), counters[3];
    LLVMBuildStore(b, states, cursor);
    LLVMBuildStore(b, LLVMConstNull(code->i1), is_busy);
    begin_loops(s, tiling->tile->tile, counters);

    LLVMValueRef arguments[PARAM_COUNT + 1],
        state = arguments[PARAM_COUNT] = build_read(code, cursor);
    build_arguments(s, const_i32(code, 0), arguments);
    LLVMBuildStore(b, build_offset(code, state, const_i64(code, state_bytes)), cursor);
    LLVMBasicBlockRef run = new_block(code), next = new_block(code);
    LLVMBuildCondBr(b,
                    LLVMBuildICmp(b, LLVMIntEQ, build_load(code, code->i32, state, 4),
                                  const_i32(code, FINISHED), ""),
                    next, run);
    place_at_end(code, run);
    build_direct_call(b, turn, arguments, COUNT_OF(arguments));
    LLVMBuildStore(b, LLVMConstAllOnes(code->i1), is_busy);
    LLVMBuildBr(b, next);
    place_at_end(code, next);
    end_loops(code, counters);
    rounds.goes_on = build_read(code, is_busy);
    loop_end(code, &rounds);
}

Sweep sweep_of(const Item *item, const Region *region)
{
    const Code *code = item->code;
    Tiling tiling = tiling_of(item, region);
    LLVMValueRef zero = const_i32(code, 0);
    Sweeper s = {item,
                 code,
                 new_part(item, "sweep", SWEEP_PARAM_COUNT, NULL),
                 {zero, zero, zero},
                 tiling.tile ? tiling.tile->tile.kind : ROWS_ONE};
    if (region->runs_once)
        build_scalar_call(&s, region);
    else if (tiling.yields)
        build_yielding_sweep(&s, &tiling);
    else
        build_plain_sweep(&s, region, &tiling);
    LLVMBuildRetVoid(code->builder);
    lower_local_atomics(code, s.function);
    return (Sweep){s.function, tiling.tile ? tiling.tile->tile.rows : 1};
}

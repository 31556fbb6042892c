// The loops over a group's work-items, around a region's scalar or vector code.

#include "clc/cpu/sweep.h"

#include "clc/cpu/widen.h"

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
    return (item->frame_bytes + align - 1) / align * align * item->lanes;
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

Sweep sweep_of(const Item *item, const Region *region)
{
    const Code *code = item->code;
    Tiling tiling = tiling_of(item, region);
    Tile tile = tiling.tile ? tiling.tile->tile : (Tile){.lanes = 1, .rows = 1};

    LLVMTypeRef types[PARAM_COUNT];
    LLVMGetParamTypes(LLVMGlobalGetValueType(item->function), types);
    LLVMTypeRef type = LLVMFunctionType(code->nothing, types, SWEEP_PARAM_COUNT, false);
    Sweeper s = {item, code, new_function(code, "sweep", type, item->function),
                 .rows_kind = tile.kind};
    describe_launch_parameters(s.function);
    attribute_add(s.function, PARAM_CELLS, "noalias", 0);

    LLVMValueRef extents[3];
    for (int d = 0; d < 3; d++)
        extents[d] = region->runs_once
                         ? const_i32(code, 1)
                         : item_build_extent(item, LLVMGetParam(s.function, PARAM_LAUNCH), d);
    int steps[3] = {tile.lanes * (tile.kind == ROWS_ALONG_X ? tile.rows : 1),
                    tile.kind == ROWS_ALONG_Y ? tile.rows : 1, 1};
    Counter counters[3];
    for (int d = 2; d >= 0; d--) {
        counters[d] = loop_begin(code, extents[d], steps[d]);
        s.place[d] = counters[d].index;
    }
    if (tiling.tile)
        build_tile(&s, &tiling);
    else
        build_scalar_call(&s, region);
    for (int d = 0; d < 3; d++)
        loop_end(code, &counters[d]);
    LLVMBuildRetVoid(code->builder);
    lower_local_atomics(code, s.function);
    return (Sweep){s.function, tile.rows};
}

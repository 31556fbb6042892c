// Moves a block's tile between global memory and its threads' runs; see schedule/panel.h. A tile
// goes through seek, fetch, land, read, then bind and put at each point, keep and flush. The next
// tile may be fetched at any time after land.

#pragma once

#include "lower/fetch.h"
#include "schedule/panel.h"

typedef struct {
    Lowering *l;
    const PanelPlan *plan;
    IrValue *side, *depth; // the thread's place across, and along in the order of the loop
    IrValue *row;          // the first of its indices across
    IrValue *has_rows;     // all of those exist; if not, it stores nothing

    IrValue *group;
    IrValue *first_row, *rows; // of the block, in whole vectors
    IrValue *origin;           // the tile's lowest index along
    bool is_whole;             // the tile is known to lie within the loops and all feeds' ranges
    struct FeedState *feeds;
} Panel;

// On the host: the tiles along, and the blocks across with the other loops.
IrValue *panel_count_tiles(Lowering *l, const PanelPlan *plan);
IrValue *panel_count_groups(Lowering *l, const PanelPlan *plan);

// Binds the other loops to a group's, and returns its first index across.
IrValue *panel_bind_group(Lowering *l, const PanelPlan *plan, IrValue *group);
// The index along after so many steps from the start of the first tile.
IrValue *panel_index_after(Lowering *l, const PanelPlan *plan, IrValue *steps);

// What a scan adds to a CPU's panel. `begin` runs at the start of a block, and `step` at each point
// before the stores.
typedef struct {
    void (*begin)(Lowering *l, void *data);
    void (*step)(Lowering *l, IrValue *lane, void *data);
    void *data;
} PanelWork;

// The whole launch on a CPU. `work` may be NULL.
void panel_launch_simd(Lowering *l, const PanelPlan *plan, const PanelWork *work);

Panel *panel_new(Lowering *l, const PanelPlan *plan, IrValue *group);

// Tiles, and the steps of a run, count in the order of the loop.
void panel_seek(Panel *p, IrValue *tile);
IrValue *panel_position(const Panel *p, int step);
IrValue *panel_has_point(const Panel *p, int step); // whether it is within the loops

// Does the work in two versions, one of them for a whole tile, which needs no guards.
void panel_by_cases(Panel *p, void (*work)(Panel *p, void *data), void *data);

void panel_fetch(Panel *p); // starts the loads
void panel_land(Panel *p);  // waits for them, and ends with a barrier if any is staged
void panel_read(Panel *p);  // takes the thread's run into registers

// Starts the taps of a later block's tile on their way to the cache, where `exists` holds.
void panel_prefetch(const Panel *p, IrValue *group, IrValue *tile, IrValue *exists);

// Binds the loops and the taps, and returns panel_has_point.
IrValue *panel_bind(Panel *p, int lane, int step);
void panel_put(Panel *p, int lane, int step); // makes the stores of the bound point

void panel_keep(Panel *p);  // moves what was put to shared memory
void panel_flush(Panel *p); // and on to global memory, after a barrier

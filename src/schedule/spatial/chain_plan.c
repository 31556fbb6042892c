// Chooses the linear array for a plane, and writes it as directives:
//
//     tile p by 16 as p_slot                     planes that take turns
//     tile i by 64 as i_element                  rows in a strip
//     order p, i, j, p_slot, i_element
//     space i_element
//     query >> dram >> fifo(256) >> sram.scope(i).out(i_element) >> fifo(256)      by row
//     subject >> dram >> fifo(256)               by column
//     score >> sram(32, 32)                      a table
//     H >> sram(1024)                            the borders' columns, or `H >> dram`
//     fifo(256) >> dram >> best

#include <math.h>

#include "analysis/part_index.h"
#include "schedule/contraction.h"
#include "schedule/mapping.h"
#include "schedule/spatial/chain.h"
#include "schedule/spatial/wishes.h"

enum {
    MAX_BATCH_LOOPS = 16,
    MAX_ELEMENTS = 1024,
    MAX_CHOSEN_ELEMENTS = 128, // logic is not modelled, and runs out near here
    MAX_CHOSEN_SLOTS = 64,
    MAX_TABLE_ELEMENTS = 1 << 16,
};

typedef struct {
    const Plane *plane;
    const ChainCell *cells[2]; // by the axis of the rows
} Match;

const void *chain_match(Job *job, const Part *part)
{
    const Plane *plane = wavefront_match(job, part);
    if (!plane || plane->batch.count > MAX_BATCH_LOOPS)
        return NULL;
    Match match = {plane, {chain_cell_new(job, plane, 0), chain_cell_new(job, plane, 1)}};
    return match.cells[0] && match.cells[1] ? job_copy(job, &match, sizeof match) : NULL;
}

// A row's terms are added in order, but each row and each strip has a total of its own.
static bool keeps_contract(const Plane *plane, int rows_axis, MathMode math)
{
    list_each (sink, &plane->sinks) {
        Scalar scalar = sink->result->type.scalar;
        if (!sink->is_pick && !scalar_is_integer(scalar) &&
            (sink->op == OP_ADD || sink->op == OP_MUL) &&
            (scalars[scalar].bytes < 4 || (math == MATH_STRICT && !sink->is_single[rows_axis])))
            return false;
    }
    return true;
}

static const char *target_name(const Stmts *body, const char *otherwise)
{
    list_each (stmt, body)
        if ((*stmt)->kind == STMT_EQUATION)
            return (*stmt)->target->tensor->name;
    return otherwise;
}

static void lay_out_input(Job *job, ChainPlan *plan, int which)
{
    const ChainCell *cell = plan->cell;
    int batch_count = plan->plane->batch.count;
    Stream *stream = &plan->design.inputs[which];
    *stream = (Stream){.follows = cell->batch_used[which],
                       .scope = NO_LEVEL,
                       .banks = NO_LEVEL,
                       .lanes = NO_LEVEL,
                       .dram_depth = DEFAULT_DEPTH,
                       .array_depth = DEFAULT_DEPTH};
    list_each (supply, &cell->supplies[which]) {
        const Expr *access = operand_main_access(supply->value);
        stream->name = stream->name || !access ? stream->name : access->tensor->name;
        list_push(job, &stream->fields, supply->value->type);
    }
    stream->name = stream->name ?: which == ROW_STREAM ? "rows" : "columns";
    stream->follows |=
        level_bit(chain_level(plan, which == ROW_STREAM ? CHAIN_STRIP : CHAIN_COLUMN));
    if (batch_count && stream->follows & level_bit(batch_count - 1))
        stream->follows |= level_bit(chain_level(plan, CHAIN_SLOT));
    if (which == ROW_STREAM) {
        stream->scope = chain_level(plan, CHAIN_COLUMN);
        stream->banks = chain_level(plan, CHAIN_ELEMENT);
    }
}

static void lay_out_outputs(Job *job, ChainPlan *plan)
{
    const Plane *plane = plan->plane;
    Stream *outputs = plan->design.outputs;
    for (int which = 0; which < 2; which++)
        outputs[which] = (Stream){.follows = level_range(0, plan->design.nest.time_count),
                                  .scope = NO_LEVEL,
                                  .banks = NO_LEVEL,
                                  .lanes = NO_LEVEL,
                                  .dram_depth = DEFAULT_DEPTH,
                                  .array_depth = DEFAULT_DEPTH};
    outputs[SINK_STREAM].name = target_name(&plane->ending, "totals");
    outputs[SINK_STREAM].follows &= ~level_bit(chain_level(plan, CHAIN_COLUMN));
    list_each (sink, &plane->sinks)
        list_push(job, &outputs[SINK_STREAM].fields, sink->result->type);
    outputs[CELL_STREAM].name = target_name(&plane->stores, "cells");
    outputs[CELL_STREAM].lanes = chain_level(plan, CHAIN_ELEMENT);
    for (int v = 0; v < plane->variable_count; v++)
        if (plan->cell->is_stored[v])
            list_push(job, &outputs[CELL_STREAM].fields, plane->variables[v]->type);
}

// Every plane is swept as if it were the largest. A strip has at least as many columns as it takes
// to feed the next strip's rows, and for its border to have passed through all elements.
static void lay_out(Job *job, ChainPlan *plan, int64_t elements, int64_t slots)
{
    const Plane *plane = plan->plane;
    int rows_axis = plan->cell->rows_axis;
    Nest *nest = &plan->design.nest;
    nest->count = 0;
    list_each (loop, &plane->batch)
        nest->levels[nest->count++] =
            (Level){loop->index->name, 0, index_minus(job, loop->end, loop->begin),
                    loop == &list_last(&plane->batch) ? slots : 1};
    nest->levels[nest->count++] =
        (Level){plane->coordinates[rows_axis]->name, 1, plane->most[rows_axis], elements};
    nest->levels[nest->count++] =
        (Level){plane->coordinates[!rows_axis]->name,
                elements + (SETTLING_CYCLES + slots - 1) / slots, plane->most[!rows_axis], 1};
    nest->levels[nest->count++] = (Level){"slot", slots, .span = 1};
    nest->time_count = nest->count;
    nest->levels[nest->count++] = (Level){"element", elements, .span = 1};
    for (int which = 0; which < 2; which++)
        lay_out_input(job, plan, which);
    lay_out_outputs(job, plan);
}

static const char *border_name(const ChainPlan *plan)
{
    int v = 0;
    while (!plan->cell->rows_back[v])
        v++;
    return plan->plane->variables[v]->name;
}

static double border_ram(const ChainPlan *plan)
{
    double blocks = 0;
    for (int v = 0; v < plan->plane->variable_count; v++)
        blocks += plan->cell->rows_back[v] *
                  estimate_ram((double)(plan->border_capacity * chain_count(plan, CHAIN_SLOT)),
                               type_bytes(plan->plane->variables[v]->type));
    return blocks;
}

static void place_borders(const Wishes *w, ChainPlan *plan, const Setting *setting)
{
    const Directive *given = wish_stream(w, border_name(plan), 0);
    const Stage *memory =
        given && given->kind == DIRECTIVE_READ ? wish_stage(given, STAGE_SRAM) : NULL;
    double columns = levels_iterations(&plan->design.nest,
                                       level_bit(chain_level(plan, CHAIN_COLUMN)), &setting->sizes);
    wish_capacities(w->job, memory, border_name(plan), &columns, 1, &plan->border_capacity);
    if (given && given->kind == DIRECTIVE_READ
            ? !memory
            : border_ram(plan) > setting->target->fabric.ram_blocks / 2.0)
        plan->border_capacity = 0;
}

// False if one is too large to copy to each element.
static bool place_tables(const Wishes *w, ChainPlan *plan, const Setting *setting)
{
    list_each (it, &plan->cell->tables) {
        const Tensor *tensor = it->tensor;
        Table table = {.tensor = tensor};
        double needed[MAX_RANK];
        for (int d = 0; d < tensor->rank; d++)
            needed[d] =
                fmin(estimate_size(tensor->shape[d], &setting->sizes), (double)it->capacities[d]);
        const Stage *memory = NULL;
        for (int n = 0; wish_stream(w, tensor->name, n); n++)
            memory = wish_stage(wish_stream(w, tensor->name, n), STAGE_SRAM);
        if (wish_capacities(w->job, memory, tensor->name, needed, tensor->rank, table.capacities) >
            MAX_TABLE_ELEMENTS)
            return false;
        list_push(w->job, &plan->tables, table);
    }
    return true;
}

static Estimate estimate_chain(const ChainPlan *plan, const Setting *setting)
{
    const Plane *plane = plan->plane;
    const ChainCell *cell = plan->cell;
    double elements = (double)chain_count(plan, CHAIN_ELEMENT),
           slots = (double)chain_count(plan, CHAIN_SLOT);
    Estimate estimate =
        design_estimate(&plan->design, ceil(cell->datapath.latency / slots), setting);
    estimate.cycles += elements * cell->datapath.latency;
    estimate.dsps = elements * cell->datapath.dsps;
    estimate.ram_blocks += border_ram(plan);
    for (int v = 0; v < plane->variable_count; v++)
        estimate.ram_blocks += elements * estimate_ram(cell->columns_back[v] * slots,
                                                       type_bytes(plane->variables[v]->type));
    list_each (table, &plan->tables) {
        double words = 1;
        for (int d = 0; d < table->tensor->rank; d++)
            words *= (double)table->capacities[d];
        estimate.ram_blocks += elements * estimate_ram(words, type_bytes(table->tensor->type));
    }
    estimate.busy_cycles = 1 / elements;
    for (int n = 0; n <= chain_level(plan, CHAIN_COLUMN); n++)
        estimate.busy_cycles *=
            fmax(estimate_size(plan->design.nest.levels[n].extent, &setting->sizes), 0);
    return estimate;
}

typedef struct {
    const Wishes *wishes;
    const Setting *setting;
    ChainPlan best;
    double least_cost;
} Search;

// A factor that the user gives is the only one tried.
static void consider_arrays(Search *s, ChainPlan plan)
{
    const Plane *plane = plan.plane;
    const Directive *rows = wish_tile(s->wishes, plane->coordinates[plan.cell->rows_axis]->name);
    const Directive *batch =
        plane->batch.count ? wish_tile(s->wishes, list_last(&plane->batch).index->name) : NULL;
    int64_t most_elements = rows ? rows->factors.items[0] : MAX_CHOSEN_ELEMENTS;
    int64_t most_slots = batch                ? batch->factors.items[0]
                         : plane->batch.count ? MAX_CHOSEN_SLOTS
                                              : 1;
    if (most_elements > MAX_ELEMENTS)
        diag_fail(s->wishes->job, rows->loc, "does-not-fit",
                  "a linear array has at most %d elements", MAX_ELEMENTS);
    for (int64_t elements = rows ? most_elements : 1; elements <= most_elements;
         elements += elements < 16 ? elements : 16)
        for (int64_t slots = batch ? most_slots : 1; slots <= most_slots; slots *= 2) {
            lay_out(s->wishes->job, &plan, elements, slots);
            ChainPlan priced = plan;
            place_borders(&(Wishes){s->wishes->job, &(Directives){0}, {0}}, &priced, s->setting);
            Estimate estimate = estimate_chain(&priced, s->setting);
            estimate.dsps = fmax(estimate.dsps, 4 * (double)elements); // stands for its logic
            double cost = estimate_cost(estimate, s->setting->target);
            if (!s->best.plane || cost < s->least_cost) {
                s->least_cost = cost;
                s->best = plan;
            }
        }
}

static void write_loops(Wishes *w, ChainPlan *plan)
{
    Nest *nest = &plan->design.nest;
    Level *levels = nest->levels + plan->plane->batch.count;
    const char *names[MAX_LEVELS];
    if (plan->plane->batch.count)
        levels[CHAIN_SLOT].name = write_tile(w, levels[-1].name, levels[CHAIN_SLOT].count, "slot");
    levels[CHAIN_ELEMENT].name =
        write_tile(w, levels[CHAIN_STRIP].name, levels[CHAIN_ELEMENT].count, "element");
    for (int n = 0; n < nest->count; n++)
        names[n] = n == CHAIN_SLOT && !plan->plane->batch.count ? NULL : nest->levels[n].name;
    directives_add(w->job, &w->written, DIRECTIVE_ORDER, names, nest->count);
    write_space(w, &levels[CHAIN_ELEMENT].name, 1);
}

static void write_streams(Wishes *w, ChainPlan *plan)
{
    Design *design = &plan->design;
    for (int which = 0; which < 2; which++)
        if (design->inputs[which].fields.count)
            write_input(w, &design->nest, &design->inputs[which]);
    list_each (table, &plan->tables) {
        Stage memory = stage_of_memory(w->job, table->capacities, table->tensor->rank, NULL);
        write_stages(w, DIRECTIVE_READ, table->tensor->name, &memory, 1);
    }
    Stage border = plan->border_capacity ? stage_of_memory(w->job, &plan->border_capacity, 1, NULL)
                                         : (Stage){.kind = STAGE_DRAM};
    write_stages(w, DIRECTIVE_READ, border_name(plan), &border, 1);
    for (int which = 0; which < 2; which++)
        if (design->outputs[which].fields.count)
            write_output(w, &design->nest, &design->outputs[which]);
}

const void *chain_complete(Job *job, const void *data, const Setting *setting,
                           Directives *directives, const char **why_not)
{
    const Match *match = data;
    const Plane *plane = match->plane;
    Wishes wishes = {job, directives, {0}};
    ChainPlan plan = {.plane = plane, .cell = match->cells[0]};
    if (!place_tables(&wishes, &plan, setting)) {
        *why_not = "a table that its cells read is too large to copy to each element";
        return NULL;
    }
    Search search = {&wishes, setting, .least_cost = INFINITY};
    for (int axis = 0; axis < 2; axis++) {
        plan.cell = match->cells[axis];
        if (keeps_contract(plane, axis, setting->math) &&
            (wish_tile(&wishes, plane->coordinates[axis]->name) ||
             !wish_tile(&wishes, plane->coordinates[!axis]->name)))
            consider_arrays(&search, plan);
    }
    if (!search.best.plane) {
        *why_not = "that would change the order or the precision of a sum";
        return NULL;
    }
    plan = search.best;
    place_borders(&wishes, &plan, setting);
    write_loops(&wishes, &plan);
    write_streams(&wishes, &plan);
    *directives = wishes_finish(&wishes);
    plan.estimate = estimate_chain(&plan, setting);
    return job_copy(job, &plan, sizeof plan);
}

// Lowers a network: a launch that fills its tables, and then one for each sweep.

#include "ir/bounds.h"
#include "lower/mapping.h"
#include "lower/nest_index.h"
#include "lower/shuffle.h"
#include "schedule/network_plan.h"

enum { TABLE_THREADS = 128, THREAD_REGISTERS = 128, PROCESSOR_REGISTERS = 65536 };

// A table in global memory, in the order in which its pass's threads read it.
typedef struct {
    const Table *table;
    const Layer *layer;
    Weights weights;
    IrValue *buffers[2];
} StoredTable;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const NetworkPlan *plan;
    const Network *network;
    int radix, slot_count;
    IrValue *row_count, *group_count;
    Map tables; // each one's Var to its StoredTable

    const NetworkSweep *sweep;
    IrValue *group, *block; // the rows, and the part of them, that this block has

    const NetworkPass *pass;
    enum { ROWS_UNKNOWN, ROWS_ALL, ROWS_SOME } rows; // of the group, that exist
    IrValue *thread;
    const Layer *layer;
    IrValue **values; // of the latest layer, by plane and then by slot
    Map loaded;       // the elements of tables that this pass has loaded
    DigitScope scope; // the position of the slot at hand
    int slot;
} Weaver;

static bool is_cpu(const Weaver *w)
{
    return w->l->setting->target->max_block_threads == 1;
}

// On a CPU, the parts of a complex number have a buffer each, so that a vector holds only one kind.
static Type part_type(const Weaver *w, Type type)
{
    return type_of(is_cpu(w) ? scalar_real(type.scalar) : type.scalar, 1);
}

static IrValue *load_element(IrBuilder *b, IrValue *const *buffers, IrValue *address)
{
    IrValue *first = ir_load(b, buffers[0], address);
    return buffers[1] ? ir_binary(b, OP_COMPLEX, first, ir_load(b, buffers[1], address)) : first;
}

static void store_element(IrBuilder *b, IrValue *const *buffers, IrValue *address, IrValue *value)
{
    ir_store(b, buffers[0], address, buffers[1] ? ir_unary(b, OP_RE, value) : value);
    if (buffers[1])
        ir_store(b, buffers[1], address, ir_unary(b, OP_IM, value));
}

// Addresses

// The weighted sum of a number's digits. Those that keep their distances move together.
static IrValue *spread_digits(const Weaver *w, const Weights *weights, const WireOrder *order,
                              IrValue *number)
{
    IrBuilder *b = w->b;
    IrValue *total = ir_index(b, 0);
    for (int first = 0, end; first < order->count; first = end) {
        int64_t weight = weights->of[order->wires[first]], span = w->radix;
        for (end = first + 1; end < order->count; end++, span *= w->radix)
            if (weights->of[order->wires[end]] != weight * span)
                break;
        IrValue *run = ir_quotient(b, number, ir_index(b, digit_weight(w->radix, first)));
        run = ir_residue(b, run, ir_index(b, span));
        total = ir_add(b, total, ir_binary_int(b, OP_MUL, run, weight));
    }
    return total;
}

static int64_t slot_offset(const Weaver *w, const Weights *weights, int slot)
{
    return weights_apply(weights, w->radix, &w->pass->slots, slot);
}

static IrValue *address_of(const Weaver *w, const Weights *weights, int slot)
{
    IrValue *base = spread_digits(w, weights, &w->sweep->blocks, w->block);
    base = ir_add(w->b, base, spread_digits(w, weights, &w->pass->threads, w->thread));
    return ir_binary_int(w->b, OP_ADD, base, slot_offset(w, weights, slot));
}

static Wires lane_wires(const Weaver *w, const NetworkPass *pass)
{
    Wires wires = 0;
    for (int i = 0; i < w->plan->lane_digits; i++)
        wires |= wire_bit(pass->threads.wires[i]);
    return wires;
}

// Tables

static bool is_in_registers(const NetworkPass *pass, Wires wires)
{
    for (int i = 0; i < pass->slots.count; i++)
        wires &= ~wire_bit(pass->slots.wires[i]);
    return !wires;
}

static void fill_table(Weaver *w, const StoredTable *stored, IrValue *element)
{
    IrBuilder *b = w->b;
    WireOrder order = {.count = digit_place(w->radix, stored->weights.extent)};
    for (int wire = 0; wire < MAX_WIRES; wire++)
        if (stored->weights.of[wire])
            order.wires[digit_place(w->radix, stored->weights.of[wire])] = wire;
    Weights position = weights_of_position(w->network, stored->layer);
    ir_begin_if(b, ir_binary_int(b, OP_LT, element, stored->weights.extent));
    if (is_cpu(w)) {
        IrValue *end = ir_binary_int(b, OP_MIN, ir_binary_int(b, OP_ADD, element, TABLE_THREADS),
                                     stored->weights.extent);
        element = ir_begin_for(b, "element", element, end, ir_index(b, 1));
        element->count = IR_IN_SIMD;
    }
    lower_bind(w->l, w->network->position, spread_digits(w, &position, &order, element));
    store_element(b, stored->buffers, element, lower_expr(w->l, stored->table->value));
    if (is_cpu(w))
        ir_end(b);
    ir_end(b);
}

typedef LIST(const StoredTable *) StoredTables;

// A table whose wires are all in registers is a constant in each of them, and is not stored.
static void place_tables(Weaver *w, const NetworkSweep *sweep, const NetworkPass *pass,
                         StoredTables *all)
{
    Job *job = w->l->job;
    for (int n = pass->first; n < pass->end; n++) {
        const Layer *layer = &w->network->layers.items[n];
        list_each (table, &layer->tables) {
            StoredTable *stored = job_make(job, StoredTable, .table = table, .layer = layer);
            map_put(job, &w->tables, table->var, stored);
            if (is_in_registers(pass, table->wires))
                continue;
            // A vector's lanes read neighbours, unless they all read one element.
            Wires lanes = lane_wires(w, pass);
            weights_extend(&stored->weights, w->radix, &pass->threads,
                           table->wires & lanes ? table->wires | lanes : table->wires);
            weights_extend(&stored->weights, w->radix, &pass->slots, table->wires);
            weights_extend(&stored->weights, w->radix, &sweep->blocks, table->wires);
            Type type = table->value->type,
                 part = is_cpu(w) && type.lanes == 1 ? part_type(w, type) : type;
            for (int i = 0; i < type_bytes(type) / type_bytes(part); i++) {
                stored->buffers[i] =
                    ir_workspace(w->b, "table", part, ir_index(w->b, stored->weights.extent));
                stored->buffers[i]->count = is_cpu(w) ? IR_LASTING : 0;
            }
            list_push(job, all, stored);
        }
    }
}

static void lower_tables(Weaver *w)
{
    IrBuilder *b = w->b;
    StoredTables all = {0};
    list_each (sweep, &w->plan->sweeps)
        list_each (pass, &sweep->passes)
            place_tables(w, sweep, pass, &all);
    int64_t blocks = 0;
    list_each (stored, &all)
        blocks += ((*stored)->weights.extent - 1) / TABLE_THREADS + 1;
    if (blocks == 0)
        return;

    IrValue *is_needed = ir_binary_int(b, OP_MIN, w->row_count, 1);
    lower_begin_launch(
        w->l, "tables", ir_binary_int(b, OP_MUL, is_needed, blocks),
        (IrLaunch){.threads = is_cpu(w) ? 1 : TABLE_THREADS, .is_lasting = is_cpu(w)});
    IrValue *thread = is_cpu(w) ? ir_index(b, 0) : ir_thread_id(b);
    IrValue *element = ir_add(b, ir_binary_int(b, OP_MUL, ir_block_id(b), TABLE_THREADS), thread);
    list_each (stored, &all) {
        ir_begin_if(b, ir_binary_int(b, OP_GE, element, 0));
        fill_table(w, *stored, element);
        ir_end(b);
        int64_t own_blocks = ((*stored)->weights.extent - 1) / TABLE_THREADS + 1;
        element = ir_binary_int(b, OP_SUB, element, own_blocks * TABLE_THREADS);
    }
    ir_end(b);
}

static const Expr *read_table(Weaver *w, const StoredTable *stored)
{
    Job *job = w->l->job;
    if (!stored->buffers[0])
        return digits_fold(job, &w->scope, stored->table->value);
    struct {
        const StoredTable *stored;
        int64_t offset;
    } key = {stored, slot_offset(w, &stored->weights, w->slot)};
    const Expr *element = map_get_bytes(&w->loaded, &key, sizeof key);
    if (!element) {
        IrValue *value =
            load_element(w->b, stored->buffers, address_of(w, &stored->weights, w->slot));
        element = lower_stand_in(w->l, ir_named(value, "factor"));
        map_put_bytes(job, &w->loaded, &key, sizeof key, element);
    }
    return element;
}

// Layers

// The slot that holds a position of the layer before, which is in this thread's butterfly.
static int find_slot(const Weaver *w, int64_t position)
{
    int slot = 0;
    for (int i = w->pass->slots.count - 1; i >= 0; i--) {
        int wire = w->pass->slots.wires[i];
        int64_t source = wire < w->network->digits
                             ? position / digit_weight(w->radix, w->layer[-1].places[wire])
                             : w->slot / digit_weight(w->radix, i);
        slot = slot * w->radix + (int)(source % w->radix);
    }
    return slot;
}

static const Expr *resolve_read(const Expr *node, void *data)
{
    Weaver *w = data;
    const StoredTable *stored = node->kind == EXPR_VAR ? map_get(&w->tables, node->var) : NULL;
    if (stored)
        return read_table(w, stored);
    if (!w->layer->is_regular || node->kind != EXPR_ACCESS ||
        node->tensor->role != TENSOR_RECURRENCE)
        return NULL;
    DigitSum position;
    if (!digits_evaluate(&w->scope, node->args.items[0], &position))
        diag_bug(w->l->job, "a regular layer reads '%s' at an unknown place", node->tensor->name);
    int plane = layer_find_plane(w->layer - 1, node);
    return lower_stand_in(w->l, w->values[plane * w->slot_count + find_slot(w, position.constant)]);
}

// A subscript that moves the position's digits about, such as a bit reversal, is put together from
// the thread's. A C compiler can then see that the lanes are neighbours.
static const Expr *place_access(const Expr *node, void *data)
{
    Weaver *w = data;
    if (node->kind != EXPR_ACCESS || node->tensor->role == TENSOR_RECURRENCE)
        return NULL;
    Expr access = *node;
    access.args = (Exprs){0};
    DigitScope scope = network_scope(w->network, 0, 0);
    list_each (subscript, &node->args) {
        list_push(w->l->job, &access.args, *subscript);
        DigitSum sum;
        if ((*subscript)->type.scalar != SCALAR_INDEX || !digits_evaluate(&scope, *subscript, &sum))
            continue;
        Weights weights = {0};
        for (int wire = 0; wire < w->network->digits; wire++)
            weights.of[wire] = sum.factors[w->layer->places[wire]];
        list_last(&access.args) = lower_stand_in(
            w->l, ir_binary_int(w->b, OP_ADD, address_of(w, &weights, w->slot), sum.constant));
    }
    return expr_build(w->l->job, &access);
}

static const Expr *specialize(Weaver *w, const Expr *expr)
{
    if (is_cpu(w))
        expr = expr_rewrite(w->l->job, expr, place_access, w);
    return expr_rewrite(w->l->job, digits_fold(w->l->job, &w->scope, expr), resolve_read, w);
}

static IrValue *row_of(const Weaver *w, int slot)
{
    Weights weights = weights_of_row(w->plan);
    IrValue *first = ir_binary_int(w->b, OP_MUL, w->group, weights.extent);
    return ir_add(w->b, first, address_of(w, &weights, slot));
}

// A row past the end of the batch repeats the last one.
static void enter_slot(Weaver *w, int slot)
{
    IrBuilder *b = w->b;
    Weights position = weights_of_position(w->network, w->layer);
    uint32_t known = 0;
    for (int i = 0; i < w->pass->slots.count; i++)
        known |= (uint32_t)position.of[w->pass->slots.wires[i]]
                     ? 1u << w->layer->places[w->pass->slots.wires[i]]
                     : 0;
    w->slot = slot;
    w->scope = network_scope(w->network, known, slot_offset(w, &position, slot));
    lower_bind(w->l, w->network->position, address_of(w, &position, slot));
    IrValue *row = row_of(w, slot);
    if (w->plan->row_digits > 0 && w->rows != ROWS_ALL)
        row = ir_binary(b, OP_MIN, row, ir_binary_int(b, OP_SUB, w->row_count, 1));
    lower_bind_nest(w->l, &w->network->batch, row);
}

// Each row's stores share one test, so that neighbouring ones can be joined.
static void lower_outputs(Weaver *w)
{
    IrBuilder *b = w->b;
    Job *job = w->l->job;
    Weights rows = weights_of_row(w->plan);
    bool *is_done = job_array(job, bool, w->slot_count);
    for (int first = 0; first < w->slot_count; first++) {
        if (is_done[first])
            continue;
        Map loaded_outside = w->loaded;
        w->loaded = (Map){0};
        ir_begin_if(b, w->rows == ROWS_ALL ? ir_int(b, SCALAR_BOOL, 1)
                                           : ir_binary(b, OP_LT, row_of(w, first), w->row_count));
        for (int slot = first; slot < w->slot_count; slot++) {
            if (slot_offset(w, &rows, slot) != slot_offset(w, &rows, first))
                continue;
            is_done[slot] = true;
            enter_slot(w, slot);
            list_each (output, &w->layer->outputs) {
                Stmt equation = {.kind = STMT_EQUATION, .loc = output->target->loc};
                equation.condition = specialize(w, output->condition);
                equation.target = specialize(w, output->target);
                equation.value = specialize(w, output->value);
                lower_stmt(w->l, &equation);
            }
        }
        ir_end(b);
        w->loaded = loaded_outside;
    }
}

static void lower_layer(Weaver *w, const Layer *layer)
{
    w->layer = layer;
    if (layer->outputs.count > 0)
        lower_outputs(w);
    IrValue **values = job_array(w->l->job, IrValue *, layer->planes.count * w->slot_count);
    for (int slot = 0; slot < w->slot_count && layer->planes.count > 0; slot++) {
        enter_slot(w, slot);
        for (int n = 0; n < layer->planes.count; n++)
            values[n * w->slot_count + slot] =
                lower_expr(w->l, specialize(w, layer->planes.items[n].value));
    }
    w->values = values;
}

// Passes

// The planes of a layer in shared or global memory.
typedef struct {
    const Layer *layer; // NULL before the first layer and after the last
    const Weights *weights;
    bool is_global;
    IrValue *buffers[MAX_LAYER_PLANES][2];
} Handover;

static IrValue *handover_address(const Weaver *w, const Handover *h, int slot)
{
    IrValue *address = address_of(w, h->weights, slot);
    if (!h->is_global)
        return address;
    return ir_add(w->b, address, ir_binary_int(w->b, OP_MUL, w->group, h->weights->extent));
}

typedef struct {
    const Weaver *weaver;
    const Handover *entry;
} IrregularReader;

static IrValue *load_anywhere(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
{
    const IrregularReader *reader = data;
    const Weaver *w = reader->weaver;
    int plane = layer_find_plane(reader->entry->layer, access);
    if (plane < 0)
        return NULL;
    Weights rows = *reader->entry->weights;
    memset(rows.of, 0, (size_t)w->network->digits * sizeof *rows.of);
    return load_element(l->b, reader->entry->buffers[plane],
                        ir_add(l->b, address_of(w, &rows, w->slot), indices[0]));
}

static void begin_threads(Weaver *w)
{
    IrBuilder *b = w->b;
    int64_t lanes = digit_weight(w->radix, w->plan->lane_digits);
    w->thread = lower_begin_threads(w->l, digit_weight(w->radix, w->plan->thread_digits) / lanes);
    if (!is_cpu(w))
        return;
    w->thread->count = 1;
    IrValue *lane = ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, lanes), ir_index(b, 1));
    lane->count = w->rows == ROWS_SOME ? 1 : IR_IN_SIMD;
    w->thread = ir_add(b, ir_binary_int(b, OP_MUL, w->thread, lanes), lane);
}

static void lower_pass(Weaver *w, const Handover *entry, const Handover *exit)
{
    const NetworkPass *pass = w->pass;
    const Layer *layers = w->network->layers.items;
    begin_threads(w);
    w->loaded = (Map){0};
    if (entry->layer) {
        w->values = job_array(w->l->job, IrValue *, entry->layer->planes.count * w->slot_count);
        for (int n = 0; n < entry->layer->planes.count * w->slot_count; n++)
            w->values[n] = load_element(w->b, entry->buffers[n / w->slot_count],
                                        handover_address(w, entry, n % w->slot_count));
    }
    IrregularReader reader = {w, entry};
    for (int n = pass->first; n < pass->end; n++) {
        if (!layers[n].is_regular)
            w->l->storage = (Storage){.load = load_anywhere, .data = &reader};
        lower_layer(w, &layers[n]);
        w->l->storage = (Storage){0};
    }
    if (exit->layer) {
        if (entry->layer && !entry->is_global && !exit->is_global)
            ir_barrier(w->b);
        for (int n = 0; n < exit->layer->planes.count * w->slot_count; n++)
            store_element(w->b, exit->buffers[n / w->slot_count],
                          handover_address(w, exit, n % w->slot_count), w->values[n]);
        if (!exit->is_global)
            ir_barrier(w->b);
    }
    if (is_cpu(w))
        ir_end(w->b);
    lower_end_threads(w->l);
}

// A test of each row would keep a CPU's loop from running in vectors, so only a partial group has
// it.
static void lower_pass_by_rows(Weaver *w, const Handover *entry, const Handover *exit)
{
    IrBuilder *b = w->b;
    bool has_traffic = false;
    for (int n = w->pass->first; n < w->pass->end; n++)
        has_traffic |= w->network->layers.items[n].traffic.count > 0;
    if (!has_traffic || !is_cpu(w) || !w->plan->row_digits) {
        w->rows = is_cpu(w) && !w->plan->row_digits ? ROWS_ALL : ROWS_UNKNOWN;
        lower_pass(w, entry, exit);
        return;
    }
    IrValue *end = ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_ADD, w->group, 1),
                                 weights_of_row(w->plan).extent);
    ir_begin_if(b, ir_binary(b, OP_LE, end, w->row_count));
    w->rows = ROWS_ALL;
    lower_pass(w, entry, exit);
    ir_else(b);
    w->rows = ROWS_SOME;
    lower_pass(w, entry, exit);
    ir_end(b);
}

// Turns a buffer from the layout in which the pass leaves it into the one in which it is handed on.
static void transpose_exit(const Weaver *w, IrValue *buffer)
{
    IrBuilder *b = w->b;
    const NetworkPass *pass = w->pass;
    int count = pass->transposed_digits, width = 1 << w->plan->lane_digits, sources[MAX_WIRES];
    for (int wire = 0; wire < MAX_WIRES; wire++)
        if (pass->handed.of[wire])
            sources[digit_place(2, pass->handed.of[wire])] = digit_place(2, pass->exit.of[wire]);
    IrValue *vectors[MAX_LANES];
    IrValue *first = ir_begin_for(b, "square", ir_index(b, 0), ir_index(b, pass->exit.extent),
                                  ir_index(b, 1 << count));
    first->count = 1;
    for (int at = 0; at < 1 << count; at += width)
        vectors[at / width] =
            ir_load_lanes(b, buffer, ir_binary_int(b, OP_ADD, first, at), width, 1);
    shuffle_digits(b, vectors, sources, count);
    for (int at = 0; at < 1 << count; at += width)
        ir_store_lanes(b, buffer, ir_binary_int(b, OP_ADD, first, at), vectors[at / width], 1);
    ir_end(b);
}

// Through global memory if `shared` is NULL.
static Handover hand_over(Weaver *w, const NetworkPass *pass, IrValue *shared)
{
    IrBuilder *b = w->b;
    const Layer *layer = &w->network->layers.items[pass->end - 1];
    Handover h = {layer, &pass->exit, .is_global = !shared};
    int64_t extent = pass->exit.extent;
    for (int n = 0; n < layer->planes.count; n++) {
        const Tensor *tensor = layer->planes.items[n].tensor;
        Type type = part_type(w, tensor->type);
        for (int part = 0; part < type_bytes(tensor->type) / type_bytes(type); part++) {
            int64_t offset =
                plane_offset_bytes(layer, n, extent) + part * extent * type_bytes(type);
            h.buffers[n][part] =
                shared ? ir_view(b, shared, ir_index(b, offset), type)
                       : ir_workspace(b, tensor->name, type,
                                      ir_binary_int(b, OP_MUL, w->group_count, extent));
        }
    }
    return h;
}

// Returns what it leaves for the next sweep.
static Handover lower_sweep(Weaver *w, Handover entry)
{
    IrBuilder *b = w->b;
    const NetworkSweep *sweep = w->sweep;
    Handover link = {0};
    if (sweep != &list_last(&w->plan->sweeps))
        link = hand_over(w, &list_last(&sweep->passes), NULL);

    IrValue *blocks_per_group = ir_index(b, digit_weight(w->radix, sweep->blocks.count));
    IrLaunch launch = {.threads =
                           is_cpu(w) ? 1 : (int)digit_weight(w->radix, w->plan->thread_digits)};
    int warp_threads = (launch.threads + 31) / 32 * 32;
    launch.min_resident = PROCESSOR_REGISTERS / THREAD_REGISTERS / warp_threads;
    // With more passes or sweeps, a few spilled registers cost less than a block fewer.
    launch.is_tuned = w->plan->sweeps.count == 1 && sweep->passes.count <= 2;
    lower_begin_launch(w->l, "sweep", ir_mul(b, w->group_count, blocks_per_group), launch);
    w->group = ir_named(ir_quotient(b, ir_block_id(b), blocks_per_group), "group");
    w->block = ir_residue(b, ir_block_id(b), blocks_per_group);
    // A CPU's threads run one after another, so a pass cannot write where it reads.
    IrValue *shared[2];
    for (int n = 0; n < 2; n++)
        shared[n] = n && !is_cpu(w)
                        ? shared[0]
                        : ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U8), sweep->shared_bytes,
                                            w->l->setting->target->access_bytes),
                                   "exchange");
    for (int n = 0; n < sweep->passes.count; n++) {
        w->pass = &sweep->passes.items[n];
        Handover exit = n == sweep->passes.count - 1 ? link : hand_over(w, w->pass, shared[n % 2]);
        lower_pass_by_rows(w, &entry, &exit);
        for (int p = 0; w->pass->transposed_digits && p < 2 * exit.layer->planes.count; p++)
            if (exit.buffers[p / 2][p % 2])
                transpose_exit(w, exit.buffers[p / 2][p % 2]);
        entry = exit;
        entry.weights = &w->pass->handed;
    }
    ir_end(b);
    return link;
}

void network_lower(Lowering *l, const void *plan)
{
    Weaver w = {.l = l, .b = l->b, .plan = plan};
    w.network = w.plan->network;
    w.radix = w.network->radix;
    w.slot_count = (int)digit_weight(w.radix, w.plan->slot_digits);
    w.row_count = ir_named(lower_count_nest(l, &w.network->batch), "rows");
    w.group_count = ir_quotient_up(w.b, w.row_count, ir_index(w.b, weights_of_row(w.plan).extent));
    lower_tables(&w);
    Handover link = {0};
    list_each (sweep, &w.plan->sweeps) {
        w.sweep = sweep;
        link = lower_sweep(&w, link);
    }
}

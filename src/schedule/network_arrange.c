// Cuts a network into sweeps and passes, and lays out what passes between them, so that global
// accesses are coalesced and shared ones meet no bank conflict.

#include <stdlib.h>

#include "schedule/network_plan.h"

enum {
    BURST_BYTES = 64, // what neighbouring threads should cover together in global memory
    FAR_BYTES = 1 << 20,
    BANK_COUNT = 32,
    BANK_BYTES = 4,
    MAX_PASSES = 48,
};

// What some layers ask of the wires.
typedef struct {
    Wires mixed;
    int64_t stride_bytes[MAX_WIRES]; // the shortest in a global access
} Demand;

typedef struct {
    Job *job;
    NetworkPlan *plan;
    const Network *network;
    const Setting *setting;
    int radix, wire_count;
    int vector_bytes; // that one thread can access at once
    int burst_bytes;
    bool is_cpu;
    Demand *demands; // by layer
} Arranger;

static int count_wires(Wires wires)
{
    return __builtin_popcountll(wires);
}

void weights_extend(Weights *weights, int radix, const WireOrder *order, Wires chosen)
{
    weights->extent += !weights->extent;
    for (const int *wire = order->wires; wire < order->wires + order->count; wire++) {
        if (chosen & wire_bit(*wire) && !weights->of[*wire]) {
            weights->of[*wire] = weights->extent;
            weights->extent *= radix;
        }
    }
}

int64_t weights_apply(const Weights *weights, int radix, const WireOrder *order, int64_t number)
{
    int64_t total = 0;
    for (int i = 0; i < order->count; i++, number /= radix)
        total += number % radix * weights->of[order->wires[i]];
    return total;
}

Weights weights_of_position(const Network *network, const Layer *layer)
{
    Weights weights = {.extent = digit_weight(network->radix, network->digits)};
    for (int wire = 0; wire < network->digits; wire++)
        weights.of[wire] = digit_weight(network->radix, layer->places[wire]);
    return weights;
}

Weights weights_of_row(const NetworkPlan *plan)
{
    Weights weights = {.extent = digit_weight(plan->network->radix, plan->row_digits)};
    for (int i = 0; i < plan->row_digits; i++)
        weights.of[plan->network->digits + i] = digit_weight(plan->network->radix, i);
    return weights;
}

int64_t plane_offset_bytes(const Layer *layer, int plane, int64_t extent)
{
    int64_t bytes = 0;
    for (int n = 0; n < plane; n++)
        bytes += (extent * type_bytes(layer->planes.items[n].tensor->type) + 15) / 16 * 16;
    return bytes;
}

// Demands

static Demand no_demand(void)
{
    Demand demand = {0};
    for (int wire = 0; wire < MAX_WIRES; wire++)
        demand.stride_bytes[wire] = FAR_BYTES;
    return demand;
}

static void note_stride(Demand *demand, int wire, int64_t bytes)
{
    if (bytes > 0 && bytes < demand->stride_bytes[wire])
        demand->stride_bytes[wire] = bytes;
}

static Demand join_demands(Demand total, const Demand *more)
{
    total.mixed |= more->mixed;
    for (int wire = 0; wire < MAX_WIRES; wire++)
        note_stride(&total, wire, more->stride_bytes[wire]);
    return total;
}

// The wires whose stride is at least `least_bytes` and within a burst.
static Wires near_wires(const Arranger *a, const Demand *demand, int least_bytes)
{
    Wires near = 0;
    for (int wire = 0; wire < MAX_WIRES; wire++)
        if (demand->stride_bytes[wire] >= least_bytes &&
            demand->stride_bytes[wire] < a->burst_bytes)
            near |= wire_bit(wire);
    return near;
}

static void note_access(Arranger *a, const Layer *layer, const Expr *access, Demand *demand)
{
    const Network *network = a->network;
    Layout layout = setting_layout(a->setting, access->tensor);
    if (layout.unit_dimension < 0)
        return;
    if (layout.align_bytes < a->vector_bytes)
        a->vector_bytes = layout.align_bytes;
    const Expr *subscript = access->args.items[layout.unit_dimension];
    int64_t bytes = type_bytes(access->type);
    if (expr_uses_var(subscript, network->position)) {
        DigitScope scope = network_scope(network, 0, 0);
        DigitSum sum;
        if (!digits_evaluate(&scope, subscript, &sum))
            sum = scope.sums[0];
        for (int wire = 0; wire < network->digits; wire++)
            note_stride(demand, wire, llabs(sum.factors[layer->places[wire]]) * bytes);
        bytes *= layout.is_dense ? digit_weight(a->radix, network->digits) : FAR_BYTES;
    } else if (!network->batch.count ||
               !expr_uses_var(subscript, list_last(&network->batch).index)) {
        return;
    }
    for (int i = 0; i < a->plan->row_digits; i++)
        note_stride(demand, network->digits + i, digit_weight(a->radix, i) * bytes);
}

static void find_demands(Arranger *a)
{
    a->demands = job_array(a->job, Demand, a->network->layers.count);
    for (int n = 0; n < a->network->layers.count; n++) {
        const Layer *layer = &a->network->layers.items[n];
        a->demands[n] = no_demand();
        a->demands[n].mixed = layer->is_regular ? layer->mixed : 0;
        list_each (access, &layer->traffic)
            note_access(a, layer, *access, &a->demands[n]);
    }
}

// Orders

static WireOrder sort_wires(Wires wires, const int64_t *keys)
{
    WireOrder order = {0};
    for (; wires; wires &= wires - 1) {
        int wire = __builtin_ctzll(wires), at = order.count++;
        for (; at > 0 && keys[order.wires[at - 1]] > keys[wire]; at--)
            order.wires[at] = order.wires[at - 1];
        order.wires[at] = wire;
    }
    return order;
}

// By their strides, and then as they stand in a layer's positions.
static WireOrder order_by_stride(const Arranger *a, Wires wires, const Demand *demand, int layer)
{
    int64_t keys[MAX_WIRES] = {0};
    for (int wire = 0; wire < a->wire_count; wire++)
        keys[wire] =
            demand->stride_bytes[wire] * MAX_WIRES +
            (wire < a->network->digits ? a->network->layers.items[layer].places[wire] : wire);
    return sort_wires(wires, keys);
}

// By how soon a layer from `first` on needs them inside the block. Rows always are.
static WireOrder order_by_need(const Arranger *a, Wires wires, int first)
{
    int64_t keys[MAX_WIRES] = {0};
    for (int wire = 0; wire < a->network->digits; wire++) {
        int n = first;
        while (n < a->network->layers.count && !(a->demands[n].mixed & wire_bit(wire)) &&
               a->demands[n].stride_bytes[wire] >= a->burst_bytes)
            n++;
        keys[wire] = n;
    }
    return sort_wires(wires, keys);
}

// Passes

typedef struct {
    int first, end;
    Wires local;
    Demand entry, exit; // of the accesses to the sweeps before and after
} Span;

// A vector's lanes stay as they were if they can. Otherwise they go to the wires that a global
// access will want there, and then to those that are mixed last.
static void prefer_lanes(const Arranger *a, const NetworkPass *before, int next_layer,
                         Demand *demand)
{
    bool stay = true;
    for (int i = 0; i < a->plan->lane_digits; i++)
        stay &= !(demand->mixed & wire_bit(before->threads.wires[i]));
    for (int wire = 0; wire < a->wire_count; wire++) {
        int64_t *key = &demand->stride_bytes[wire];
        *key = FAR_BYTES;
        for (int n = a->network->layers.count - 1; n >= next_layer; n--) {
            if (a->demands[n].stride_bytes[wire] < a->burst_bytes)
                *key = a->plan->lane_digits + a->demands[n].stride_bytes[wire];
            if (a->demands[n].mixed & wire_bit(wire))
                *key = 2 * FAR_BYTES - n;
        }
    }
    for (int i = 0; stay && i < a->plan->lane_digits; i++)
        demand->stride_bytes[before->threads.wires[i]] = 1 + i;
}

// Registers that no butterfly needs first widen the global accesses, then take the farthest wires.
static void assign_wires(const Arranger *a, NetworkPass *pass, Wires local, Demand *demand,
                         const NetworkSweep *sweep)
{
    if (a->is_cpu && sweep->passes.count > 0 && !near_wires(a, demand, 1))
        prefer_lanes(a, &list_last(&sweep->passes), pass->end, demand);
    Wires slots = demand->mixed;
    WireOrder rest = order_by_stride(a, local & ~slots, demand, pass->end - 1);
    int low = 0, high = rest.count;
    while (count_wires(slots) < a->plan->slot_digits) {
        bool widens = a->radix == 2 && demand->stride_bytes[rest.wires[low]] < a->vector_bytes;
        slots |= wire_bit(rest.wires[widens ? low++ : --high]);
    }
    pass->slots = order_by_stride(a, slots, demand, pass->end - 1);
    pass->threads = order_by_stride(a, local & ~slots, demand, pass->end - 1);
}

static bool fits_pass(const Arranger *a, const Demand *demand)
{
    return count_wires(demand->mixed) <= a->plan->slot_digits &&
           !(demand->mixed & near_wires(a, demand, a->radix == 2 ? a->vector_bytes : 1));
}

static bool cut_passes(const Arranger *a, NetworkSweep *sweep, const Span *span)
{
    NetworkPass pass = {.first = span->first};
    Demand demand = span->entry;
    for (int n = span->first; n <= span->end; n++) {
        const Demand *next = n < span->end ? &a->demands[n] : &span->exit;
        bool is_irregular = n < span->end && !a->network->layers.items[n].is_regular;
        Demand joined = join_demands(demand, next);
        if (count_wires(next->mixed) > a->plan->slot_digits)
            return false;
        bool is_full =
            !fits_pass(a, &joined) && (next->mixed || (demand.mixed && near_wires(a, next, 1)));
        if (n > 0 && (is_irregular || is_full)) {
            pass.end = n;
            assign_wires(a, &pass, span->local, &demand, sweep);
            list_push(a->job, &sweep->passes, pass);
            pass = (NetworkPass){.first = n};
            joined = *next;
        }
        demand = joined;
    }
    pass.end = span->end;
    assign_wires(a, &pass, span->local, &demand, sweep);
    list_push(a->job, &sweep->passes, pass);
    return sweep->passes.count <= MAX_PASSES;
}

// Shared memory

static int count_conflicts(const Arranger *a, const Weights *weights, const WireOrder *threads,
                           int banks)
{
    int64_t addresses[BANK_COUNT];
    int conflicts = 0;
    for (int lane = 0; lane < banks; lane++) {
        addresses[lane] = weights_apply(weights, a->radix, threads, lane);
        for (int other = 0; other < lane; other++)
            conflicts += addresses[other] != addresses[lane] &&
                         (addresses[other] - addresses[lane]) % banks == 0;
    }
    return conflicts;
}

// Gives a wire the least weight at which these threads meet the fewest conflicts.
static void pad_wire(const Arranger *a, Weights *weights, int wire, const WireOrder *threads,
                     int banks)
{
    int64_t best = weights->extent;
    int least = INT32_MAX;
    for (int64_t weight = weights->extent; least > 0 && weight < weights->extent + banks;
         weight++) {
        weights->of[wire] = weight;
        int conflicts = count_conflicts(a, weights, threads, banks);
        best = conflicts < least ? weight : best;
        least = conflicts < least ? conflicts : least;
    }
    weights->of[wire] = best;
    weights->extent += (a->radix - 1) * best;
}

static Wires lane_wires(const Arranger *a, const WireOrder *threads, int banks)
{
    Wires wires = 0;
    for (int i = 0; i < threads->count && digit_weight(a->radix, i) < banks; i++)
        wires |= wire_bit(threads->wires[i]);
    return wires;
}

static WireOrder lanes_of(const Arranger *a, const NetworkPass *pass)
{
    WireOrder lanes = pass->threads;
    lanes.count = a->plan->lane_digits;
    return lanes;
}

static bool can_transpose(const Arranger *a, const NetworkPass *writer)
{
    list_each (plane, &a->network->layers.items[writer->end - 1].planes) {
        Scalar part = scalar_real(plane->tensor->type.scalar);
        if (!op_has_simd(OP_ADD, part) || plane->tensor->type.lanes > 1)
            return false;
    }
    return a->radix == 2 && !writer->exit.extent;
}

// The writer's lanes come first and the reader's next, and a transposition puts them the other way
// round.
static void lay_out_vectors(const Arranger *a, NetworkPass *writer, const NetworkPass *reader)
{
    WireOrder own = lanes_of(a, writer), next = lanes_of(a, reader);
    Weights *sides[] = {&writer->exit, &writer->handed};
    bool transposes = can_transpose(a, writer) &&
                      memcmp(own.wires, next.wires, (size_t)own.count * sizeof *own.wires) != 0;
    writer->handed = writer->exit;
    for (int side = 0; side < 2; side++) {
        weights_extend(sides[side], a->radix, transposes && !side ? &own : &next, ~(Wires)0);
        weights_extend(sides[side], a->radix, side && transposes ? &own : &next, ~(Wires)0);
        writer->transposed_digits = transposes ? digit_place(a->radix, sides[side]->extent) : 0;
        weights_extend(sides[side], a->radix, &writer->slots, ~(Wires)0);
        weights_extend(sides[side], a->radix, &writer->threads, ~(Wires)0);
    }
}

// The reader's lanes are neighbours, and the writer's are padded into different banks. An irregular
// reader computes its own addresses, so each row is in its natural order.
static void lay_out_exchange(const Arranger *a, NetworkPass *writer, const NetworkPass *reader)
{
    const Layer *layer = &a->network->layers.items[writer->end - 1];
    int bytes = layer->planes.count ? type_bytes(layer->planes.items[0].tensor->type) : BANK_BYTES;
    int banks = BANK_COUNT * BANK_BYTES / (bytes > BANK_BYTES ? bytes : BANK_BYTES);
    Wires written = lane_wires(a, &writer->threads, banks);
    Weights *weights = &writer->exit;
    if (reader->first < reader->end && !layer[1].is_regular)
        *weights = weights_of_position(a->network, layer);
    if (a->is_cpu) {
        lay_out_vectors(a, writer, reader);
        return;
    }
    weights_extend(weights, a->radix, &reader->threads, lane_wires(a, &reader->threads, banks));
    weights_extend(weights, a->radix, &reader->threads, ~written);
    weights_extend(weights, a->radix, &reader->slots, ~written);
    for (int i = 0; i < writer->threads.count; i++)
        if (!weights->of[writer->threads.wires[i]])
            pad_wire(a, weights, writer->threads.wires[i], &writer->threads, banks);
    writer->handed = *weights;
}

static bool lay_out_sweep(const Arranger *a, NetworkSweep *sweep)
{
    for (NetworkPass *pass = sweep->passes.items; pass < &list_last(&sweep->passes); pass++) {
        lay_out_exchange(a, pass, pass + 1);
        const Layer *layer = &a->network->layers.items[pass->end - 1];
        int64_t bytes = plane_offset_bytes(layer, layer->planes.count, pass->exit.extent);
        sweep->shared_bytes = bytes > sweep->shared_bytes ? bytes : sweep->shared_bytes;
    }
    return sweep->shared_bytes * (1 + a->is_cpu) <= a->setting->target->shared_bytes;
}

// Sweeps

// Takes as many layers as mix only wires that fit in a block.
static void extend_span(const Arranger *a, Span *span)
{
    int room = a->plan->thread_digits + a->plan->slot_digits;
    Wires all = wire_bit(a->wire_count) - 1;
    span->local = (all & ~(wire_bit(a->network->digits) - 1)) | near_wires(a, &span->entry, 1);
    for (span->end = span->first; span->end < a->network->layers.count; span->end++) {
        Wires more =
            a->network->layers.items[span->end].mixed | near_wires(a, &a->demands[span->end], 1);
        if (room < a->wire_count && count_wires(span->local | more) > room)
            break;
        span->local |= more;
    }
    WireOrder spare = order_by_need(a, all & ~span->local, span->end);
    for (int i = 0; count_wires(span->local) < room; i++)
        span->local |= wire_bit(spare.wires[i]);
}

// Between two sweeps, the lowest digits of an address are wires that both have inside the block. On
// a CPU they are the lanes of the last pass.
static Weights link_sweeps(const Arranger *a, Span *span, const NetworkSweep *sweep)
{
    Weights weights = {0};
    if (a->is_cpu) {
        WireOrder lanes = lanes_of(a, &list_last(&sweep->passes));
        weights_extend(&weights, a->radix, &lanes, span->local);
    }
    WireOrder local = order_by_need(a, span->local, span->end);
    weights_extend(&weights, a->radix, &local, span->local);
    weights_extend(&weights, a->radix, &sweep->blocks, ~span->local);
    list_each (plane, &a->network->layers.items[span->end - 1].planes)
        for (int wire = 0; wire < a->wire_count; wire++)
            note_stride(&span->exit, wire, weights.of[wire] * type_bytes(plane->tensor->type));
    return weights;
}

// A vector holds at most MAX_LANES, and one part of a complex number.
static int widest_bytes(const Network *network, bool is_part)
{
    int most = BANK_BYTES;
    list_each (layer, &network->layers) {
        list_each (plane, &layer->planes) {
            Scalar scalar = plane->tensor->type.scalar;
            int bytes = scalars[is_part ? scalar_real(scalar) : scalar].bytes;
            most = bytes > most ? bytes : most;
        }
    }
    return most;
}

bool network_arrange(Job *job, NetworkPlan *plan, const Setting *setting)
{
    const Network *network = plan->network;
    Arranger a = {job,
                  plan,
                  network,
                  setting,
                  network->radix,
                  network->digits + plan->row_digits,
                  .vector_bytes = setting->target->access_bytes};
    a.is_cpu = setting->target->max_block_threads == 1;
    while (a.is_cpu && plan->lane_digits < plan->thread_digits &&
           plan->lane_digits < a.wire_count / 2 && plan->lane_digits < network->digits &&
           digit_weight(a.radix, plan->lane_digits) * widest_bytes(network, true) < a.vector_bytes)
        plan->lane_digits++;
    int64_t lanes = digit_weight(a.radix, plan->lane_digits);
    a.burst_bytes = a.is_cpu ? (int)lanes * widest_bytes(network, false) : BURST_BYTES;
    a.vector_bytes = a.is_cpu ? 1 : a.vector_bytes;
    find_demands(&a);
    for (Span span = {.exit = no_demand()}; span.end < network->layers.count;) {
        span = (Span){.first = span.end, .entry = span.exit, .exit = no_demand()};
        extend_span(&a, &span);
        if (span.end == span.first ||
            count_wires(span.local) > plan->thread_digits + plan->slot_digits)
            return false;
        Demand edge = join_demands(span.entry, &a.demands[span.first ? span.end - 1 : 0]);
        Wires outer = (wire_bit(a.wire_count) - 1) & ~span.local;
        NetworkSweep sweep = {.blocks = order_by_stride(&a, outer, &edge, span.end - 1)};
        Weights link = {0};
        bool is_linked = span.end < network->layers.count;
        if (is_linked && !a.is_cpu)
            link = link_sweeps(&a, &span, &sweep);
        if (!cut_passes(&a, &sweep, &span) || !lay_out_sweep(&a, &sweep))
            return false;
        if (is_linked && a.is_cpu)
            link = link_sweeps(&a, &span, &sweep);
        list_last(&sweep.passes).exit = list_last(&sweep.passes).handed = link;
        list_push(job, &plan->sweeps, sweep);
    }
    return true;
}

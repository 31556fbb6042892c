// Loaders, feeders, collectors and unloaders. Each bank, lane and field has a channel of its own
// here; ir/wiring.h joins them into wide ones.

#include "lower/spatial/stream.h"

LevelSet port_levels(const Port *port)
{
    const Stream *stream = port->stream;
    return stream->follows | level_bit(stream->banks) | level_bit(stream->lanes);
}

static IrValue *count_iterations(const Circuit *circuit, LevelSet levels)
{
    IrValue *count = ir_index(circuit->b, 1);
    for (int n = 0; n < circuit->nest->count; n++)
        if (levels & level_bit(n))
            count = ir_mul(circuit->b, count, circuit->counts[n]);
    return count;
}

// The levels' indices as the digits of one number, after those of `number`.
static IrValue *append_digits(const Circuit *circuit, IrValue *number, LevelSet levels,
                              IrValue *const *indices)
{
    for (int n = 0; n < circuit->nest->count; n++)
        if (levels & level_bit(n))
            number = ir_add(circuit->b, ir_mul(circuit->b, number, circuit->counts[n]), indices[n]);
    return number;
}

IrValue *port_address(const Port *port, IrValue *const *indices)
{
    const Circuit *circuit = port->circuit;
    IrValue *address =
        append_digits(circuit, ir_index(circuit->b, 0), port->stream->follows, indices);
    address = append_digits(circuit, address, level_bit(port->stream->banks), indices);
    return append_digits(circuit, address, level_bit(port->stream->lanes), indices);
}

Port port_new(const Circuit *circuit, const Stream *stream)
{
    Port port = {circuit, stream, job_array(circuit->l->job, IrValue *, stream->fields.count),
                 .bank_count = (int)level_width(circuit->nest, stream->banks),
                 .lane_count = (int)level_width(circuit->nest, stream->lanes)};
    IrValue *items = count_iterations(circuit, port_levels(&port));
    for (int field = 0; field < stream->fields.count; field++)
        port.buffers[field] =
            ir_workspace(circuit->b, stream->name, stream->fields.items[field], items);
    return port;
}

int port_place(const Port *port, int field, int bank, int lane)
{
    return (field * port->bank_count + bank) * port->lane_count + lane;
}

static int count_values(const Port *port)
{
    return port_place(port, port->stream->fields.count, 0, 0);
}

IrValue **port_new_values(const Port *port)
{
    return job_array(port->circuit->l->job, IrValue *, count_values(port));
}

IrValue **port_receive(const Port *port)
{
    IrValue **values = port_new_values(port);
    for (int i = 0; i < count_values(port); i++)
        values[i] = ir_receive(port->circuit->b, port->channels[i]);
    return values;
}

void port_send(const Port *port, IrValue *const *values)
{
    for (int i = 0; i < count_values(port); i++)
        ir_send(port->circuit->b, port->channels[i], values[i]);
}

static void make_channels(Port *port, int64_t depth)
{
    port->channels = port_new_values(port);
    for (int i = 0; i < count_values(port); i++) {
        Type type = port->stream->fields.items[i / port_place(port, 1, 0, 0)];
        port->channels[i] =
            ir_named(ir_alloc(port->circuit->b, SPACE_CHANNEL, type, depth, 0), port->stream->name);
    }
}

// The channels that carry one bank at a time.
static Port open_dram_side(const Port *port)
{
    Port side = *port;
    side.bank_count = 1;
    make_channels(&side, port->stream->dram_depth);
    return side;
}

static void begin_stage(const Port *port, const char *role)
{
    ir_begin_stage(port->circuit->b,
                   job_format(port->circuit->l->job, "%s_%s", port->stream->name, role), 1);
}

// Inside its feeder's scope, a loader skips the levels that only repeat items.
static void add_loader(const Port *side)
{
    const Circuit *circuit = side->circuit;
    const Stream *stream = side->stream;
    IrBuilder *b = circuit->b;
    int scope = stream->scope == NO_LEVEL ? circuit->nest->time_count : stream->scope;
    LevelSet levels = level_range(0, scope) | stream->follows | level_bit(stream->banks);
    IrValue *indices[MAX_LEVELS] = {0}, **values = port_new_values(side);
    begin_stage(side, "loader");
    circuit_begin_loops(circuit, levels, indices);
    if (stream->lanes != NO_LEVEL)
        indices[stream->lanes] = ir_index(b, 0);
    IrValue *first = port_address(side, indices);
    for (int i = 0; i < count_values(side); i++)
        values[i] = ir_load(b, side->buffers[i / side->lane_count],
                            ir_binary_int(b, OP_ADD, first, i % side->lane_count));
    port_send(side, values);
    circuit_end_loops(circuit, levels);
    ir_end(b);
}

// Counts through the iterations of some levels, one at each turn, and then starts again.
typedef struct {
    const Circuit *circuit;
    LevelSet levels;
    IrValue *digits[MAX_LEVELS];
} Odometer;

static Odometer odometer_new(const Circuit *circuit, LevelSet levels)
{
    Odometer odometer = {.circuit = circuit, .levels = levels};
    for (int n = 0; n < circuit->nest->count; n++) {
        Scalar scalar = circuit->counts[n]->bounds.max <= UINT16_MAX ? SCALAR_U16 : SCALAR_INDEX;
        if (levels & level_bit(n))
            odometer.digits[n] = ir_variable(circuit->b, circuit->nest->levels[n].name,
                                             ir_int(circuit->b, scalar, 0));
    }
    return odometer;
}

// Gives the indices as they were.
static void odometer_turn(const Odometer *odometer, IrValue **indices)
{
    IrBuilder *b = odometer->circuit->b;
    IrValue *carries = ir_int(b, SCALAR_BOOL, 1);
    for (int n = odometer->circuit->nest->count - 1; n >= 0; n--) {
        if (!(odometer->levels & level_bit(n)))
            continue;
        IrValue *digit = ir_get(b, odometer->digits[n]);
        indices[n] = ir_convert(b, SCALAR_INDEX, digit);
        IrValue *is_last = ir_binary(b, OP_EQ, indices[n],
                                     ir_binary_int(b, OP_SUB, odometer->circuit->counts[n], 1));
        IrValue *next = ir_select(b, is_last, ir_int(b, digit->type.scalar, 0),
                                  ir_binary_int(b, OP_ADD, digit, 1));
        ir_set(b, odometer->digits[n], ir_select(b, carries, next, digit));
        carries = ir_binary(b, OP_AND, carries, is_last);
    }
}

// In each round a feeder fills one half of each bank, and the array reads the other.
typedef struct {
    const Port *port;
    IrValue **banks; // by field and bank
    LevelSet held;   // the levels that tell a half's words apart
    Odometer loads, reads;
} Feeder;

static IrValue *find_word(const Feeder *f, IrValue *round, IrValue *const *indices)
{
    IrBuilder *b = f->port->circuit->b;
    IrValue *word =
        append_digits(f->port->circuit, ir_binary_int(b, OP_MOD, round, 2), f->held, indices);
    return ir_binary_int(b, OP_MUL, word, f->port->lane_count);
}

// A word passes from bank to bank, so that no wire has to reach them all.
static void scatter(const Feeder *f, IrValue **word, IrValue *round)
{
    const Port *port = f->port;
    IrBuilder *b = port->circuit->b;
    IrValue *indices[MAX_LEVELS];
    odometer_turn(&f->loads, indices);
    IrValue *first = find_word(f, round, indices);
    IrValue *owner =
        port->stream->banks == NO_LEVEL ? ir_index(b, 0) : indices[port->stream->banks];
    for (int field = 0; field < port->stream->fields.count; field++) {
        IrValue *passing =
            ir_alloc(b, SPACE_PRIVATE, port->stream->fields.items[field], port->lane_count, 0);
        ir_named(passing, "passing");
        for (int lane = 0; lane < port->lane_count; lane++)
            ir_store(b, passing, ir_index(b, lane), word[field * port->lane_count + lane]);
        for (int bank = 0; bank < port->bank_count; bank++) {
            IrValue *is_owner = ir_binary_int(b, OP_EQ, owner, bank);
            IrValue *lane = spatial_begin_unrolled(b, "lane", port->lane_count);
            IrValue *value = spatial_link(b, ir_load(b, passing, lane));
            ir_store(b, passing, lane, value);
            ir_begin_if(b, is_owner);
            ir_store(b, f->banks[field * port->bank_count + bank], ir_add(b, first, lane), value);
            ir_end(b);
            ir_end(b);
        }
    }
}

static void read_banks(const Feeder *f, IrValue *round)
{
    const Port *port = f->port;
    IrBuilder *b = port->circuit->b;
    IrValue *indices[MAX_LEVELS], **values = port_new_values(port);
    odometer_turn(&f->reads, indices);
    IrValue *first = find_word(f, ir_binary_int(b, OP_ADD, round, 1), indices);
    for (int i = 0; i < count_values(port); i++)
        values[i] = ir_load(b, f->banks[i / port->lane_count],
                            ir_binary_int(b, OP_ADD, first, i % port->lane_count));
    port_send(port, values);
}

static void add_feeder(const Port *port, const Port *dram_side)
{
    const Circuit *circuit = port->circuit;
    const Stream *stream = port->stream;
    IrBuilder *b = circuit->b;
    LevelSet inside = level_range(stream->scope, circuit->nest->time_count);
    begin_stage(port, "feeder");
    Feeder f = {port, port_new_values(port), .held = inside & stream->follows};
    f.loads = odometer_new(circuit, f.held | level_bit(stream->banks));
    f.reads = odometer_new(circuit, inside);
    int64_t half = (int64_t)levels_iterations(circuit->nest, f.held, NULL) * port->lane_count;
    for (int i = 0; i < stream->fields.count * port->bank_count; i++)
        f.banks[i] = ir_named(ir_alloc(b, SPACE_SHARED, stream->fields.items[i / port->bank_count],
                                       2 * half, circuit->l->setting->target->access_bytes),
                              "bank");

    IrValue *rounds = count_iterations(circuit, level_range(0, stream->scope));
    IrValue *loads = count_iterations(circuit, f.loads.levels);
    IrValue *reads = count_iterations(circuit, inside);
    IrValue *zero = ir_index(b, 0), *one = ir_index(b, 1);
    IrValue *round = ir_begin_for(b, "round", zero, ir_add(b, rounds, one), one);
    IrValue *step = ir_begin_for(b, "step", zero, ir_binary(b, OP_MAX, loads, reads), one);
    step->safe_distance = IR_INDEPENDENT;
    ir_begin_if(b, ir_binary(b, OP_LT, round, rounds));
    ir_begin_if(b, ir_binary(b, OP_LT, step, loads));
    scatter(&f, port_receive(dram_side), round);
    ir_end(b);
    ir_end(b);
    ir_begin_if(b, ir_binary(b, OP_GE, round, one));
    ir_begin_if(b, ir_binary(b, OP_LT, step, reads));
    read_banks(&f, round);
    for (int open = 5; open > 0; open--)
        ir_end(b);
}

void port_feed(Port *port)
{
    if (!port->stream->fields.count)
        return;
    Port dram_side = open_dram_side(port);
    add_loader(&dram_side);
    port->channels = dram_side.channels;
    if (port->stream->scope == NO_LEVEL)
        return;
    make_channels(port, port->stream->array_depth);
    add_feeder(port, &dram_side);
}

void port_open(Port *port)
{
    const Stream *stream = port->stream;
    make_channels(port, stream->banks == NO_LEVEL ? stream->dram_depth : stream->array_depth);
}

// Takes a step's results into registers, and shifts them out a bank at a time.
static void add_collector(const Port *port, const Port *dram_side)
{
    IrBuilder *b = port->circuit->b;
    int width = count_values(dram_side);
    begin_stage(port, "collector");
    IrValue **results = port_receive(port), **chains = port_new_values(dram_side);
    for (int i = 0; i < width; i++) {
        int field = i / port->lane_count;
        chains[i] =
            ir_alloc(b, SPACE_PRIVATE, port->stream->fields.items[field], port->bank_count, 0);
        for (int bank = 0; bank < port->bank_count; bank++)
            ir_store(b, ir_named(chains[i], "chain"), ir_index(b, bank),
                     results[port_place(port, field, bank, i % port->lane_count)]);
    }
    ir_begin_for(b, "bank", ir_index(b, 0), ir_index(b, port->bank_count), ir_index(b, 1));
    for (int i = 0; i < width; i++) {
        results[i] = ir_load(b, chains[i], ir_index(b, 0));
        spatial_shift(b, chains[i], ir_index(b, 0), port->bank_count, results[i]);
    }
    port_send(dram_side, results);
    ir_end(b);
    ir_end(b);
}

void port_drain(const Port *port)
{
    const Stream *stream = port->stream;
    IrBuilder *b = port->circuit->b;
    if (!stream->fields.count)
        return;
    Port side = stream->banks == NO_LEVEL ? *port : open_dram_side(port);
    if (stream->banks != NO_LEVEL)
        add_collector(port, &side);
    begin_stage(port, "unloader");
    IrValue *words = count_iterations(port->circuit, stream->follows | level_bit(stream->banks));
    IrValue *word = ir_begin_for(b, "word", ir_index(b, 0), words, ir_index(b, 1));
    IrValue *first = ir_binary_int(b, OP_MUL, word, port->lane_count),
            **values = port_receive(&side);
    for (int i = 0; i < count_values(&side); i++)
        ir_store(b, port->buffers[i / port->lane_count],
                 ir_binary_int(b, OP_ADD, first, i % port->lane_count), values[i]);
    ir_end(b);
    ir_end(b);
}

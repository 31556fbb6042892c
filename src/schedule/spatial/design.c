// Models the streams around an array. All stages work at once, so the slowest sets the pace; only
// the feeders' first tile and the last results add to it.

#include "schedule/spatial/design.h"

#include <math.h>

enum { PIPELINE_CYCLES = 1000 }; // from DRAM through all stages and back

double levels_iterations(const Nest *nest, LevelSet levels, const Map *sizes)
{
    double product = 1;
    for (int n = 0; n < nest->count; n++) {
        const Level *level = &nest->levels[n];
        if (!(levels & level_bit(n)))
            continue;
        double extent = level->extent && sizes ? estimate_size(level->extent, sizes) : 0;
        product *= fmax(ceil(extent / (double)level->span), (double)level->count);
    }
    return product;
}

int64_t stream_burst(const Nest *nest, const Stream *output)
{
    int64_t burst = 1;
    for (int n = nest->time_count - 1;
         n >= 0 && output->follows & level_bit(n) && !nest->levels[n].extent; n--)
        burst *= nest->levels[n].count;
    return burst;
}

typedef struct {
    const Nest *nest;
    const Map *sizes;
    double steps;
    double slowest, fill, stall, drain; // in cycles
    double dram_bytes, ram_blocks;
} Tally;

static double word_bytes(const Nest *nest, const Stream *stream)
{
    int bytes = 0;
    list_each (field, &stream->fields)
        bytes += type_bytes(*field);
    return (double)bytes * (double)level_width(nest, stream->lanes);
}

static void add_channels(Tally *t, const Stream *stream, double dram_words, bool has_middle_stage)
{
    double word = word_bytes(t->nest, stream), banks = (double)level_width(t->nest, stream->banks);
    t->dram_bytes += dram_words * word;
    t->ram_blocks += estimate_port_ram((double)stream->dram_depth, word);
    if (has_middle_stage)
        t->ram_blocks += estimate_ram((double)stream->array_depth, word * banks);
}

static void add_input(Tally *t, const Stream *stream)
{
    const Nest *nest = t->nest;
    if (stream->scope == NO_LEVEL) {
        add_channels(t, stream, t->steps, false);
        return;
    }
    LevelSet held = level_range(stream->scope, nest->time_count);
    double rounds = levels_iterations(nest, level_range(0, stream->scope), t->sizes);
    double words = levels_iterations(nest, held & stream->follows, t->sizes);
    double banks = (double)level_width(nest, stream->banks);
    double period = fmax(words * banks, levels_iterations(nest, held, t->sizes)) + SETTLING_CYCLES;
    t->slowest = fmax(t->slowest, rounds * period);
    t->fill = fmax(t->fill, period);
    t->ram_blocks += banks * estimate_ram(2 * words, word_bytes(nest, stream));
    add_channels(t, stream, rounds * words * banks, true);
}

// The collector takes a step's results every `banks` cycles, and the array waits once the channel
// between them is full.
static void add_output(Tally *t, const Stream *stream)
{
    double results = levels_iterations(t->nest, stream->follows, t->sizes);
    double banks = (double)level_width(t->nest, stream->banks);
    double burst = (double)stream_burst(t->nest, stream);
    t->slowest = fmax(t->slowest, results * banks);
    t->stall += results / burst * fmax((burst - (double)stream->array_depth) * banks - burst, 0);
    t->drain = fmax(t->drain, burst * banks);
    add_channels(t, stream, results * banks, stream->banks != NO_LEVEL);
}

Estimate design_estimate(const Design *design, double interval, const Setting *setting)
{
    const Nest *nest = &design->nest;
    Tally t = {nest, &setting->sizes,
               .steps = levels_iterations(nest, level_range(0, nest->time_count), &setting->sizes)};
    for (int i = 0; i < 2; i++) {
        if (design->inputs[i].fields.count)
            add_input(&t, &design->inputs[i]);
        if (design->outputs[i].fields.count)
            add_output(&t, &design->outputs[i]);
    }
    double steady = fmax(fmax(t.slowest, t.steps * interval) + t.stall,
                         estimate_dram_cycles(t.dram_bytes, setting->target));
    return (Estimate){.cycles = steady + t.fill + t.drain + PIPELINE_CYCLES,
                      .ram_blocks = t.ram_blocks};
}

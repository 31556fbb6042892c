// Prices circuits, and reports on whole designs.

#include "schedule/spatial/estimate.h"

#include <math.h>

#include "lang/expr.h"

enum {
    RAM_WORDS = 512,
    RAM_WORD_BITS = 40,
    LOGIC_RAM_WORDS = 32, // a memory this shallow is built from logic blocks
    PORT_RAM_BLOCKS = 16, // a 64-byte burst buffer, and its bookkeeping
    CALL_CYCLES = 25000,  // starting kernels from the host takes about 100 us
};

// What the board's own circuits and the routing leave to an automatic schedule.
static const double DSP_SHARE = 0.9, RAM_SHARE = 0.8;
// The whole fabric is worth using if it saves this share of the time.
static const double AREA_PRICE = 0.25;

void estimate_add(Estimate *whole, const Estimate *part)
{
    whole->cycles += part->cycles;
    whole->busy_cycles += part->busy_cycles;
    whole->operations += part->operations;
    whole->dsps += part->dsps;
    whole->ram_blocks += part->ram_blocks;
}

const char *estimate_text(Job *job, Estimate estimate, const Target *target)
{
    Fabric fabric = target->fabric;
    double cycles = fmax(estimate.cycles, 1), seconds = cycles / (1e6 * fabric.megahertz);
    Text text = text_new(job);
    text_printf(&text, "# Modelled for %s at %d MHz, not synthesized or measured:\n", target->arch,
                fabric.megahertz);
    text_printf(&text, "#   %.0f cycles (%.4g ms), without the host's work and the copies\n",
                cycles, 1e3 * seconds);
    if (estimate.busy_cycles > 0)
        text_printf(&text, "#   the elements are busy in %.1f%% of them\n",
                    100 * estimate.busy_cycles / cycles);
    if (estimate.operations > 0)
        text_printf(&text, "#   %.1f GFLOPS\n", 1e-9 * estimate.operations / seconds);
    text_printf(&text, "#   %.0f of %d DSPs, %.0f of %d RAM blocks\n", ceil(estimate.dsps),
                fabric.dsps, estimate.ram_blocks, fabric.ram_blocks);
    return text.chars;
}

void estimate_check_fit(Job *job, Estimate estimate, const Target *target)
{
    Fabric fabric = target->fabric;
    bool lacks_dsps = estimate.dsps > fabric.dsps;
    if (!lacks_dsps && estimate.ram_blocks <= fabric.ram_blocks)
        return;
    diag_error(job, NO_LOC, "does-not-fit", "the design needs %.0f %s as modelled, and %s has %d",
               lacks_dsps ? ceil(estimate.dsps) : estimate.ram_blocks,
               lacks_dsps ? "DSPs" : "RAM blocks", target->arch,
               lacks_dsps ? fabric.dsps : fabric.ram_blocks);
    diag_help(job, "use %s, or a larger part with --arch",
              lacks_dsps ? "fewer elements" : "smaller tiles, capacities or depths");
    job_abandon(job, STATUS_BAD_SPEC);
}

double estimate_cost(Estimate estimate, const Target *target)
{
    double dsps = estimate.dsps / target->fabric.dsps;
    double ram = estimate.ram_blocks / target->fabric.ram_blocks;
    if (dsps > DSP_SHARE || ram > RAM_SHARE)
        return INFINITY;
    return (estimate.cycles + CALL_CYCLES) * (1 + AREA_PRICE * (dsps + ram / 8));
}

double estimate_size(const Expr *expr, const Map *values)
{
    Value value;
    return expr_evaluate(expr, values, &value) ? (double)value.i : 0x1p32;
}

double estimate_ram(double words, double word_bytes)
{
    if (words <= LOGIC_RAM_WORDS)
        return 0;
    // A block can also be twice as deep and half as wide, down to a byte or so.
    double bits = 8 * word_bytes, folds = fmin(floor(RAM_WORD_BITS / bits), 4);
    return ceil(bits / RAM_WORD_BITS) * ceil(words / (RAM_WORDS * fmax(folds, 1)));
}

double estimate_port_ram(double depth, double token_bytes)
{
    return PORT_RAM_BLOCKS + estimate_ram(depth, token_bytes);
}

double estimate_dram_cycles(double bytes, const Target *target)
{
    return bytes * target->fabric.megahertz / (1e3 * target->fabric.dram_gigabytes_per_second);
}

static Datapath price_real(Op op, Scalar scalar)
{
    int bytes = scalars[scalar].bytes;
    if (!scalar_is_float(scalar)) {
        // A DSP holds two 18-bit multipliers. Products of indices are mostly shifts.
        if (op == OP_MUL && scalar != SCALAR_INDEX)
            return (Datapath){bytes <= 2 ? 0.5 : bytes * bytes / 8.0, 3};
        return (Datapath){0, (op == OP_DIV || op == OP_MOD) && scalar != SCALAR_INDEX ? 32 : 1};
    }
    bool is_double = bytes == 8;
    if (op == OP_ADD || op == OP_SUB)
        return is_double ? (Datapath){0, 12} : (Datapath){1, 4};
    if (op == OP_MUL || op == OP_FMA)
        return is_double ? (Datapath){4, 12} : (Datapath){1, 4};
    if (op == OP_DIV || op == OP_MOD || op >= OP_RSQRT)
        return is_double ? (Datapath){20, 50} : (Datapath){5, 24};
    return (Datapath){0, 1};
}

Datapath estimate_operation(Op op, Type type)
{
    Datapath path = price_real(op, scalar_real(type.scalar));
    bool is_sum = op == OP_ADD || op == OP_SUB;
    path.dsps *= type.lanes * (!scalar_is_complex(type.scalar) ? 1 : is_sum ? 2 : 4);
    return path;
}

static bool is_product(const Expr *expr)
{
    return expr->kind == EXPR_OP && expr->op == OP_MUL;
}

// Returns the latency, and adds the DSPs of nodes that are not yet `seen`.
static int add_node(Job *job, const Expr *node, Map *seen, double *dsps)
{
    const int *known = map_get(seen, node);
    if (known)
        return *known;
    Datapath own = {0, node->kind == EXPR_SELECT};
    if (node->kind == EXPR_OP || node->kind == EXPR_REDUCE)
        own = estimate_operation(node->op, node->args.items[0]->type);
    int latency = 0;
    list_each (arg, &node->args) {
        int ready = add_node(job, *arg, seen, dsps);
        latency = ready > latency ? ready : latency;
        if ((node->op == OP_ADD || node->op == OP_SUB) && is_product(*arg))
            own.dsps = 0; // The multiplier's DSP has an adder too.
    }
    *dsps += own.dsps;
    latency += own.latency;
    map_put(job, seen, node, job_copy(job, &latency, sizeof latency));
    return latency;
}

Datapath estimate_datapath(Job *job, const Expr *expr)
{
    Datapath path = {0};
    path.latency = add_node(job, expr, &(Map){0}, &path.dsps);
    return path;
}

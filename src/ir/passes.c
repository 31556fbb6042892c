// The order of the passes, and their runner.

#include <time.h>

#include "ir/pass.h"

static const struct {
    const char *name;
    bool (*run)(IrFunc *func);
} passes[] = {
    {"dead code", opt_dead_code},
    {"lower lanes", lower_lanes},
    {"simplify", opt_simplify},
    {"lower vectors", lower_vectors},
    {"lower complex", lower_complex},
    {"lower halves", lower_halves},
    {"dead code", opt_dead_code}, // so that the next ones move only what is used
    {"clear guards", opt_clear_guards},
    {"share remainders", opt_share_remainders},
    {"hoist", opt_hoist},
    {"cut at wraps", opt_cut_at_wraps},
    {"partial totals", opt_partial_totals},
    {"split pairs", opt_split_pairs},
    {"merge accesses", opt_merge_accesses},
    {"reciprocals", opt_reciprocals}, // late, since nothing knows the bounds of what it builds
    {"dead code", opt_dead_code},
    {"delay stores", opt_delay_stores},
    {"lower overwritten", lower_overwritten},
    {"defer check", opt_defer_check},
    {"decouple", opt_decouple},
    {"check channels", check_channels}, // while loops still show their counts
    {"flatten", opt_flatten},
};

double phase_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void ir_run_passes(IrFunc *func, const PhaseObserver *observer)
{
    ir_validate(func, "lowering");
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        double start = phase_clock();
        if (!passes[i].run(func))
            continue;
        double seconds = phase_clock() - start;
        ir_validate(func, passes[i].name);
        if (observer && observer->report) {
            Text text = text_new(func->job);
            ir_print(&text, func);
            observer->report(observer->data, passes[i].name, seconds, text_string(&text));
        }
    }
}

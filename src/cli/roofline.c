// Plots a timed kernel under its device's ceilings, which are measured by running two more kernels.
// For a spatial target, both come from the model.

#include <math.h>

#include "cli/run.h"
#include "cli/svg.h"

static const char copy_spec[] = "kernel copy(x: f32[N]) -> (y: f32[N]) {\n"
                                "    for i in 0..N { y[i] = x[i] }\n"
                                "}\n";
static const char product_spec[] =
    "type T = f32\n"
    "type S = f32\n"
    "kernel product(A: T[N, N], B: T[N, N]) -> (C: S[N, N]) {\n"
    "    for i in 0..N, j in 0..N { C[i, j] = sum(S(A[i, k]) * S(B[j, k]) for k in 0..N) }\n"
    "}\n";

enum { WIDTH = 800, HEIGHT = 540, LEFT = 90, RIGHT = 770, TOP = 80, BOTTOM = 470 };
static const double CEILING_SECONDS = 0.5;

typedef struct {
    double bytes_per_second, operations_per_second;
    const char *byte_source, *operation_source; // what reaches each
} Ceilings;

// The best time, since it stands for a ceiling.
static double time_spec(const Command *command, const Place *place, const char *text, Words defines,
                        int64_t size)
{
    Command inner = {.job = command->job,
                     .options = {.verb = VERB_BENCH,
                                 .arch = command->options.arch,
                                 .math = command->options.math}};
    list_push(inner.job, &inner.options.operands, job_format(inner.job, "N=%lld", (long long)size));
    SpecTexts texts = spec_parse(
        inner.job, &(ModuleSource){"ceiling", text, strlen(text), defines.items, defines.count},
        NULL, NULL);
    Run *run = run_prepare(&inner, place, &texts);
    run_once(run);
    run_time(run, CEILING_SECONDS);
    return run->seconds.items[0];
}

// Narrow inputs may go to faster units than the sums' type would.
static Scalar narrowest_input(const Kernel *kernel, Scalar sums)
{
    Scalar narrowest = sums;
    list_each (parameter, &kernel->parameters) {
        Scalar scalar = parameter->tensor ? parameter->tensor->type.scalar : sums;
        if (scalar_is_float(scalar) && scalar_is_float(sums) &&
            scalars[scalar].bytes < scalars[narrowest].bytes)
            narrowest = scalar;
    }
    return narrowest;
}

// Both are far larger than the caches, and long enough to hide a launch.
static Ceilings measure_ceilings(const Command *command, const Run *run, Scalar sums)
{
    Job *job = command->job;
    const Place *place = run->tensors.place;
    int64_t elements = INT64_C(1) << 26,
            side = place->info.target->max_block_threads > 1 && place->info.processors > 16 ? 4096
                                                                                            : 1024;
    const char *factor = scalars[narrowest_input(run->spec->kernel, sums)].name;
    Ceilings ceilings = {.byte_source = "a copy",
                         .operation_source = job_format(job, "a large %s matrix product", factor)};
    Words defines = {0};
    list_push(job, &defines, job_format(job, "T=%s", factor));
    list_push(job, &defines, job_format(job, "S=%s", scalars[sums].name));
    ceilings.bytes_per_second = 2.0 * sizeof(float) * (double)elements /
                                time_spec(command, place, copy_spec, (Words){0}, elements);
    ceilings.operations_per_second =
        2 * pow((double)side, 3) / time_spec(command, place, product_spec, defines, side);
    return ceilings;
}

// Powers of ten at the edges of the plot.
typedef struct {
    double left, right, bottom, top;
} Decades;

static Spot spot_of(const Decades *d, double intensity, double rate)
{
    return (Spot){LEFT + (log10(intensity) - d->left) / (d->right - d->left) * (RIGHT - LEFT),
                  BOTTOM - (log10(rate) - d->bottom) / (d->top - d->bottom) * (BOTTOM - TOP)};
}

static const char *with_prefix(Job *job, double number, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    int last = COUNT_OF(prefixes) - 1;
    int power = (int)fmin(fmax(floor(log10(number) / 3 + 1e-9), 0), last);
    return job_format(job, "%.3g %s%s", number / pow(1000, power), prefixes[power], unit);
}

static void draw_axes(Text *svg, const Decades *d)
{
    for (int decade = (int)d->left; decade <= d->right; decade++) {
        double x = spot_of(d, pow(10, decade), 1).x;
        svg_line(svg, (Spot){x, TOP}, (Spot){x, BOTTOM}, SVG_FAINT, 0.5);
        svg_label(svg, (Spot){x, BOTTOM + 16}, CENTRED, 12, SVG_INK,
                  job_format(svg->job, "%g", pow(10, decade)));
    }
    for (int decade = (int)d->bottom; decade <= d->top; decade++) {
        double y = spot_of(d, 1, pow(10, decade)).y;
        svg_line(svg, (Spot){LEFT, y}, (Spot){RIGHT, y}, SVG_FAINT, 0.5);
        svg_label(svg, (Spot){LEFT - 8, y}, FROM_RIGHT, 12, SVG_INK,
                  with_prefix(svg->job, pow(10, decade), "op/s"));
    }
    svg_label(svg, (Spot){(LEFT + RIGHT) / 2.0, BOTTOM + 44}, CENTRED, 13, SVG_INK,
              "operations for each byte of the inputs and outputs");
}

static void draw_roof(Text *svg, const Decades *d, const Ceilings *c)
{
    Job *job = svg->job;
    double lowest = pow(10, d->left), ridge = c->operations_per_second / c->bytes_per_second;
    Spot foot = spot_of(d, lowest, lowest * c->bytes_per_second),
         corner = spot_of(d, ridge, c->operations_per_second);
    svg_line(svg, foot, corner, svg_colour(0), 2.5);
    svg_line(svg, corner, (Spot){RIGHT, corner.y}, svg_colour(0), 2.5);
    svg_label(
        svg, (Spot){foot.x + 40, foot.y - 4}, FROM_LEFT, 13, svg_colour(0),
        job_format(job, "%s: %s", c->byte_source, with_prefix(job, c->bytes_per_second, "B/s")));
    svg_label(svg, (Spot){RIGHT - 6, corner.y - 16}, FROM_RIGHT, 13, svg_colour(0),
              job_format(job, "%s: %s", c->operation_source,
                         with_prefix(job, c->operations_per_second, "op/s")));
}

static Work count_some_work(const Run *run)
{
    Work work = run_count_work(run);
    if (work.bytes == 0)
        diag_abandon(run->job, STATUS_BAD_ARGUMENT, "no-work",
                     "a call on empty tensors has no place on a roofline");
    return work;
}

static void draw(Command *command, const char *name, const char *place, Work work, double seconds,
                 Ceilings ceilings)
{
    Job *job = command->job;
    // A kernel that only moves data is drawn as if it did one operation for each 100 bytes.
    double operations = fmax(work.operations, work.bytes / 100),
           intensity = operations / work.bytes, rate = operations / seconds;
    double ridge = ceilings.operations_per_second / ceilings.bytes_per_second;
    Decades d = {.left = floor(log10(fmin(intensity, ridge)) - 1),
                 .right = ceil(log10(fmax(intensity, ridge)) + 0.5),
                 .top = ceil(log10(fmax(rate, ceilings.operations_per_second)) + 0.3)};
    d.bottom = floor(fmin(log10(rate) - 0.3, d.left + log10(ceilings.bytes_per_second)));

    Text svg = text_new(job);
    draw_axes(&svg, &d);
    draw_roof(&svg, &d, &ceilings);
    double roof = fmin(ceilings.operations_per_second, intensity * ceilings.bytes_per_second);
    Spot spot = spot_of(&d, intensity, rate);
    svg_circle(&svg, spot, 5, svg_colour(1), true);
    bool is_on_right = spot.x > (LEFT + RIGHT) / 2.0;
    svg_label(&svg, (Spot){spot.x + (is_on_right ? -6 : 6), spot.y + 26},
              is_on_right ? FROM_RIGHT : FROM_LEFT, 13, svg_colour(1),
              job_format(job, "%s: %s, %.0f%% of its roof", name,
                         with_prefix(job, work.operations / seconds, "op/s"), 100 * rate / roof));
    svg_label(&svg, (Spot){LEFT, 28}, FROM_LEFT, 17, SVG_INK,
              job_format(job, "%s on %s", name, place));
    svg_label(&svg, (Spot){LEFT, 54}, FROM_LEFT, 13, SVG_INK,
              job_format(job, "%.4g operations and %.4g bytes in %.4g ms", work.operations,
                         work.bytes, seconds * 1e3));
    svg_save(job, &svg, (Spot){WIDTH, HEIGHT}, command->options.roofline);
}

static void draw_model(Command *command, const Run *run, const Plan *plan, const Target *target)
{
    Estimate estimate = plan_estimate(plan);
    double hertz = 1e6 * target->fabric.megahertz;
    Ceilings ceilings = {1e9 * target->fabric.dram_gigabytes_per_second,
                         2 * hertz * target->fabric.dsps, "DRAM, modelled",
                         "an f32 multiply-add in every DSP, modelled"};
    const char *place =
        job_format(command->job, "%s, modelled: %.0f cycles, %.0f DSPs, %.0f RAM blocks",
                   target->arch, estimate.cycles, ceil(estimate.dsps), estimate.ram_blocks);
    draw(command, plan->kernel->name, place, count_some_work(run), estimate.cycles / hertz,
         ceilings);
}

void roofline_write(Command *command, const Run *run, double seconds)
{
    const Spec *spec = run->spec;
    if (spec->target && spec->target->is_spatial) {
        draw_model(command, run, spec_plan(run->job, spec, &run->operands.binding->setting),
                   spec->target);
        return;
    }
    Work work = count_some_work(run);
    draw(command, spec->kernel->name, run->tensors.place->info.description, work, seconds,
         measure_ceilings(command, run, work.scalar));
}

// The work may follow the data, so it needs tensors, which the interpreter's place holds.
void roofline_write_model(Command *command, const SpecTexts *texts, const Plan *plan,
                          const Target *target)
{
    if (!target->is_spatial)
        diag_abandon(command->job, STATUS_BAD_ARGUMENT, "no-model",
                     "only an FPGA's roofline is modelled; use 'bench' to measure this one");
    Command on_host = *command;
    on_host.options.verb = VERB_BENCH;
    on_host.options.target = on_host.options.arch = NULL;
    draw_model(command, run_prepare(&on_host, place_open(command->job, "interp"), texts), plan,
               target);
}

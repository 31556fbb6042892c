// Reads directives as the design of a stationary recurrence, and writes a complete one back:
//
//     tile b by 4 as bb                  groups in a block, if there are several
//     tile k by 16 as kk                 the steps of a chunk
//     tile i by 16, 8 as ii, iii         cells and lanes
//     tile j by 8, 16 as jj, jjj
//     order b, i, j, bb, k, kk, ii, jj, iii, jjj
//     blocks b, i, j
//     threads bb
//     space iii, jjj                     the last has neighbouring threads
//     unroll ii, jj
//     L >> sram.scope(k)                 what is fetched or written a chunk at a time
//     sram.scope(k) >> X
//
// A CPU has the same tiles and streams, and its groups take turns on one core:
//
//     order b, i, j, k, bb, ii, jj, kk, iii, jjj      kk follows k if no plane can be deferred
//     blocks b, i, j
//     unroll iii
//     vector jjj
//
// Or they run abreast, and the steps and axes have no lanes or chunks:
//
//     tile b by 16 as bb
//     tile i by 4 as ii
//     tile j by 4 as jj
//     order b, i, j, k, ii, jj, bb
//     blocks b, i, j
//     vector bb

#include "schedule/stationary_plan.h"

#include "schedule/contraction.h"
#include "schedule/mapping.h"

enum { MAX_FACTOR = 1024, MAX_CHUNKS = 64 };

// A loop, and the names of its tiles from the outermost.
typedef struct {
    const char *name; // NULL if the design has no such loop
    const char *inner[2];
} Naming;

enum { NAMING_STEP = AXES, NAMING_GROUPS, NAMINGS };

typedef struct {
    Job *job;
    const Setting *setting;
    StationaryPlan *plan;
    Naming namings[NAMINGS];
    Names taken;
} Design;

const void *stationary_match(Job *job, const Part *part)
{
    Steps steps = {0};
    if (part->contraction || !steps_of_kernel(job, part->kernel, &steps))
        return NULL;
    return stationary_find(facts_new(job, part->kernel), &steps);
}

static const char *take_name(Design *d, const char *name)
{
    for (int n = 0; n < d->taken.count; n++)
        if (strcmp(d->taken.items[n].text, name) == 0) {
            name = job_format(d->job, "%s_", name);
            n = -1;
        }
    list_push(d->job, &d->taken, (Name){.text = name});
    return name;
}

static void name_loops(Design *d)
{
    const Stationary *s = d->plan->s;
    list_each (loop, &s->batch)
        d->namings[NAMING_GROUPS].name = take_name(d, loop->index->name);
    d->namings[NAMING_STEP].name = take_name(d, s->step->name);
    for (int axis = 0; axis < AXES; axis++)
        if (s->axes[axis].range.end)
            d->namings[axis].name = take_name(d, s->axes[axis].position->name);
}

// `i` gives `ii` and `iii`, and `row` gives `row_in` and `row_in_in`.
static Name inner_name(Design *d, int loop, int level)
{
    Naming *naming = &d->namings[loop];
    const char *outer = level ? inner_name(d, loop, 0).text : naming->name;
    if (!naming->inner[level])
        naming->inner[level] =
            take_name(d, job_format(d->job, "%s%s", outer, naming->name[1] ? "_in" : naming->name));
    return (Name){.text = naming->inner[level]};
}

// The numbers of the plan that a loop's tile gives. Returns how many.
static int factors_of(StationaryPlan *plan, int loop, int *factors[2])
{
    factors[0] = loop < AXES           ? &plan->cells[loop]
                 : loop == NAMING_STEP ? &plan->chunk_steps
                                       : &plan->groups;
    factors[1] = loop < AXES && !plan->is_abreast ? &plan->lanes[loop] : NULL;
    return factors[1] ? 2 : 1;
}

static bool read_tile(Design *d, const Directive *tile)
{
    int loop = 0, *factors[2];
    while (!d->namings[loop].name || strcmp(d->namings[loop].name, tile->subject.text) != 0)
        if (++loop == NAMINGS)
            return false;
    int count = factors_of(d->plan, loop, factors);
    if (tile->factors.count != count || tile->loops.count != count || *factors[0])
        return false;
    for (int n = 0; n < count; n++) {
        int64_t factor = tile->factors.items[n];
        bool is_core_cells = loop < AXES && n == 0 && d->setting->target->has_simd_loops;
        if (factor < 1 || factor > (is_core_cells ? MAX_STATIONARY_CORE_TILE : MAX_FACTOR) ||
            (n == 1 && (factor & (factor - 1))))
            return false;
        *factors[n] = (int)factor;
        d->namings[loop].inner[n] = take_name(d, tile->loops.items[n].text);
    }
    return true;
}

// Neighbouring threads go along the memory of the planes that are read or written whole, or else
// of the lines.
static int find_contiguous_axis(const Design *d)
{
    const Stationary *s = d->plan->s;
    int votes[AXES] = {0};
    for (StepKind kind = 0; kind < STEP_KINDS; kind++)
        list_each (it, &s->programs[kind].fields) {
            const Field *field = *it;
            bool is_input = field->kind == FIELD_INPUT || field->kind == FIELD_CONSTANT;
            const Expr *access = is_input ? field->value : field->target;
            for (int axis = 0; access && axis < AXES; axis++)
                if (operand_closeness(access, s->axes[axis].position, d->setting) == MAX_RANK)
                    votes[axis] += field->shape == SHAPE_PLANE ? 100 : 1;
        }
    return s->axes[1].range.end && (!s->axes[0].range.end || votes[1] >= votes[0]);
}

static int choose_fast_axis(const Design *d, const Directives *directives,
                            const int64_t extents[AXES])
{
    list_each (it, directives)
        for (int axis = 0; axis < AXES; axis++) {
            const char *lanes = d->namings[axis].inner[1];
            const Name *named = it->kind == DIRECTIVE_VECTOR ? it->loops.items
                                : it->kind == DIRECTIVE_SPACE && it->space.count == AXES
                                    ? &list_last(&it->space).items[0].loop
                                    : NULL;
            if (lanes && named)
                return axis ^ (strcmp(named->text, lanes) != 0);
        }
    int axis = find_contiguous_axis(d);
    return d->setting->target->has_simd_loops ? stationary_vector_axis(axis, extents) : axis;
}

static bool is_same(Job *job, const Directive *a, const Directive *b)
{
    Text texts[] = {text_new(job), text_new(job)};
    for (int n = 0; n < 2; n++)
        schedule_print(
            &texts[n],
            &(Schedule){.kernel.text = "it", .directives = {(Directive *)(n ? b : a), .count = 1}});
    return strcmp(texts[0].chars, texts[1].chars) == 0;
}

static bool is_among(Job *job, const Directive *directive, const Directives *directives)
{
    list_each (other, directives)
        if (is_same(job, directive, other))
            return true;
    return false;
}

static void write_streams(Design *d, Directives *out)
{
    const Stationary *s = d->plan->s;
    list_each (it, &s->programs[STEP_STEADY].fields) {
        const Field *field = *it;
        bool is_read = field->kind == FIELD_STREAM;
        if (!is_read && !stationary_has_outbox(s, field, d->setting))
            continue;
        Directive stream = {.kind = is_read ? DIRECTIVE_READ : DIRECTIVE_WRITE,
                            .subject.text = field->name};
        list_push(d->job, &stream.stages,
                  (Stage){.kind = STAGE_SRAM, .scope.text = d->namings[NAMING_STEP].name});
        if (!is_among(d->job, &stream, out))
            list_push(d->job, out, stream);
    }
}

static void write_tile(Design *d, int loop, Directives *out)
{
    int *factors[2], count = factors_of(d->plan, loop, factors);
    Directive tile = {.kind = DIRECTIVE_TILE, .subject.text = d->namings[loop].name};
    for (int n = 0; n < count; n++) {
        list_push(d->job, &tile.factors, *factors[n]);
        list_push(d->job, &tile.loops, inner_name(d, loop, n));
    }
    list_push(d->job, out, tile);
}

bool stationary_defers(const Stationary *s)
{
    list_each (it, &s->programs[STEP_STEADY].fields)
        if ((*it)->kind == FIELD_VALUE && (*it)->state && field_can_be_deferred(s, *it))
            return true;
    return false;
}

// The loops that the tiles make, by what they count. Problems abreast have no chunks or lanes.
typedef struct {
    Names blocks, groups, chunks, steps, cells, lanes;
} Levels;

static Levels write_tiles(Design *d, Directives *out)
{
    Job *job = d->job;
    const StationaryPlan *plan = d->plan;
    Levels levels = {0};
    for (int n = 0; n < plan->s->batch.count; n++)
        list_push(job, &levels.blocks, d->taken.items[n]);
    if (plan->s->batch.count &&
        (plan->is_abreast || plan->groups > 1 || d->namings[NAMING_GROUPS].inner[0])) {
        write_tile(d, NAMING_GROUPS, out);
        list_push(job, &levels.groups, inner_name(d, NAMING_GROUPS, 0));
    }
    list_push(job, plan->is_abreast ? &levels.steps : &levels.chunks,
              (Name){.text = d->namings[NAMING_STEP].name});
    if (!plan->is_abreast) {
        write_tile(d, NAMING_STEP, out);
        list_push(job, &levels.steps, inner_name(d, NAMING_STEP, 0));
    }
    for (int n = 0; n < AXES; n++) {
        int axis = n ? plan->fast_axis : !plan->fast_axis;
        if (!d->namings[axis].name)
            continue;
        write_tile(d, axis, out);
        list_push(job, &levels.blocks, (Name){.text = d->namings[axis].name});
        list_push(job, &levels.cells, inner_name(d, axis, 0));
        if (!plan->is_abreast)
            list_push(job, &levels.lanes, inner_name(d, axis, 1));
    }
    return levels;
}

static void write_loops(Job *job, DirectiveKind kind, Names loops, Directives *out)
{
    if (loops.count)
        list_push(job, out, (Directive){.kind = kind, .loops = loops});
}

// `within` lies between the blocks and the lanes.
static void write_nest(Job *job, const Levels *levels, const Names within[4], Directives *out)
{
    const Names nest[] = {levels->blocks, within[0], within[1],
                          within[2],      within[3], levels->lanes};
    Names order = {0};
    for (size_t n = 0; n < COUNT_OF(nest); n++)
        list_each (name, &nest[n])
            list_push(job, &order, *name);
    write_loops(job, DIRECTIVE_ORDER, order, out);
    write_loops(job, DIRECTIVE_BLOCKS, levels->blocks, out);
}

static void write_for_warps(Design *d, const Levels *l, Directives *out)
{
    write_nest(d->job, l, (Names[]){l->groups, l->chunks, l->steps, l->cells}, out);
    write_loops(d->job, DIRECTIVE_THREADS, l->groups, out);
    Directive space = {.kind = DIRECTIVE_SPACE};
    list_each (lane, &l->lanes) {
        LoopSum sum = {0};
        list_push(d->job, &sum, (LoopTerm){1, *lane});
        list_push(d->job, &space.space, sum);
    }
    list_push(d->job, out, space);
    write_loops(d->job, DIRECTIVE_UNROLL, l->cells, out);
    write_streams(d, out);
}

static void write_for_cores(Design *d, const Levels *l, Directives *out)
{
    write_nest(d->job, l,
               stationary_defers(d->plan->s) ? (Names[]){l->chunks, l->groups, l->cells, l->steps}
                                             : (Names[]){l->chunks, l->steps, l->groups, l->cells},
               out);
    write_loops(d->job, DIRECTIVE_VECTOR, (Names){&list_last(&l->lanes), .count = 1}, out);
    write_loops(d->job, DIRECTIVE_UNROLL, (Names){l->lanes.items, .count = l->lanes.count - 1},
                out);
    write_streams(d, out);
}

static void write_abreast(Design *d, const Levels *l, Directives *out)
{
    write_nest(d->job, l, (Names[]){l->chunks, l->steps, l->cells, l->groups}, out);
    write_loops(d->job, DIRECTIVE_VECTOR, l->groups, out);
}

static Directives write_directives(Design *d)
{
    Directives out = {0};
    Levels levels = write_tiles(d, &out);
    if (d->plan->is_abreast)
        write_abreast(d, &levels, &out);
    else if (d->setting->target->has_simd_loops)
        write_for_cores(d, &levels, &out);
    else
        write_for_warps(d, &levels, &out);
    return out;
}

// Whether the directives put the tile of the batch's last loop in a vector.
static bool asks_abreast(const Design *d, const Directives *directives)
{
    const char *batch = d->namings[NAMING_GROUPS].name;
    list_each (tile, directives)
        list_each (vector, directives)
            if (batch && tile->kind == DIRECTIVE_TILE && vector->kind == DIRECTIVE_VECTOR &&
                strcmp(tile->subject.text, batch) == 0 &&
                strcmp(list_last(&tile->loops).text, vector->loops.items[0].text) == 0)
                return true;
    return false;
}

// Returns why the sizes do not suit, or NULL.
static const char *measure(const Stationary *s, const Map *sizes, StationarySizes *measured)
{
    Value value, begin;
    if (!expr_evaluate(s->assumption, sizes, &value) || !value.i)
        return "it has no steps, or its indices start below 0";
    if (!expr_evaluate(s->step_count, sizes, &value) || value.i >= MAX_STATIONARY_STEPS)
        return "it has too many steps";
    measured->problems = measured->neighbours = 1;
    list_each (loop, &s->batch) {
        if (!expr_evaluate(loop->begin, sizes, &begin) || !expr_evaluate(loop->end, sizes, &value))
            return "a loop's extent is not known before it runs";
        measured->neighbours = value.i > begin.i ? (double)value.i - (double)begin.i : 0;
        measured->problems *= measured->neighbours;
    }
    double tasks = measured->problems;
    for (int axis = 0; axis < AXES; axis++) {
        const Expr *end = s->axes[axis].range.end;
        if (end && !expr_evaluate(end, sizes, &value))
            return "a loop's extent is not known before it runs";
        measured->extents[axis] = end && value.i > 1 ? value.i : 1;
        tasks *= s->axes[axis].is_coupled ? 1 : (double)measured->extents[axis];
    }
    return tasks > INT32_MAX ? "it has too many problems" : NULL;
}

double stationary_price(Job *job, const void *plan, const Setting *setting)
{
    (void)job;
    StationarySizes sizes;
    if (setting->target->has_simd_loops ||
        measure(((const StationaryPlan *)plan)->s, &setting->sizes, &sizes))
        return 0;
    return stationary_cycles(plan, setting, sizes.extents, sizes.problems ?: 1);
}

// Each chunk of a swept axis has code of its own.
static bool has_few_chunks(const StationaryPlan *plan)
{
    for (int axis = 0; axis < AXES; axis++)
        if (plan->s->axes[axis].is_swept &&
            stationary_tile(plan, axis) > MAX_CHUNKS * plan->chunk_steps)
            return false;
    return true;
}

const void *stationary_complete(Job *job, const void *match, const Setting *setting,
                                Directives *directives, const char **why_not)
{
    static const char other_design[] = "the schedule asks for another design";
    StationaryPlan *plan = job_make(job, StationaryPlan, .s = match);
    Design d = {.job = job, .setting = setting, .plan = plan};
    StationarySizes sizes = {0};
    if (setting->target->warp_lanes == 1 && !setting->target->has_simd_loops)
        return NULL;
    *why_not = setting->math == MATH_STRICT && plan->s->reorders
                   ? "strict math keeps its sums in order"
                   : measure(plan->s, &setting->sizes, &sizes);
    name_loops(&d);
    plan->is_abreast =
        setting->target->has_simd_loops &&
        (directives->count ? asks_abreast(&d, directives)
                           : stationary_suits_abreast(plan->s, setting->target, &sizes));
    list_each (tile, directives)
        if (!*why_not && tile->kind == DIRECTIVE_TILE && !read_tile(&d, tile))
            *why_not = other_design;
    if (*why_not)
        return NULL;

    // An order that names no groups rules them out, whatever this call's batch would gain.
    list_each (directive, directives)
        if (directive->kind == DIRECTIVE_ORDER && !plan->groups)
            plan->groups = 1;
    plan->fast_axis = choose_fast_axis(&d, directives, sizes.extents);
    if (setting->target->has_simd_loops)
        *why_not = stationary_choose_for_cores(plan, setting->target, &sizes);
    else if (!stationary_choose(plan, setting, sizes.extents, sizes.problems) ||
             !has_few_chunks(plan))
        *why_not = directives->count
                       ? "the schedule's tiles do not fit the problem or the processor"
                       : "one problem does not fit on a processor";
    if (*why_not)
        return NULL;
    Directives complete = write_directives(&d);
    list_each (directive, directives)
        if (!is_among(job, directive, &complete)) {
            *why_not = other_design;
            return NULL;
        }
    *directives = complete;
    return plan;
}

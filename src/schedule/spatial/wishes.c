// Reads the user's choices from their directives, and writes the complete ones.

#include "schedule/spatial/wishes.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_DEPTH = 1 << 20, MAX_FACTOR = 1 << 16, MAX_CAPACITY = 1 << 30 };

static bool is_stream_of(const Directive *directive, const char *tensor)
{
    return (directive->kind == DIRECTIVE_READ || directive->kind == DIRECTIVE_WRITE) &&
           strcmp(directive->subject.text, tensor) == 0;
}

static int count_streams(const Directives *directives, const char *tensor)
{
    int count = 0;
    list_each (directive, directives)
        count += is_stream_of(directive, tensor);
    return count;
}

const Directive *wish_stream(const Wishes *w, const char *tensor, int earlier)
{
    list_each (directive, w->given)
        if (is_stream_of(directive, tensor) && earlier-- == 0)
            return directive;
    return NULL;
}

const Stage *wish_stage(const Directive *stream, StageKind kind)
{
    for (int i = 0; stream && i < stream->stages.count; i++)
        if (stream->stages.items[i].kind == kind)
            return &stream->stages.items[i];
    return NULL;
}

void wish_check_tile(Job *job, const Directive *tile, int most_factors)
{
    if (tile->factors.count != tile->loops.count || tile->factors.count > most_factors)
        diag_fail(job, tile->loc, "bad-tile",
                  "this tile takes a name for each factor, and at most %d", most_factors);
    list_each (factor, &tile->factors)
        if (*factor < 1 || *factor > MAX_FACTOR)
            diag_fail(job, tile->loc, "bad-tile", "a tile's factors must be from 1 to %d",
                      MAX_FACTOR);
}

const Directive *wish_tile(const Wishes *w, const char *loop)
{
    list_each (directive, w->given)
        if (directive->kind == DIRECTIVE_TILE && strcmp(directive->subject.text, loop) == 0) {
            wish_check_tile(w->job, directive, 1);
            return directive;
        }
    return NULL;
}

double wish_capacities(Job *job, const Stage *given, const char *tensor, const double *needed,
                       int rank, int64_t *capacities)
{
    bool is_given = given && given->capacities.count;
    if (is_given && given->capacities.count != rank)
        diag_fail(job, given->loc, "bad-capacity", "'%s' needs %d capacities here", tensor, rank);
    double product = 1;
    for (int d = 0; d < rank; d++) {
        int64_t *capacity = &capacities[d];
        *capacity = is_given ? given->capacities.items[d] : 1;
        while (!is_given && (double)*capacity < fmin(needed[d], MAX_CAPACITY))
            *capacity *= 2;
        if (is_given && (*capacity < 1 || *capacity & (*capacity - 1) || *capacity > MAX_CAPACITY))
            diag_fail(job, given->loc, "bad-capacity",
                      "a capacity must be a power of two up to 2^30");
        if (is_given && (double)*capacity < needed[d])
            diag_fail(job, given->loc, "capacity-exceeded",
                      "at these sizes '%s' needs room for %.0f along dimension %d, and has %" PRId64
                      "; raise the capacity, or leave it out",
                      tensor, needed[d], d, *capacity);
        product *= (double)*capacity;
    }
    return product;
}

const char *write_tile(Wishes *w, const char *loop, int64_t factor, const char *suffix)
{
    const Directive *given = wish_tile(w, loop);
    const char *name =
        given ? given->loops.items[0].text : job_format(w->job, "%s_%s", loop, suffix);
    list_push(w->job, &w->written, directive_tile(w->job, loop, 1, &factor, &name));
    return name;
}

void write_space(Wishes *w, const char *const *loops, int count)
{
    Directive space = {.kind = DIRECTIVE_SPACE};
    for (int i = 0; i < count; i++) {
        LoopSum sum = {0};
        list_push(w->job, &sum, (LoopTerm){1, {.text = loops[i]}});
        if (loops[i])
            list_push(w->job, &space.space, sum);
    }
    if (space.space.count)
        list_push(w->job, &w->written, space);
}

static _Noreturn void refuse(Job *job, Loc loc, const char *what, Directives design)
{
    Text text = text_new(job);
    schedule_print(&text, &(Schedule){.kernel.text = "", .directives = design});
    const char *lines = strchr(text.chars, '\n');
    diag_error(job, loc, "unsupported-directive", "the FPGA design has no such %s", what);
    diag_help(job, "leave it out, or start from:%.*s", (int)(strlen(lines) - strlen("\n}\n")),
              lines);
    job_abandon(job, STATUS_BAD_SPEC);
}

static bool has_name(const Names *names, const char *text)
{
    list_each (name, names)
        if (strcmp(name->text, text) == 0)
            return true;
    return false;
}

// What the user's stage leaves out is free.
static bool agrees(const Stage *given, const Stage *stage)
{
    bool does = given->kind == stage->kind && (!given->capacities.count || stage->capacities.count);
    list_each (name, &given->out)
        does &= has_name(&stage->out, name->text);
    return does && (!given->scope.text ||
                    (stage->scope.text && strcmp(given->scope.text, stage->scope.text) == 0));
}

void write_stages(Wishes *w, DirectiveKind kind, const char *tensor, Stage *stages, int count)
{
    Job *job = w->job;
    const Directive *given = wish_stream(w, tensor, count_streams(&w->written, tensor));
    Directive stream = {kind, .subject.text = tensor, .stages = {stages, count, count}};
    // Both are matched from the tensor's end, so that a lone fifo is the one beside DRAM.
    bool is_read = kind == DIRECTIVE_READ;
    for (int i = 0, n = 0; given && i < given->stages.count; i++, n++) {
        const Stage *wish = &given->stages.items[is_read ? i : given->stages.count - 1 - i];
        while (n < count && !agrees(wish, &stages[is_read ? n : count - 1 - n]))
            n++;
        if (n == count || given->kind != kind)
            refuse(job, wish->loc, "stage", (Directives){&stream, 1, 1});
        if (wish->kind == STAGE_FIFO && (wish->depth < 1 || wish->depth > MAX_DEPTH))
            diag_fail(job, wish->loc, "bad-depth", "a fifo's depth must be from 1 to %d",
                      MAX_DEPTH);
        stages[is_read ? n : count - 1 - n].depth = wish->depth;
    }
    stream.stages.items = job_copy(job, stages, (size_t)count * sizeof *stages);
    list_push(job, &w->written, stream);
}

static Stage stage_of_levels(Job *job, StageKind kind, const Nest *nest, int scope, int lanes,
                             int banks)
{
    Stage stage = {kind, .scope.text = scope < 0 ? NULL : nest->levels[scope].name};
    if (lanes != NO_LEVEL)
        list_push(job, &stage.out, (Name){.text = nest->levels[lanes].name});
    if (banks != NO_LEVEL)
        list_push(job, &stage.out, (Name){.text = nest->levels[banks].name});
    return stage;
}

void write_input(Wishes *w, const Nest *nest, Stream *stream)
{
    Stage stages[] = {
        stage_of_levels(w->job, STAGE_DRAM, nest, NO_LEVEL, stream->lanes, NO_LEVEL),
        {STAGE_FIFO, .depth = stream->dram_depth},
        stage_of_levels(w->job, STAGE_SRAM, nest, stream->scope - 1, stream->lanes, stream->banks),
        {STAGE_FIFO, .depth = stream->array_depth},
    };
    write_stages(w, DIRECTIVE_READ, stream->name, stages, stream->scope == NO_LEVEL ? 2 : 4);
    stream->dram_depth = stages[1].depth;
    stream->array_depth = stages[3].depth;
}

void write_output(Wishes *w, const Nest *nest, Stream *stream)
{
    Stage stages[] = {
        {STAGE_FIFO, .depth = stream->array_depth},
        stage_of_levels(w->job, STAGE_REG, nest, stream->banks, stream->lanes, NO_LEVEL),
        {STAGE_FIFO, .depth = stream->dram_depth},
        stage_of_levels(w->job, STAGE_DRAM, nest, NO_LEVEL, stream->lanes, NO_LEVEL),
    };
    int skipped = stream->banks == NO_LEVEL ? 2 : 0;
    write_stages(w, DIRECTIVE_WRITE, stream->name, stages + skipped, 4 - skipped);
    stream->array_depth = stages[0].depth;
    stream->dram_depth = stages[2].depth;
}

Stage stage_of_memory(Job *job, const int64_t *capacities, int rank, const char *scope)
{
    Stage stage = {STAGE_SRAM, .scope.text = scope};
    for (int d = 0; d < rank; d++)
        list_push(job, &stage.capacities, capacities[d]);
    return stage;
}

Directives wishes_finish(const Wishes *w)
{
    list_each (wish, w->given) {
        const char *tensor = wish->subject.text;
        bool is_written = wish->stages.count
                              ? wish_stream(w, tensor, count_streams(&w->written, tensor)) != wish
                              : directives_include(w->job, &w->written, &(Directives){wish, 1, 1});
        if (!is_written)
            refuse(w->job, wish->loc, "directive", w->written);
    }
    return w->written;
}

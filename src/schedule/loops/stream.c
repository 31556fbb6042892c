// Turns the sram and reg stages of streams into buffers on the tree's nodes.

#include <inttypes.h>

#include "lang/expr.h"
#include "lang/spelling.h"
#include "schedule/loops/draft.h"

enum { MAX_REGISTER_BYTES = 4096 }; // of one reg stage

// One stage of a stream, with what its neighbours say of it.
typedef struct {
    Draft *draft;
    const Directive *stream;
    const Stage *stage;
    const Tensor *tensor;
    BufferRole role;
    int64_t depth;      // of the fifo that feeds it
    const Stage *outer; // the stage before it, on the way from memory
    bool is_placed;
} Staging;

static const Tensor *find_tensor(const Draft *draft, const Directive *stream, BufferRole role)
{
    Job *job = draft->job;
    Name name = stream->subject;
    Spelling spelling = {.wanted = name.text};
    list_each (parameter, &draft->kernel.parameters) {
        const Tensor *tensor = parameter->tensor;
        if (tensor && !same_name(tensor->name, name.text))
            spelling_offer(&spelling, tensor->name);
        if (!tensor || !same_name(tensor->name, name.text))
            continue;
        list_each (step, &draft->steps)
            if (directive_applies(stream, *step) && nest_touches(draft->model, *step, tensor, role))
                return tensor;
        diag_fail(job, name.loc, "bad-stream", "nothing here %s '%s'; a stream flows with its '>>'",
                  role == HOLDS_READS ? "reads" : "writes", name.text);
    }
    diag_error(job, name.loc, "unknown-tensor", "there is no input or output '%s'", name.text);
    diag_help(job, "%s",
              spelling_advice(job, &spelling,
                              "a recurrence variable is not in memory, so it has no stream"));
    job_abandon(job, STATUS_BAD_SPEC);
}

static bool is_staged_in(const Staging *s, const NestNode *node)
{
    list_each (step, &node->steps)
        if (directive_applies(s->stream, *step) &&
            nest_touches(s->draft->model, *step, s->tensor, s->role))
            return true;
    return false;
}

// A value that passes through the tensor while the stage holds a copy; NULL if there is none.
static const Dependence *find_bypass(const Staging *s, const NestNode *node, int depth)
{
    list_each (it, &s->draft->dependences) {
        const Dependence *d = *it;
        if (d->write->tensor == s->tensor && d->level_depth >= depth &&
            nest_holds(node, d->from->leaf) && nest_holds(node, d->to->leaf))
            return d;
    }
    return NULL;
}

static bool has_own_source(const Staging *s, const NestNode *node)
{
    list_each (other, &node->buffers)
        if ((*other)->tensor == s->tensor && (*other)->role == HOLDS_READS)
            return true;
    return false;
}

// A ring holds the next iterations of one serial loop.
static int64_t copies_at(const Staging *s, const NestNode *node)
{
    bool can_prefetch =
        s->role == HOLDS_READS && node->kind == NEST_LOOP && !has_own_source(s, node);
    return can_prefetch ? s->depth : 1;
}

static void read_outs(const Staging *s, const NestNode *node, Buffer *buffer)
{
    int most = s->draft->target->access_bytes / type_bytes(s->tensor->type);
    list_each (step, &node->steps) {
        list_each (name, &s->stage->out) {
            int at = step_level_named(*step, name->text);
            const Level *level = at < 0 ? NULL : &(*step)->levels.items[at];
            buffer->is_banked |= level && s->stage->kind == STAGE_SRAM &&
                                 (level->is_space || level->mark == MARK_THREADS);
        }
        for (int i = 0; s->outer && i < s->outer->out.count; i++) {
            int at = step_level_named(*step, s->outer->out.items[i].text);
            const Level *level = at < 0 ? NULL : &(*step)->levels.items[at];
            while (level && !level->is_space && 2 * buffer->width <= most &&
                   2 * buffer->width <= level->axis->extent)
                buffer->width *= 2;
        }
    }
}

static Buffer *new_stage(const Staging *s, NestNode *node)
{
    Job *job = s->draft->job;
    Expr element = {.kind = EXPR_ACCESS, .type = s->tensor->type, .tensor = s->tensor};
    for (int d = 0; d < s->tensor->rank; d++) {
        const Var *subscript = job_make(job, Var, .kind = VAR_INDEX, .type = TYPE(INDEX),
                                        .name = job_format(job, "%s%d", s->tensor->name, d));
        list_push(job, &element.args, expr_var(job, subscript));
    }
    Buffer *buffer =
        job_make(job, Buffer, .tensor = s->tensor, .role = s->role, .loc = s->stage->loc,
                 .owner = s->stage->kind == STAGE_REG ? OWNER_THREAD : OWNER_BLOCK,
                 .element = expr_build(job, &element), .copies = copies_at(s, node), .width = 1);
    nest_fit_buffer(s->draft->model, node, &(Levels){0}, buffer);
    read_outs(s, node, buffer);
    return buffer;
}

// NULL if it can be held.
static const char *why_too_large(const Staging *s, const Buffer *buffer)
{
    int64_t bytes = buffer_bytes(buffer);
    bool is_register = s->stage->kind == STAGE_REG;
    for (int d = 0; d < s->tensor->rank; d++)
        if (!buffer->dimensions[d].extent)
            return "its subscripts have no bound there";
    if (bytes < 0 && (is_register || s->draft->target->max_block_threads > 1))
        return "what it would hold grows with the sizes";
    if (is_register && bytes > MAX_REGISTER_BYTES)
        return job_format(s->draft->job, "it would take %" PRId64 " bytes, and may take %d", bytes,
                          MAX_REGISTER_BYTES);
    return NULL;
}

static void attach(Staging *s, NestNode *node)
{
    Job *job = s->draft->job;
    Buffer *buffer = new_stage(s, node);
    const char *problem = why_too_large(s, buffer);
    if (problem) {
        diag_error(job, s->stage->loc, "stage-too-large", "this stage of '%s' cannot fit: %s",
                   s->tensor->name, problem);
        diag_help(job, "give it a scope further in, or tile the loops inside its scope");
        job_abandon(job, STATUS_BAD_SPEC);
    }
    int depth = buffer->copies > 1 ? node->depth : nest_inner_depth(node);
    const Dependence *bypass = find_bypass(s, node, depth);
    if (bypass) {
        diag_error(job, s->stage->loc, "stale-stream",
                   "this stage breaks a dependence of '%s': a read would find stale data",
                   s->tensor->name);
        nest_show_dependence(s->draft->model, bypass, depth, 0);
        diag_help(job, "give it a scope further in%s", buffer->copies > 1 ? ", or no fifo" : "");
        job_abandon(job, STATUS_BAD_SPEC);
    }
    if (s->role == HOLDS_WRITES && !nest_find_written(s->draft->model, node, buffer))
        diag_fail(
            job, s->stage->loc, "bad-stream",
            "the data decide which elements of '%s' are written, so no stage can collect them",
            s->tensor->name);
    list_push(job, &node->buffers, buffer);
    s->is_placed = true;
}

static bool is_scope(const Staging *s, const NestNode *node)
{
    list_each (level, &node->levels)
        if (level->axis->source && same_name(level_name(level), s->stage->scope.text))
            return true;
    return false;
}

// Whether the stage's kind of memory exists at a node.
static bool can_hold(const Staging *s, NestNode *node)
{
    const NestNode *region = nest_enclosing(node, NEST_REGION);
    if (s->stage->kind == STAGE_REG)
        return region;
    return nest_enclosing(node, NEST_LAUNCH) && !(region && region->levels.count);
}

static bool suits_by_itself(const Staging *s, NestNode *node)
{
    const Buffer *buffer = new_stage(s, node);
    int64_t bytes = buffer_bytes(buffer);
    return !why_too_large(s, buffer) && bytes >= 0 && bytes <= s->draft->target->shared_bytes / 4 &&
           !find_bypass(s, node, node->depth) &&
           (s->role == HOLDS_READS || nest_find_written(s->draft->model, node, (Buffer *)buffer));
}

// A stage goes to its scope, or from there down to where its memory exists. With no scope, it goes
// to the first place that it suits.
static void place(Staging *s, NestNode *node, bool is_in_scope)
{
    if (node->kind == NEST_LEAF || !is_staged_in(s, node))
        return;
    bool has_scope = s->stage->scope.text;
    is_in_scope |= !has_scope || is_scope(s, node);
    if (is_in_scope && can_hold(s, node) && (has_scope || suits_by_itself(s, node))) {
        attach(s, node);
        return;
    }
    list_each (child, &node->body) {
        // A scope on threads takes in all of them.
        if (has_scope && (*child)->kind == NEST_REGION && s->stage->kind == STAGE_SRAM &&
            is_scope(s, *child) && is_staged_in(s, *child)) {
            attach(s, node);
            return;
        }
    }
    list_each (child, &node->body)
        place(s, *child, is_in_scope);
}

static void check_narrowing(const Staging *s, const Stage *outer)
{
    Job *job = s->draft->job;
    if (s->stage->kind < outer->kind)
        diag_fail(job, s->stage->loc, "bad-stream",
                  "from memory to the array, a stream goes through dram, then sram, then reg");
    list_each (it, &s->draft->steps) {
        const Step *step = *it;
        int wide = outer->scope.text ? step_level_named(step, outer->scope.text) : -1;
        int narrow = s->stage->scope.text ? step_level_named(step, s->stage->scope.text) : -1;
        if (directive_applies(s->stream, step) && narrow >= 0 && narrow < wide &&
            step->levels.items[wide].mark < MARK_THREADS)
            diag_fail(job, s->stage->scope.loc, "bad-stream",
                      "scopes narrow toward the array, but '%s' is outside '%s'",
                      s->stage->scope.text, outer->scope.text);
    }
}

static void add_stream(Draft *draft, const Directive *stream)
{
    bool is_read = stream->kind == DIRECTIVE_READ;
    Staging s = {.draft = draft, .stream = stream, .depth = 1};
    s.role = is_read ? HOLDS_READS : HOLDS_WRITES;
    s.tensor = find_tensor(draft, stream, s.role);
    for (int i = 0; i < stream->stages.count; i++) {
        s.stage = &stream->stages.items[is_read ? i : stream->stages.count - 1 - i];
        if (s.stage->kind == STAGE_FIFO) {
            if (s.stage->depth < 1)
                diag_fail(draft->job, s.stage->loc, "bad-stream",
                          "a fifo's depth must be at least 1");
            s.depth = s.stage->depth;
            continue;
        }
        if (s.outer)
            check_narrowing(&s, s.outer);
        s.is_placed = false;
        if (s.stage->kind != STAGE_DRAM)
            place(&s, draft->root, false);
        if (s.stage->kind != STAGE_DRAM && s.stage->scope.text && !s.is_placed &&
            draft->root->steps.count)
            diag_fail(draft->job, s.stage->scope.loc, "bad-stream",
                      "'%s' is not %s inside loop '%s'", s.tensor->name,
                      is_read ? "read" : "written", s.stage->scope.text);
        s.outer = s.stage;
        s.depth = 1;
    }
}

void draft_add_stages(Draft *draft)
{
    list_each (stream, draft->directives) {
        if (stream->kind != DIRECTIVE_READ && stream->kind != DIRECTIVE_WRITE)
            continue;
        for (const Directive *other = draft->directives->items; other < stream; other++)
            if (other->kind == stream->kind &&
                same_name(other->subject.text, stream->subject.text) &&
                (!other->nest.text || !stream->nest.text ||
                 same_name(other->nest.text, stream->nest.text)))
                diag_fail(draft->job, stream->loc, "bad-stream", "'%s' has such a stream already",
                          stream->subject.text);
        add_stream(draft, stream);
    }
}

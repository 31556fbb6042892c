// Hands each of the user's directives to the parts that it speaks of.

#include "schedule/route.h"

#include "lang/expr.h"

// The names that mean something in one part.
typedef struct {
    Job *job;
    Map loops, touched, defined;
} Vocabulary;

static void learn(Job *job, Map *words, const char *word)
{
    map_put_bytes(job, words, word, strlen(word), word);
}

static bool knows(const Map *words, const char *word)
{
    return map_get_bytes(words, word, strlen(word));
}

static bool learn_node(const Expr *node, void *data)
{
    Vocabulary *v = data;
    if (node->kind == EXPR_ACCESS)
        learn(v->job, &v->touched, node->tensor->name);
    list_each (loop, &node->loops)
        learn(v->job, &v->loops, loop->index->name);
    return true;
}

static void learn_body(Vocabulary *v, const Stmts *body)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_FOR) {
            learn(v->job, &v->loops, stmt->loop.index->name);
            learn_body(v, &stmt->body);
        } else if (stmt->kind == STMT_LET) {
            learn(v->job, &v->defined, stmt->var->name);
        } else {
            learn(v->job, &v->defined, stmt->target->tensor->name);
            expr_walk(stmt->target, learn_node, v);
            expr_walk(stmt->value, learn_node, v);
            if (stmt->condition)
                expr_walk(stmt->condition, learn_node, v);
        }
    }
}

static Vocabulary *vocabularies(Job *job, const Parts *parts)
{
    Vocabulary *all = job_array(job, Vocabulary, (size_t)parts->parts.count);
    for (int p = 0; p < parts->parts.count; p++) {
        const Part *part = &parts->parts.items[p];
        all[p].job = job;
        learn_body(&all[p], &part->kernel->body);
        for (int i = 0; part->contraction && i < part->contraction->loops.count; i++)
            learn(job, &all[p].loops, part->contraction->loops.items[i].index->name);
    }
    return all;
}

static bool knows_sums(const Map *loops, const LoopSums *sums)
{
    list_each (sum, sums)
        list_each (term, sum)
            if (!knows(loops, term->loop.text))
                return false;
    return true;
}

static Names known_names(Job *job, const Map *loops, const Names *names)
{
    Names known = {0};
    list_each (name, names)
        if (knows(loops, name->text))
            list_push(job, &known, *name);
    return known;
}

static bool narrow_stages(Job *job, const Map *loops, Directive *stream)
{
    Directive whole = *stream;
    stream->stages.count = stream->stages.capacity = 0;
    list_each (stage, &whole.stages) {
        if (stage->scope.text && !knows(loops, stage->scope.text))
            return false;
        list_push(job, &stream->stages, *stage);
        list_last(&stream->stages).out = known_names(job, loops, &stage->out);
    }
    return true;
}

bool route_narrow(Job *job, Map *loops, Directive *directive)
{
    switch (directive->kind) {
    case DIRECTIVE_TILE:
        if (!knows(loops, directive->subject.text))
            return false;
        list_each (loop, &directive->loops)
            learn(job, loops, loop->text);
        return true;
    case DIRECTIVE_SPACE:
        return knows_sums(loops, &directive->space) && knows_sums(loops, &directive->time);
    case DIRECTIVE_READ:
    case DIRECTIVE_WRITE: return narrow_stages(job, loops, directive);
    default:
        directive->loops = known_names(job, loops, &directive->loops);
        return directive->loops.count;
    }
}

// A directive for one nest is left whole, since a mapping may have loops of its own.
static bool narrow(Vocabulary *v, Directive *directive)
{
    if (directive->nest.text)
        return knows(&v->defined, directive->nest.text);
    const Map *tensors = directive->kind == DIRECTIVE_READ    ? &v->touched
                         : directive->kind == DIRECTIVE_WRITE ? &v->defined
                                                              : NULL;
    return (!tensors || knows(tensors, directive->subject.text)) &&
           route_narrow(v->job, &v->loops, directive);
}

static bool names_unknown_loop(const Vocabulary *all, int count, const Directive *directive)
{
    list_each (loop, &directive->loops) {
        bool is_known = directive->kind == DIRECTIVE_TILE || directive->nest.text;
        for (int p = 0; p < count; p++)
            is_known |= knows(&all[p].loops, loop->text);
        if (!is_known)
            return true;
    }
    return false;
}

Directives *route_directives(Job *job, const Parts *parts, const Directives *directives)
{
    int count = parts->parts.count;
    Directives *routed = job_array(job, Directives, (size_t)count);
    Vocabulary *all = vocabularies(job, parts);
    list_each (directive, directives) {
        if (count > 1 && names_unknown_loop(all, count, directive))
            return NULL;
        bool is_taken = false;
        for (int p = 0; p < count; p++) {
            Directive narrowed = *directive;
            if ((count == 1 && !directive->nest.text) || narrow(&all[p], &narrowed)) {
                list_push(job, &routed[p], narrowed);
                is_taken = true;
            }
        }
        if (!is_taken)
            return NULL;
    }
    return routed;
}

const char *route_name(Job *job, const Parts *parts, int part)
{
    const Vocabulary *all = vocabularies(job, parts);
    const Kernel *kernel = parts->parts.items[part].kernel;
    const char *shared = kernel->name;
    list_each (parameter, &kernel->parameters) {
        if (!parameter->tensor || !knows(&all[part].defined, parameter->tensor->name))
            continue;
        shared = parameter->tensor->name;
        int definers = 0;
        for (int p = 0; p < parts->parts.count; p++)
            definers += knows(&all[p].defined, shared);
        if (definers == 1)
            break;
    }
    return shared;
}

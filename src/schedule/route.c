// Hands each of the user's directives to the parts that it speaks of.

#include "schedule/route.h"

#include "lang/expr.h"

// The names that mean something in one part.
typedef struct {
    Job *job;
    Map loops, touched, defined;
    LIST(const char *) nests; // the keys of `defined`
    Map numbered, plain;      // a nest that other parts have too, to its numbered name and back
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

static void learn_nest(Vocabulary *v, const char *nest)
{
    if (!knows(&v->defined, nest))
        list_push(v->job, &v->nests, nest);
    learn(v->job, &v->defined, nest);
}

static void learn_body(Vocabulary *v, const Stmts *body)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_FOR) {
            learn(v->job, &v->loops, stmt->loop.index->name);
            learn_body(v, &stmt->body);
        } else if (stmt->kind == STMT_LET) {
            learn_nest(v, stmt->var->name);
        } else {
            learn_nest(v, stmt->target->tensor->name);
            expr_walk(stmt->target, learn_node, v);
            expr_walk(stmt->value, learn_node, v);
            if (stmt->condition)
                expr_walk(stmt->condition, learn_node, v);
        }
    }
}

static int count_definers(const Vocabulary *all, int count, const char *nest)
{
    int definers = 0;
    for (int p = 0; p < count; p++)
        definers += knows(&all[p].defined, nest);
    return definers;
}

static void number_shared_nests(Vocabulary *all, int count)
{
    for (int p = 0; p < count; p++) {
        Vocabulary *v = &all[p];
        list_each (nest, &v->nests) {
            if (count_definers(all, count, *nest) == 1)
                continue;
            const char *name =
                job_format(v->job, "%s.%d", *nest, count_definers(all, p + 1, *nest));
            map_put_bytes(v->job, &v->numbered, *nest, strlen(*nest), name);
            map_put_bytes(v->job, &v->plain, name, strlen(name), *nest);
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
    number_shared_nests(all, parts->parts.count);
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
    const char *nest = directive->nest.text;
    if (nest) {
        directive->nest.text = map_get_bytes(&v->plain, nest, strlen(nest)) ?: nest;
        return knows(&v->defined, directive->nest.text);
    }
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

// After an output, if it has one, and if it can be after one that no other part defines.
static const char *name_part(const Vocabulary *v, const Kernel *kernel)
{
    const char *name = v->nests.count ? list_last(&v->nests) : kernel->name;
    list_each (parameter, &kernel->parameters) {
        if (!parameter->tensor || !knows(&v->defined, parameter->tensor->name))
            continue;
        name = parameter->tensor->name;
        if (!knows(&v->numbered, name))
            break;
    }
    return name;
}

PartNames *route_names(Job *job, const Parts *parts)
{
    const Vocabulary *all = vocabularies(job, parts);
    PartNames *names = job_array(job, PartNames, (size_t)parts->parts.count);
    for (int p = 0; p < parts->parts.count; p++)
        names[p] = (PartNames){name_part(&all[p], parts->parts.items[p].kernel), all[p].numbered};
    return names;
}

const char *route_address(const PartNames *names, const char *nest)
{
    return map_get_bytes(&names->numbered, nest, strlen(nest)) ?: nest;
}

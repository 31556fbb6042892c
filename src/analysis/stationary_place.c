// Places rules in time and on the axes. The written order does not decide either: a sum over
// earlier rows has its terms added as those rows appear, long before the equation that holds it.

#include "analysis/stationary_rule.h"

// The search ends here, having proved nothing.
enum { MAX_TRIES = 2000, MAX_QUESTIONS = 200, MAX_ATTEMPTS = 8 };

typedef struct {
    Rules *rules;
    Job *job;
    bool (*accept)(Rules *rules, void *data);
    void *data;
    int tries, questions, attempts;
} Search;

static bool proves(Search *s, const Facts *facts, Op op, const Expr *gap, int number)
{
    return ++s->questions <= MAX_QUESTIONS &&
           facts_imply(facts, expr_binary(s->job, op, gap, expr_index(s->job, number)));
}

static bool find_lag(Search *s, Link *link)
{
    Job *job = s->job;
    const Rule *writer = link->writer;
    const Expr *gap = index_minus(job, link->reader->time, link_image(job, link, writer->time));
    if (rule_accumulates(writer)) {
        const Loop *terms = &list_last(&writer->step.loops);
        const Facts *facts = facts_and(link->facts, condition_of_loop(job, terms));
        link->lag = proves(s, facts, OP_GE, gap, 1);
        return link->lag || proves(s, facts, OP_GE, gap, 0);
    }
    int most = !writer->is_reduction;
    int64_t number;
    bool is_constant = expr_match_int(gap, &number);
    for (link->lag = 0; link->lag <= most; link->lag++)
        if (is_constant ? number == link->lag : proves(s, link->facts, OP_EQ, gap, link->lag))
            return true;
    return false;
}

static bool set_time(Search *s, Rule *rule, const Expr *time)
{
    const Loops *loops = &rule->step.loops;
    int batch_depth = s->rules->batch_depth;
    rule->time = time;
    rule->time_loop = -1;
    for (int n = batch_depth; n < loops->count; n++)
        if (index_solve(s->job, time, loops->items[n].index))
            rule->time_loop = n;
    if (loops->count - batch_depth - (rule->time_loop >= 0) > AXES ||
        (rule->is_reduction && !rule_accumulates(rule) &&
         expr_uses_var(time, list_last(loops).index)))
        return false;
    list_each (it, &s->rules->links) {
        Link *link = *it;
        if ((link->reader == rule || link->writer == rule) && link->reader->time &&
            link->writer->time && !find_lag(s, link))
            return false;
    }
    return true;
}

static void add_candidate(Job *job, Exprs *candidates, const Expr *time)
{
    if (expr_reads_tensor(time, NULL))
        return;
    list_each (known, candidates)
        if (expr_equal(*known, time))
            return;
    list_push(job, candidates, time);
}

// A rule runs along one of its own loops, or as soon as something that it reads is there.
static Exprs candidate_times(const Search *s, const Rule *rule)
{
    Job *job = s->job;
    int batch_depth = s->rules->batch_depth;
    Exprs times = {0};
    for (int n = batch_depth; n < rule->step.loops.count; n++)
        list_push(job, &times, expr_var(job, rule->step.loops.items[n].index));
    list_each (it, &s->rules->links) {
        const Link *link = *it;
        const Rule *writer = link->writer;
        Range range;
        if (link->reader != rule)
            continue;
        if (!writer->time) {
            for (int n = batch_depth; n < link->image.count; n++)
                add_candidate(job, &times, link->image.items[n]);
        } else if (!rule_accumulates(writer)) {
            add_candidate(job, &times, link_image(job, link, writer->time));
        } else if (index_range(job, writer->time, &writer->step.loops, &range)) {
            add_candidate(job, &times, index_plus(job, range.end, -1));
        }
    }
    add_candidate(job, &times, expr_index(job, 0));
    return times;
}

static bool search_from(Search *s, int place)
{
    if (place == s->rules->rules.count)
        return ++s->attempts <= MAX_ATTEMPTS && s->accept(s->rules, s->data);
    Rule *rule = s->rules->rules.items[place];
    Exprs times = candidate_times(s, rule);
    list_each (time, &times)
        if (++s->tries <= MAX_TRIES && set_time(s, rule, *time) && search_from(s, place + 1))
            return true;
    rule->time = NULL;
    return false;
}

bool rules_find_times(Rules *rules, bool (*accept)(Rules *rules, void *data), void *data)
{
    list_each (rule, &rules->rules)
        (*rule)->time = NULL;
    return search_from(&(Search){rules, rules->job, accept, .data = data}, 0);
}

// Its loops other than the batch's and the step's.
static int find_position_loops(const Rules *rules, const Rule *rule, int loops[AXES])
{
    int count = 0;
    loops[0] = loops[1] = -1;
    for (int n = rules->batch_depth; n < rule->step.loops.count; n++)
        if (n != rule->time_loop)
            loops[count++] = n;
    return count;
}

static void set_axis(const Rules *rules, Rule *rule, int loop, int axis)
{
    int loops[AXES];
    find_position_loops(rules, rule, loops);
    rule->axis_loops[axis] = loop;
    rule->axis_loops[!axis] = loops[loops[0] == loop];
    rule->has_axes = true;
}

// A position that passes through a link unchanged stays on its axis.
static bool follow_link(const Rules *rules, const Link *link, int least_rank)
{
    Rule *reader = link->reader, *writer = link->writer;
    int read[AXES], written[AXES];
    if (reader->has_axes == writer->has_axes ||
        find_position_loops(rules, reader, read) < least_rank ||
        find_position_loops(rules, writer, written) < least_rank)
        return false;
    for (int n = 0; n < AXES * AXES; n++) {
        int to = read[n / AXES], from = written[n % AXES];
        if (to < 0 || from < 0 || from >= link->image.count ||
            !expr_uses_var(link->image.items[from], reader->step.loops.items[to].index))
            continue;
        if (reader->has_axes)
            set_axis(rules, writer, from, reader->axis_loops[1] == to);
        else
            set_axis(rules, reader, to, writer->axis_loops[1] == from);
        return true;
    }
    return false;
}

static bool end_alike(Job *job, const Rule *a, int a_loop, const Rule *b, int b_loop)
{
    Range ranges[2];
    const Loops *x = &a->step.loops, *y = &b->step.loops;
    int64_t gap;
    return b_loop >= 0 && index_range(job, expr_var(job, x->items[a_loop].index), x, &ranges[0]) &&
           index_range(job, expr_var(job, y->items[b_loop].index), y, &ranges[1]) &&
           expr_match_difference(job, ranges[0].end, ranges[1].end, &gap);
}

// A rule that no link decides goes where it makes no axis longer.
static bool choose_freely(const Rules *rules, int rank)
{
    list_each (it, &rules->rules) {
        int loops[AXES], axis = 0;
        if ((*it)->has_axes || find_position_loops(rules, *it, loops) != rank)
            continue;
        list_each (other, &rules->rules)
            if (rank && (*other)->has_axes)
                axis |= end_alike(rules->job, *it, loops[0], *other, (*other)->axis_loops[1]) &&
                        !end_alike(rules->job, *it, loops[0], *other, (*other)->axis_loops[0]);
        set_axis(rules, *it, loops[0], axis);
        return true;
    }
    return false;
}

// Planes come first, since a line can be read along either axis.
static bool place_one(const Rules *rules)
{
    for (int rank = AXES; rank > 0; rank--)
        list_each (link, &rules->links)
            if (follow_link(rules, *link, rank))
                return true;
    for (int rank = AXES; rank >= 0; rank--)
        if (choose_freely(rules, rank))
            return true;
    return false;
}

void rules_find_axes(Rules *rules)
{
    list_each (rule, &rules->rules)
        (*rule)->has_axes = false;
    while (place_one(rules))
        continue;
}

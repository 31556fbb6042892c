// The dependences between steps, and their directions along the levels that the steps share.

#include "analysis/nest_sets.h"
#include "lang/expr.h"

static isl_map *ordered_at(isl_map *pairs, int level, int sign)
{
    if (!sign)
        return pairs;
    return sign > 0 ? isl_map_order_lt(pairs, isl_dim_in, level, isl_dim_out, level)
                    : isl_map_order_gt(pairs, isl_dim_in, level, isl_dim_out, level);
}

isl_map *nest_pairs_at(NestModel *m, isl_map *pairs, int depth, int sign)
{
    isl_map *some = isl_map_copy(pairs);
    for (int i = 0; i < depth; i++)
        some = isl_map_equate(some, isl_dim_in, i, isl_dim_out, i);
    return pool_keep(m->pool, ordered_at(some, depth, sign));
}

isl_map *nest_pairs_on(NestModel *m, isl_map *pairs, const Step *from, const Step *to,
                       const Levels *levels)
{
    isl_map *some = isl_map_copy(pairs);
    list_each (level, levels)
        some = isl_map_equate(some, isl_dim_in, step_level_of(from, level->axis), isl_dim_out,
                              step_level_of(to, level->axis));
    return pool_keep(m->pool, some);
}

static bool has_pairs(NestModel *m, isl_map *pairs, int level, int sign)
{
    isl_map *some = ordered_at(isl_map_copy(pairs), level, sign);
    isl_bool is_empty = isl_map_is_empty(some);
    isl_map_free(some);
    return !pool_test(m->pool, is_empty);
}

static void find_directions(NestModel *m, Dependence *d)
{
    isl_map *all = d->pairs->scheduled, *alike = all;
    for (int level = 0; level < d->common; level++) {
        bool rises = has_pairs(m, all, level, 1), falls = has_pairs(m, all, level, -1);
        if (rises || falls)
            d->moves |= level_bit(level);
        if (d->level_depth < level)
            continue;
        if (rises && has_pairs(m, alike, level, 1))
            d->forward |= level_bit(level);
        if (falls && has_pairs(m, alike, level, -1))
            d->backward |= level_bit(level);
        if (rises || falls)
            alike = nest_pairs_at(m, alike, level + 1, 0);
        d->level_depth += !(rises || falls) || has_pairs(m, alike, 0, 0);
    }
}

static int common_levels(const Step *a, const Step *b)
{
    int count = 0;
    while (count < a->levels.count && count < b->levels.count &&
           a->levels.items[count].axis == b->levels.items[count].axis)
        count++;
    return count;
}

static void add_dependence(NestModel *m, Dependences *all, const Flow *flow, const Step *from,
                           const Step *to)
{
    const StepSets *writer = &m->sets[from->number], *reader = &m->sets[to->number];
    isl_map *pairs = isl_map_add_dims(isl_map_copy(flow->relation), isl_dim_out,
                                      to->fors.count - flow->read->statement->loops.count);
    pairs =
        isl_map_set_tuple_id(pairs, isl_dim_out, isl_set_get_tuple_id(reader->statement->domain));
    // The model takes each element to have one definition, which an accumulator's has not.
    if (from->is_fold && step_tensor(from) == step_tensor(to))
        pairs =
            isl_map_intersect(pairs, isl_map_lex_lt_map(isl_map_copy(writer->statement->schedule),
                                                        isl_map_copy(reader->statement->schedule)));
    pairs = pool_keep(m->pool, pairs);

    isl_map *scheduled = isl_map_apply_range(isl_map_copy(writer->to_written), isl_map_copy(pairs));
    scheduled = isl_map_apply_range(scheduled, isl_map_reverse(isl_map_copy(reader->to_written)));
    scheduled = pool_keep(m->pool, scheduled);
    if (!has_pairs(m, scheduled, 0, 0))
        return;
    Dependence *d = job_make(m->job, Dependence, .from = from, .to = to, .write = flow->write->expr,
                             .read = flow->read->expr, .common = common_levels(from, to),
                             .pairs = job_make(m->job, DependencePairs, pairs, scheduled));
    find_directions(m, d);
    list_push(m->job, all, d);
}

static void add_step(Job *job, Map *steps_of, const Stmt *stmt, Step *step)
{
    if (!map_get(steps_of, stmt))
        map_put(job, steps_of, stmt, job_array(job, Steps, 1));
    list_push(job, (Steps *)map_get(steps_of, stmt), step);
}

Dependences nest_dependences(NestModel *m)
{
    Map steps_of = {0};
    list_each (step, &m->steps) {
        add_step(m->job, &steps_of, (*step)->stmt, *step);
        list_each (stmt, &(*step)->reads_with)
            add_step(m->job, &steps_of, *stmt, *step);
    }
    pool_renew(m->pool);
    Flows flows = model_flows(m->model);
    Dependences all = {0};
    list_each (flow, &flows) {
        const Steps *writers = map_get(&steps_of, flow->write->statement->stmt);
        const Steps *readers = map_get(&steps_of, flow->read->statement->stmt);
        pool_renew(m->pool);
        for (int i = 0; readers && i < readers->count; i++)
            add_dependence(m, &all, flow, writers->items[0], readers->items[i]);
    }
    return all;
}

bool nest_stays_on(NestModel *m, const Dependence *d, const Levels *levels)
{
    isl_map *staying = nest_pairs_on(m, d->pairs->scheduled, d->from, d->to, levels);
    return pool_test(m->pool, isl_map_is_subset(d->pairs->scheduled, staying));
}

// " at a distance of (1, 0) along (i, j)", over the written loops around both.
static const char *show_distance(NestModel *m, const Dependence *d, isl_point *point)
{
    Text distance = text_new(m->job), names = text_new(m->job);
    const Stmts *from = &d->from->fors, *to = &d->to->fors;
    for (int i = 0; i < from->count && i < to->count && from->items[i] == to->items[i]; i++) {
        isl_val *change =
            isl_val_sub(isl_point_get_coordinate_val(point, isl_dim_set, from->count + i),
                        isl_point_get_coordinate_val(point, isl_dim_set, i));
        long number = isl_val_get_num_si(pool_keep(m->pool, change));
        text_printf(&distance, "%s%ld", i ? ", " : "", number);
        text_printf(&names, "%s%s", i ? ", " : "", from->items[i]->loop.index->name);
    }
    return names.length
               ? job_format(m->job, ": a distance of (%s) along (%s)", distance.chars, names.chars)
               : "";
}

void nest_show_dependence(NestModel *m, const Dependence *d, int depth, int sign)
{
    isl_map *pairs = isl_map_copy(nest_pairs_at(m, d->pairs->scheduled, depth, sign));
    pairs = isl_map_apply_domain(pairs, isl_map_copy(m->sets[d->from->number].to_written));
    pairs = isl_map_apply_range(pairs, isl_map_copy(m->sets[d->to->number].to_written));
    isl_point *point =
        pool_keep(m->pool, isl_set_sample_point(isl_set_flatten(isl_map_wrap(pairs))));
    const char *written = nest_show_indices(m, point, 0, d->from);
    const char *read = nest_show_indices(m, point, d->from->fors.count, d->to);
    if (d->from->is_accumulator)
        diag_note(m->job, d->write->loc, "this reduction %s at %s",
                  d->from->is_fold ? "takes in a term" : "starts", written);
    else
        diag_note(m->job, d->write->loc, "'%s' is written here at %s", d->write->tensor->name,
                  written);
    diag_note(m->job, d->from->is_accumulator ? d->to->stmt->loc : d->read->loc,
              "and that value is read here at %s%s%s", read, show_distance(m, d, point),
              nest_show_sizes(m, point));
}

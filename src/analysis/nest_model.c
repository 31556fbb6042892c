// Carries the model's sets from the written loops over to each step's levels.

#include <inttypes.h>
#include <isl/constraint.h>
#include <isl/local_space.h>

#include "analysis/nest_sets.h"
#include "lang/expr.h"

isl_set *nest_name_levels(NestModel *m, isl_set *set, const Level *levels, int count)
{
    isl_id *ids[MAX_LEVELS];
    for (int i = 0; i < count; i++)
        ids[i] = exporter_id(m->exporter, levels[i].axis->var);
    int parameters = pool_size(m->pool, isl_set_dim(set, isl_dim_param));
    isl_set *named = isl_set_copy(set);
    for (int i = 0; i < count; i++)
        named = isl_set_set_dim_id(named, isl_dim_set, i, isl_id_copy(ids[i]));
    return pool_keep(m->pool,
                     isl_set_move_dims(named, isl_dim_param, parameters, isl_dim_set, 0, count));
}

isl_set *nest_unite(NestModel *m, isl_set *a, isl_set *b)
{
    if (!a || !b)
        return a ? a : b;
    return pool_keep(m->pool, isl_set_coalesce(isl_set_union(isl_set_copy(a), isl_set_copy(b))));
}

bool nest_is_empty(NestModel *m, isl_set *set)
{
    return pool_test(m->pool, isl_set_is_empty(set));
}

const char *nest_show_indices(NestModel *m, isl_point *point, int first, const Step *step)
{
    Text text = text_new(m->job);
    for (int i = 0; i < step->fors.count; i++) {
        isl_val *value =
            pool_keep(m->pool, isl_point_get_coordinate_val(point, isl_dim_set, first + i));
        text_printf(&text, "%s%s = %ld", i ? ", " : "", step->fors.items[i]->loop.index->name,
                    isl_val_get_num_si(value));
    }
    return step->fors.count ? text_string(&text) : "the top of the kernel";
}

const char *nest_show_sizes(NestModel *m, isl_point *point)
{
    isl_space *space = pool_keep(m->pool, isl_point_get_space(point));
    Text text = text_new(m->job);
    for (int i = 0; i < pool_size(m->pool, isl_space_dim(space, isl_dim_param)); i++) {
        isl_id *id = pool_keep(m->pool, isl_space_get_dim_id(space, isl_dim_param, i));
        isl_val *value = pool_keep(m->pool, isl_point_get_coordinate_val(point, isl_dim_param, i));
        text_printf(&text, i ? ", " : ", with ");
        expr_print(&text, model_parameter(m->model, id));
        text_printf(&text, " = %ld", isl_val_get_num_si(value));
    }
    return text_string(&text);
}

typedef LIST(const NestAxis *) AxisList;

static int position_of(Job *job, AxisList *axes, const NestAxis *axis)
{
    for (int i = 0; i < axes->count; i++)
        if (axes->items[i] == axis)
            return i;
    list_push(job, axes, axis);
    return axes->count - 1;
}

static isl_map *add_rule(NestModel *m, isl_map *map, AxisList *axes, const AxisRule *rule)
{
    isl_constraint *c =
        isl_constraint_alloc_equality(isl_local_space_from_space(isl_map_get_space(map)));
    c = isl_constraint_set_coefficient_si(c, isl_dim_in, position_of(m->job, axes, rule->axis), -1);
    list_each (term, &rule->sum)
        c = isl_constraint_set_coefficient_si(c, isl_dim_in, position_of(m->job, axes, term->axis),
                                              (int)term->factor);
    return isl_map_add_constraint(map, c);
}

// { [levels] -> statement[loops] }, by the rules alone.
static isl_map *relate_levels(NestModel *m, const Step *step, const ModelStatement *statement)
{
    AxisList axes = {0};
    list_each (level, &step->levels)
        position_of(m->job, &axes, level->axis);
    list_each (rule, &step->rules) {
        position_of(m->job, &axes, rule->axis);
        list_each (term, &rule->sum)
            position_of(m->job, &axes, term->axis);
    }

    isl_map *map = isl_map_universe(isl_space_alloc(m->pool->ctx, 0, axes.count, step->fors.count));
    for (int i = 0; i < step->roots.count; i++)
        map = isl_map_equate(map, isl_dim_in, position_of(m->job, &axes, step->roots.items[i]),
                             isl_dim_out, i);
    list_each (rule, &step->rules)
        map = add_rule(m, map, &axes, rule);
    for (int i = 0; i < axes.count; i++) {
        if (axes.items[i]->is_inner) {
            map = isl_map_lower_bound_si(map, isl_dim_in, i, 0);
            map = isl_map_upper_bound_si(map, isl_dim_in, i, (int)axes.items[i]->extent - 1);
        }
    }
    map = isl_map_project_out(map, isl_dim_in, step->levels.count, axes.count - step->levels.count);
    return pool_keep(
        m->pool, isl_map_set_tuple_id(map, isl_dim_out, isl_set_get_tuple_id(statement->domain)));
}

static void check_one_to_one(NestModel *m, const Step *step, isl_map *to_written)
{
    isl_map *together =
        isl_map_apply_range(isl_map_reverse(isl_map_copy(to_written)), isl_map_copy(to_written));
    together = pool_keep(m->pool, together);
    isl_map *ordered = isl_map_lex_lt(isl_space_domain(isl_map_get_space(together)));
    isl_set *clashes = pool_keep(
        m->pool, isl_set_flatten(isl_map_wrap(isl_map_intersect(ordered, isl_map_copy(together)))));
    if (nest_is_empty(m, clashes))
        return;
    isl_point *point = pool_keep(m->pool, isl_set_sample_point(isl_set_copy(clashes)));
    diag_error(m->job, step->shaped_at, "not-one-to-one",
               "this map puts two points on the same element at the same time");
    diag_note(m->job, step->stmt->loc, "they are (%s) and (%s)%s",
              nest_show_indices(m, point, 0, step),
              nest_show_indices(m, point, step->fors.count, step), nest_show_sizes(m, point));
    diag_help(m->job, "give 'space' and 'time' as many independent sums as they name loops");
    job_abandon(m->job, STATUS_BAD_SPEC);
}

static bool sum_draws_on(const AxisSum *sum, const Var *index)
{
    list_each (term, sum)
        if (term->axis->source == index || sum_draws_on(&term->axis->sum, index))
            return true;
    return false;
}

// NULL if some piece of the index went into a space-time map.
static const Expr *sum_of_pieces(Job *job, const Step *step, const Var *index)
{
    const Expr *sum = NULL;
    list_each (level, &step->levels) {
        const NestAxis *axis = level->axis;
        if (sum_draws_on(&axis->sum, index))
            return NULL;
        if (axis->source != index)
            continue;
        const Expr *piece =
            expr_binary(job, OP_MUL, expr_index(job, axis->weight), expr_var(job, axis->var));
        sum = sum ? expr_binary(job, OP_ADD, sum, piece) : piece;
    }
    return sum;
}

static const Expr *invert(NestModel *m, const Step *step, isl_map *to_written, int loop)
{
    isl_set *graph = pool_keep(m->pool, isl_set_flatten(isl_map_wrap(isl_map_copy(to_written))));
    isl_set *indices = nest_name_levels(m, graph, step->levels.items, step->levels.count);
    isl_pw_aff *index = pool_keep(m->pool, isl_set_dim_min(isl_set_copy(indices), loop));
    return export_value(m->exporter, index, m->context);
}

static void find_indices(NestModel *m, Step *step, StepSets *sets, isl_map *by_rules)
{
    for (int i = 0; i < step->fors.count; i++) {
        const Expr *index = sum_of_pieces(m->job, step, step->fors.items[i]->loop.index);
        if (!index) {
            // The rules alone give the plainer inverse, unless it takes the bounds to make one.
            bool is_invertible = pool_test(m->pool, isl_map_is_single_valued(by_rules));
            if (!is_invertible && !sets->mapped)
                check_one_to_one(m, step, sets->to_written);
            index = invert(m, step, is_invertible ? by_rules : sets->to_written, i);
            sets->mapped |= level_bit(i);
        }
        list_push(m->job, &step->indices, index);
    }
}

static void add_touch(NestModel *m, StepSets *sets, const ModelAccess *access)
{
    isl_map *elements = isl_map_copy(access->relation);
    if (access->statement != sets->statement) { // a let's or a loop's, further out
        elements = isl_map_add_dims(elements, isl_dim_in,
                                    sets->statement->loops.count - access->statement->loops.count);
        elements = isl_map_set_tuple_id(elements, isl_dim_in,
                                        isl_set_get_tuple_id(sets->statement->domain));
    }
    elements = isl_map_apply_range(isl_map_copy(sets->to_written), elements);
    elements = pool_keep(m->pool, isl_map_reset_tuple_id(elements, isl_dim_out));
    list_push(m->job, &sets->touches,
              (Touch){access->expr, access->is_write, access->is_exact, elements});
}

static void describe_step(NestModel *m, Step *step, StepSets *sets)
{
    Pool *pool = m->pool;
    const ModelStatement *statement = sets->statement = model_statement(m->model, step->stmt);
    isl_map *by_rules = relate_levels(m, step, statement);
    isl_map *in_domain =
        isl_map_intersect_range(isl_map_copy(by_rules), isl_set_copy(statement->domain));
    sets->to_written =
        pool_keep(pool, isl_map_intersect_params(in_domain, isl_set_copy(m->context)));
    sets->domain = pool_keep(pool, isl_map_domain(isl_map_copy(sets->to_written)));
    sets->active =
        pool_keep(pool, isl_map_domain(isl_map_intersect_range(isl_map_copy(sets->to_written),
                                                               isl_set_copy(statement->active))));
    find_indices(m, step, sets, by_rules);

    for (int i = 0; !statement->is_exact && i < step->fors.count; i++) {
        const Loop *loop = &step->fors.items[i]->loop;
        sets->ragged_begins |= model_value(m->model, statement, loop->begin) ? 0 : level_bit(i);
        sets->ragged_ends |= model_value(m->model, statement, loop->end) ? 0 : level_bit(i);
    }
    step->ragged_loops = sets->ragged_begins | sets->ragged_ends;
    add_touch(m, sets, statement->write);
    list_each (read, &statement->reads)
        add_touch(m, sets, *read);
    list_each (stmt, &step->reads_with)
        list_each (read, &model_statement(m->model, *stmt)->reads)
            add_touch(m, sets, *read);
}

NestModel *nest_model_new(Job *job, const Kernel *kernel, const Steps *steps)
{
    Model *model = model_new(job, kernel);
    NestModel *m = job_make(job, NestModel, .job = job, .pool = model->pool, .model = model,
                            .exporter = exporter_new(model), .steps = *steps,
                            .sets = job_array(job, StepSets, (size_t)steps->count));
    isl_basic_set *hull = isl_set_simple_hull(isl_set_remove_divs(isl_set_copy(model->context)));
    m->context = pool_keep(m->pool, isl_set_from_basic_set(hull));
    list_each (step, steps) {
        pool_renew(m->pool);
        describe_step(m, *step, &m->sets[(*step)->number]);
    }
    return m;
}

void nest_model_release(NestModel *m)
{
    pool_release(m->pool);
}

bool nest_ever_runs(NestModel *m, const Step *step)
{
    return !nest_is_empty(m, m->sets[step->number].active);
}

bool nest_touches(NestModel *m, const Step *step, const Tensor *tensor, BufferRole role)
{
    list_each (touch, &m->sets[step->number].touches)
        if (touch->access->tensor == tensor &&
            role != (touch->is_write ? HOLDS_READS : HOLDS_WRITES))
            return true;
    return false;
}

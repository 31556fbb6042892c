// Looks through a loop as GCC's vectoriser meets it, with its short inner loops unrolled.

#include "emit/grouped_loads.h"

#include "base/map.h"
#include "ir/sum.h"

enum { MAX_UNROLLED_TRIPS = 16 }; // GCC's max-completely-peel-times

static bool has_constant_trips(const IrValue *loop)
{
    int64_t trips;
    return loop->op == IR_FOR &&
           ir_match_difference(loop->args.items[1], loop->args.items[0], &trips);
}

static bool may_be_unrolled(const IrValue *loop)
{
    if (loop->op != IR_FOR || loop->count == 1 || loop->count == IR_IN_SIMD)
        return false;
    return loop->count > 0 || has_constant_trips(loop) ||
           (uint64_t)loop->bounds.max - (uint64_t)loop->bounds.min <= MAX_UNROLLED_TRIPS;
}

// Whether a load takes one element in all trips, or the next one in each.
static bool is_steady(const Map *varying, const IrValue *load, const IrValue *loop)
{
    IrSum index = sum_of(load->args.items[1]);
    int64_t step, stride = 0;
    for (const IrTerm *term = index.terms; term < index.terms + index.count; term++) {
        if (ir_is_index_of(term->atom, loop))
            stride += term->factor;
        else if (map_get(varying, term->atom))
            return false;
    }
    bool is_unit =
        (stride == 1 || stride == -1) && ir_match_int(loop->args.items[2], &step) && step == 1;
    return !map_get(varying, load->args.items[0]) && (!stride || is_unit);
}

LoadGroups loop_load_groups(Job *job, const IrValue *loop)
{
    const IrBlock *body = loop->blocks[0];
    ir_each_within (value, body)
        if ((value->op == IR_FOR || value->op == IR_WHILE) && !may_be_unrolled(value))
            return GROUPS_NONE;

    Map varying = {0}, loaded = {0}, guarded = {0};
    map_put(job, &varying, loop, loop);
    LoadGroups found = GROUPS_NONE;
    ir_each_within (value, body) {
        bool varies = value->op == IR_LOAD || value->op == IR_INTRINSIC;
        list_each (arg, &value->args)
            varies |= map_get(&varying, *arg) != NULL;
        if (varies)
            map_put(job, &varying, value, value);
        if (value->op != IR_LOAD || value->type.lanes > 1 || is_steady(&varying, value, loop))
            continue;

        bool is_guarded = false, is_repeated = false;
        for (const IrValue *owner = value->parent->owner; owner != loop;
             owner = owner->parent->owner) {
            is_guarded |= !has_constant_trips(owner);
            is_repeated |= owner->op == IR_FOR;
        }
        const IrValue *root = ir_buffer_root(value->args.items[0]);
        if (is_guarded && (is_repeated || map_get(&guarded, root)))
            return GROUPS_GUARDED;
        if (is_repeated || map_get(&loaded, root))
            found = GROUPS_PLAIN;
        map_put(job, &loaded, root, value);
        if (is_guarded)
            map_put(job, &guarded, root, value);
    }
    return found;
}

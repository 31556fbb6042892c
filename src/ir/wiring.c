// Finds the bundles of a spatial launch.

#include "ir/wiring.h"

#include "base/diag.h"

typedef struct {
    Map receives;  // by channel
    Map preceding; // each transfer to the one just ahead of it in its block, if any
    IrValues sends;
} Transfers;

static Transfers find_transfers(Job *job, const IrValue *launch)
{
    Transfers found = {0};
    Map sends = {0};
    const IrValue *last = NULL;
    ir_each_within (value, launch->blocks[0]) {
        if (value->op != IR_SEND && value->op != IR_RECEIVE)
            continue;
        Map *ends = value->op == IR_SEND ? &sends : &found.receives;
        if (map_get(ends, value->args.items[0]))
            diag_bug(job, "a channel has more than one %s", ir_ops[value->op].name);
        map_put(job, ends, value->args.items[0], value);
        if (value->op == IR_SEND)
            list_push(job, &found.sends, value);
        if (last && last->parent == value->parent)
            map_put(job, &found.preceding, value, last);
        last = value;
    }
    ir_each (value, launch->blocks[0])
        if (value->space == SPACE_CHANNEL &&
            !(map_get(&sends, value) && map_get(&found.receives, value)))
            diag_abandon(job, STATUS_INTERNAL, "channel-imbalance", "channel '%s' has only one end",
                         ir_identifier(job, value->name));
    return found;
}

Wiring wiring_of(const IrFunc *func, const IrValue *launch)
{
    Job *job = func->job;
    Transfers transfers = find_transfers(job, launch);
    Wiring wiring = {0};
    Bundle *bundle = NULL;
    list_each (send, &transfers.sends) {
        const IrValue *channel = (*send)->args.items[0];
        IrValue *receive = map_get(&transfers.receives, channel);
        if (!bundle || map_get(&transfers.preceding, *send) != list_last(&bundle->sends) ||
            map_get(&transfers.preceding, receive) != list_last(&bundle->receives)) {
            bundle = job_make(job, Bundle, .number = wiring.bundles.count);
            list_push(job, &wiring.bundles, bundle);
        }
        list_push(job, &bundle->sends, *send);
        list_push(job, &bundle->receives, receive);
        bundle->depth = channel->count > bundle->depth ? channel->count : bundle->depth;
        map_put(job, &wiring.by_transfer, *send, bundle);
        map_put(job, &wiring.by_transfer, receive, bundle);
    }
    return wiring;
}

bool stage_is_autorun(const IrFunc *func, const IrValue *stage)
{
    return ir_block_holds(stage->blocks[0], IR_RECEIVE) && !ir_launch_arguments(func, stage).count;
}

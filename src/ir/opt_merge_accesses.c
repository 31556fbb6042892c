// Joins scalar accesses to neighbouring elements into wide ones, where alignment is proved.
//
//     x = a[4i]  ...  y = a[4i + 1]   =>   v = a[4i .. 4i + 2]  x = v.0  ...  y = v.1
//
// A wide load takes the place of its first member, and a wide store that of its last.

#include <stdlib.h>

#include "ir/pass.h"
#include "ir/sum.h"

typedef struct {
    int lane_count, stored_count;
    IrValue *loaded, *stored[MAX_LANES];
} Group;

typedef struct {
    const IrValue *access;
    int64_t offset;
    Group *group; // NULL if it stays alone
    int lane;
} Member;

// Loads, or stores, of one block whose indices differ by constants, and between which nothing
// else can see or change their elements.
typedef struct {
    LIST(Member *) members;
    Map offsets;
} Run;

// The order of a buffer's accesses matters only from one period to the next.
typedef struct {
    int period;
    const Run *storing; // NULL if this period is one of loads
} History;

typedef struct {
    Job *job;
    int access_bytes;
    Member **members;   // by id
    History *histories; // by a root buffer's id
    int fence_count;
    Map runs;
} Merger;

// It has no padding.
typedef struct {
    const IrValue *buffer;
    const IrBlock *block;
    int64_t op, period, fence_count;
    IrTerm terms[MAX_TERMS];
} RunKey;

static bool is_access(const IrValue *value)
{
    return value->op == IR_LOAD || value->op == IR_STORE;
}

static History *history_of(const Merger *m, const IrValue *access)
{
    return &m->histories[ir_buffer_root(access->args.items[0])->id];
}

static void start_period(History *history)
{
    *history = (History){.period = history->period + 1};
}

// Notes an instruction that will not move.
static void pass_over(Merger *m, const IrValue *value)
{
    if (!is_access(value))
        m->fence_count += ir_ops[value->op].has_effect && value->op != IR_SHUFFLE;
    else if (!value->args.items[0]->is_read_only)
        start_period(history_of(m, value));
}

static Run *find_run(Merger *m, const IrValue *access, const IrSum *index)
{
    const IrValue *buffer = access->args.items[0];
    RunKey key = {.buffer = buffer, .block = access->parent, .op = access->op};
    if (!buffer->is_read_only) {
        key.period = history_of(m, access)->period;
        key.fence_count = m->fence_count;
    }
    memcpy(key.terms, index->terms, (size_t)index->count * sizeof *key.terms);
    size_t key_bytes = offsetof(RunKey, terms) + (size_t)index->count * sizeof *key.terms;
    Run *run = map_get_bytes(&m->runs, &key, key_bytes);
    if (!run) {
        run = job_array(m->job, Run, 1);
        map_put_bytes(m->job, &m->runs, &key, key_bytes, run);
    }
    return run;
}

static bool holds_offset(const Run *run, int64_t offset)
{
    return map_get_bytes(&run->offsets, &offset, sizeof offset);
}

static Run *join_run(Merger *m, const IrValue *access)
{
    IrSum index = sum_of(access->args.items[1]);
    History *history = history_of(m, access);
    Run *run = find_run(m, access, &index);
    bool is_store = access->op == IR_STORE;
    bool conflicts = is_store ? history->storing != run || holds_offset(run, index.constant)
                              : history->storing && !access->args.items[0]->is_read_only;
    if (conflicts) {
        start_period(history);
        run = find_run(m, access, &index);
        history->storing = is_store ? run : NULL;
    }
    if (holds_offset(run, index.constant))
        return NULL;
    Member *member = job_make(m->job, Member, .access = access, .offset = index.constant);
    m->members[access->id] = member;
    map_put_bytes(m->job, &run->offsets, &member->offset, sizeof member->offset, member);
    list_push(m->job, &run->members, member);
    return run;
}

static int compare_offsets(const void *a, const void *b)
{
    int64_t x = (*(Member *const *)a)->offset, y = (*(Member *const *)b)->offset;
    return (x > y) - (x < y);
}

// The lanes of the widest access that starts at members[0].
static int widest(const Merger *m, Member *const *members, int count)
{
    IrValue *const *args = members[0]->access->args.items;
    int bytes = ir_element_alignment(args[0], args[1]);
    int lanes = (bytes < m->access_bytes ? bytes : m->access_bytes) / type_bytes(args[0]->type);
    while (lanes > 1 && (lanes > count || lanes > MAX_LANES ||
                         members[lanes - 1]->offset - (lanes - 1) != members[0]->offset))
        lanes /= 2;
    return lanes ? lanes : 1;
}

static void form_groups(const Merger *m, Run *run)
{
    Member **members = run->members.items;
    qsort((void *)members, (size_t)run->members.count, sizeof(Member *), compare_offsets);
    for (int first = 0, lanes; first < run->members.count; first += lanes) {
        lanes = widest(m, members + first, run->members.count - first);
        Group *group = lanes > 1 ? job_make(m->job, Group, .lane_count = lanes) : NULL;
        for (int lane = 0; lane < lanes; lane++) {
            members[first + lane]->group = group;
            members[first + lane]->lane = lane;
        }
    }
}

static bool can_merge(const IrValue *value)
{
    return is_access(value) && value->args.items[0]->space != SPACE_PRIVATE &&
           ir_accessed_type(value).lanes == 1;
}

// An inner block's accesses start periods as any others do, so they cut the outer block's runs
// where they must.
static void find_groups(Merger *m, const IrBlock *body)
{
    LIST(Run *) runs = {0};
    ir_each_within (value, body) {
        if (!can_merge(value)) {
            pass_over(m, value);
            continue;
        }
        Run *run = join_run(m, value);
        if (run && run->members.count == 2)
            list_push(m->job, &runs, run);
    }
    list_each (run, &runs)
        form_groups(m, *run);
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func;
    const Member *member = ((Merger *)data)->members[old->id];
    return member && member->group;
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    const Member *member = ((Merger *)r->rule.data)->members[old->id];
    Group *group = member->group;
    IrBuilder *b = r->b;
    int bytes = group->lane_count * type_bytes(args[0]->type);
    if (old->op == IR_LOAD) {
        if (!group->loaded)
            group->loaded =
                ir_load_lanes(b, args[0], ir_binary_int(b, OP_SUB, args[1], member->lane),
                              group->lane_count, bytes);
        return ir_lane_at(b, group->loaded, member->lane);
    }
    group->stored[member->lane] = args[2];
    if (++group->stored_count == group->lane_count) {
        IrValue *first = ir_binary_int(b, OP_SUB, args[1], member->lane);
        ir_store_lanes(b, args[0], first, ir_vector(b, group->stored, group->lane_count), bytes);
    }
    return NULL;
}

bool opt_merge_accesses(IrFunc *func)
{
    // A SIMD target's compiler widens the arithmetic too, and gives up on loops that hold vectors.
    // Where a warp is a vector, its lanes make the wide accesses.
    if (func->target->has_simd || func->target->has_vector_warps)
        return false;
    Merger m = {
        .job = func->job,
        .access_bytes = func->target->access_bytes,
        .members = job_array(func->job, Member *, func->value_count),
        .histories = job_array(func->job, History, func->value_count),
    };
    find_groups(&m, &func->body);
    return ir_rewrite(func, (IrRule){matches, replace, &m});
}

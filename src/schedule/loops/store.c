// Finds each computed tensor a home, as far into the tree as its values allow, and each buffer the
// fastest memory that has room.

#include <inttypes.h>

#include "analysis/interval.h"
#include "schedule/loops/draft.h"

enum {
    // In a GPU's thread these are registers, or else cached local memory. On a CPU it is the stack.
    GPU_PRIVATE_BYTES = 8 << 10,
    CPU_PRIVATE_BYTES = 64 << 10,
    CACHE_BYTES = 4 << 20, // for the stages of one block that only a cache holds
    MAX_OPEN_COPIES = 8,   // in a ring whose size is not known
};

int64_t buffer_bytes(const Buffer *buffer)
{
    int64_t bytes = type_bytes(buffer->tensor->type);
    for (int d = 0; d < buffer->tensor->rank; d++) {
        int64_t extent;
        if (!buffer->dimensions[d].extent || !expr_match_int(buffer->dimensions[d].extent, &extent))
            return -1;
        extent |= buffer->is_banked && d == buffer->tensor->rank - 1;
        bytes = bytes > INT32_MAX ? bytes : bytes * extent;
    }
    return bytes;
}

// The innermost node that no value outlives an iteration of.
static NestNode *find_home(const Steps *users, const Dependences *flows)
{
    NestNode *home = users->items[0]->leaf->parent;
    list_each (step, users)
        home = nest_common_node(home, (*step)->leaf);
    list_each (d, flows)
        while ((*d)->moves & (level_bit(nest_inner_depth(home)) - 1))
            home = home->parent;
    return home;
}

static bool has_thread_each(const NestNode *region, const NestNode *model)
{
    bool is_same = region->levels.count == model->levels.count;
    for (int i = 0; is_same && i < region->levels.count; i++) {
        const Level *level = &region->levels.items[i];
        is_same =
            level->axis == model->levels.items[i].axis && level->threads == level->axis->extent;
    }
    return is_same;
}

// The levels of the threads, if each value stays with one of them from region to region.
static const Levels *find_keepers(const Draft *draft, const Steps *users, const Dependences *flows)
{
    const NestNode *first = nest_enclosing(users->items[0]->leaf, NEST_REGION);
    list_each (step, users)
        if (!has_thread_each(nest_enclosing((*step)->leaf, NEST_REGION), first))
            return NULL;
    list_each (d, flows)
        if (!nest_stays_on(draft->model, *d, &first->levels))
            return NULL;
    return &first->levels;
}

static void shape(const Draft *draft, const NestNode *home, const Levels *threads,
                  const Dependences *flows, Buffer *buffer)
{
    if (map_get(&draft->accumulators, buffer->tensor))
        nest_fit_buffer(draft->model, home, threads, buffer);
    else
        nest_fold_buffer(draft->model, home, threads, flows, buffer);
}

static int64_t private_bytes(const Target *target)
{
    return target->max_block_threads > 1 ? GPU_PRIVATE_BYTES : CPU_PRIVATE_BYTES;
}

static void give_owner(const Draft *draft, NestNode *home, const Steps *users,
                       const Dependences *flows, Buffer *buffer)
{
    buffer->owner = nest_enclosing(home, NEST_REGION)   ? OWNER_THREAD
                    : nest_enclosing(home, NEST_LAUNCH) ? OWNER_BLOCK
                                                        : OWNER_GRID;
    const Levels *keepers = buffer->owner == OWNER_BLOCK ? find_keepers(draft, users, flows) : NULL;
    if (keepers) {
        shape(draft, home, keepers, flows, buffer);
        int64_t bytes = buffer_bytes(buffer);
        if (bytes >= 0 && bytes <= private_bytes(draft->target)) {
            buffer->owner = OWNER_THREAD;
            return;
        }
    }
    shape(draft, home, &(Levels){0}, flows, buffer);
}

// For a subscript that isl cannot bound: all that it could be, in any iteration.
static BufferDimension span_writes(Job *job, const Steps *users, const Tensor *tensor, int d)
{
    Interval all = {0};
    list_each (it, users) {
        const Expr *target = (*it)->stmt->target;
        if (target->tensor != tensor)
            continue;
        Interval own = interval_of(job, target->args.items[d], &(*it)->fors);
        if (!own.low) {
            diag_error(job, target->args.items[d]->loc, "unbounded-storage",
                       "this subscript has no bound, so the values of '%s' cannot be stored",
                       tensor->name);
            diag_help(job, "bound its loops by sizes, or by inputs with declared ranges");
            job_abandon(job, STATUS_BAD_SPEC);
        }
        if (target->is_view && target->view_dimension == d)
            own.high = index_plus(job, own.high, target->type.lanes - 1);
        all = all.low ? interval_hull(job, all, own) : own;
    }
    const Expr *span = expr_binary(job, OP_SUB, all.high, all.low);
    return (BufferDimension){all.low, 1, expr_binary(job, OP_ADD, span, expr_index(job, 1))};
}

static void ask_for_barrier(const Step *step)
{
    nest_enclosing(step->leaf, NEST_REGION)->has_barrier = true;
}

static void store_tensor(Draft *draft, const Tensor *tensor)
{
    Job *job = draft->job;
    Steps users = {0};
    Dependences flows = {0};
    list_each (step, &draft->root->steps)
        if (nest_touches(draft->model, *step, tensor, HOLDS_LIVE_VALUES))
            list_push(job, &users, *step);
    list_each (d, &draft->dependences)
        if ((*d)->write->tensor == tensor)
            list_push(job, &flows, *d);
    if (!users.count)
        return;

    NestNode *home = find_home(&users, &flows);
    Buffer *buffer = job_make(job, Buffer, .tensor = tensor, .copies = 1, .loc = tensor->loc);
    give_owner(draft, home, &users, &flows, buffer);
    for (int d = 0; d < tensor->rank; d++)
        if (!buffer->dimensions[d].extent)
            buffer->dimensions[d] = span_writes(job, &users, tensor, d);
    list_push(job, &home->buffers, buffer);
    // Its readers wait too, because their places will be written again.
    for (int i = 0; buffer->owner != OWNER_THREAD && i < users.count; i++)
        ask_for_barrier(users.items[i]);
}

static void find_buffers(Job *job, const NestNode *node, bool are_stages, Buffers *found)
{
    list_each (buffer, &node->buffers)
        if (((*buffer)->role != HOLDS_LIVE_VALUES) == are_stages)
            list_push(job, found, *buffer);
    list_each (child, &node->body)
        find_buffers(job, *child, are_stages, found);
}

// The bytes that are left in each BufferMemory. The workspace counts for stages alone.
typedef struct {
    int64_t bytes[3];
} Room;

static bool take(Room *room, BufferMemory memory, int64_t bytes)
{
    bytes = (bytes + 15) & ~15;
    bool fits = bytes >= 0 && bytes <= room->bytes[memory];
    room->bytes[memory] -= fits ? bytes : 0;
    return fits;
}

static void give_memory(const Draft *draft, Buffer *buffer, Room *room)
{
    const Target *target = draft->target;
    int64_t bytes = buffer_bytes(buffer);
    bool is_shared = buffer->owner == OWNER_BLOCK && target->max_block_threads > 1;
    buffer->memory = is_shared ? MEMORY_SHARED : MEMORY_PRIVATE;
    if (bytes >= 0 && take(room, buffer->memory, bytes))
        return;
    buffer->memory = MEMORY_WORKSPACE;
    if (buffer->role == HOLDS_LIVE_VALUES)
        return;
    bool is_cached = take(room, MEMORY_WORKSPACE, bytes);
    if (is_shared && !is_cached) {
        diag_error(draft->job, buffer->loc, "stage-too-large",
                   "this stage of '%s' cannot fit: it would take %" PRId64
                   " bytes, and a block has "
                   "%d of shared memory",
                   buffer->tensor->name, bytes, target->shared_bytes);
        diag_help(draft->job, "give it a scope further in, or make the tiles smaller");
        job_abandon(draft->job, STATUS_BAD_SPEC);
    }
    if (is_shared)
        diag_warning(draft->job, buffer->loc, "stage-in-cache",
                     "this stage of '%s' takes %" PRId64 " bytes, which shared memory has no room "
                     "for; the L2 cache holds it instead",
                     buffer->tensor->name, bytes);
}

// The rings grow in turn, each until it is as deep as its fifo or memory runs out.
static void grow_rings(Job *job, const Buffers *stages, Room *room)
{
    int64_t *wanted = job_array(job, int64_t, (size_t)stages->count);
    for (int i = 0; i < stages->count; i++) {
        wanted[i] = stages->items[i]->copies;
        stages->items[i]->copies = 1;
    }
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = 0; i < stages->count; i++) {
            Buffer *stage = stages->items[i];
            int64_t bytes = buffer_bytes(stage);
            bool grows =
                stage->copies < wanted[i] &&
                (bytes < 0 ? stage->copies < MAX_OPEN_COPIES : take(room, stage->memory, bytes));
            stage->copies += grows;
            has_grown |= grows;
        }
    }
}

static void find_widest(const Draft *draft, NestNode *node)
{
    if (node->kind == NEST_LAUNCH || node->kind == NEST_REGION)
        nest_find_widest(draft->model, node);
    list_each (child, &node->body)
        find_widest(draft, *child);
}

static void furnish_launch(const Draft *draft, NestNode *launch)
{
    Buffers stages = {0}, others = {0};
    find_buffers(draft->job, launch, true, &stages);
    find_buffers(draft->job, launch, false, &others);
    Room room = {{[MEMORY_PRIVATE] = 2 * private_bytes(draft->target),
                  [MEMORY_SHARED] = draft->target->shared_bytes,
                  [MEMORY_WORKSPACE] = CACHE_BYTES}};
    bool has_scratch = false, has_shared = false;
    for (int i = 0; i < stages.count + others.count; i++) {
        Buffer *buffer = i < stages.count ? stages.items[i] : others.items[i - stages.count];
        give_memory(draft, buffer, &room);
        has_scratch |= buffer->memory == MEMORY_WORKSPACE;
        has_shared |= buffer->owner == OWNER_BLOCK;
    }
    grow_rings(draft->job, &stages, &room);
    if (has_scratch)
        find_widest(draft, launch);
    // The end of the launch is a barrier too.
    if (!has_shared)
        list_last(&launch->body)->has_barrier = false;
}

static void furnish(const Draft *draft, NestNode *node)
{
    if (node->kind == NEST_LAUNCH) {
        furnish_launch(draft, node);
        return;
    }
    list_each (buffer, &node->buffers)
        (*buffer)->memory = MEMORY_WORKSPACE;
    list_each (child, &node->body)
        furnish(draft, *child);
}

void draft_store(Draft *draft)
{
    list_each (tensor, &draft->kernel.recurrences)
        store_tensor(draft, *tensor);
    list_each (d, &draft->dependences)
        if ((*d)->write->tensor->role != TENSOR_RECURRENCE)
            ask_for_barrier((*d)->from);
    furnish(draft, draft->root);
}

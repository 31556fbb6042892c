// Prints control flow under masks, and memory as blocks, gathers and scatters.

#include <inttypes.h>

#include "base/diag.h"
#include "emit/lanes.h"

#define TEXT(l, ...) job_format((l)->p->job, __VA_ARGS__)

static const char *current_mask(const Lanes *l)
{
    return l->mask ? l->mask : "sx_mask(1)";
}

static const char *declare_mask(Lanes *l, const char *condition)
{
    const char *name = TEXT(l, "mask%d", ++l->mask_count);
    if (l->mask && condition)
        print_line(l->p, "sx_mask %s = %s & (%s);", name, l->mask, condition);
    else
        print_line(l->p, "sx_mask %s = %s;", name, condition ? condition : current_mask(l));
    return name;
}

static void print_masked(Lanes *l, const IrBlock *block, const char *mask)
{
    const char *outer = l->mask;
    l->mask = mask;
    l->p->indent++;
    print_block(l->p, block);
    l->p->indent--;
    l->mask = outer;
    print_line(l->p, "}");
}

// A block that no lane takes is skipped, since what is uniform in it has no mask.
static void print_branch(Lanes *l, const IrValue *branch)
{
    for (int i = 0; i < 2 && branch->blocks[i]; i++) {
        if (!branch->blocks[i]->first)
            continue;
        const char *mask =
            declare_mask(l, TEXT(l, "%s%s", i ? "!" : "", lanes_use(l, branch->args.items[0])));
        print_line(l->p, "if (sx_any(%s)) {", mask);
        print_masked(l, branch->blocks[i], mask);
    }
}

// A lane that has left the loop stays out, whatever becomes of its index.
static void print_loop(Lanes *l, const IrValue *loop)
{
    Printer *p = l->p;
    IrValue *const *args = loop->args.items;
    const char *mask = declare_mask(l, NULL), *name = print_new_name(p, loop);
    const char *scalar = prelude_type(&p->prelude, loop->type), *type = scalar;
    const char *begin, *step, *runs;
    if (lanes_vary(l, loop)) {
        type = TEXT(l, "simd<%s, %d>", scalar, l->width);
        begin = lanes_use_as(l, args[0], scalar);
        step = lanes_use_as(l, args[2], scalar);
        runs = TEXT(l, "%s < %s", name, lanes_use_as(l, args[1], scalar));
    } else {
        begin = print_use(p, args[0]).text;
        step = print_use(p, args[2]).text;
        IrValue unbounded = *loop;
        unbounded.bounds = (IrBounds){INT64_MIN, INT64_MAX};
        runs = lanes_compare(l, &unbounded, OP_LT, args[1]);
    }
    print_line(p, "for (%s %s = %s; sx_any(%s &= %s); %s += %s) {", type, name, begin, mask, runs,
               name, step);
    if (lanes_vary(l, loop) && strcmp(type, lanes_type(l, loop)) != 0)
        print_line(p, "    const %s %s = %s;", lanes_type(l, loop), print_new_name(p, loop), name);
    print_masked(l, loop->blocks[0], mask);
}

static void declare(const Lanes *l, const IrValue *value, const char *definition)
{
    Printer *p = l->p;
    if (p->notes[value->id].use_count == 0 && ir_ops[value->op].has_effect)
        print_line(p, "%s;", definition);
    else
        print_line(p, "const %s %s = %s;",
                   lanes_vary(l, value) ? lanes_type(l, value) : print_type(p, value),
                   print_new_name(p, value), definition);
}

static void print_buffer(const Lanes *l, const IrValue *buffer)
{
    Printer *p = l->p;
    if (buffer->space == SPACE_PRIVATE && buffer->op == IR_VIEW)
        diag_bug(p->job, "%s has no views of registers", p->func->target->name);
    const char *name = print_new_name(p, buffer);
    if (buffer->space == SPACE_PRIVATE) {
        IrValue element = {.type = buffer->type, .bounds = {INT64_MIN, INT64_MAX}};
        print_line(p, "%s %s%s;", lanes_type(l, &element), name,
                   print_is_variable(buffer) ? "" : TEXT(l, "[%" PRId64 "]", buffer->count ?: 1));
        return;
    }
    const char *type = esimd_part(&p->prelude, "slm"), *start;
    if (buffer->op == IR_VIEW) {
        start = TEXT(l, "%s.start", print_use(p, buffer->args.items[0]).text);
    } else {
        int64_t offset = ir_shared_offset(buffer, p->shared_bytes);
        p->shared_bytes = offset + buffer->count * type_bytes(buffer->type);
        start = TEXT(l, "%" PRId64, offset);
    }
    print_line(p, "const %s<%s> %s = {%s};", type, prelude_type(&p->prelude, buffer->type), name,
               start);
}

static const char *stored_value(const Lanes *l, const IrValue *store)
{
    const IrValue *value = store->args.items[2];
    return lanes_use_as(l, value, prelude_type(&l->p->prelude, type_of(value->type.scalar, 1)));
}

static void print_private_access(const Lanes *l, const IrValue *access)
{
    Printer *p = l->p;
    IrValue *const *args = access->args.items;
    const char *name = p->notes[args[0]->id].name, *value = NULL;
    if (access->op == IR_STORE)
        value =
            type_equal(args[2]->type, TYPE(BOOL)) ? lanes_use(l, args[2]) : stored_value(l, access);
    if (!print_is_variable(args[0]) && l->spreads[args[1]->id].kind != SPREAD_UNIFORM) {
        const char *place =
            TEXT(l, "%s, %s, %s", name, lanes_use_as(l, args[1], "i32"), current_mask(l));
        if (value)
            print_line(p, "%s(%s, %s);", esimd_part(&p->prelude, "place"), place, value);
        else
            declare(l, access,
                    TEXT(l, "%s<%s>(%s)", esimd_part(&p->prelude, "pick"), lanes_type(l, access),
                         place));
        return;
    }
    const char *element =
        print_is_variable(args[0]) ? name : TEXT(l, "%s[%s]", name, print_use(p, args[1]).text);
    if (!value)
        declare(l, access, element);
    else if (!spread_masks(l->spreads, access))
        print_line(p, "%s = %s;", element, value);
    else if (args[2]->type.lanes == 1)
        print_line(p, "%s.merge(%s, %s);", element, value, l->mask);
    else
        print_line(p, "%s(%s, %s, %s);", esimd_part(&p->prelude, "merge"), element, value, l->mask);
}

static const char *lane_indices(const Lanes *l, const IrValue *access)
{
    bool is_shared = access->args.items[0]->space == SPACE_SHARED;
    return lanes_use_as(l, access->args.items[1], is_shared ? "i32" : "i64");
}

// Lanes whose elements follow one another in memory move them as one block.
static void print_memory_access(const Lanes *l, const IrValue *access)
{
    Printer *p = l->p;
    IrValue *const *args = access->args.items;
    bool is_load = access->op == IR_LOAD;
    int count = ir_accessed_type(access).lanes;
    const char *verb = is_load ? "load" : "store", *buffer = print_use(p, args[0]).text;
    const char *value = is_load ? "" : TEXT(l, ", %s", stored_value(l, access)), *call;
    const Spread *index = &l->spreads[args[1]->id];
    bool gathers_words = is_load && args[0]->space == SPACE_SHARED && count > 1;
    if (index->kind == SPREAD_RAMP && index->stride == count && !gathers_words)
        call =
            TEXT(l, "%s<%d, %d>(%s, %s%s%s%s)", esimd_part(&p->prelude, TEXT(l, "%s_block", verb)),
                 count, spread_alignment(l->spreads, access), buffer, print_use(p, args[1]).text,
                 value, l->mask ? ", " : "", l->mask ? l->mask : "");
    else
        call = TEXT(l, "%s<%d>(%s, %s%s, %s)", esimd_part(&p->prelude, TEXT(l, "%s", verb)), count,
                    buffer, lane_indices(l, access), value,
                    lanes_vary(l, access) ? current_mask(l) : "sx_ramp<i32>(0, 1) == 0");
    if (!is_load)
        print_line(p, "%s;", call);
    else
        declare(l, access,
                TEXT(l, "%s%s%s", call, lanes_vary(l, access) ? "" : "[0]",
                     type_equal(access->type, TYPE(BOOL)) ? " != 0" : ""));
}

static const char *define_atomic(const Lanes *l, const IrValue *atomic)
{
    Op op = atomic->math;
    bool is_signed = scalars[atomic->type.scalar].class == CLASS_SIGNED;
    const char *name = op == OP_ADD  ? "add"
                       : op == OP_OR ? "bit_or"
                                     : TEXT(l, "%s%s", is_signed ? "s" : "u", ops[op].spelling);
    return TEXT(l, "%s<sx_%s>(%s, %s, %s, %s)", esimd_part(&l->p->prelude, "atomic"), name,
                print_use(l->p, atomic->args.items[0]).text, lane_indices(l, atomic),
                stored_value(l, atomic), current_mask(l));
}

// Whether the usual printer cannot take it.
static bool is_ours(const Lanes *l, const IrValue *value)
{
    switch (value->op) {
    case IR_FOR:
    case IR_IF: return spread_diverges(l->spreads, value);
    case IR_LOAD:
    case IR_STORE: return lanes_vary(l, value) || value->args.items[0]->space == SPACE_SHARED;
    case IR_BARRIER: return value->parent->launch->launch.threads <= l->width;
    case IR_SHUFFLE:
    case IR_FAULT: return true;
    default: return lanes_vary(l, value) || value->space == SPACE_SHARED;
    }
}

static void print_ours(Printer *p, const IrValue *value)
{
    Lanes *l = p->context;
    switch (value->op) {
    case IR_FOR: print_loop(l, value); break;
    case IR_IF: print_branch(l, value); break;
    case IR_ALLOC:
    case IR_VIEW: print_buffer(l, value); break;
    case IR_LOAD:
    case IR_STORE:
        (value->args.items[0]->space == SPACE_PRIVATE ? print_private_access
                                                      : print_memory_access)(l, value);
        break;
    case IR_BARRIER: print_line(p, "%s();", esimd_part(&p->prelude, "warp_sync")); break;
    case IR_ATOMIC: declare(l, value, define_atomic(l, value)); break;
    case IR_FAULT:
        print_line(p, "%s<sx_umin>(faults, simd<i64, %d>(0), %s | u64(%" PRId64 ") << 56, %s);",
                   esimd_part(&p->prelude, "atomic"), l->width,
                   lanes_use_as(l, value->args.items[0], "u64"), value->count, current_mask(l));
        break;
    default: declare(l, value, lanes_define(l, value)); break;
    }
}

void lanes_print(Printer *p, const IrValue *launch)
{
    Lanes l = {.p = p,
               .spreads = job_array(p->job, Spread, p->func->value_count),
               .width = p->func->target->warp_lanes};
    spread_find(launch, lanes_need_vector, l.spreads);
    ir_each_within (value, launch->blocks[0])
        p->notes[value->id].print = is_ours(&l, value) ? print_ours : NULL;
    p->context = &l;
    p->indent = 1;
    if (launch->launch.threads % l.width)
        l.mask = declare_mask(
            &l, TEXT(&l, "sx_ramp<i32>(warp_id * %d, 1) < %d", l.width, launch->launch.threads));
    print_block(p, launch->blocks[0]);
    p->context = NULL;
}

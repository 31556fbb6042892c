// Prints a launch's blocks as statements. A value with one use is written out there, and the others
// are declared.

#include <inttypes.h>

#include "base/diag.h"
#include "emit/grouped_loads.h"
#include "emit/printer.h"
#include "ir/bounds.h"

enum { MAX_INLINED_SIZE = 8, WIDEST_VECTOR_BYTES = 64 };

void print_line(Printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_printf(&p->out, "%*s", 4 * p->indent, "");
    text_vprintf(&p->out, format, args);
    text_append(&p->out, "\n", 1);
    va_end(args);
}

static const char *name_hint(const IrValue *value)
{
    if (value->name || ir_ops[value->op].place != RUNS_ON_DEVICE || !ir_ops[value->op].is_pure)
        return value->op == IR_VIEW && !value->name ? ir_buffer_root(value)->name : value->name;
    return ir_ops[value->op].name;
}

// No keyword, macro or function starts with a letter and ends with an underscore.
const char *print_new_name(Printer *p, const IrValue *value)
{
    const char *base = ir_identifier(p->job, name_hint(value)), *name = base;
    int *asked = map_get_bytes(&p->names, base, strlen(base));
    while (map_get_bytes(&p->names, name, strlen(name)))
        name = job_format(p->job, "%s%d", base, ++*asked);
    map_put_bytes(p->job, &p->names, name, strlen(name), job_array(p->job, int, 1));
    return p->notes[value->id].name = job_format(p->job, "%s_", name);
}

static bool can_inline(const IrValue *value, const IrValue *user)
{
    if (value->name || value->space != SPACE_NONE || value->type.lanes > 1 ||
        !(ir_ops[value->op].is_pure || value->op == IR_LOAD))
        return false;
    // A loop would evaluate it again and again, and a rounding may be printed by a vector instead.
    return user->parent == value->parent && user->op != IR_FOR && !print_is_rounding(user);
}

// Strict math turns the vectoriser off.
static bool minds_load_groups(const Printer *p)
{
    return p->dialect->grouped_loads && p->func->math != MATH_STRICT;
}

static void choose_inlined(Printer *p, const IrBlock *block)
{
    int effects = 0;
    ir_each (value, block) {
        p->notes[value->id].effects_before = effects;
        effects += ir_ops[value->op].has_effect || value->blocks[0];
    }
    ir_each (value, block) {
        Notes *notes = &p->notes[value->id];
        if (notes->use_count != 1 || notes->print || value->op == IR_CONSTANT ||
            !can_inline(value, notes->user) || p->notes[notes->user->id].print)
            continue;
        int size = 1;
        bool reads_memory = value->op == IR_LOAD;
        list_each (arg, &value->args) {
            size += p->notes[(*arg)->id].inlined_size;
            reads_memory |= p->notes[(*arg)->id].reads_memory;
        }
        bool gains_guard = minds_load_groups(p) && notes->user->op == IR_SELECT;
        bool may_read_later =
            p->notes[notes->user->id].effects_before == notes->effects_before && !gains_guard;
        if (size <= MAX_INLINED_SIZE && (!reads_memory || may_read_later)) {
            notes->inlined_size = size;
            notes->reads_memory = reads_memory;
        }
    }
}

static void print_inner(Printer *p, const IrBlock *block)
{
    p->indent++;
    print_block(p, block);
    p->indent--;
}

static void print_for(Printer *p, const IrValue *loop)
{
    IrValue *const *args = loop->args.items;
    if (p->loop_pragma)
        print_line(p, "%s", p->loop_pragma);
    if (loop->parent->stage && p->func->target->is_spatial)
        print_spatial_pragmas(p, loop);
    else if (loop->count > 0)
        print_line(p, "%s %" PRId64, p->dialect->unroll, loop->count);
    else if (loop->count == IR_UNROLL_FULLY && !p->dialect->unroll_needs_count)
        print_line(p, "%s", p->dialect->unroll);
    else if (loop->count == IR_IN_SIMD && p->dialect->in_simd)
        print_line(p, "%s", prelude_add(&p->prelude, "SX_IN_SIMD", p->dialect->in_simd));
    // The index also takes its first value past the end.
    bool is_narrow = print_is_narrow(p, args[0]->bounds) &&
                     print_is_narrow(p, bounds_add(loop->bounds, args[2]->bounds));
    const char *type = is_narrow ? print_type(p, loop) : prelude_type(&p->prelude, loop->type);
    const char *name = print_new_name(p, loop);
    print_line(p, "for (%s %s = %s; %s < %s; %s += %s) {", type, name, print_use(p, args[0]).text,
               name, print_operand(p, args[1], BINDS_AS_SUM), name, print_use(p, args[2]).text);
    LoadGroups groups = minds_load_groups(p) ? loop_load_groups(p->job, loop) : GROUPS_NONE;
    if (groups != GROUPS_NONE)
        prelude_add(&p->prelude, "SX_GUARDED_GROUPS", p->dialect->grouped_loads);
    if (groups == GROUPS_GUARDED)
        print_line(p, "    SX_GUARDED_GROUPS;");
    print_inner(p, loop->blocks[0]);
    print_line(p, "}");
}

static void print_while(Printer *p, const IrValue *loop)
{
    print_spatial_pragmas(p, loop);
    print_line(p, "while (%s) {", p->notes[loop->args.items[0]->id].name);
    print_inner(p, loop->blocks[0]);
    print_line(p, "}");
}

// The branch that is all there is to print of a block, or NULL.
static const IrValue *sole_branch(Printer *p, const IrBlock *block)
{
    if (!block || !block->last || block->last->op != IR_IF || p->notes[block->last->id].print)
        return NULL;
    choose_inlined(p, block);
    ir_each (value, block)
        if (value != block->last && !p->notes[value->id].inlined_size)
            return NULL;
    return block->last;
}

static void print_if(Printer *p, const IrValue *branch)
{
    const IrBlock *otherwise = NULL;
    for (; branch; branch = sole_branch(p, otherwise)) {
        print_line(p, "%sif (%s) {", otherwise ? "} else " : "",
                   print_use(p, branch->args.items[0]).text);
        if (branch->count == IR_APART)
            print_apart(p, branch);
        else
            print_inner(p, branch->blocks[0]);
        otherwise = branch->blocks[1];
    }
    if (otherwise && otherwise->first) {
        print_line(p, "} else {");
        print_inner(p, otherwise);
    }
    print_line(p, "}");
}

static void print_statement(Printer *p, const IrValue *value);

// Going by its first lane's id shows the compiler that a warp stays together, so that it keeps
// each stage's addresses and counters in uniform registers.
static void print_concurrent(Printer *p, const IrValue *concurrent)
{
    int warp_lanes = p->func->target->warp_lanes;
    bool is_uniform = warp_lanes > 1;
    ir_each (value, concurrent->blocks[0]) {
        if (value->op == IR_STAGE)
            is_uniform &= value->count % warp_lanes == 0;
        else
            print_statement(p, value);
    }
    const char *thread = job_format(p->job, "%s()", print_routine(p, "thread_id", SCALAR_VOID));
    if (is_uniform)
        thread = job_format(p->job, "%s(%s, 0)", print_routine(p, "shuffle", SCALAR_U32), thread);
    const char *name = print_new_name(p, concurrent);
    print_line(p, "const u32 %s = %s;", name, thread);
    int64_t end = 0;
    ir_each (stage, concurrent->blocks[0]) {
        if (stage->op != IR_STAGE)
            continue;
        print_line(p, "%sif (%s < %" PRId64 ") { // %s", end ? "} else " : "", name,
                   end + stage->count, ir_identifier(p->job, stage->name));
        print_inner(p, stage->blocks[0]);
        end += stage->count;
    }
    if (end)
        print_line(p, "}");
}

void print_alloc(Printer *p, const IrValue *alloc)
{
    if (alloc->space == SPACE_CHANNEL)
        diag_bug(p->job, "%s has no channels", p->func->target->name);
    const char *type = print_type(p, alloc), *name = print_new_name(p, alloc);
    bool has_qualifier = p->dialect->spaces[alloc->space];
    if (alloc->space == SPACE_SHARED && p->dialect->has_grid && !has_qualifier) {
        int64_t offset = ir_shared_offset(alloc, p->shared_bytes);
        p->shared_bytes = offset + alloc->count * type_bytes(alloc->type);
        print_line(p, "%s *const %s = (%s *)(%s() + %" PRId64 ");", type, name, type,
                   print_routine(p, "shared_memory", SCALAR_VOID), offset);
        return;
    }
    type = job_format(p->job, "%s%s", print_qualifiers(p, alloc), type);
    const char *extent = print_is_variable(alloc)
                             ? ""
                             : job_format(p->job, "[%" PRId64 "]", alloc->count ? alloc->count : 1);
    // The vectoriser of GCC 12.2 may count on aligning an array to its vectors, and then not do so.
    int align_bytes = alloc->align_bytes;
    while (p->func->target->has_simd && align_bytes < WIDEST_VECTOR_BYTES &&
           align_bytes < alloc->count * type_bytes(alloc->type))
        align_bytes *= 2;
    if (align_bytes > type_bytes(alloc->type))
        print_line(p, "%s %s%s __attribute__((aligned(%d)));", type, name, extent, align_bytes);
    else
        print_line(p, "%s %s%s;", type, name, extent);
}

void print_view(Printer *p, const IrValue *view)
{
    const char *qualifiers = print_qualifiers(p, view), *type = print_type(p, view);
    print_line(p, "%s%s *const %s = (%s%s *)((%su8 *)%s + %s);", qualifiers, type,
               print_new_name(p, view), qualifiers, type, qualifiers,
               print_use(p, view->args.items[0]).text,
               print_operand(p, view->args.items[1], BINDS_AS_PRODUCT));
}

static void print_statement(Printer *p, const IrValue *value)
{
    IrValue *const *args = value->args.items;
    if (value->op == IR_CONSTANT || p->notes[value->id].inlined_size)
        return;
    if (p->notes[value->id].print) {
        p->notes[value->id].print(p, value);
        return;
    }
    switch (value->op) {
    case IR_FOR: print_for(p, value); return;
    case IR_WHILE: print_while(p, value); return;
    case IR_IF: print_if(p, value); return;
    case IR_SEND:
    case IR_RECEIVE: print_transfer(p, value); return;
    case IR_CONCURRENT: print_concurrent(p, value); return;
    case IR_ALLOC: print_alloc(p, value); return;
    case IR_VIEW: print_view(p, value); return;
    case IR_BARRIER: print_line(p, "%s();", print_routine(p, "barrier", SCALAR_VOID)); return;
    case IR_STORE: {
        const char *element = print_element(p, value);
        print_line(p, "%s = %s;", element, print_use(p, args[2]).text);
        return;
    }
    case IR_FAULT:
        print_line(p, "%s(faults, (u64)%" PRId64 " << 56 | (u64)%s);",
                   print_routine(p, "fault", SCALAR_VOID), value->count,
                   print_operand(p, args[0], BINDS_TIGHTLY));
        return;
    default: break;
    }
    const char *text = print_definition(p, value).text;
    if (p->notes[value->id].use_count == 0 && ir_ops[value->op].has_effect)
        print_line(p, "%s;", text);
    else
        print_line(p, "const %s %s = %s;", print_type(p, value), print_new_name(p, value), text);
}

void print_block(Printer *p, const IrBlock *block)
{
    choose_inlined(p, block);
    ir_each (value, block)
        print_statement(p, value);
}

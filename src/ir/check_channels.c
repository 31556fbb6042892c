// Proves, for all sizes, that a spatial launch ends with its channels empty.
//
// Balance. The two ends of a bundle stand either under the same loops and conditions, or under
// loops whose counts multiply out to the same polynomial.
//
// No deadlock. Stages that wait for one another for good form a ring, and a channel cannot be both
// full and empty. So no depths can deadlock if there is only one path between any two stages.
// Several bundles count as one path if both stages go through them in the same order.

#include "ir/pass.h"
#include "ir/sum.h"
#include "ir/wiring.h"

typedef struct {
    int64_t factor;
    IrValues atoms; // by rising id
} Monomial;

typedef LIST(Monomial) Polynomial;
typedef LIST(const IrBlock *) Path;

typedef struct {
    const IrFunc *func;
    Job *job;
    Map equals;      // a value to one in an earlier stage that is proved equal to it
    Map repetitions; // an autorun stage to the Polynomial of how often it runs in a call
    Map joined;      // a stage to another that it has a path to
    Map latest;      // a pair of stages to their last Bundle, if its ends mirror each other
} Checker;

static const IrValue *representative(const Map *links, const IrValue *value)
{
    for (const IrValue *next; (next = map_get(links, value));)
        value = next;
    return value;
}

// False if they were united already.
static bool unite(Job *job, Map *links, const IrValue *earlier, const IrValue *later)
{
    earlier = representative(links, earlier);
    later = representative(links, later);
    if (earlier != later)
        map_put(job, links, later, earlier);
    return earlier != later;
}

// The blocks around a value within its stage, innermost first.
static Path path_of(Job *job, const IrValue *value)
{
    Path path = {0};
    for (const IrBlock *at = value->parent; at->owner->op != IR_STAGE; at = at->owner->parent)
        list_push(job, &path, at);
    return path;
}

// Mirrored ends

static bool are_equal(Checker *c, const IrValue *x, const IrValue *y);

static bool have_equal_arguments(Checker *c, const IrValue *x, const IrValue *y)
{
    bool is_equal = x->op == y->op && x->args.count == y->args.count;
    for (int i = 0; i < x->args.count && is_equal; i++)
        is_equal = are_equal(c, x->args.items[i], y->args.items[i]);
    return is_equal;
}

static bool are_equal(Checker *c, const IrValue *x, const IrValue *y)
{
    x = representative(&c->equals, x);
    y = representative(&c->equals, y);
    if (x == y)
        return true;
    bool is_function = (ir_ops[x->op].is_pure && x->op != IR_PARAMETER) ||
                       (x->op == IR_LOAD && x->args.items[0]->is_read_only);
    return is_function && x->math == y->math && type_equal(x->type, y->type) &&
           x->constant.u == y->constant.u && have_equal_arguments(c, x, y) &&
           (unite(c->job, &c->equals, x, y), true);
}

static bool are_mirrored(Checker *c, const Bundle *bundle)
{
    Path from = path_of(c->job, bundle->sends.items[0]);
    Path to = path_of(c->job, bundle->receives.items[0]);
    if (from.count != to.count)
        return false;
    for (int n = from.count - 1; n >= 0; n--) {
        const IrValue *x = from.items[n]->owner, *y = to.items[n]->owner;
        if (x->op == IR_WHILE || !have_equal_arguments(c, x, y) ||
            (x->blocks[0] == from.items[n]) != (y->blocks[0] == to.items[n]))
            return false;
        if (x->op == IR_FOR)
            unite(c->job, &c->equals, x, y);
    }
    for (int i = 0; i < bundle->sends.count; i++)
        unite(c->job, &c->equals, bundle->sends.items[i]->args.items[1], bundle->receives.items[i]);
    return true;
}

// Counted ends

static void add_monomial(Job *job, Polynomial *sum, Monomial term)
{
    list_each (known, sum) {
        bool is_alike = known->atoms.count == term.atoms.count;
        for (int i = 0; i < term.atoms.count && is_alike; i++)
            is_alike = known->atoms.items[i] == term.atoms.items[i];
        if (is_alike) {
            known->factor += term.factor;
            return;
        }
    }
    list_push(job, sum, term);
}

static Polynomial constant(Job *job, int64_t number)
{
    Polynomial result = {0};
    add_monomial(job, &result, (Monomial){.factor = number});
    return result;
}

// sum += x * y
static void add_product(Job *job, Polynomial *sum, Polynomial x, Polynomial y)
{
    list_each (first, &x)
        list_each (second, &y) {
            const IrValues *a = &first->atoms, *b = &second->atoms;
            Monomial term = {.factor = first->factor * second->factor};
            for (int i = 0, j = 0; i < a->count || j < b->count;) {
                bool takes_a = j == b->count || (i < a->count && a->items[i]->id < b->items[j]->id);
                list_push(job, &term.atoms, takes_a ? a->items[i++] : b->items[j++]);
            }
            add_monomial(job, sum, term);
        }
}

static Polynomial multiply(Job *job, Polynomial x, Polynomial y)
{
    Polynomial product = {0};
    add_product(job, &product, x, y);
    return product;
}

static Polynomial expand(Job *job, IrSum sum)
{
    Polynomial result = constant(job, sum.constant);
    for (const IrTerm *term = sum.terms; term < sum.terms + sum.count; term++) {
        Polynomial atom = constant(job, 1);
        if (ir_is_math(term->atom, OP_MUL))
            list_each (arg, &term->atom->args)
                atom = multiply(job, atom, expand(job, sum_of(*arg)));
        else
            list_push(job, &atom.items[0].atoms, term->atom);
        add_product(job, &result, atom, constant(job, term->factor));
    }
    return result;
}

static bool are_same(Job *job, Polynomial x, Polynomial y)
{
    Polynomial difference = multiply(job, y, constant(job, -1));
    add_product(job, &difference, x, constant(job, 1));
    list_each (term, &difference)
        if (term->factor)
            return false;
    return true;
}

// begin <= index < end
typedef struct {
    IrValue *index;
    IrSum begin, end;
} Span;

static bool is_ordered(const IrSum *low, IrSum high)
{
    return sum_add(&high, low, -1) && sum_bounds(&high).min >= 0;
}

// Cuts a span down to where `index OP limit` holds.
static bool cut(Span *span, Op op, IrSum limit)
{
    IrSum past = limit;
    past.constant++;
    IrSum begin = op == OP_GT ? past : op == OP_GE || op == OP_EQ ? limit : span->begin;
    IrSum end = op == OP_LT ? limit : op == OP_LE || op == OP_EQ ? past : span->end;
    bool is_within = is_ordered(&span->begin, begin) && is_ordered(&end, span->end);
    *span = (Span){span->index, begin, end};
    return is_within;
}

static bool apply_condition(Span *spans, int count, const IrValue *condition)
{
    static const Op turned[OP_COUNT] = {
        [OP_EQ] = OP_EQ, [OP_LT] = OP_GT, [OP_LE] = OP_GE, [OP_GT] = OP_LT, [OP_GE] = OP_LE};
    if (condition->op != IR_MATH || !turned[condition->math])
        return false;
    IrValue *const *args = condition->args.items;
    for (Span *span = spans; span < spans + count; span++)
        for (int side = 0; side < 2; side++)
            if (args[side] == span->index && args[!side]->level == 0)
                return cut(span, side ? turned[condition->math] : condition->math,
                           sum_of(args[!side]));
    return false;
}

// How often a transfer happens in one run of its stage. False if that is not a polynomial in the
// host's values.
static bool count_transfers(Job *job, const IrValue *transfer, Polynomial *count)
{
    Path path = path_of(job, transfer);
    Span *spans = job_array(job, Span, (size_t)path.count);
    int span_count = 0;
    for (int n = path.count - 1; n >= 0; n--) {
        IrValue *owner = path.items[n]->owner, *const *args = owner->args.items;
        int64_t step;
        if (owner->op == IR_FOR && ir_match_int(args[2], &step) && step == 1 &&
            args[0]->level == 0 && args[1]->level == 0)
            spans[span_count++] = (Span){owner, sum_of(args[0]), sum_of(args[1])};
        else if (owner->op != IR_IF || owner->blocks[0] != path.items[n] ||
                 !apply_condition(spans, span_count, args[0]))
            return false;
    }
    *count = constant(job, 1);
    for (Span *span = spans; span < spans + span_count; span++) {
        if (!is_ordered(&span->begin, span->end) || !sum_add(&span->end, &span->begin, -1))
            return false;
        *count = multiply(job, *count, expand(job, span->end));
    }
    return true;
}

static Polynomial repetitions_of(const Checker *c, const IrValue *stage)
{
    const Polynomial *known = map_get(&c->repetitions, stage);
    return known ? *known : constant(c->job, 1);
}

static bool is_balanced(Checker *c, const Bundle *bundle, bool is_mirrored)
{
    Job *job = c->job;
    const IrValue *send = bundle->sends.items[0], *receive = bundle->receives.items[0];
    const IrValue *reader = receive->parent->stage;
    Polynomial written = constant(job, 1), read = written;
    if (!is_mirrored &&
        !(count_transfers(job, send, &written) && count_transfers(job, receive, &read)))
        return false;
    written = multiply(job, written, repetitions_of(c, send->parent->stage));

    // Its first input tells how often an autorun stage runs. The last line checks the division.
    if (!map_get(&c->repetitions, reader) && stage_is_autorun(c->func, reader)) {
        Polynomial runs = multiply(job, written, constant(job, 1));
        list_each (term, &runs)
            term->factor /= read.items[0].factor ? read.items[0].factor : 1;
        map_put(job, &c->repetitions, reader, job_copy(job, &runs, sizeof runs));
    }
    return are_same(job, written, multiply(job, read, repetitions_of(c, reader)));
}

// Paths

static int count_shared_blocks(Job *job, const IrValue *x, const IrValue *y)
{
    Path first = path_of(job, x), second = path_of(job, y);
    int shared = 0;
    list_each (a, &first)
        list_each (b, &second)
            shared += *a == *b;
    return shared;
}

static bool comes_after(const IrValue *later, const IrValue *earlier)
{
    const IrBlock *body = earlier->parent->stage->blocks[0];
    while (earlier && earlier != later)
        earlier = ir_following(earlier, body);
    return earlier;
}

static bool is_sole_path(Checker *c, const Bundle *bundle, bool is_mirrored)
{
    const IrValue *send = bundle->sends.items[0], *receive = bundle->receives.items[0];
    const IrValue *ends[] = {send->parent->stage, receive->parent->stage};
    const Bundle *before = map_get_bytes(&c->latest, (const void *)ends, sizeof ends);
    map_put_bytes(c->job, &c->latest, (const void *)ends, sizeof ends, is_mirrored ? bundle : NULL);
    if (unite(c->job, &c->joined, ends[0], ends[1]))
        return true;
    return before && is_mirrored && comes_after(receive, before->receives.items[0]) &&
           count_shared_blocks(c->job, send, before->sends.items[0]) ==
               count_shared_blocks(c->job, receive, before->receives.items[0]);
}

static _Noreturn void refuse(Job *job, const Bundle *bundle, const char *name, const char *problem)
{
    const IrValue *send = bundle->sends.items[0];
    diag_abandon(job, STATUS_INTERNAL, name, "channel '%s' from stage '%s' to '%s' %s",
                 ir_identifier(job, send->args.items[0]->name), send->parent->stage->name,
                 bundle->receives.items[0]->parent->stage->name, problem);
}

bool check_channels(IrFunc *func)
{
    IrValues launches = func->target->is_spatial ? ir_launches(func) : (IrValues){0};
    list_each (launch, &launches) {
        Checker c = {.func = func, .job = func->job};
        Wiring wiring = wiring_of(func, *launch);
        list_each (bundle, &wiring.bundles) {
            bool is_mirrored = are_mirrored(&c, *bundle);
            if (!is_balanced(&c, *bundle, is_mirrored))
                refuse(c.job, *bundle, "channel-imbalance",
                       "is not proved to be read as often as it is written");
            if (!is_sole_path(&c, *bundle, is_mirrored))
                refuse(c.job, *bundle, "channel-deadlock",
                       "is a second path between them, so their depths could deadlock");
        }
    }
    return false;
}

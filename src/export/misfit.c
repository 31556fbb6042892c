// Guesses what a call loses by following another plan than the library's. Where both follow a
// mapping that has a model of time, that gives the ratio. No model spans all the mappings, so it
// also compares the plans' directives, and counts the lanes and processors that each leaves idle.
// The weights are rough: see `bench/exports.py --random`.

#include <ctype.h>
#include <math.h>
#include <xxhash.h>

#include "export/draft.h"
#include "lang/expr.h"

// In doublings of the time.
static const double WITHOUT_REUSE = 3, OTHER_DESIGN = 1.2, LOOPS_FOR_DESIGN = 2.5,
                    DESIGN_FOR_LOOPS = 1, LESS_ALIGNED = 0.1, WITHOUT_CONSTANTS = 1.5, MAX_LOSS = 8;
// What a unit of difference between directives counts for, without a model and beside one.
static const double UNMODELLED = 0.2, MODELLED = 0.04;
// A call with so many elements spends half its time on starting.
static const double STARTING_ELEMENTS = 1 << 7, LAUNCHING_ELEMENTS = 1 << 15;

// For each doubling or halving of a tile's innermost factor, and of any other.
static const double INNER_FACTOR = 0.5, OUTER_FACTOR = 0.25;

// Of a directive that the other plan lacks. It is half as much if that has as many of the kind.
static const double UNMATCHED[] = {
    [DIRECTIVE_TILE] = 0.5, [DIRECTIVE_ORDER] = 0,    [DIRECTIVE_UNROLL] = 0.25,
    [DIRECTIVE_VECTOR] = 1, [DIRECTIVE_BLOCKS] = 0.5, [DIRECTIVE_THREADS] = 1,
    [DIRECTIVE_SPACE] = 1,  [DIRECTIVE_READ] = 1,     [DIRECTIVE_WRITE] = 0.5,
};

typedef struct {
    Job *job;
    const Directive *directive;
    uint64_t form; // a hash of its part's number and of its text, without the numbers
    // Of a tile: the kernel's loops of that name, and the trips that it takes side by side.
    Loops loops;
    double width;
} Line;

// A loop on `blocks`, which has one for every so many trips of the kernel's loops of its name, or
// else a fixed count.
typedef struct {
    int part;
    Loops loops;
    double trips, count;
} Share;

struct Profile {
    Draft draft;
    LIST(Line) lines;
    LIST(Share) shares;
};

static uint64_t form_of(Job *job, Directive directive, int part)
{
    Text text = text_new(job);
    schedule_print(&text, &(Schedule){.kernel.text = "", .directives = {&directive, 1, 1}});
    size_t length = 0;
    for (const char *at = text.chars; *at; at++)
        if (!isdigit((unsigned char)*at))
            text.chars[length++] = *at;
    return XXH3_64bits_withSeed(text.chars, length, (uint64_t)part);
}

static void note_loop(Line *line, const Loop *loop)
{
    if (strcmp(loop->index->name, line->directive->subject.text) == 0)
        list_push(line->job, &line->loops, *loop);
}

static bool note_reduction(const Expr *node, void *line)
{
    list_each (loop, &node->loops)
        note_loop(line, loop);
    return true;
}

static void note_loops(Line *line, const Stmts *body)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_FOR) {
            note_loop(line, &stmt->loop);
            note_loops(line, &stmt->body);
        } else {
            expr_walk(stmt->kind == STMT_LET ? stmt->var->value : stmt->value, note_reduction,
                      line);
        }
    }
}

static bool runs_side_by_side(const Directives *directives, Name loop)
{
    list_each (it, directives) {
        if (it->kind == DIRECTIVE_VECTOR || it->kind == DIRECTIVE_THREADS ||
            it->kind == DIRECTIVE_BLOCKS)
            list_each (marked, &it->loops)
                if (strcmp(marked->text, loop.text) == 0)
                    return true;
        list_each (sum, &it->space)
            list_each (term, sum)
                if (strcmp(term->loop.text, loop.text) == 0)
                    return true;
    }
    return false;
}

static Line line_of(Job *job, const PartPlan *part, const Directive *directive, int number)
{
    Line line = {job, directive, form_of(job, *directive, number), .width = 1};
    if (directive->kind != DIRECTIVE_TILE)
        return line;
    note_loops(&line, &part->part.kernel->body);
    for (int i = 0; i < directive->factors.count; i++)
        if (runs_side_by_side(&part->directives, directive->loops.items[i]))
            line.width *= (double)directive->factors.items[i];
    return line;
}

static Share share_of(Job *job, const PartPlan *part, Name loop, int number)
{
    Line line = {job, &(Directive){.subject = loop}, .width = 1};
    note_loops(&line, &part->part.kernel->body);
    Share share = {number, line.loops, .trips = 1};
    list_each (tile, &part->directives) {
        for (int i = 0; i < tile->factors.count; i++) {
            if (strcmp(tile->subject.text, loop.text) == 0)
                share.trips *= (double)tile->factors.items[i];
            if (strcmp(tile->loops.items[i].text, loop.text) == 0)
                share.count = (double)tile->factors.items[i];
        }
    }
    return share;
}

const Profile *misfit_profile(Job *job, const Draft *draft)
{
    Profile *profile = job_make(job, Profile, .draft = *draft);
    const Plan *plan = draft->variant.plan;
    list_each (part, &plan->parts) {
        int number = (int)(part - plan->parts.items);
        list_each (it, &part->directives) {
            list_push(job, &profile->lines, line_of(job, part, it, number));
            for (int i = 0; it->kind == DIRECTIVE_BLOCKS && i < it->loops.count; i++)
                list_push(job, &profile->shares, share_of(job, part, it->loops.items[i], number));
        }
    }
    return profile;
}

// Of the longest of the loops. A bound that the sizes do not give may be any.
static double count_trips(const Loops *loops, const Binding *point)
{
    double most = loops->count ? 1 : INFINITY;
    list_each (loop, loops) {
        Value begin, end;
        if (!expr_evaluate(loop->begin, &point->sizes.values, &begin) ||
            !expr_evaluate(loop->end, &point->sizes.values, &end))
            return INFINITY;
        most = fmax(most, (double)end.i - (double)begin.i);
    }
    return most;
}

// In doublings of the work. A tile that runs in order may stop early, and counts for half.
static double count_waste(const Profile *profile, const Binding *point)
{
    double waste = 0;
    list_each (line, &profile->lines) {
        if (!line->loops.count)
            continue;
        double width = line->width > 1 ? line->width : (double)list_last(&line->directive->factors);
        waste +=
            log2(fmax(1, width / count_trips(&line->loops, point))) / (line->width > 1 ? 1 : 2);
    }
    return waste;
}

// The same, for the processors of a GPU that the narrowest part leaves without a block.
static double count_idleness(const Profile *profile, const Binding *point)
{
    const Target *target = point->setting.target;
    double fewest = target->processors;
    for (int part = 0;
         target->max_block_threads > 1 && part < profile->draft.variant.plan->parts.count; part++) {
        double blocks = 1;
        list_each (it, &profile->shares)
            if (it->part == part)
                blocks *= it->count ?: ceil(count_trips(&it->loops, point) / it->trips);
        fewest = fmin(fewest, blocks);
    }
    return log2(target->processors / fewest);
}

static double compare_factors(const Directive *a, const Directive *b)
{
    double misfit = 0;
    for (int i = 0; i < a->factors.count; i++)
        misfit += fabs(log2((double)a->factors.items[i] / (double)b->factors.items[i])) *
                  (i == a->factors.count - 1 ? INNER_FACTOR : OUTER_FACTOR);
    return misfit;
}

static int count_kind(const Profile *profile, DirectiveKind kind)
{
    int count = 0;
    list_each (line, &profile->lines)
        count += line->directive->kind == kind;
    return count;
}

// One side's share, since lines that match are met from both. A loop that is not tiled counts as
// tiled by 1.
static double compare_lines(const Profile *own, const Profile *others)
{
    double misfit = 0;
    list_each (line, &own->lines) {
        const Directive *directive = line->directive, *like = NULL;
        list_each (other, &others->lines)
            like = other->form == line->form ? other->directive : like;
        if (like)
            misfit += compare_factors(directive, like) / 2;
        else if (count_kind(own, directive->kind) <= count_kind(others, directive->kind))
            misfit += UNMATCHED[directive->kind] / 2;
        else if (directive->kind == DIRECTIVE_TILE)
            misfit += INNER_FACTOR * log2((double)list_last(&directive->factors));
        else
            misfit += UNMATCHED[directive->kind];
    }
    return misfit;
}

static bool is_all_loops(const Profile *profile)
{
    list_each (part, &profile->draft.variant.plan->parts)
        if (part->mapping_plan)
            return false;
    return true;
}

static bool reuses_operands(const Profile *profile)
{
    list_each (part, &profile->draft.variant.plan->parts)
        if (part->mapping_plan &&
            (part->mapping == MAPPING_tensor || part->mapping == MAPPING_tiles))
            return true;
    return false;
}

static double compare_designs(const Profile *used, const Profile *wanted)
{
    return reuses_operands(wanted) && !reuses_operands(used) ? WITHOUT_REUSE
           : is_all_loops(used)                              ? LOOPS_FOR_DESIGN
           : is_all_loops(wanted)                            ? DESIGN_FOR_LOOPS
                                                             : OTHER_DESIGN;
}

Wanted misfit_want(Job *job, const Profile *profile, const Binding *point)
{
    double elements = point_count_elements(point);
    bool is_gpu = point->setting.target->max_block_threads > 1;
    return (Wanted){profile,
                    point,
                    .price = plan_price(job, profile->draft.variant.plan, &point->setting),
                    .waste = count_waste(profile, point),
                    .idleness = count_idleness(profile, point),
                    .share = fmax(0.25, elements / (elements + (is_gpu ? LAUNCHING_ELEMENTS
                                                                       : STARTING_ELEMENTS)))};
}

// A plan that is priced below the library's is one that the library shuns for reasons beyond the
// model.
static double compare_prices(double used, double wanted)
{
    double doublings = log2(used / wanted);
    return fmin(doublings < 0 ? -doublings / 2 : doublings, MAX_LOSS);
}

static double count_unused(const Profile *used, const Wanted *wanted)
{
    return fmax(0, count_waste(used, wanted->point) - wanted->waste) +
           fmax(0, count_idleness(used, wanted->point) - wanted->idleness);
}

double misfit_loss(Job *job, const Profile *used, const Wanted *wanted)
{
    const Profile *own = wanted->profile;
    if (used == own)
        return 0;
    bool lacks_constants =
        own->draft.variant.plan->constants.entries && !used->draft.variant.plan->constants.entries;
    double loss = lacks_constants ? WITHOUT_CONSTANTS : 0;
    if (!drafts_share_design(&used->draft, &own->draft))
        return (loss + compare_designs(used, own) + count_unused(used, wanted)) *
               fmax(wanted->share, 0.5);
    loss += draft_suits_layouts(&own->draft, used->draft.variant.setting) ? 0 : LESS_ALIGNED;
    double difference = compare_lines(used, own) + compare_lines(own, used);
    double price =
        wanted->price > 0 ? plan_price(job, used->draft.variant.plan, &wanted->point->setting) : 0;
    if (price > 0)
        return compare_prices(price, wanted->price) +
               (loss + MODELLED * difference) * wanted->share;
    return (loss + fmin(UNMODELLED * difference, OTHER_DESIGN) + count_unused(used, wanted)) *
           wanted->share;
}

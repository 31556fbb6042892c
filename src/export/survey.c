// Fits an export without sizes to the calls that it is likely to get.
//
// Planning is quick, so it asks what the library would do at a few thousand sizes, the probes. It
// adds the plans that save the most over all of those, and then fits a tree that leads each call to
// the variants that suit it. A call that those refuse goes by the nearest point.

#include <math.h>

#include "export/draft.h"
#include "export/support/distance.h"

enum {
    MAX_VARIANTS = 48,
    MAX_NEW_BYTES = 2000000, // of source, which takes gcc or nvcc some 20 seconds
    FIRST_CANDIDATES = 32,   // that are weighed,
    NEW_CANDIDATES = 6,      // and then for each new variant
    POINT_PROBES = 8,        // that each of the first drafts' points counts as
};

_Static_assert((int)MAX_VARIANTS <= MAX_EXPORT_CHOICES, "each variant is a choice");

// What a new variant must save of the mean loss, in doublings.
static const double LEAST_VARIANT_GAIN = 0.0015;

// A variant that a call cannot use costs it a rehearsal.
static const double REFUSAL_LOSS = 0.02;

typedef struct Candidate {
    Draft draft;
    const Profile *profile;
    struct Candidate *general; // without constants, which may be itself
    double *losses; // for each probe, once it has been weighed; INFINITY if it cannot serve
    double need;    // what the probes whose own plan it is still lose
    bool is_illegal;
    int choice; // its place among the drafts, or -1
} Candidate;

typedef struct {
    const Binding *point;
    Candidate *own; // the library's plan for it
    Wanted wanted;
    double least_loss; // of the variants
} Probe;

typedef struct {
    Job *job, *outer; // the first is freed afterwards
    Drafts *drafts;
    const int *weights;
    const Decision *tree;
    LIST(Probe) probes;
    LIST(Candidate *) candidates, variants;
    Drafts verdicts; // see draft_loosen
    Map by_code;     // each key of code to its Candidate
} Survey;

static Candidate *candidate_of(Survey *s, const Draft *draft)
{
    const char *key = draft_key(s->job, draft);
    Candidate *found = map_get_bytes(&s->by_code, key, strlen(key));
    if (found)
        return found;
    Draft loose = draft_loosen(s->job, *draft, &s->verdicts);
    if (strcmp(draft_key(s->job, &loose), key) != 0) {
        found = candidate_of(s, &loose);
    } else {
        found = job_make(s->job, Candidate, *draft, misfit_profile(s->job, draft), .choice = -1);
        list_push(s->job, &s->candidates, found);
    }
    map_put_bytes(s->job, &s->by_code, key, strlen(key), found);
    return found;
}

static Candidate *find_general(Survey *s, Candidate *own)
{
    Draft general = own->draft.variant.plan->constants.entries
                        ? draft_try(s->job, own->draft.point, DRAFT_WITHOUT_CONSTANTS)
                        : (Draft){0};
    if (!general.point)
        return own;
    int count = s->candidates.count;
    Candidate *found = candidate_of(s, &general);
    if (s->candidates.count == count)
        job_empty(general.home);
    return found;
}

static void add_probe(Survey *s, const Draft *draft)
{
    Candidate *own = candidate_of(s, draft);
    own->general = own->general ?: find_general(s, own);
    list_push(s->job, &s->probes,
              (Probe){draft->point, own, misfit_want(s->job, own->profile, draft->point),
                      .least_loss = INFINITY});
}

typedef struct {
    const Survey *survey;
    Candidate *candidate;
} Weighing;

static void find_losses(Job *scratch, void *data)
{
    const Weighing *w = data;
    const Draft *draft = &w->candidate->draft;
    double *loss = w->candidate->losses;
    list_each (it, &w->survey->probes)
        *loss++ =
            draft_suits_layouts(draft, &it->point->setting) && draft_has_room(draft, it->point)
                ? misfit_loss(scratch, w->candidate->profile, &it->wanted)
                : INFINITY;
}

static const double *weigh(Survey *s, Candidate *candidate)
{
    if (candidate->losses)
        return candidate->losses;
    candidate->losses = job_array(s->job, double, (size_t)s->probes.count);
    run_in_scratch(s->job, find_losses, &(Weighing){s, candidate});
    return candidate->losses;
}

// Variants.

static void add_variant(Survey *s, Candidate *variant)
{
    list_push(s->job, &s->variants, variant);
    const double *loss = weigh(s, variant);
    list_each (it, &s->probes)
        it->least_loss = fmin(it->least_loss, *loss++);
}

static void weigh_most_needed(Survey *s, int count)
{
    list_each (it, &s->candidates)
        (*it)->need = 0;
    list_each (it, &s->probes) {
        it->own->need += it->least_loss;
        it->own->general->need += it->own->general == it->own ? 0 : it->least_loss / 2;
    }
    for (int n = 0; n < count; n++) {
        Candidate *best = NULL;
        list_each (it, &s->candidates)
            if (!(*it)->losses && (*it)->need > (best ? best->need : 0))
                best = *it;
        if (best)
            weigh(s, best);
    }
}

// NULL if none is worth its code.
static Candidate *find_variant(Survey *s)
{
    weigh_most_needed(s, NEW_CANDIDATES);
    Candidate *best = NULL;
    double most = LEAST_VARIANT_GAIN * s->probes.count;
    list_each (it, &s->candidates) {
        double gain = 0;
        for (int i = 0; i < s->probes.count && (*it)->losses && !(*it)->is_illegal; i++)
            gain += fmax(0, s->probes.items[i].least_loss - (*it)->losses[i]);
        if (gain > most) {
            most = gain;
            best = *it;
        }
    }
    return best;
}

static void add_variants(Survey *s)
{
    weigh_most_needed(s, FIRST_CANDIDATES);
    size_t bytes = 0;
    for (Candidate *found;
         s->variants.count < MAX_VARIANTS && bytes < MAX_NEW_BYTES && (found = find_variant(s));) {
        found->is_illegal = !draft_passes_check(s->job, &found->draft);
        if (found->is_illegal)
            continue;
        bytes += draft_digest(s->job, &found->draft).bytes;
        add_variant(s, found);
    }
}

// The tree.

// As a call goes: to the first of the nearest that can serve it.
static double loss_by_points(Survey *s, int probe)
{
    const Binding *call = s->probes.items[probe].point;
    int64_t least = 0;
    double found = INFINITY;
    list_each (it, s->drafts) {
        int64_t distance =
            call_distance(call->size_values, it->point ? it->point->size_values : NULL, s->weights,
                          call->sizes.spec->kernel->sizes.count);
        double loss = s->variants.items[it - s->drafts->items]->losses[probe];
        if (isfinite(loss) && (isinf(found) || distance < least)) {
            least = distance;
            found = loss;
        }
    }
    return found;
}

static Samples list_samples(Survey *s)
{
    Samples samples = {0};
    for (int i = 0; i < s->probes.count; i++) {
        double *losses = job_array(s->job, double, (size_t)s->variants.count);
        for (int v = 0; v < s->variants.count; v++)
            losses[v] = s->variants.items[v]->losses[i];
        list_push(s->job, &samples,
                  (Sample){point_sizes(s->job, s->probes.items[i].point), losses,
                           loss_by_points(s, i) + REFUSAL_LOSS});
    }
    return samples;
}

// A new one has no point, since it is good only where the tree says so.
static int place_among_drafts(Survey *s, Candidate *variant)
{
    if (variant->choice < 0) {
        variant->choice = s->drafts->count;
        list_push(s->outer, s->drafts,
                  (Draft){.variant = draft_remake(s->outer, &variant->draft).variant});
    }
    return variant->choice;
}

static Decision *keep_tree(Survey *s, const Decision *node)
{
    Decision *kept = job_copy(s->outer, node, sizeof *node);
    if (node->yes) {
        kept->yes = keep_tree(s, node->yes);
        kept->no = keep_tree(s, node->no);
    }
    for (int i = 0; i < node->route.count && !node->yes; i++)
        kept->route.steps[i] = place_among_drafts(s, s->variants.items[node->route.steps[i]]);
    return kept;
}

// The point of each of the first drafts counts as probes, and it takes its candidate's looser code.
static void add_first(Survey *s)
{
    list_each (draft, s->drafts) {
        // A copy, since checking a plan writes to it, in memory that will be freed.
        Draft copy = draft->is_unaligned ? *draft : draft_remake(s->job, draft);
        Candidate *candidate = candidate_of(s, &copy);
        candidate->choice = (int)(draft - s->drafts->items);
        for (int n = 0; n < POINT_PROBES && !draft->is_unaligned; n++)
            add_probe(s, draft);
        if (candidate->draft.is_unaligned && !draft->is_unaligned)
            draft->variant = draft_remake(s->outer, &candidate->draft).variant;
    }
}

static void survey(Job *scratch, void *data)
{
    Survey *s = data;
    s->job = scratch;
    add_first(s);
    const Binding *typical = s->drafts->items[0].point;
    Drafts probes = probes_draw(scratch, typical);
    list_each (draft, &probes)
        add_probe(s, draft);
    list_each (draft, s->drafts)
        add_variant(s, candidate_of(s, draft));
    add_variants(s);
    Samples samples = list_samples(s);
    Decision *tree =
        tree_fit(scratch, &samples, point_dimensions(scratch, typical).count, s->variants.count);
    routes_complete(scratch, tree, &samples, s->variants.count);
    s->tree = keep_tree(s, tree);
}

const Decision *survey_add_drafts(Job *job, Drafts *drafts, const int *weights)
{
    int dimension_count = point_dimensions(job, drafts->items[0].point).count;
    Survey s = {.outer = job, .drafts = drafts, .weights = weights};
    if (dimension_count && dimension_count <= MAX_DIMENSIONS)
        run_in_scratch(job, survey, &s);
    return s.tree;
}

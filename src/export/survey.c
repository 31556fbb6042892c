// Fits an export without sizes to the calls that it is likely to get.
//
// Planning is quick, so it asks what the library would do at a few thousand sizes, the probes. It
// adds the plans that save the most over all of those, and then fits a tree that leads each call to
// the variant that suits it. A call that this variant refuses goes by the nearest point.

#include <math.h>

#include "base/diag.h"
#include "export/draft.h"
#include "export/support/distance.h"

enum {
    MAX_VARIANTS = 48,
    MAX_NEW_BYTES = 2000000, // of source, which takes gcc or nvcc some 20 seconds
    FIRST_CANDIDATES = 32,   // that are weighed,
    NEW_CANDIDATES = 6,      // and then for each new variant
    POINT_PROBES = 8,        // that each of the first drafts' points counts as
};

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
    Job *job;
    Drafts *drafts;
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
    return general.point ? candidate_of(s, &general) : own;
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
    Job *scratch = job_new_child(s->job);
    Status status = job_run(scratch, find_losses, &(Weighing){s, candidate});
    job_forward(s->job, job_messages(scratch), status);
    job_empty(scratch);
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
        Generated code = draft_generate(s->job, &found->draft);
        found->draft.variant.func = code.func;
        bytes += strlen(code.source);
        add_variant(s, found);
    }
}

// The tree.

// As a call goes: to the first of the nearest that can serve it.
static double loss_by_points(Survey *s, int probe, const int *weights)
{
    const Binding *call = s->probes.items[probe].point;
    int64_t least = 0;
    double found = INFINITY;
    list_each (it, s->drafts) {
        int64_t distance =
            call_distance(call->size_values, it->point ? it->point->size_values : NULL, weights,
                          call->sizes.spec->kernel->sizes.count);
        double loss = s->variants.items[it - s->drafts->items]->losses[probe];
        if (isfinite(loss) && (isinf(found) || distance < least)) {
            least = distance;
            found = loss;
        }
    }
    return found;
}

static Samples list_samples(Survey *s, const int *weights)
{
    Samples samples = {0};
    for (int i = 0; i < s->probes.count; i++) {
        double *losses = job_array(s->job, double, (size_t)s->variants.count);
        double refused = loss_by_points(s, i, weights) + REFUSAL_LOSS;
        for (int v = 0; v < s->variants.count; v++) {
            double loss = s->variants.items[v]->losses[i];
            losses[v] = isfinite(loss) ? loss : refused;
        }
        list_push(s->job, &samples,
                  (Sample){point_sizes(s->job, s->probes.items[i].point), losses});
    }
    return samples;
}

// Turns each leaf's variant into a place among the drafts. A new one has no point, since it is good
// only where the tree says so.
static void adopt_leaves(Survey *s, Decision *node)
{
    if (node->yes) {
        adopt_leaves(s, node->yes);
        adopt_leaves(s, node->no);
        return;
    }
    Candidate *variant = s->variants.items[node->option];
    if (variant->choice < 0) {
        variant->choice = s->drafts->count;
        list_push(s->job, s->drafts, (Draft){.variant = variant->draft.variant});
    }
    node->option = variant->choice;
}

// Each of the first drafts takes the code of its candidate, and its point counts as probes.
static void add_first(Survey *s)
{
    list_each (draft, s->drafts) {
        Candidate *candidate = candidate_of(s, draft);
        if (draft->point && !draft_passes_check(s->job, &candidate->draft))
            diag_bug(s->job, "a schedule is legal only for aligned tensors");
        candidate->choice = (int)(draft - s->drafts->items);
        for (int n = 0; n < POINT_PROBES && draft->point && !draft->is_unaligned; n++)
            add_probe(s, draft);
        draft->variant = candidate->draft.variant;
    }
}

const Decision *survey_add_drafts(Job *job, Drafts *drafts, const int *weights)
{
    const Binding *typical = drafts->items[0].point;
    int dimension_count = point_dimensions(job, typical).count;
    if (!dimension_count || dimension_count > MAX_DIMENSIONS)
        return NULL;
    Survey s = {job, .drafts = drafts};
    add_first(&s);
    Drafts probes = probes_draw(job, typical);
    list_each (draft, &probes)
        add_probe(&s, draft);
    list_each (draft, drafts)
        add_variant(&s, candidate_of(&s, draft));
    add_variants(&s);
    Samples samples = list_samples(&s, weights);
    Decision *tree = tree_fit(job, &samples, dimension_count, s.variants.count);
    adopt_leaves(&s, tree);
    return tree;
}

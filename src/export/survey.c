// Fits an export without sizes to lopsided calls, such as a batch of one or a product with a
// vector.
//
// Planning is quick, so it asks what the library would do at some hundreds of sizes, the probes.
// Where the variants so far clearly misfit those, it takes the few plans that help most. Then it
// adds regions of sizes, which cost no code, that lead the probes to fitting variants. A call that
// is in none of them goes by the nearest point.

#include <math.h>
#include <stdlib.h>

#include "export/draft.h"
#include "export/support/distance.h"

enum {
    MAX_NEW_VARIANTS = 6,
    MAX_CANDIDATES = 32,    // that are weighed for each of those
    MAX_GROWTH = 4,         // of a probe's elements, beside the typical ones
    SCATTERED_PROBES = 256, // for each size, up to
    MAX_SCATTERED_PROBES = 768,
};

// What a new variant must save of the mean misfit, and a new region of the mean cost.
static const double LEAST_VARIANT_GAIN = 0.03, LEAST_REGION_GAIN = 0.002;

static const double LOSS_WEIGHT = 4; // beside a gain, since a misfit may be far too low

// A probe gives one size a small value and the rest powers of their typical ones, or the reverse.
static const double SMALL_VALUES[] = {1, 2, 4, 8, 16, 32, 64, 128};
static const double POWERS[] = {0.75, 1, 1.5};

typedef struct {
    Draft draft;
    const Profile *profile;
    const double *misfits; // for each probe; INFINITY if it cannot serve that
    bool is_illegal;
} Candidate;

typedef struct {
    const Binding *point;
    Candidate *own; // the library's plan for it
    bool is_small;
    double least_misfit; // of the variants
    double misfit;       // of the one that the choices lead it to
    bool is_pinned;      // to that, by a point at its very sizes
} Probe;

typedef struct {
    Job *job;
    Drafts *drafts;
    const Binding *typical;
    const int *weights;
    int size_count;
    LIST(Probe) probes;
    LIST(Candidate *) variants;
    Map probed;  // by sizes
    Map by_code; // each key of code to its Candidate
} Survey;

// Probes.

static Candidate *candidate_of(Survey *s, const Draft *draft)
{
    const char *key = spec_code_key(s->job, draft->variant.plan, draft->variant.setting);
    Candidate *found = map_get_bytes(&s->by_code, key, strlen(key));
    if (!found) {
        found = job_make(s->job, Candidate, *draft, .profile = misfit_profile(s->job, draft));
        map_put_bytes(s->job, &s->by_code, key, strlen(key), found);
    }
    return found;
}

static void add_probe(Survey *s, const int64_t *sizes)
{
    size_t bytes = (size_t)s->size_count * sizeof *sizes;
    if (map_get_bytes(&s->probed, sizes, bytes))
        return;
    map_put_bytes(s->job, &s->probed, sizes, bytes, s);
    Draft draft = draft_try(s->job, s->typical, sizes, true);
    if (!draft.point ||
        point_count_elements(draft.point) > MAX_GROWTH * point_count_elements(s->typical))
        return;
    list_push(s->job, &s->probes,
              (Probe){draft.point, candidate_of(s, &draft), call_is_small(sizes, s->size_count),
                      .least_misfit = INFINITY});
}

static bool is_scaled(const Survey *s, int size)
{
    return s->typical->size_values[size] > SMALL_SIZE;
}

// At the nearest powers of two, and at odd sizes a little below, which no aligned variant serves.
static void probe_near(Survey *s, const double *wishes)
{
    int64_t *sizes = job_array(s->job, int64_t, (size_t)s->size_count);
    for (int i = 0; i < s->size_count; i++)
        sizes[i] = is_scaled(s, i) ? INT64_C(1) << lround(log2(fmin(wishes[i], SIZE_LIMIT)))
                                   : s->typical->size_values[i];
    add_probe(s, sizes);
    for (int i = 0; i < s->size_count; i++)
        if (is_scaled(s, i))
            sizes[i] = sizes[i] * 3 / 4 | 1;
    add_probe(s, sizes);
}

static double typical_power(const Survey *s, int size, double power)
{
    return pow((double)s->typical->size_values[size], power);
}

static void probe_lopsided(Survey *s, int odd_one, bool is_the_small_one)
{
    double *wishes = job_array(s->job, double, (size_t)s->size_count);
    for (size_t p = 0; p < COUNT_OF(POWERS); p++) {
        for (size_t v = 0; v < COUNT_OF(SMALL_VALUES); v += is_the_small_one ? 1 : 2) {
            for (int i = 0; i < s->size_count; i++)
                wishes[i] = (i == odd_one) == is_the_small_one ? SMALL_VALUES[v]
                                                               : typical_power(s, i, POWERS[p]);
            probe_near(s, wishes);
        }
    }
}

// Sizes in between, more of them small than large. Every other probe keeps two bits of each size,
// so that its rows are aligned.
static void probe_scattered(Survey *s)
{
    int64_t *sizes = job_array(s->job, int64_t, (size_t)s->size_count);
    unsigned short state[3] = {1, 2, 3};
    for (int n = 0; n < SCATTERED_PROBES * s->size_count && n < MAX_SCATTERED_PROBES; n++) {
        for (int i = 0; i < s->size_count; i++) {
            double power = POWERS[COUNT_OF(POWERS) - 1] * pow(erand48(state), 1.5);
            double size = fmin(typical_power(s, i, power), SIZE_LIMIT);
            double unit = n % 2 ? 1 : fmax(1, exp2(ilogb(size) - 1));
            sizes[i] =
                is_scaled(s, i) ? (int64_t)(round(size / unit) * unit) : s->typical->size_values[i];
        }
        add_probe(s, sizes);
    }
}

static void add_probes(Survey *s)
{
    double *wishes = job_array(s->job, double, (size_t)s->size_count);
    list_each (draft, s->drafts) {
        for (int i = 0; draft->point && i < s->size_count; i++)
            wishes[i] = (double)draft->point->size_values[i];
        probe_near(s, wishes);
    }
    for (int i = 0; i < s->size_count; i++) {
        if (is_scaled(s, i)) {
            probe_lopsided(s, i, true);
            probe_lopsided(s, i, false);
        }
    }
    probe_scattered(s);
}

static double misfit_at(Survey *s, Candidate *candidate, const Probe *probe)
{
    if (!candidate->misfits) {
        double *misfit = job_array(s->job, double, (size_t)s->probes.count);
        candidate->misfits = misfit;
        list_each (it, &s->probes)
            *misfit++ = draft_suits_layouts(&candidate->draft, &it->point->setting) &&
                                draft_has_room(&candidate->draft, it->point)
                            ? misfit_at_point(candidate->profile, it->own->profile, it->point)
                            : INFINITY;
    }
    return candidate->misfits[probe - s->probes.items];
}

// Variants.

static void add_variant(Survey *s, Candidate *variant)
{
    list_each (known, &s->variants)
        if (*known == variant)
            return;
    list_push(s->job, &s->variants, variant);
    list_each (it, &s->probes)
        it->least_misfit = fmin(it->least_misfit, misfit_at(s, variant, it));
}

static bool wants_variant(const Probe *probe)
{
    return !probe->is_small && probe->least_misfit >= CLEAR_MISFIT && !probe->own->is_illegal;
}

static double variant_gain(Survey *s, Candidate *candidate)
{
    double gain = 0;
    list_each (it, &s->probes)
        if (wants_variant(it))
            gain += fmax(0, it->least_misfit - misfit_at(s, candidate, it));
    return gain / s->probes.count;
}

// NULL if none is worth its code.
static Candidate *find_variant(Survey *s)
{
    LIST(Candidate *) wanted = {0};
    list_each (it, &s->probes)
        if (wants_variant(it))
            list_push(s->job, &wanted, it->own);
    Candidate *best = NULL;
    double most = LEAST_VARIANT_GAIN;
    for (int i = 0; i < wanted.count; i += 1 + wanted.count / MAX_CANDIDATES) {
        double gain = variant_gain(s, wanted.items[i]);
        if (gain > most) {
            most = gain;
            best = wanted.items[i];
        }
    }
    return best;
}

static void add_variants(Survey *s)
{
    int most = s->variants.count + MAX_NEW_VARIANTS;
    for (Candidate *found; s->variants.count < most && (found = find_variant(s));) {
        found->is_illegal = !draft_passes_check(s->job, &found->draft);
        if (!found->is_illegal)
            add_variant(s, found);
    }
}

// Regions.

// As a call does: to the first of the nearest that can serve it.
static void lead_by_points(Survey *s, Probe *probe, Candidate *const *variants)
{
    int64_t least = 0;
    probe->misfit = INFINITY;
    for (int i = 0; i < s->drafts->count; i++) {
        const Binding *point = s->drafts->items[i].point;
        int64_t distance = point
                               ? call_point_distance(probe->point->size_values, point->size_values,
                                                     s->weights, s->size_count)
                               : INT64_MAX;
        double misfit = misfit_at(s, variants[i], probe);
        if (isfinite(misfit) && (isinf(probe->misfit) || distance < least)) {
            least = distance;
            probe->misfit = misfit;
        }
    }
    probe->is_pinned = least == 0;
}

static bool can_draw(Survey *s, Candidate *variant, const Probe *probe)
{
    return !probe->is_small && !probe->is_pinned && isfinite(misfit_at(s, variant, probe));
}

// A clear misfit outweighs many slight ones.
static double cost_of(double misfit)
{
    return misfit * (1 + misfit);
}

static Region find_region(Survey *s, Candidate *variant, Samples *samples)
{
    samples->count = 0;
    list_each (it, &s->probes) {
        double gain = cost_of(it->misfit) - cost_of(misfit_at(s, variant, it));
        if (can_draw(s, variant, it) && gain != 0)
            list_push(s->job, samples,
                      (Sample){it->point->size_values,
                               gain * (gain < 0 ? LOSS_WEIGHT : 1) / s->probes.count});
    }
    return region_find(s->job, samples, s->typical->size_values, s->size_count);
}

// Each overrules those that were found before it, so they are listed from the last.
static void add_regions(Survey *s)
{
    Drafts found = {0};
    Samples samples = {0};
    while (s->drafts->count + found.count < MAX_EXPORT_CHOICES) {
        Region best = {.gain = LEAST_REGION_GAIN};
        Candidate *variant = NULL;
        list_each (it, &s->variants) {
            Region region = find_region(s, *it, &samples);
            if (region.gain > best.gain) {
                best = region;
                variant = *it;
            }
        }
        if (!variant)
            break;
        list_push(s->job, &found,
                  (Draft){variant->draft.point, variant->draft.variant, best.bounds});
        list_each (it, &s->probes)
            if (can_draw(s, variant, it) &&
                call_is_in_region(it->point->size_values, best.bounds, s->size_count))
                it->misfit = misfit_at(s, variant, it);
    }
    for (int i = found.count - 1; i >= 0; i--)
        list_push(s->job, s->drafts, found.items[i]);
}

void survey_add_drafts(Job *job, Drafts *drafts, const int *weights)
{
    const Binding *typical = drafts->items[0].point;
    Survey s = {job, drafts, typical, weights,
                .size_count = typical->sizes.spec->kernel->sizes.count};
    // Before the probes, so that the plans which stand for these are the checked ones.
    LIST(Candidate *) first = {0};
    list_each (draft, drafts)
        list_push(job, &first, candidate_of(&s, draft));
    add_probes(&s);
    list_each (it, &first)
        add_variant(&s, *it);
    add_variants(&s);
    list_each (it, &s.probes)
        lead_by_points(&s, it, first.items);
    add_regions(&s);
}

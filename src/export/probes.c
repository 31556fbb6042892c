// Draws the sizes that calls to an export without sizes are likely to bring: mostly in proportion
// to the typical ones, and often with one or two that are thin. The draws are the same at each
// build.

#include <math.h>
#include <stdlib.h>

#include "export/draft.h"

enum {
    PROBES = 3000,
    PROBES_OF_A_LINE = 200, // for a kernel with one dimension
    MAX_PARTS = 3000,       // of the plans that the probes keep, each of up to 200 KB
    DRAWS_PER_PROBE = 3,    // since the kernel may refuse many
    MAX_GROWTH = 4,         // of a probe's elements, beside the typical ones
};

// In doublings.
static const double SPREAD = 3, THIN = 5, NEAR = 2;

typedef struct {
    const int64_t *typical;
    int count;
    unsigned short state[3];
} Drawing;

static double draw(Drawing *d, double least, double most)
{
    return least + (most - least) * erand48(d->state);
}

static int pick(Drawing *d, int count)
{
    return (int)draw(d, 0, count);
}

static bool happens(Drawing *d, double chance)
{
    return erand48(d->state) < chance;
}

static double draw_thin(Drawing *d)
{
    return fmax(draw(d, -1, THIN), 0);
}

// Gives the others what it takes from one, so that the call stays as large.
static void make_thin(Drawing *d, double *logarithms, bool *is_free, double logarithm)
{
    int thin = pick(d, d->count), others = 0;
    if (!is_free[thin])
        return;
    double before = logarithms[thin];
    logarithms[thin] = logarithm;
    is_free[thin] = false;
    for (int i = 0; i < d->count; i++)
        others += is_free[i];
    double given = fmax(before - logarithms[thin], 0) * draw(d, 0, 1);
    for (int i = 0; i < d->count; i++)
        logarithms[i] += is_free[i] ? given / others : 0;
}

// To so many leading bits.
static int64_t round_size(double logarithm, int bits)
{
    double size = fmin(exp2(fmax(logarithm, 0)), SIZE_LIMIT);
    double unit = fmax(1, exp2(ilogb(size) + 1 - bits));
    return (int64_t)(round(size / unit) * unit);
}

static int64_t reshape(int64_t size, double factor)
{
    return lround(fmax(fmin((double)size * factor, (double)size + SMALL_SIZE), 1));
}

static int draw_rounding(Drawing *d)
{
    static const int BITS[] = {1, 1, 2, 4, 53, 53};
    return BITS[pick(d, (int)COUNT_OF(BITS))];
}

static int64_t *draw_sizes(Job *job, Drawing *d)
{
    double *logarithms = job_array(job, double, (size_t)d->count);
    bool *is_free = job_array(job, bool, (size_t)d->count);
    double power = happens(d, 0.12) ? draw(d, 0.15, 0.45) : 1.05 - 0.6 * pow(draw(d, 0, 1), 1.5);
    double spread = SPREAD * sqrt(draw(d, 0, 1));
    for (int i = 0; i < d->count; i++) {
        is_free[i] = size_is_scaled(d->typical[i]);
        logarithms[i] =
            is_free[i] ? power * log2((double)d->typical[i]) + draw(d, -spread, spread) : 0;
    }
    double thin = draw_thin(d);
    for (int n = 0; n < 3 && happens(d, n ? 0.6 : 0.33); n++)
        make_thin(d, logarithms, is_free, happens(d, 0.5) ? thin : draw_thin(d));

    int64_t *sizes = job_array(job, int64_t, (size_t)d->count);
    int bits = draw_rounding(d);
    double shape = happens(d, 0.6) ? 1 : exp2(draw(d, -2, 1.3));
    for (int i = 0; i < d->count; i++)
        sizes[i] = size_is_scaled(d->typical[i]) ? round_size(logarithms[i], bits)
                                                 : reshape(d->typical[i], shape);
    return sizes;
}

// The probes that have the same code are a family, and share its first one's plan.
typedef struct {
    LIST(Drafts *) all;
    Map by_key;
    int part_count;
} Families;

static Draft join_family(Job *job, Families *families, Draft probe)
{
    const char *key = draft_key(job, &probe);
    Drafts *family = map_get_bytes(&families->by_key, key, strlen(key));
    if (family) {
        job_empty(probe.home);
        probe = (Draft){probe.point, .variant = family->items[0].variant};
    } else {
        list_push(job, &families->all, family = job_array(job, Drafts, 1));
        map_put_bytes(job, &families->by_key, key, strlen(key), family);
        families->part_count += probe.variant.plan->parts.count;
    }
    list_push(job, family, probe);
    return probe;
}

static int64_t *draw_near_family(Job *job, Drawing *d, const Families *families)
{
    const Drafts *family = families->all.items[pick(d, families->all.count)];
    int64_t *sizes = point_sizes(job, family->items[pick(d, family->count)].point);
    int bits = draw_rounding(d);
    for (int i = 0; i < d->count; i++)
        if (size_is_scaled(d->typical[i]))
            sizes[i] = round_size(log2((double)sizes[i]) + draw(d, -NEAR, NEAR), bits);
    return sizes;
}

// Every fourth of the later ones is near a probe of any family, however rare, to find its range.
Drafts probes_draw(Job *job, const Binding *typical)
{
    Drawing d = {point_sizes(job, typical), point_dimensions(job, typical).count, {1, 2, 3}};
    int wanted = d.count > 1 ? PROBES : PROBES_OF_A_LINE;
    Drafts probes = {0};
    Families families = {0};
    for (int n = 0;
         n < DRAWS_PER_PROBE * wanted && probes.count < wanted && families.part_count < MAX_PARTS;
         n++) {
        bool is_near = probes.count > wanted / 4 && n % 4 == 0;
        const int64_t *sizes = is_near ? draw_near_family(job, &d, &families) : draw_sizes(job, &d);
        const Binding *point = point_try(job, typical, sizes);
        if (!point || point_count_elements(point) > MAX_GROWTH * point_count_elements(typical))
            continue;
        Draft draft = draft_try(job, point, 0);
        if (draft.point)
            list_push(job, &probes, join_family(job, &families, draft));
    }
    return probes;
}

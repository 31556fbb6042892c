// Draws the sizes that calls to an export without sizes are likely to bring: mostly in proportion
// to the typical ones, and often with one or two that are thin. The draws are the same at each
// build.

#include <math.h>
#include <stdlib.h>

#include "export/draft.h"

enum {
    PROBES_PER_DIMENSION = 400,
    MAX_PROBES = 1600,
    DRAWS_PER_PROBE = 3, // since the kernel may refuse many
    MAX_GROWTH = 4,      // of a probe's elements, beside the typical ones
};

// In doublings.
static const double SPREAD = 3, THIN = 5;

typedef struct {
    const int64_t *typical;
    int count;
    unsigned short state[3];
} Drawing;

static double draw(Drawing *d, double least, double most)
{
    return least + (most - least) * erand48(d->state);
}

static bool happens(Drawing *d, double chance)
{
    return erand48(d->state) < chance;
}

// Gives the others what it takes from one, so that the call stays as large.
static void make_thin(Drawing *d, double *logarithms, unsigned char *is_free)
{
    int thin = (int)draw(d, 0, d->count), others = 0;
    if (!is_free[thin])
        return;
    double before = logarithms[thin];
    logarithms[thin] = fmax(draw(d, -1.5, THIN), 0);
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

static int64_t *draw_sizes(Job *job, Drawing *d)
{
    static const int ROUNDINGS[] = {1, 1, 2, 4, 53, 53};
    double *logarithms = job_array(job, double, (size_t)d->count);
    unsigned char *is_free = job_array(job, unsigned char, (size_t)d->count);
    double power = 1.05 - 0.8 * pow(draw(d, 0, 1), 1.5), spread = SPREAD * sqrt(draw(d, 0, 1));
    for (int i = 0; i < d->count; i++) {
        is_free[i] = size_is_scaled(d->typical[i]);
        logarithms[i] =
            is_free[i] ? power * log2((double)d->typical[i]) + draw(d, -spread, spread) : 0;
    }
    for (int n = 0; n < 2 && happens(d, 0.45); n++)
        make_thin(d, logarithms, is_free);

    int64_t *sizes = job_array(job, int64_t, (size_t)d->count);
    int bits = ROUNDINGS[(int)draw(d, 0, COUNT_OF(ROUNDINGS))];
    double shape = happens(d, 0.6) ? 1 : exp2(draw(d, -2, 1.3));
    for (int i = 0; i < d->count; i++)
        sizes[i] = size_is_scaled(d->typical[i]) ? round_size(logarithms[i], bits)
                                                 : lround(fmax((double)d->typical[i] * shape, 1));
    return sizes;
}

Drafts probes_draw(Job *job, const Binding *typical)
{
    Drawing d = {point_sizes(job, typical), point_dimensions(job, typical).count, {1, 2, 3}};
    int wanted = (int)fmin(PROBES_PER_DIMENSION * d.count, MAX_PROBES);
    Drafts probes = {0};
    for (int n = 0; n < DRAWS_PER_PROBE * wanted && probes.count < wanted; n++) {
        Draft draft = draft_try(job, typical, draw_sizes(job, &d), DRAFT_AS_LIBRARY);
        if (draft.point &&
            point_count_elements(draft.point) <= MAX_GROWTH * point_count_elements(typical))
            list_push(job, &probes, draft);
    }
    return probes;
}

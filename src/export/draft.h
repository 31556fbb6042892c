// A variant before it has code: the plan that the library would follow at some sizes.

#pragma once

#include "export/export.h"

// Sizes up to this are taken for the shape of the problem, such as a filter's, and never scaled.
enum { SMALL_SIZE = 8 };

typedef struct {
    const Binding *point;
    ExportVariant variant; // without its code
    const int64_t *region; // see ExportChoice
} Draft;

typedef LIST(Draft) Drafts;

// draft.c

Draft draft_new(Job *job, const Binding *point);
// Plain loops, which have no point.
Draft draft_plain(Job *job, const Binding *like);

// With the scalars of `like`. It has no point if the kernel or the user's schedule cannot take
// those sizes. Its plan is yet to be checked, which takes much longer.
Draft draft_try(Job *job, const Binding *like, const int64_t *sizes, bool is_aligned);
bool draft_passes_check(Job *job, const Draft *draft);

bool draft_has_room(const Draft *draft, const Binding *point);
// Whether it asks no more of the tensors' alignment than the setting gives.
bool draft_suits_layouts(const Draft *draft, const Setting *setting);
bool draft_takes_any_call(Job *job, const Draft *draft);
bool drafts_share_design(const Draft *a, const Draft *b);

double point_count_elements(const Binding *point);

// misfit.c

// A plan in a form that is quick to compare.
typedef struct Profile Profile;

const Profile *misfit_profile(Job *job, const Draft *draft);

// A guess at what a call loses by running other code than the library would. Up to 1 is a matter of
// tuning, and from CLEAR_MISFIT on it may well take twice as long.
enum { CLEAR_MISFIT = 2 };
double misfit_at_point(const Profile *used, const Profile *wanted, const Binding *point);

// region.c

typedef struct {
    const int64_t *sizes;
    double gain;
} Sample;

typedef LIST(Sample) Samples;

typedef struct {
    int64_t *bounds; // as support/distance.h takes them
    double gain;     // of the samples within; 0 if no region was found
} Region;

Region region_find(Job *job, const Samples *samples, const int64_t *typical, int size_count);

// survey.c

// Adds drafts for lopsided sizes to those for typical ones, of which the first is the largest.
void survey_add_drafts(Job *job, Drafts *drafts, const int *weights);

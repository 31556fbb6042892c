// A variant before it has code: the plan that the library would follow at some sizes.

#pragma once

#include <math.h>

#include "export/export.h"

// Such a size is taken for the shape of the problem, as a filter's is, and nothing is scaled below
// it.
enum { SMALL_SIZE = 8 };

// The odd ones just above it are alphabets.
static inline bool size_is_scaled(int64_t typical)
{
    return typical > SMALL_SIZE && (typical >= 32 || typical == 16);
}

typedef struct {
    const Binding *point;
    ExportVariant variant; // without its code
    bool is_unaligned;     // though its point's tensors are aligned
    Job *home;             // if set, emptying it frees the plan
} Draft;

typedef LIST(Draft) Drafts;

// draft.c

Draft draft_new(Job *job, const Binding *point);
// Plain loops, which have no point.
Draft draft_plain(Job *job, const Binding *like);

// What a draft goes without, beside the library's plan.
enum { DRAFT_UNALIGNED = 1, DRAFT_WITHOUT_CONSTANTS = 2 };

// It has no point if `point` is NULL, or the user's schedule cannot take its sizes. Its plan is yet
// to be checked, which takes much longer.
Draft draft_try(Job *job, const Binding *point, unsigned lacks);
// The same plan for tensors of any alignment, if that has no bearing on its code; or else itself.
// That takes generating both, so the first draft of a design decides for the rest: `verdicts`
// starts empty.
Draft draft_loosen(Job *job, Draft draft, Drafts *verdicts);
bool draft_passes_check(Job *job, const Draft *draft);

const char *draft_key(Job *job, const Draft *draft); // equal for those that share their code
// The same draft and point, checked, in another job's memory.
Draft draft_remake(Job *job, const Draft *draft);

// Of its source.
typedef struct {
    size_t bytes;
    uint64_t hash;
} Digest;

Digest draft_digest(Job *job, const Draft *draft);

// Frees what the work has allocated. Its failure is the job's.
void run_in_scratch(Job *job, void (*work)(Job *scratch, void *data), void *data);

bool draft_has_room(const Draft *draft, const Binding *point);
// Whether it asks no more of the tensors' alignment than the setting gives.
bool draft_suits_layouts(const Draft *draft, const Setting *setting);
bool draft_takes_any_call(Job *job, const Draft *draft);
bool drafts_share_design(const Draft *a, const Draft *b);

// The kernel's sizes, and then the scalars that serve as such; and their values.
Vars point_dimensions(Job *job, const Binding *point);
int64_t *point_sizes(Job *job, const Binding *point);
// Other values for those, or NULL if the kernel cannot take them.
const Binding *point_try(Job *job, const Binding *like, const int64_t *sizes);
double point_count_elements(const Binding *point);

// probes.c

// The library's plans at likely sizes. Those that have the same code share one.
Drafts probes_draw(Job *job, const Binding *typical);

// misfit.c

// A plan in a form that is quick to compare.
typedef struct Profile Profile;

const Profile *misfit_profile(Job *job, const Draft *draft);

// The library's plan at a point, and what is known of it there.
typedef struct {
    const Profile *profile;
    const Binding *point;
    double price, waste, idleness, share;
} Wanted;

Wanted misfit_want(Job *job, const Profile *profile, const Binding *point);

// A guess at what a call loses by running other code than the library would, in doublings of its
// time.
double misfit_loss(Job *job, const Profile *used, const Wanted *wanted);

// tree.c

typedef struct {
    const int64_t *sizes; // by dimension
    const double *losses; // by option; infinite if that refuses it
    double fallback;      // what it loses then
} Sample;

typedef LIST(Sample) Samples;

static inline double sample_loss(const Sample *sample, int option)
{
    return isfinite(sample->losses[option]) ? sample->losses[option] : sample->fallback;
}

// Each leaf's route has one step.
Decision *tree_fit(Job *job, const Samples *samples, int dimension_count, int option_count);
bool question_holds(const Question *question, const int64_t *sizes);

// routes.c

void routes_complete(Job *job, Decision *tree, const Samples *samples, int option_count);

// survey.c

// Adds drafts to those for typical sizes, of which the first is the largest. The tree's options are
// places among them all. NULL if there is nothing to go by.
const Decision *survey_add_drafts(Job *job, Drafts *drafts, const int *weights);

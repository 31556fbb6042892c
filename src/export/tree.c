// Fits a decision tree that leads calls to variants, from what each variant would lose at some
// sampled sizes. It grows by the split that saves the most, and is pruned from the leaves.

#include <math.h>
#include <stdlib.h>

#include "export/draft.h"

enum { MAX_DEPTH = 16, LEAST_SAMPLES = 3 };

// What a split must save, in doublings at one sample. Less would follow the samples by chance.
static const double LEAST_GAIN = 0.6;

static const int DIVISORS[] = {2, 4, 8, 16}; // as aligned rows need

typedef struct {
    double key;
    const Sample *sample;
} Ranked;

typedef struct {
    Job *job;
    int dimension_count, option_count;
    LIST(Question) questions;
    double *sums[2]; // of each option's losses: in a node, and in the first part of it
} Grower;

static double key_of(const Question *question, const int64_t *sizes)
{
    double product = 1;
    for (int i = 0; i < MAX_DIMENSIONS; i++)
        product *= question->factors >> i & 1 ? (double)sizes[i] : 1;
    return question->divisor ? fmod(product, question->divisor) != 0 : product;
}

bool question_holds(const Question *question, const int64_t *sizes)
{
    return key_of(question, sizes) <= question->most;
}

static int compare_keys(const void *a, const void *b)
{
    double x = ((const Ranked *)a)->key, y = ((const Ranked *)b)->key;
    return (x > y) - (x < y);
}

static void rank(Ranked *ranked, int count, const Question *question)
{
    for (int i = 0; i < count; i++)
        ranked[i].key = key_of(question, ranked[i].sample->sizes);
    qsort(ranked, (size_t)count, sizeof *ranked, compare_keys);
}

// The roundest number in [low, high), since schedules change at those.
static double choose_bound(double low, double high)
{
    for (int bits = ilogb(fmax(high, 1)); bits > 0; bits--) {
        double bound = ldexp(ceil(ldexp(low, -bits)), bits);
        if (bound < high)
            return bound;
    }
    return low;
}

// Returns the loss with the best option on either side of the best bound.
static double place_bound(Grower *g, Ranked *ranked, int count, Question *question)
{
    double least = INFINITY, *all = g->sums[0], *first = g->sums[1];
    rank(ranked, count, question);
    memset(first, 0, (size_t)g->option_count * sizeof *first);
    for (int i = 0; i < count - LEAST_SAMPLES; i++) {
        double below = INFINITY, above = INFINITY;
        for (int option = 0; option < g->option_count; option++) {
            first[option] += sample_loss(ranked[i].sample, option);
            below = first[option] < below ? first[option] : below;
            above = all[option] - first[option] < above ? all[option] - first[option] : above;
        }
        if (i + 1 >= LEAST_SAMPLES && ranked[i].key < ranked[i + 1].key && below + above < least) {
            least = below + above;
            question->most = choose_bound(ranked[i].key, ranked[i + 1].key);
        }
    }
    return least;
}

static int find_best_option(Grower *g, const Ranked *ranked, int count)
{
    int best = 0;
    for (int option = 0; option < g->option_count; option++) {
        g->sums[0][option] = 0;
        for (int i = 0; i < count; i++)
            g->sums[0][option] += sample_loss(ranked[i].sample, option);
        best = g->sums[0][option] < g->sums[0][best] ? option : best;
    }
    return best;
}

// `*loss` includes a charge for each split.
static Decision *grow(Grower *g, Ranked *ranked, int count, int depth, double *loss)
{
    Decision *node = job_make(g->job, Decision, .route = {{find_best_option(g, ranked, count)}, 1});
    *loss = g->sums[0][node->route.steps[0]];
    double least = *loss;
    bool may_split = depth < MAX_DEPTH && least > LEAST_GAIN;
    for (int q = 0; may_split && q < g->questions.count; q++) {
        Question question = g->questions.items[q];
        double split = place_bound(g, ranked, count, &question);
        if (split < least - LEAST_GAIN / 64) { // so the simplest of equal questions is asked
            least = split;
            node->question = question;
        }
    }
    if (least == *loss)
        return node;
    rank(ranked, count, &node->question);
    int below = 0;
    while (ranked[below].key <= node->question.most)
        below++;
    double losses[2];
    Decision *yes = grow(g, ranked, below, depth + 1, &losses[0]);
    Decision *no = grow(g, ranked + below, count - below, depth + 1, &losses[1]);
    if (losses[0] + losses[1] + LEAST_GAIN < *loss) {
        *loss = losses[0] + losses[1] + LEAST_GAIN;
        node->yes = yes;
        node->no = no;
    }
    return node;
}

// About each size, each pair, all but one, and all.
static void list_questions(Grower *g)
{
    unsigned all = (1U << g->dimension_count) - 1;
    for (int i = 0; i < g->dimension_count; i++) {
        list_push(g->job, &g->questions, (Question){.factors = 1U << i});
        for (size_t n = 0; n < COUNT_OF(DIVISORS); n++)
            list_push(g->job, &g->questions, (Question){1U << i, .divisor = DIVISORS[n]});
    }
    for (int i = 0; i < g->dimension_count; i++)
        for (int j = 0; j < i; j++)
            list_push(g->job, &g->questions, (Question){.factors = 1U << i | 1U << j});
    for (int i = 0; i < g->dimension_count && g->dimension_count > 3; i++)
        list_push(g->job, &g->questions, (Question){.factors = all ^ 1U << i});
    list_push(g->job, &g->questions, (Question){.factors = all});
}

Decision *tree_fit(Job *job, const Samples *samples, int dimension_count, int option_count)
{
    Grower g = {job, dimension_count, option_count,
                .sums = {job_array(job, double, (size_t)option_count),
                         job_array(job, double, (size_t)option_count)}};
    list_questions(&g);
    Ranked *ranked = job_array(job, Ranked, (size_t)samples->count);
    for (int i = 0; i < samples->count; i++)
        ranked[i].sample = &samples->items[i];
    double loss;
    return grow(&g, ranked, samples->count, 0, &loss);
}

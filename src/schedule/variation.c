// The schedules that lie one step from a given one.

#include "schedule/variation.h"

enum { MAX_PAIRED_NUMBERS = 8 };

#define copy_items(job, list)                                                                      \
    ((list)->items = job_copy(job, (list)->items, (size_t)(list)->count * sizeof *(list)->items),  \
     (list)->capacity = (list)->count)

static Directives copy_of(Job *job, const Directives *directives)
{
    Directives copy = *directives;
    copy_items(job, &copy);
    list_each (d, &copy) {
        copy_items(job, &d->factors);
        copy_items(job, &d->loops);
        copy_items(job, &d->stages);
    }
    return copy;
}

typedef LIST(int64_t *) Numbers;

static Numbers tile_factors(Job *job, const Directives *directives)
{
    Numbers numbers = {0};
    list_each (d, directives)
        list_each (factor, &d->factors)
            list_push(job, &numbers, factor);
    return numbers;
}

// Another tile may need other streams, so each is also tried with those left to be chosen.
static void add_retiled(Job *job, Variations *variations, Directives retiled)
{
    Directives bare = {0};
    list_each (d, &retiled)
        if (d->kind != DIRECTIVE_READ && d->kind != DIRECTIVE_WRITE)
            list_push(job, &bare, *d);
    list_push(job, variations, bare);
    if (bare.count < retiled.count)
        list_push(job, variations, retiled);
}

typedef struct {
    int numerator, denominator;
} Ratio;

static int64_t scaled(int64_t number, Ratio ratio)
{
    int64_t result = (number * ratio.numerator + ratio.denominator / 2) / ratio.denominator;
    return result < 1 ? 1 : result;
}

static void vary_tiles(Job *job, Variations *variations, const Directives *directives, Ratio ratio)
{
    for (int i = 0; i < tile_factors(job, directives).count; i++) {
        Directives copy = copy_of(job, directives);
        int64_t *factor = tile_factors(job, &copy).items[i];
        *factor = scaled(*factor, ratio);
        add_retiled(job, variations, copy);
    }
}

// One factor doubles as another halves, which keeps a tile's size and changes its shape.
static void trade_tiles(Job *job, Variations *variations, const Directives *directives)
{
    int count = tile_factors(job, directives).count;
    for (int i = 0; i < count * count && count <= MAX_PAIRED_NUMBERS; i++) {
        Directives copy = copy_of(job, directives);
        Numbers factors = tile_factors(job, &copy);
        *factors.items[i / count] *= 2;
        *factors.items[i % count] = scaled(*factors.items[i % count], (Ratio){1, 2});
        add_retiled(job, variations, copy);
    }
}

static void vary_fifos(Job *job, Variations *variations, const Directives *directives, int change)
{
    Directives copy = copy_of(job, directives);
    list_each (d, &copy)
        list_each (stage, &d->stages)
            if (stage->kind == STAGE_FIFO && stage->depth + change >= 1)
                stage->depth += change;
    list_push(job, variations, copy);
}

static void vary_orders(Job *job, Variations *variations, const Directives *directives)
{
    for (int d = 0; d < directives->count; d++)
        for (int i = 1;
             directives->items[d].kind == DIRECTIVE_ORDER && i < directives->items[d].loops.count;
             i++) {
            Directives copy = copy_of(job, directives);
            Name *loops = copy.items[d].loops.items, outer = loops[i - 1];
            loops[i - 1] = loops[i];
            loops[i] = outer;
            list_push(job, variations, copy);
        }
}

Variations schedule_variations(Job *job, const Directives *directives)
{
    Variations variations = {0};
    vary_tiles(job, &variations, directives, (Ratio){2, 1});
    vary_tiles(job, &variations, directives, (Ratio){1, 2});
    trade_tiles(job, &variations, directives);
    for (int change = -2; change <= 2; change++)
        vary_fifos(job, &variations, directives, change);
    vary_tiles(job, &variations, directives, (Ratio){3, 4});
    vary_tiles(job, &variations, directives, (Ratio){3, 2});
    vary_orders(job, &variations, directives);
    return variations;
}

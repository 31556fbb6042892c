// Random data, quickly enough for gigabytes: SplitMix64, and Marsaglia and Tsang's ziggurat.

#include "cli/random.h"

#include <math.h>

// The ziggurat covers exp(-x^2 / 2) with layers of equal area, the lowest of which has the tail.
enum { LAYERS = 128 };
#define TAIL_START 3.442619855899
#define LAYER_AREA 9.91256303526217e-3

typedef struct {
    uint64_t state;
    double widths[LAYERS + 1];
} Random;

static uint64_t next_bits(Random *random)
{
    uint64_t z = random->state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

// Above 0 and at most 1.
static double next_fraction(Random *random)
{
    return (double)(int64_t)((next_bits(random) >> 11) + 1) * 0x1p-53;
}

static double bell(double x)
{
    return exp(-x * x / 2);
}

static void build_layers(Random *random)
{
    double *widths = random->widths;
    widths[0] = LAYER_AREA / bell(TAIL_START);
    widths[1] = TAIL_START;
    for (int i = 1; i < LAYERS - 1; i++)
        widths[i + 1] = sqrt(-2 * log(bell(widths[i]) + LAYER_AREA / widths[i]));
    widths[LAYERS] = 0;
}

static double next_in_tail(Random *random)
{
    for (;;) {
        double beyond = -log(next_fraction(random)) / TAIL_START;
        if (-2 * log(next_fraction(random)) > beyond * beyond)
            return TAIL_START + beyond;
    }
}

static double next_gaussian(Random *random)
{
    for (;;) {
        uint64_t bits = next_bits(random);
        const double *width = &random->widths[bits % LAYERS];
        double x = (double)(int64_t)(bits - bits % LAYERS) * 0x1p-63 * width[0];
        if (fabs(x) < width[1])
            return x;
        if (width == random->widths)
            return copysign(next_in_tail(random), x);
        double low = bell(width[0]), high = bell(width[1]);
        if (low + next_fraction(random) * (high - low) < bell(x))
            return x;
    }
}

static void fill_floats(Random *random, char *elements, int64_t count, Scalar scalar)
{
    build_layers(random);
    for (int64_t i = 0; i < count; i++) {
        double x = next_gaussian(random);
        if (scalar == SCALAR_F32)
            ((float *)elements)[i] = (float)x;
        else
            value_store(elements + i * scalars[scalar].bytes, scalar, value_from_double(x, scalar));
    }
}

static void fill_bytes(Random *random, char *bytes, int64_t count)
{
    for (int64_t i = 0; i < count; i += 8) {
        uint64_t bits = next_bits(random);
        memcpy(bytes + i, &bits, (size_t)(count - i < 8 ? count - i : 8));
    }
}

static void fill_between(Random *random, char *elements, int64_t count, Scalar scalar,
                         Bounds bounds)
{
    uint64_t choices = (uint64_t)bounds.end - (uint64_t)bounds.begin;
    for (int64_t i = 0; i < count; i++)
        value_store(elements + i * scalars[scalar].bytes, scalar,
                    (Value){.u = (uint64_t)bounds.begin + next_bits(random) % choices});
}

void random_fill(void *elements, int64_t count, Scalar scalar, const Bounds *bounds, uint64_t seed,
                 int stream)
{
    Random random = {.state = seed};
    random.state = next_bits(&random) + (uint64_t)stream;
    random.state = next_bits(&random);
    if (scalar_is_float(scalar_real(scalar)))
        fill_floats(&random, elements, scalar_is_complex(scalar) ? 2 * count : count,
                    scalar_real(scalar));
    else if (bounds || scalar == SCALAR_BOOL)
        fill_between(&random, elements, count, scalar, bounds ? *bounds : (Bounds){0, 2});
    else
        fill_bytes(&random, elements, count * scalars[scalar].bytes);
}

// The CPU peers of bench/cpu_recurrences.py: parasail, and PairHMM as one would write it in C.

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <parasail.h>

enum { LETTERS = 25, GAP_OPEN = 11, GAP_EXTEND = 1 };

void peer_align(const char *routine, const int8_t *score, const char *query, int query_length,
                const char *subjects, const int32_t *lengths, int count, int stride, int32_t *best);
void peer_pairhmm(const uint8_t *const rows[5], const int32_t *read_lengths,
                  const uint8_t *haplotypes, const int32_t *haplotype_lengths, int regions,
                  int count, int stride, float *likelihoods);

// Sequences are spelt with the letters from A on. `routine` is one that takes a query profile.
void peer_align(const char *routine, const int8_t *score, const char *query, int query_length,
                const char *subjects, const int32_t *lengths, int count, int stride, int32_t *best)
{
    parasail_matrix_t *matrix = parasail_matrix_create("ABCDEFGHIJKLMNOPQRSTUVWXY", 0, 0);
    for (int i = 0; i < LETTERS * LETTERS; i++)
        parasail_matrix_set_value(matrix, i % LETTERS, i / LETTERS, score[i]);
    parasail_pfunction_t *align = parasail_lookup_pfunction(routine);
    parasail_profile_t *profile = parasail_lookup_pcreator(routine)(query, query_length, matrix);
#pragma omp parallel for schedule(guided)
    for (int p = 0; p < count; p++) {
        parasail_result_t *result =
            align(profile, subjects + (size_t)p * stride, lengths[p], GAP_OPEN, GAP_EXTEND);
        best[p] = parasail_result_get_score(result);
        parasail_result_free(result);
    }
    parasail_profile_free(profile);
    parasail_matrix_free(matrix);
}

typedef struct {
    float match, insert, delete;
} Cell;

static float forward(const uint8_t *const rows[5], size_t first, int length,
                     const uint8_t *haplotype, int columns, const float chance[256])
{
    Cell cells[columns + 1];
    for (int j = 0; j <= columns; j++)
        cells[j] = (Cell){0, 0, 0x1p120F / (float)columns};
    for (size_t i = first; i < first + (size_t)length; i++) {
        float wrong = chance[rows[1][i]], insert = chance[rows[2][i]];
        float delete = chance[rows[3][i]], extend = chance[rows[4][i]];
        Cell diagonal = cells[0], left = {0};
        cells[0] = left;
        for (int j = 1; j <= columns; j++) {
            Cell above = cells[j];
            int same =
                rows[0][i] == haplotype[j - 1] || rows[0][i] == 'N' || haplotype[j - 1] == 'N';
            float reached = (1 - insert - delete) * diagonal.match +
                            (1 - extend) * (diagonal.insert + diagonal.delete);
            cells[j] = left = (Cell){(same ? 1 - wrong : wrong / 3) * reached,
                                     insert * above.match + extend * above.insert,
                                     delete *left.match + extend * left.delete};
            diagonal = above;
        }
    }
    float total = 0;
    for (int j = 1; j <= columns; j++)
        total += cells[j].match + cells[j].insert;
    return log10f(total) - 120 * log10f(2);
}

// `rows` are the reads and their four qualities. A region has `count` reads and as many haplotypes.
void peer_pairhmm(const uint8_t *const rows[5], const int32_t *read_lengths,
                  const uint8_t *haplotypes, const int32_t *haplotype_lengths, int regions,
                  int count, int stride, float *likelihoods)
{
    float chance[256];
    for (int phred = 0; phred < 256; phred++)
        chance[phred] = powf(10, (float)phred / -10);
#pragma omp parallel for schedule(dynamic, 16)
    for (int pair = 0; pair < regions * count * count; pair++) {
        int read = pair / count, haplotype = read / count * count + pair % count;
        likelihoods[pair] =
            forward(rows, (size_t)read * stride, read_lengths[read],
                    haplotypes + (size_t)haplotype * stride, haplotype_lengths[haplotype], chance);
    }
}

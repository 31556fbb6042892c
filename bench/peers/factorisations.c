// LAPACK on a batch of column-major matrices, one thread to a matrix. It works in place, so each
// starts with a copy.

#include <string.h>

void sgetrf_(const int *m, const int *n, float *a, const int *lda, int *pivots, int *info);
void spotrf_(const char *side, const int *n, float *a, const int *lda, int *info, size_t);
void sgeqrf_(const int *m, const int *n, float *a, const int *lda, float *tau, float *work,
             const int *room, int *info);
void sorgqr_(const int *m, const int *n, const int *k, float *a, const int *lda, const float *tau,
             float *work, const int *room, int *info);
void strsm_(const char *side, const char *triangle, const char *form, const char *diagonal,
            const int *m, const int *n, const float *alpha, const float *a, const int *lda,
            float *b, const int *ldb);

enum { BLOCK = 64 }; // more than LAPACK's own

static float *copy(float *to, const float *from, long number, int size)
{
    return memcpy(to + number * size, from + number * size, sizeof(float) * size);
}

void peer_lu(int count, int n, const float *a, float *lu)
{
#pragma omp parallel for schedule(guided)
    for (int b = 0; b < count; b++) {
        int pivots[n], info;
        sgetrf_(&n, &n, copy(lu, a, b, n * n), &n, pivots, &info);
    }
}

void peer_cholesky(int count, int n, const float *a, float *factor)
{
#pragma omp parallel for schedule(guided)
    for (int b = 0; b < count; b++) {
        int info;
        spotrf_("L", &n, copy(factor, a, b, n * n), &n, &info, 1);
    }
}

void peer_qr(int count, int m, int n, const float *a, float *q, float *r)
{
#pragma omp parallel for schedule(guided)
    for (int b = 0; b < count; b++) {
        int room = BLOCK * n, info;
        float tau[n], work[room], *own = copy(q, a, b, m * n);
        sgeqrf_(&m, &n, own, &m, tau, work, &room, &info);
        for (long column = 0; column < n; column++)
            memcpy(r + ((long)b * n + column) * n, own + column * m, sizeof(float) * n);
        sorgqr_(&m, &n, &n, own, &m, tau, work, &room, &info);
    }
}

void peer_trsm(int count, int n, int columns, const float *l, const float *y, float *x)
{
    const float one = 1;
#pragma omp parallel for schedule(guided)
    for (int b = 0; b < count; b++)
        strsm_("L", "L", "N", "N", &n, &columns, &one, l + (long)b * n * n, &n,
               copy(x, y, b, n * columns), &n);
}

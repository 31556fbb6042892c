// A batch of transforms through FFTW, shared among the same threads as ours.

#include <fftw3.h>
#include <omp.h>
#include <stddef.h>

// Planning overwrites the arrays. With `is_shared`, all threads work on each transform.
fftwf_plan peer_plan(int length, fftwf_complex *x, fftwf_complex *y, int is_shared)
{
    fftwf_init_threads();
    fftwf_plan_with_nthreads(is_shared ? omp_get_max_threads() : 1);
    return fftwf_plan_dft_1d(length, x, y, FFTW_FORWARD,
                             length <= 1 << 13 ? FFTW_PATIENT : FFTW_MEASURE);
}

void peer_fft(fftwf_plan plan, int rows, int length, fftwf_complex *x, fftwf_complex *y)
{
#pragma omp parallel for if (rows > 1)
    for (int row = 0; row < rows; row++)
        fftwf_execute_dft(plan, x + (size_t)row * length, y + (size_t)row * length);
}

// A batch of transforms through FFTW, shared among the same threads as ours.

#include <fftw3.h>
#include <stddef.h>

// Planning overwrites the arrays.
fftwf_plan peer_plan(int length, fftwf_complex *x, fftwf_complex *y)
{
    return fftwf_plan_dft_1d(length, x, y, FFTW_FORWARD, FFTW_PATIENT);
}

void peer_fft(fftwf_plan plan, int rows, int length, fftwf_complex *x, fftwf_complex *y)
{
#pragma omp parallel for
    for (int row = 0; row < rows; row++)
        fftwf_execute_dft(plan, x + (size_t)row * length, y + (size_t)row * length);
}

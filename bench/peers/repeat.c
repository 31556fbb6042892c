// Calls ours or OpenBLAS many times over, so that a small product is timed as C sees it.

enum { ROW_MAJOR = 101, PLAIN = 111 }; // from cblas.h

typedef int Run(void *kernel, const void *arguments, int count, void *stream, void *error);
typedef void Sgemm(int layout, int a_form, int b_form, int m, int n, int k, float alpha,
                   const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);

int repeat_ours(int calls, Run *run, void *kernel, const void *arguments, int count, void *stream,
                void *error)
{
    int status = 0;
    for (int call = 0; call < calls && status == 0; call++)
        status = run(kernel, arguments, count, stream, error);
    return status;
}

void repeat_sgemm(int calls, Sgemm *sgemm, int n, const float *a, const float *b, float *c)
{
    for (int call = 0; call < calls; call++)
        sgemm(ROW_MAJOR, PLAIN, PLAIN, n, n, n, 1, a, n, b, n, 0, c, n);
}

// Calls an exported kernel that has a declared range, before and after the GPU is reset.

#include <cstdio>

#pragma systolix begin
kernel negate(at: i32[P] in 0..4) -> (y: i32[P]) { for p in 0..P { y[p] = -at[p] } }
#pragma systolix end

static void try_both()
{
    const int values[] = {3, 2, 4};
    int *at, *y;
    cudaMalloc(&at, sizeof values);
    cudaMalloc(&y, sizeof values);
    cudaMemcpy(at, values, sizeof values, cudaMemcpyHostToDevice);
    for (int count = 3; count > 1; count--) {
        int status = negate(at, y, count, nullptr);
        printf("%d %s\n", status, reset_error());
    }
}

int main()
{
    try_both();
    cudaDeviceReset();
    try_both();
    reset_release();
    try_both();
}

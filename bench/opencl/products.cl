// Matrix products, from the plainest to one with a register tile.

kernel void matmul_naive(global float *c, global const float *a, global const float *b, int n)
{
    int column = get_global_id(0), row = get_global_id(1);
    if (row >= n || column >= n)
        return;
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

#define TILE 16

kernel void matmul_tiled(global float *c, global const float *a, global const float *b, int n)
{
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int t = 0; t < n; t += TILE) {
        a_tile[ty][tx] = a[row * n + t + tx];
        b_tile[ty][tx] = b[(t + ty) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            sum += a_tile[ty][k] * b_tile[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}

#define EACH 4
#define BLOCK (TILE * EACH)

kernel void matmul_registers(global float *c, global const float *a, global const float *b, int n)
{
    local float a_tile[BLOCK][TILE], b_tile[TILE][BLOCK];
    int tx = get_local_id(0), ty = get_local_id(1);
    int left = get_group_id(0) * BLOCK, top = get_group_id(1) * BLOCK;
    float sums[EACH][EACH] = {{0}};
    for (int t = 0; t < n; t += TILE) {
        for (int i = 0; i < EACH; i++) {
            a_tile[ty + i * TILE][tx] = a[(top + ty + i * TILE) * n + t + tx];
            b_tile[ty][tx + i * TILE] = b[(t + ty) * n + left + tx + i * TILE];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++)
                    sums[i][j] += a_tile[ty + i * TILE][k] * b_tile[k][tx + j * TILE];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++)
            c[(top + ty + i * TILE) * n + left + tx + j * TILE] = sums[i][j];
}

kernel void gemv(global float *y, global const float *a, global const float *x, int n)
{
    local float partial[128];
    int row = get_group_id(0), id = get_local_id(0);
    float sum = 0;
    for (int k = id; k < n; k += get_local_size(0))
        sum += a[row * n + k] * x[k];
    partial[id] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = get_local_size(0) / 2; step > 0; step >>= 1) {
        if (id < step)
            partial[id] += partial[id + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (id == 0)
        y[row] = partial[0];
}

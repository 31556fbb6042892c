// Kernels whose work-items take different paths, or read scattered memory.

kernel void spmv(global float *y, global const int *starts, global const int *columns,
                 global const float *values, global const float *x)
{
    int row = get_global_id(0);
    float sum = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++)
        sum += values[k] * x[columns[k]];
    y[row] = sum;
}

kernel void binary_search(global int *places, global const int *sorted, global const int *keys,
                          int n)
{
    int i = get_global_id(0), key = keys[i], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    places[i] = low;
}

kernel void mandelbrot(global int *out, int n, int limit)
{
    int column = get_global_id(0), row = get_global_id(1), steps = 0;
    float cx = -2 + 3.0f * column / n, cy = -1.5f + 3.0f * row / n, x = 0, y = 0;
    while (steps < limit && x * x + y * y <= 4) {
        float next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
        steps++;
    }
    out[row * n + column] = steps;
}

kernel void collatz(global int *out)
{
    ulong n = get_global_id(0) + 1;
    int steps = 0;
    for (; n != 1; steps++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    out[get_global_id(0)] = steps;
}

kernel void neighbour_forces(global float4 *forces, global const float4 *atoms,
                             global const int *near, int n, int count, float cutoff)
{
    int i = get_global_id(0);
    float3 own = atoms[i].xyz, force = 0;
    for (int k = 0; k < count; k++) {
        float3 d = own - atoms[near[k * n + i]].xyz;
        float r2 = dot(d, d);
        if (r2 < cutoff) {
            float inverse = 1 / (r2 + 1), sixth = inverse * inverse * inverse;
            force += d * (inverse * sixth * (2 * sixth - 1));
        }
    }
    forces[i] = (float4)(force, 0);
}

kernel void find_words(global int *counts, global const uchar *text, constant uchar *word, int n,
                       int length)
{
    local int found;
    int i = get_global_id(0), k = 0;
    if (get_local_id(0) == 0)
        found = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    while (k < length && i + k < n && text[i + k] == word[k])
        k++;
    if (k == length)
        atomic_inc(&found);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        counts[get_group_id(0)] = found;
}

// Kernels that were written after the driver had been tuned on the others.

kernel void lattice_boltzmann(global float *next, global const float *cells,
                              global const uchar *walls, int n, float omega)
{
    int x = get_global_id(0), y = get_global_id(1);
    float f[9], density = 0, ux = 0, uy = 0;
    for (int k = 0; k < 9; k++) {
        int dx = k % 3 - 1, dy = k / 3 - 1;
        f[k] = cells[(k * n + (y - dy + n) % n) * n + (x - dx + n) % n];
        density += f[k];
        ux += dx * f[k];
        uy += dy * f[k];
    }
    ux /= density;
    uy /= density;
    for (int k = 0; k < 9; k++) {
        int dx = k % 3 - 1, dy = k / 3 - 1;
        float weight = dx && dy ? 1.0f / 36 : dx || dy ? 1.0f / 9 : 4.0f / 9;
        float along = 3 * (dx * ux + dy * uy);
        float calm = weight * density * (1 + along + along * along / 2 - 1.5f * (ux * ux + uy * uy));
        if (walls[y * n + x])
            next[(k * n + y) * n + x] = f[8 - k];
        else
            next[(k * n + y) * n + x] = f[k] + omega * (calm - f[k]);
    }
}

kernel void layer_norm(global float4 *out, global const float4 *in, global const float4 *gain, int n)
{
    local float2 moments[64];
    int id = get_local_id(0), row = get_group_id(0) * (n / 4);
    float2 own = 0;
    for (int i = id; i < n / 4; i += 64) {
        float4 v = in[row + i];
        own += (float2)(dot(v, (float4)1), dot(v, v));
    }
    moments[id] = own;
    for (int step = 32; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < step)
            moments[id] += moments[id + step];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float mean = moments[0].x / n, scale = rsqrt(moments[0].y / n - mean * mean + 1e-5f);
    for (int i = id; i < n / 4; i += 64)
        out[row + i] = (in[row + i] - mean) * scale * gain[i];
}

kernel void block_dct(global float *out, global const float *in, constant float *basis, int n)
{
    local float block[8][8], halfway[8][8];
    int x = get_local_id(0), y = get_local_id(1), at = get_global_id(1) * n + get_global_id(0);
    block[y][x] = in[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int k = 0; k < 8; k++)
        sum += basis[y * 8 + k] * block[k][x];
    halfway[y][x] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0;
    for (int k = 0; k < 8; k++)
        sum += halfway[y][k] * basis[x * 8 + k];
    out[at] = sum;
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

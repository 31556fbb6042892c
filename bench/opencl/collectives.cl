// Kernels in which a group's work-items cooperate through local memory.

#define GROUP 256

kernel void tree_reduction(global float *sums, global const float *in, int n)
{
    local float partial[GROUP];
    uint id = get_local_id(0), i = get_global_id(0);
    partial[id] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint step = get_local_size(0) / 2; step > 0; step >>= 1) {
        if (id < step)
            partial[id] += partial[id + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (id == 0)
        sums[get_group_id(0)] = partial[0];
}

kernel void scan(global int *out, global const int *in)
{
    local int sums[GROUP];
    int id = get_local_id(0);
    sums[id] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 1; step < GROUP; step *= 2) {
        int before = id >= step ? sums[id - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[id] += before;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = sums[id];
}

kernel void histogram(global uint *counts, global const uchar *in, int n)
{
    local uint own[GROUP];
    int id = get_local_id(0);
    own[id] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        atomic_inc(&own[in[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[id], own[id]);
}

kernel void bitonic_sort(global uint *out, global const uint *in)
{
    local uint keys[GROUP];
    uint id = get_local_id(0);
    keys[id] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint size = 2; size <= GROUP; size <<= 1) {
        for (uint step = size >> 1; step > 0; step >>= 1) {
            uint other = id ^ step;
            if (other > id) {
                uint a = keys[id], b = keys[other];
                if ((a > b) == ((id & size) == 0)) {
                    keys[id] = b;
                    keys[other] = a;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    out[get_global_id(0)] = keys[id];
}

kernel void softmax(global float *out, global const float *in, int n)
{
    local float shared[GROUP];
    int id = get_local_id(0);
    in += get_group_id(0) * n;
    out += get_group_id(0) * n;
    float most = -INFINITY;
    for (int i = id; i < n; i += GROUP)
        most = fmax(most, in[i]);
    shared[id] = most;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = GROUP / 2; step > 0; step >>= 1) {
        if (id < step)
            shared[id] = fmax(shared[id], shared[id + step]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    most = shared[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int i = id; i < n; i += GROUP)
        sum += out[i] = exp(in[i] - most);
    shared[id] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = GROUP / 2; step > 0; step >>= 1) {
        if (id < step)
            shared[id] += shared[id + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = id; i < n; i += GROUP)
        out[i] /= shared[0];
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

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

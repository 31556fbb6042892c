// Kernels that read and write each element once.

kernel void saxpy(global float *y, global const float *x, float a, int n)
{
    int i = get_global_id(0);
    if (i < n)
        y[i] = a * x[i] + y[i];
}

kernel void triad4(global float4 *out, global const float4 *b, global const float4 *c, float s)
{
    size_t i = get_global_id(0);
    out[i] = b[i] + s * c[i];
}

kernel void transpose(global float *out, global const float *in, int n)
{
    local float tile[16][17];
    int tx = get_local_id(0), ty = get_local_id(1);
    int x = get_group_id(0) * 16, y = get_group_id(1) * 16;
    tile[ty][tx] = in[(y + ty) * n + x + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(x + ty) * n + y + tx] = tile[tx][ty];
}

kernel void particles(global float4 *moved, global const float4 *place, global const float4 *speed,
                      float dt)
{
    int i = get_global_id(0);
    float4 p = place[i];
    float3 v = speed[i].xyz;
    v.y -= 9.8f * dt;
    p.xyz += v * dt;
    p.w = length(v);
    moved[i] = p;
}

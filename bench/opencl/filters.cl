// Stencils and image filters.

kernel void jacobi(global float *out, global const float *in, int n)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x > 0 && x < n - 1 && y > 0 && y < n - 1) {
        int i = y * n + x;
        out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    }
}

kernel void heat3d(global float *out, global const float *in, int n)
{
    uint x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    uint i = (z * n + y) * n + x;
    if (x == 0 || y == 0 || z == 0 || x == n - 1 || y == n - 1 || z == n - 1) {
        out[i] = in[i];
        return;
    }
    float around = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n];
    out[i] = 0.4f * in[i] + 0.1f * around;
}

kernel void blur(global float *out, global const float *in, constant float *weights, int n,
                 int radius)
{
    int x = get_global_id(0), y = get_global_id(1), tap = 0;
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += weights[tap++] * in[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
    out[y * n + x] = sum;
}

kernel void sobel(global uchar *out, global const uchar *in, int n)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1)
        return;
    global const uchar *p = in + y * n + x;
    int across = p[-n + 1] + 2 * p[1] + p[n + 1] - p[-n - 1] - 2 * p[-1] - p[n - 1];
    int down = p[n - 1] + 2 * p[n] + p[n + 1] - p[-n - 1] - 2 * p[-n] - p[-n + 1];
    out[y * n + x] = convert_uchar_sat(hypot((float)across, (float)down));
}

kernel void sepia(global uchar4 *out, global const uchar4 *in)
{
    int i = get_global_id(0);
    float4 pixel = convert_float4(in[i]);
    float4 toned = (float4)(dot(pixel.xyz, (float3)(0.393f, 0.769f, 0.189f)),
                            dot(pixel.xyz, (float3)(0.349f, 0.686f, 0.168f)),
                            dot(pixel.xyz, (float3)(0.272f, 0.534f, 0.131f)), pixel.w);
    out[i] = convert_uchar4_sat_rte(toned);
}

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

// Kernels that are bound by arithmetic.

kernel void nbody(global float4 *pull, global const float4 *bodies, int n)
{
    local float4 tile[256];
    int id = get_local_id(0);
    float4 own = bodies[get_global_id(0)];
    float3 sum = 0;
    for (int first = 0; first < n; first += 256) {
        tile[id] = bodies[first + id];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 256; j++) {
            float3 d = tile[j].xyz - own.xyz;
            float near = rsqrt(d.x * d.x + d.y * d.y + d.z * d.z + 0.01f);
            sum += d * (tile[j].w * near * near * near);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    pull[get_global_id(0)] = (float4)(sum, 0);
}

float normal_cdf(float d)
{
    float k = 1 / (1 + 0.2316419f * fabs(d));
    float series =
        k * (0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.821256f + k * 1.3302744f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}

kernel void black_scholes(global float *call, global const float *price, global const float *strike,
                          global const float *years, float rate, float volatility)
{
    int i = get_global_id(0);
    float s = price[i], x = strike[i], t = years[i], spread = volatility * sqrt(t);
    float d = (log(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;
    call[i] = s * normal_cdf(d) - x * exp(-rate * t) * normal_cdf(d - spread);
}

kernel void dft(global float2 *out, global const float2 *in, int n)
{
    int k = get_global_id(0);
    float2 sum = 0;
    for (int j = 0; j < n; j++) {
        float angle = -2 * M_PI_F * (j * k % n) / n, c = cos(angle), s = sin(angle);
        sum += (float2)(in[j].x * c - in[j].y * s, in[j].x * s + in[j].y * c);
    }
    out[k] = sum;
}

kernel void kmeans(global int *labels, global const float *points, global const float *centres,
                   int n, int features, int clusters)
{
    int i = get_global_id(0), best = 0;
    float nearest = INFINITY;
    for (int c = 0; c < clusters; c++) {
        float distance = 0;
        for (int f = 0; f < features; f++) {
            float d = points[f * n + i] - centres[c * features + f];
            distance += d * d;
        }
        if (distance < nearest) {
            nearest = distance;
            best = c;
        }
    }
    labels[i] = best;
}

// The first word of the digest of each work-item's number, as four bytes.
kernel void sha1(global uint *out)
{
    uint w[80] = {get_global_id(0), 0x80000000};
    w[15] = 32;
    for (int t = 16; t < 80; t++)
        w[t] = rotate(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1u);
    uint a = 0x67452301, b = 0xEFCDAB89, c = 0x98BADCFE, d = 0x10325476, e = 0xC3D2E1F0;
    for (int t = 0; t < 80; t++) {
        uint f = t < 20   ? bitselect(d, c, b) + 0x5A827999
                 : t < 40 ? (b ^ c ^ d) + 0x6ED9EBA1
                 : t < 60 ? ((b & c) | (d & (b | c))) + 0x8F1BBCDC
                          : (b ^ c ^ d) + 0xCA62C1D6;
        uint next = rotate(a, 5u) + f + e + w[t];
        e = d;
        d = c;
        c = rotate(b, 30u);
        b = a;
        a = next;
    }
    out[get_global_id(0)] = a + 0x67452301;
}

// Kernels that were written after the driver had been tuned on the others.

typedef struct {
    float x, y, z, radius, shine;
} Sphere;

// How far along the ray, or -1.
float meet(constant Sphere *sphere, float3 from, float3 way)
{
    float3 to_centre = (float3)(sphere->x, sphere->y, sphere->z) - from;
    float along = dot(to_centre, way);
    float inside = sphere->radius * sphere->radius - dot(to_centre, to_centre) + along * along;
    return inside < 0 ? -1 : along - sqrt(inside);
}

kernel void trace_spheres(global float *image, constant Sphere *spheres, int count, int n)
{
    int x = get_global_id(0), y = get_global_id(1), hit = -1;
    float3 way = normalize((float3)(x - n / 2, y - n / 2, n));
    float nearest = MAXFLOAT, light = 0;
    for (int s = 0; s < count; s++) {
        float distance = meet(spheres + s, 0, way);
        if (distance > 0 && distance < nearest) {
            nearest = distance;
            hit = s;
        }
    }
    if (hit >= 0) {
        Sphere sphere = spheres[hit];
        float3 normal = (way * nearest - (float3)(sphere.x, sphere.y, sphere.z)) / sphere.radius;
        light = pow(fmax(dot(normal, (float3)(0, -0.6f, -0.8f)), 0), sphere.shine);
    }
    image[y * n + x] = light;
}

// Shares each particle among its four nearest cells, in 256ths.
kernel void deposit_charge(global int *cells, global const float2 *places, int side)
{
    float2 place = places[get_global_id(0)];
    int2 cell = convert_int2(floor(place)), part = convert_int2((place - floor(place)) * 16);
    global int *corner = cells + cell.y * side + cell.x;
    atomic_add(corner, (16 - part.x) * (16 - part.y));
    atomic_add(corner + 1, part.x * (16 - part.y));
    atomic_add(corner + side, (16 - part.x) * part.y);
    atomic_add(corner + side + 1, part.x * part.y);
}

// Stockham's transform of 256 points, by a group of 128.
kernel void local_fft(global float2 *out, global const float2 *in)
{
    local float2 points[2][256];
    int id = get_local_id(0), first = get_group_id(0) * 256, now = 0;
    points[0][id] = in[first + id];
    points[0][id + 128] = in[first + id + 128];
    for (int span = 1; span < 256; span *= 2, now ^= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int k = id & (span - 1);
        float c, s = sincos(-M_PI_F * k / span, &c);
        float2 a = points[now][id], b = points[now][id + 128];
        b = (float2)(b.x * c - b.y * s, b.x * s + b.y * c);
        points[now ^ 1][2 * id - k] = a + b;
        points[now ^ 1][2 * id - k + span] = a - b;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[first + id] = points[now][id];
    out[first + id + 128] = points[now][id + 128];
}

// Of each word of 16 letters from one query.
kernel void edit_distance(global int *distances, global const char *words, constant char *query,
                          int length)
{
    global const char *word = words + 16 * get_global_id(0);
    short row[17];
    for (int j = 0; j <= 16; j++)
        row[j] = j;
    for (int i = 0; i < length; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= 16; j++) {
            int best = min(diagonal + (word[j - 1] != query[i]), min(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    distances[get_global_id(0)] = row[16];
}

// Each run of 32 weights has a scale. The range may be smaller than the data.
kernel void dequantise(global float *out, global const char *weights, global const half *scales,
                       uint n)
{
    for (uint i = get_global_id(0); i < n / 4; i += get_global_size(0))
        vstore4(convert_float4(vload4(i, weights)) * vload_half(i / 8, scales), i, out);
}

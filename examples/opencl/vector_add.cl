// Adds two arrays, four elements at a time.

#include "systolix_views.h"

kernel void add(global const float *a, global const float *b, global float *sum, int count)
{
    int i = 4 * get_global_id(0);
    if (i + 4 <= count)
        GLOBAL_VIEW(float4, sum[i]) = GLOBAL_VIEW(const float4, a[i]) + GLOBAL_VIEW(const float4, b[i]);
    else
        for (; i < count; i++)
            sum[i] = a[i] + b[i];
}

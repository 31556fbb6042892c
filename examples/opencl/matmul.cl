// c = a * b for row-major n x n matrices, in four steps from the plainest to the fastest. n is a
// multiple of BLOCK, and each work-group is SIDE x SIDE.

#include "systolix_views.h"

#define SIDE 16
#define OWN 8              // a work-item's square of c, in the last two steps
#define BLOCK (SIDE * OWN) // and its group's
#define DEPTH 8            // of the panels of a and b that a group holds at a time

#define MATMUL(name)                                                                               \
    kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1))) void name(                         \
        global const float *a, global const float *b, global float *c, int n)

// One element for each work-item, which reads a whole row and column from global memory.
MATMUL(naive)
{
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// The group loads tiles into local memory, where each element is read SIDE times.
MATMUL(tiled)
{
    local float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
    int x = get_local_id(0), y = get_local_id(1);
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int first = 0; first < n; first += SIDE) {
        a_tile[y][x] = a[row * n + first + x];
        b_tile[y][x] = b[(first + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < SIDE; k++)
            sum += a_tile[y][k] * b_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}

void add_outer_product(float sums[OWN][OWN], const float *a_part, const float *b_part)
{
#pragma unroll
    for (int i = 0; i < OWN; i++)
#pragma unroll
        for (int j = 0; j < OWN; j++)
            sums[i][j] += a_part[i] * b_part[j];
}

// Each work-item keeps a square of sums in registers: 2 * OWN loads feed OWN * OWN products.
MATMUL(registers)
{
    local float a_panel[BLOCK][DEPTH], b_panel[DEPTH][BLOCK];
    int x = get_local_id(0), y = get_local_id(1), item = y * SIDE + x;
    int left = get_group_id(0) * BLOCK, top = get_group_id(1) * BLOCK;
    float sums[OWN][OWN] = {{0}}, a_part[OWN], b_part[OWN];
    for (int first = 0; first < n; first += DEPTH) {
        for (int step = 0; step < BLOCK * DEPTH; step += SIDE * SIDE) {
            int i = step + item;
            a_panel[i / DEPTH][i % DEPTH] = a[(top + i / DEPTH) * n + first + i % DEPTH];
            b_panel[i / BLOCK][i % BLOCK] = b[(first + i / BLOCK) * n + left + i % BLOCK];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < DEPTH; k++) {
            for (int i = 0; i < OWN; i++) {
                a_part[i] = a_panel[y + i * SIDE][k];
                b_part[i] = b_panel[k][x + i * SIDE];
            }
            add_outer_product(sums, a_part, b_part);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < OWN; i++)
        for (int j = 0; j < OWN; j++)
            c[(top + y + i * SIDE) * n + left + x + j * SIDE] = sums[i][j];
}

// The same with 128-bit loads and stores. A work-item's rows and columns come in runs of four, and
// a's panel is transposed so that such a run is a vector there too. The next panels are fetched
// while these are in use.
MATMUL(vectors)
{
    local float a_panel[DEPTH][BLOCK] VIEWABLE(float4), b_panel[DEPTH][BLOCK] VIEWABLE(float4);
    int x = get_local_id(0), y = get_local_id(1), item = y * SIDE + x;
    int left = get_group_id(0) * BLOCK, top = get_group_id(1) * BLOCK;
    int a_row = 4 * item / DEPTH, a_k = 4 * item % DEPTH;
    int b_k = 4 * item / BLOCK, b_column = 4 * item % BLOCK;
    a += (top + a_row) * n + a_k;
    b += b_k * n + left + b_column;

    float sums[OWN][OWN] VIEWABLE(float4) = {{0}};
    float a_part[OWN] VIEWABLE(float4), b_part[OWN] VIEWABLE(float4);
    float4 a_next = GLOBAL_VIEW(const float4, a[0]), b_next = GLOBAL_VIEW(const float4, b[0]);
    for (int next = DEPTH; next <= n; next += DEPTH) {
        a_panel[a_k + 0][a_row] = a_next.x;
        a_panel[a_k + 1][a_row] = a_next.y;
        a_panel[a_k + 2][a_row] = a_next.z;
        a_panel[a_k + 3][a_row] = a_next.w;
        LOCAL_VIEW(float4, b_panel[b_k][b_column]) = b_next;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (next < n) {
            a_next = GLOBAL_VIEW(const float4, a[next]);
            b_next = GLOBAL_VIEW(const float4, b[next * n]);
        }
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            for (int i = 0; i < OWN; i += 4) {
                PRIVATE_VIEW(float4, a_part[i]) = LOCAL_VIEW(float4, a_panel[k][4 * y + i * SIDE]);
                PRIVATE_VIEW(float4, b_part[i]) = LOCAL_VIEW(float4, b_panel[k][4 * x + i * SIDE]);
            }
            add_outer_product(sums, a_part, b_part);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        int row = top + 4 * y + i / 4 * 4 * SIDE + i % 4;
        for (int j = 0; j < OWN; j += 4)
            GLOBAL_VIEW(float4, c[row * n + left + 4 * x + j * SIDE]) = PRIVATE_VIEW(float4, sums[i][j]);
    }
}

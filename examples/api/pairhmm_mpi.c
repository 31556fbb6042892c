// pairhmm.c over the ranks of an MPI job, each with a device of its own.
//
//     mpiexec -n 8 build/bin/example_pairhmm_mpi examples/pairhmm.ure PAIRS [cpu|cuda|opencl]
//
// Only rank 0 touches the files. It deals out runs of lines of about equal work, and prints the
// likelihoods in the file's order. The ranks of a machine take its GPUs in turn. On its CPU each
// uses the cores that the launcher has bound it to.

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pairs.h"

enum { ROOT = 0 };

// Where each rank's part of an array starts, and its length. Only the root's are used.
typedef struct {
    int *starts, *counts;
} Shares;

static Shares new_shares(int ranks)
{
    int *numbers = zeroed(2 * (size_t)ranks, sizeof *numbers);
    return (Shares){numbers, numbers + ranks};
}

static int length_of(const char *text)
{
    size_t length = strlen(text);
    require(length < INT_MAX, "pairhmm", "a file must be under 2 GiB; split it");
    return (int)length;
}

static double cells_of(const Pair *pair)
{
    return (double)strlen(pair->fields[HAPLOTYPE]) * (double)strlen(pair->fields[READ]);
}

// Parses a copy, whose pairs lie where their lines do in the text.
static Shares divide(const char *text, int ranks)
{
    int length = length_of(text);
    char *copy = memcpy(zeroed((size_t)length, 1), text, (size_t)length);
    int64_t count, next = 0;
    Pair *pairs = parse_pairs(copy, &count);
    double total = 0, dealt = 0;
    for (int64_t p = 0; p < count; p++)
        total += cells_of(&pairs[p]);

    Shares shares = new_shares(ranks);
    for (int rank = 0, start = 0; rank < ranks; start += shares.counts[rank++]) {
        while (next < count && dealt + cells_of(&pairs[next]) / 2 < total * (rank + 1) / ranks)
            dealt += cells_of(&pairs[next++]);
        int end = next < count ? (int)(pairs[next].fields[HAPLOTYPE] - copy) : length;
        shares.starts[rank] = start;
        shares.counts[rank] = end - start;
    }
    free(pairs);
    free(copy);
    return shares;
}

static char *broadcast_file(const char *path, int rank)
{
    char *text = rank == ROOT ? read_file(path) : NULL;
    int length = text ? length_of(text) : 0;
    MPI_Bcast(&length, 1, MPI_INT, ROOT, MPI_COMM_WORLD);
    text = text ? text : zeroed((size_t)length, 1);
    MPI_Bcast(text, length, MPI_CHAR, ROOT, MPI_COMM_WORLD);
    return text;
}

static char *scatter_file(const char *path, int rank, int ranks)
{
    char *whole = rank == ROOT ? read_file(path) : NULL;
    Shares shares = whole ? divide(whole, ranks) : (Shares){0};
    int length;
    MPI_Scatter(shares.counts, 1, MPI_INT, &length, 1, MPI_INT, ROOT, MPI_COMM_WORLD);
    char *part = zeroed((size_t)length, 1);
    MPI_Scatterv(whole, shares.counts, shares.starts, MPI_CHAR, part, length, MPI_CHAR, ROOT,
                 MPI_COMM_WORLD);
    free(shares.starts);
    free(whole);
    return part;
}

static void gather_and_print(const Pair *pairs, int count, int rank, int ranks)
{
    Shares shares = new_shares(ranks);
    MPI_Gather(&count, 1, MPI_INT, shares.counts, 1, MPI_INT, ROOT, MPI_COMM_WORLD);
    int total = 0;
    for (int r = 0; rank == ROOT && r < ranks; total += shares.counts[r++])
        shares.starts[r] = total;
    double *own = zeroed((size_t)count, sizeof *own), *all = zeroed((size_t)total, sizeof *all);
    for (int p = 0; p < count; p++)
        own[p] = pairs[p].likelihood;
    MPI_Gatherv(own, count, MPI_DOUBLE, all, shares.counts, shares.starts, MPI_DOUBLE, ROOT,
                MPI_COMM_WORLD);
    for (int p = 0; p < total; p++)
        printf("%.6f\n", all[p]);
    free(all);
    free(own);
    free(shares.starts);
}

// With no `kind`, a GPU if this machine has one.
static void choose_device(const char *kind, char *name, size_t capacity)
{
    MPI_Comm machine;
    int place, count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &place);
    MPI_Comm_free(&machine);
    SxError error;
    const char *wanted = kind ? kind : "cuda";
    require(sx_device_count(wanted, &count, &error) == SX_OK, "systolix", error.message);
    snprintf(name, capacity, "%s:%d", count || kind ? wanted : "cpu", count ? place % count : 0);
}

int main(int argc, char **argv)
{
    int rank, ranks, threading;
    // Systolix starts threads, which never call MPI.
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(argc == 3 || argc == 4, "usage", "example_pairhmm_mpi SPEC PAIRS [KIND]");

    char device[64], *spec = broadcast_file(argv[1], rank);
    char *text = scatter_file(argv[2], rank, ranks);
    choose_device(argv[3], device, sizeof device);
    int64_t count;
    Pair *pairs = parse_pairs(text, &count);
    fprintf(stderr, "rank %d: %d pairs on %s\n", rank, (int)count, device);
    score_pairs(device, spec, pairs, count);
    gather_and_print(pairs, (int)count, rank, ranks);

    free(pairs);
    free(text);
    free(spec);
    MPI_Finalize();
    return 0;
}

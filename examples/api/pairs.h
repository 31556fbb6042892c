// What the two PairHMM programs share. Any failure prints a message and exits.

#pragma once

#include <systolix.h>

enum { HAPLOTYPE, READ, QUALITY, INSERTION, DELETION, GAP, FIELDS };

typedef struct {
    char *fields[FIELDS];
    double likelihood; // its log10
} Pair;

void require(int holds, const char *subject, const char *complaint);
void *zeroed(size_t count, size_t bytes);
char *read_file(const char *path);

// Each line has a haplotype, a read, and the read's base, insertion, deletion and gap qualities in
// Phred+33. Anything after those, and lines that start with #, are passed over. The pairs point
// into `text`.
Pair *parse_pairs(char *text, int64_t *count);

// Runs all pairs in f32, and again in f64 those that come close to underflowing.
void score_pairs(const char *device_name, const char *spec, Pair *pairs, int64_t count);

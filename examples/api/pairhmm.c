// Prints the log10 likelihood of each read given its haplotype, as a variant caller needs them.
//
//     build/bin/example_pairhmm examples/pairhmm.ure PAIRS [DEVICE]
//
// pairs.h gives the format of PAIRS.

#include <stdio.h>
#include <stdlib.h>

#include "pairs.h"

int main(int argc, char **argv)
{
    require(argc == 3 || argc == 4, "usage", "example_pairhmm SPEC PAIRS [DEVICE]");
    char *spec = read_file(argv[1]), *text = read_file(argv[2]);
    int64_t count;
    Pair *pairs = parse_pairs(text, &count);
    score_pairs(argv[3], spec, pairs, count);
    for (const Pair *pair = pairs; pair < pairs + count; pair++)
        printf("%.6f\n", pair->likelihood);
    free(pairs);
    free(text);
    free(spec);
    return 0;
}

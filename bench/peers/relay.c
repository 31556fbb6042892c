// Makes calls that Python has prepared, so that a routine with many arguments costs Python no more
// than one with few. On x86-64 and AArch64, words and floats are passed apart from one another, and
// a function ignores those that it has no parameter for.

#include <stdint.h>

typedef intptr_t W;

typedef struct {
    void (*function)(W, W, W, W, W, W, W, W, W, W, W, W, W, W, float, float);
    W words[14];
    float reals[2];
} Call;

typedef struct {
    const Call *calls;
    int count, repeats;
} Relay;

void relay_run(const Relay *relay)
{
    for (int n = 0; n < relay->repeats; n++) {
        for (const Call *call = relay->calls; call < relay->calls + relay->count; call++) {
            const W *w = call->words;
            call->function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                           w[12], w[13], call->reals[0], call->reals[1]);
        }
    }
}

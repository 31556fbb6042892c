// Suggestions by edit distance, with a swap of neighbours as one edit.

#include "lang/spelling.h"

#include <string.h>

enum { MAX_EDITS = 2 };

static bool is_same_letter(char a, char b)
{
    return a == b || ((a ^ b) == ' ' && (a | ' ') >= 'a' && (a | ' ') <= 'z');
}

// Whether that many edits turn one text into the other, case aside.
static bool is_within(const char *a, const char *b, int edits)
{
    for (; *a && is_same_letter(*a, *b); a++)
        b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= (size_t)edits;
    if (edits-- == 0)
        return false;
    bool is_swap = is_same_letter(a[0], b[1]) && is_same_letter(a[1], b[0]);
    return is_within(a + 1, b, edits) || is_within(a, b + 1, edits) ||
           is_within(a + 1, b + 1, edits) || (is_swap && is_within(a + 2, b + 2, edits));
}

void spelling_offer(Spelling *spelling, const char *candidate)
{
    // Any two short names are a few edits apart, so a short name is allowed fewer.
    int allowed = (int)strlen(spelling->wanted) / 3;
    for (int edits = 0; edits <= allowed && edits <= MAX_EDITS; edits++) {
        if (spelling->best && edits >= spelling->distance)
            return;
        if (is_within(spelling->wanted, candidate, edits)) {
            spelling->best = candidate;
            spelling->distance = edits;
        }
    }
}

const char *spelling_advice(Job *job, const Spelling *spelling, const char *otherwise)
{
    return spelling->best ? job_format(job, "did you mean '%s'?", spelling->best) : otherwise;
}

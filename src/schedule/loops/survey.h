// What the automatic loop schedule knows of a kernel. It holds nothing of isl's and never changes.

#pragma once

#include "schedule/loops/draft.h"

// Nests that are scheduled alike, because they feed each other, or because parting them would mean
// storing more than an output's worth of values.
typedef struct {
    Steps steps;
    Names nests;
    const Step *main; // the most deeply nested
    Map carriers;     // the axes that carry one of its dependences
    Map pinned;       // the names of loops that cannot move outward
    bool is_ragged;
} Cluster;

struct Survey {
    const Kernel *kernel;
    LIST(Cluster) clusters;
    Map loop_names;
};

static inline bool names_have(const Map *names, const char *name)
{
    return map_get_bytes(names, name, strlen(name));
}

static inline void names_add(Job *job, Map *names, const char *name)
{
    map_put_bytes(job, names, name, strlen(name), name);
}

// The directives that one cluster's nests need beyond the user's, each naming its nest.
void choose_directives(Job *job, const Survey *survey, const Cluster *cluster,
                       const Setting *setting, Directives *chosen);

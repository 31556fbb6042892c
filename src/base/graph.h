// The strongly connected components of a directed graph.

#pragma once

#include "base/list.h"

typedef struct {
    int from, to;
} GraphEdge;

typedef LIST(GraphEdge) GraphEdges;

// Numbers each vertex's component from 0, so that no edge leads to a lower number. Where the edges
// allow it, the components keep the order of their vertices.
int *graph_components(Job *job, int vertex_count, const GraphEdges *edges);

// Tarjan's algorithm. It follows the edges backward, so that a component's sources finish first.

#include "base/graph.h"

typedef struct {
    LIST(int) sources;
    int next_source;
    int visit, lowest; // from 1
} Vertex;

typedef struct {
    Job *job;
    Vertex *vertices;
    int *components; // -1 until it is known
    LIST(int) path, waiting;
    int visit_count, component_count;
} Search;

static void enter(Search *s, int v)
{
    s->vertices[v].visit = s->vertices[v].lowest = ++s->visit_count;
    list_push(s->job, &s->path, v);
    list_push(s->job, &s->waiting, v);
}

static void leave(Search *s, int v)
{
    s->path.count--;
    if (s->vertices[v].lowest < s->vertices[v].visit)
        return;
    while (s->components[v] < 0)
        s->components[s->waiting.items[--s->waiting.count]] = s->component_count;
    s->component_count++;
}

static void search_from(Search *s, int root)
{
    enter(s, root);
    while (s->path.count) {
        Vertex *vertex = &s->vertices[list_last(&s->path)];
        if (vertex->next_source == vertex->sources.count) {
            leave(s, list_last(&s->path));
            continue;
        }
        int source = vertex->sources.items[vertex->next_source];
        if (!s->vertices[source].visit) {
            enter(s, source);
            continue;
        }
        if (s->components[source] < 0 && s->vertices[source].lowest < vertex->lowest)
            vertex->lowest = s->vertices[source].lowest;
        vertex->next_source++;
    }
}

int *graph_components(Job *job, int vertex_count, const GraphEdges *edges)
{
    Search s = {.job = job,
                .vertices = job_array(job, Vertex, (size_t)vertex_count),
                .components = job_array(job, int, (size_t)vertex_count)};
    list_each (edge, edges)
        list_push(job, &s.vertices[edge->to].sources, edge->from);
    for (int v = 0; v < vertex_count; v++)
        s.components[v] = -1;
    for (int v = 0; v < vertex_count; v++)
        if (!s.vertices[v].visit)
            search_from(&s, v);
    return s.components;
}

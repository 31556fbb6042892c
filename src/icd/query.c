// Queries and lists of properties.

#include "icd/query.h"

cl_int query_reply(Query query, const void *data, size_t bytes)
{
    if (query.value && query.capacity < bytes)
        return CL_INVALID_VALUE;
    if (query.value && bytes)
        memcpy(query.value, data, bytes);
    if (query.bytes)
        *query.bytes = bytes;
    return CL_SUCCESS;
}

cl_int query_answer(Query query, const Answer *answers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (answers[i].name == query.name)
            return query_reply(query, answers[i].data, answers[i].bytes);
    return CL_INVALID_VALUE;
}

bool properties_read(const cl_properties *list, Property *known, size_t known_count,
                     Properties *copy)
{
    copy->count = 0;
    if (!list)
        return true;
    size_t at = 0;
    while (list[at]) {
        Property *property = known;
        while (property < known + known_count && property->name != list[at])
            property++;
        if (property == known + known_count || property->given)
            return false;
        property->given = &list[++at];
        property->value = list[at];
        while (property->is_list && list[at] && at < MAX_PROPERTY_WORDS)
            at++;
        if (++at >= MAX_PROPERTY_WORDS)
            return false;
    }
    copy->count = at + 1;
    memcpy(copy->words, list, copy->count * sizeof *list);
    return true;
}

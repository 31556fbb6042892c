// Ties json-c's objects and failures to a job.

#include "cli/json.h"

#include <stdio.h>

static void release(void *root)
{
    json_object_put(root);
}

static json_object *check(Job *job, json_object *value, bool is_placed)
{
    if (!is_placed) {
        json_object_put(value);
        job_out_of_memory(job);
    }
    return value;
}

json_object *json_hold(Job *job, json_object *root)
{
    job_defer(job, release, check(job, root, root != NULL));
    return root;
}

json_object *json_set(Job *job, json_object *object, const char *key, json_object *value)
{
    return check(job, value, value && json_object_object_add(object, key, value) == 0);
}

json_object *json_append(Job *job, json_object *array, json_object *value)
{
    return check(job, value, value && json_object_array_add(array, value) == 0);
}

void json_print(Job *job, json_object *root)
{
    const char *text = json_object_to_json_string(root);
    if (!text)
        job_out_of_memory(job);
    puts(text);
}

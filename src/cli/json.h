// JSON output, through json-c.

#pragma once

#include <json-c/json_object.h>

#include "base/job.h"

// The job owns `root`, and everything that is added to it.
json_object *json_hold(Job *job, json_object *root);

// Both return `value`. A NULL one, from a constructor, means that memory ran out.
json_object *json_set(Job *job, json_object *object, const char *key, json_object *value);
json_object *json_append(Job *job, json_object *array, json_object *value);

// On one line of standard output.
void json_print(Job *job, json_object *root);

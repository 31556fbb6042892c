// The host's processor.

#pragma once

#include "base/job.h"

// Both are empty if the system does not say. A field is a line of /proc/cpuinfo, such as "cpu MHz".
const char *processor_field(Job *job, const char *name);
const char *processor_model(Job *job);
// A text that differs between processors for which code is compiled differently.
const char *processor_identity(Job *job);

// The host's processor.

#pragma once

#include "base/job.h"

// Empty if the system does not say.
const char *processor_model(Job *job);
// A text that differs between processors for which code is compiled differently.
const char *processor_identity(Job *job);

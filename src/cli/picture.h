// Draws a plan: for each part its array of elements with their links, and each tensor's stream.

#pragma once

#include "schedule/plan.h"

void picture_write(Job *job, const Plan *plan, const char *path);

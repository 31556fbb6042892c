// Reads /proc/cpuinfo.

#include "base/processor.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { CPUINFO_BYTES = 16 << 10 };

// The first processor's part of /proc/cpuinfo, each line after a newline.
static char *read_cpuinfo(Job *job)
{
    char *text = job_alloc(job, CPUINFO_BYTES, 1), *end = stpcpy(text, "\n");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return text;
    while (fgets(end, (int)(text + CPUINFO_BYTES - end), file) && end[0] > '\n')
        end += strlen(end);
    fclose(file);
    return text;
}

// A line reads "NAME<tabs>: VALUE". Empty if there is none.
static const char *cpuinfo_field(Job *job, const char *cpuinfo, const char *name)
{
    const char *line = strstr(cpuinfo, job_format(job, "\n%s\t", name));
    if (!line)
        return "";
    const char *value = line + 1 + strlen(name);
    value += strspn(value, "\t: ");
    return job_format(job, "%.*s", (int)strcspn(value, "\n"), value);
}

const char *processor_field(Job *job, const char *name)
{
    return cpuinfo_field(job, read_cpuinfo(job), name);
}

const char *processor_model(Job *job)
{
    return processor_field(job, "model name");
}

const char *processor_identity(Job *job)
{
    static const char *const fields[] = {"vendor_id",       "cpu family", "model",   "flags",
                                         "CPU implementer", "CPU part",   "Features"};
    const char *cpuinfo = read_cpuinfo(job);
    Text processor = text_new(job);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        text_printf(&processor, "%s;", cpuinfo_field(job, cpuinfo, fields[i]));
    return processor.chars;
}

// Turns a job's outcome into a status and a message for the host program.

#include "api/boundary.h"

#include <assert.h>
#include <locale.h>

#define SAME(a, b) static_assert((int)(a) == (int)(b), "the public header must agree")
SAME(SX_OK, STATUS_OK);
SAME(SX_BAD_SPEC, STATUS_BAD_SPEC);
SAME(SX_BAD_ARGUMENT, STATUS_BAD_ARGUMENT);
SAME(SX_NO_MEMORY, STATUS_NO_MEMORY);
SAME(SX_DEVICE_FAILED, STATUS_DEVICE);
SAME(SX_INTERNAL, STATUS_INTERNAL);
SAME(SX_MATH_DEFAULT, MATH_DEFAULT);
SAME(SX_MATH_STRICT, MATH_STRICT);
SAME(SX_MATH_FAST, MATH_FAST);
SAME(SX_MAX_RANK, MAX_RANK);

Status boundary_job_run(Job *job, void (*work)(Job *job, void *data), void *data)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t host_locale = plain ? uselocale(plain) : (locale_t)0;
    Status status = job_run(job, work, data);
    if (host_locale)
        freelocale(uselocale(host_locale));
    return status;
}

SxStatus boundary_report(Status status, const char *messages, SxError *error)
{
    if (error && !messages[0]) {
        error->message[0] = '\0';
    } else if (error) {
        size_t length = strnlen(messages, sizeof error->message - 1);
        while (length > 0 && (messages[length] & 0xC0) == 0x80) // never half a character
            length--;
        memcpy(error->message, messages, length);
        error->message[length] = '\0';
    }
    return (SxStatus)status;
}

SxStatus boundary_run(void (*work)(Job *job, void *data), void *data, bool keeps_job,
                      SxError *error)
{
    Job *job = job_new();
    if (!job)
        return boundary_report(STATUS_NO_MEMORY, JOB_NO_MEMORY_MESSAGE, error);
    Status status = boundary_job_run(job, work, data);
    SxStatus result = boundary_report(status, job_messages(job), error);
    if (!keeps_job || status != STATUS_OK)
        job_free(job);
    return result;
}

void boundary_require(Job *job, const void *pointer, const char *name)
{
    if (!pointer)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "null-pointer", "'%s' must not be NULL", name);
}

const char *sx_version(void)
{
    return SX_VERSION;
}

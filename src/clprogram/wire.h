// Turns records into bytes and back. One function describes a record for both directions, so a
// reader cannot disagree with its writer.

#pragma once

#include "base/file.h"
#include "base/list.h"
#include "base/text.h"

typedef struct {
    Job *job;
    bool is_reading;
    Text written;
    Bytes unread;
} Wire;

static inline Wire wire_writer(Job *job)
{
    return (Wire){.job = job, .written = text_new(job)};
}

static inline Wire wire_reader(Job *job, Bytes bytes)
{
    return (Wire){.job = job, .is_reading = true, .unread = bytes};
}

static inline Bytes wire_result(const Wire *wire)
{
    return (Bytes){wire->written.chars, wire->written.length};
}

// Reading past the end abandons the job with STATUS_BAD_ARGUMENT.
void wire_raw(Wire *wire, void *bytes, size_t byte_count);
void wire_bytes(Wire *wire, Bytes *bytes);
void wire_string(Wire *wire, const char **string); // NULL comes back as ""
// Passes a list's count, and returns its items, which a reader gets zeroed.
void *wire_items(Wire *wire, void *items, int *count, int *capacity, size_t item_bytes);

// For a value with no pointers and no padding.
#define wire_plain(wire, lvalue) wire_raw(wire, &(lvalue), sizeof(lvalue))

#define wire_list(wire, list, pass_item)                                                           \
    do {                                                                                           \
        void *items_ = wire_items(wire, (void *)(list)->items, &(list)->count, &(list)->capacity,  \
                                  sizeof *(list)->items);                                          \
        if ((wire)->is_reading)                                                                    \
            (list)->items = (__typeof__((list)->items))items_;                                     \
        list_each (item_, list)                                                                    \
            pass_item(wire, item_);                                                                \
    } while (0)

_Noreturn void wire_refuse(const Wire *wire);

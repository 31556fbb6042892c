// Values go in the host's byte order, and each run of bytes after its length.

#include "clprogram/wire.h"

#include "base/diag.h"

void wire_refuse(const Wire *wire)
{
    diag_abandon(wire->job, STATUS_BAD_ARGUMENT, "damaged-binary",
                 "the program binary is damaged; build it again from its source");
}

static void require(const Wire *wire, size_t byte_count)
{
    if (byte_count > wire->unread.count)
        wire_refuse(wire);
}

void wire_raw(Wire *wire, void *bytes, size_t byte_count)
{
    if (byte_count == 0)
        return;
    if (!wire->is_reading) {
        text_append(&wire->written, bytes, byte_count);
        return;
    }
    require(wire, byte_count);
    memcpy(bytes, wire->unread.data, byte_count);
    wire->unread.data += byte_count;
    wire->unread.count -= byte_count;
}

void wire_bytes(Wire *wire, Bytes *bytes)
{
    wire_plain(wire, bytes->count);
    if (wire->is_reading) {
        require(wire, bytes->count);
        bytes->data = job_alloc(wire->job, bytes->count + 1, 1);
    }
    wire_raw(wire, bytes->data, bytes->count);
}

void wire_string(Wire *wire, const char **string)
{
    Bytes bytes = {(char *)*string, *string ? strlen(*string) : 0};
    wire_bytes(wire, &bytes);
    if (wire->is_reading)
        *string = bytes.data;
}

void *wire_items(Wire *wire, void *items, int *count, int *capacity, size_t item_bytes)
{
    wire_plain(wire, *count);
    if (!wire->is_reading)
        return items;
    require(wire, (size_t)*count); // every item takes at least a byte
    *capacity = *count;
    return job_alloc(wire->job, (size_t)*count, item_bytes);
}

// Requests and replies as bytes, each sent after its length.

#include "clprogram/request.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "clprogram/wire.h"

enum { MAX_HEADER_BYTES = 1 << 30 };

static void pass_source(Wire *wire, ClcSource *source)
{
    wire_string(wire, &source->name);
    wire_string(wire, &source->text);
}

static void pass_request(Wire *wire, ClcRequest *request)
{
    wire_plain(wire, request->verb);
    wire_plain(wire, request->target);
    wire_plain(wire, request->shows_phases);
    wire_plain(wire, request->shows_code);
    wire_string(wire, &request->options);
    wire_string(wire, &request->folder);
    pass_source(wire, &request->source);
    wire_list(wire, &request->headers, pass_source);
    wire_list(wire, &request->binaries, wire_bytes);
    wire_plain(wire, request->kernel);
    wire_plain(wire, request->variant);
}

static void pass_dependency(Wire *wire, ClcDependency *dependency)
{
    wire_string(wire, &dependency->path);
    wire_plain(wire, dependency->hash);
}

static void pass_reply(Wire *wire, ClcReply *reply)
{
    wire_plain(wire, reply->status);
    wire_string(wire, &reply->log);
    wire_string(wire, &reply->phases);
    wire_string(wire, &reply->code);
    wire_bytes(wire, &reply->result);
    wire_plain(wire, reply->stack);
    wire_plain(wire, reply->merge);
    wire_list(wire, &reply->dependencies, pass_dependency);
    wire_plain(wire, reply->is_fleeting);
}

Bytes clc_request_save(Job *job, ClcRequest request)
{
    Wire wire = wire_writer(job);
    pass_request(&wire, &request);
    return wire_result(&wire);
}

ClcRequest clc_request_load(Job *job, Bytes bytes)
{
    ClcRequest request = {0};
    Wire wire = wire_reader(job, bytes);
    pass_request(&wire, &request);
    return request;
}

Bytes clc_reply_save(Job *job, ClcReply reply)
{
    Wire wire = wire_writer(job);
    pass_reply(&wire, &reply);
    return wire_result(&wire);
}

ClcReply clc_reply_load(Job *job, Bytes bytes)
{
    ClcReply reply = {0};
    Wire wire = wire_reader(job, bytes);
    pass_reply(&wire, &reply);
    return reply;
}

// A dead peer must not raise SIGPIPE in the host.
static bool transfer(int socket, void *bytes, size_t count, bool is_sending)
{
    for (char *at = bytes, *end = at + count; at < end;) {
        ssize_t done = is_sending ? send(socket, at, (size_t)(end - at), MSG_NOSIGNAL)
                                  : recv(socket, at, (size_t)(end - at), 0);
        if (done > 0)
            at += done;
        else if (done == 0 || errno != EINTR)
            return false;
    }
    return true;
}

bool clc_send(int socket, Bytes message)
{
    return transfer(socket, &message.count, sizeof message.count, true) &&
           transfer(socket, message.data, message.count, true);
}

bool clc_receive(Job *job, int socket, Bytes *message)
{
    if (!transfer(socket, &message->count, sizeof message->count, false))
        return false;
    message->data = job_alloc(job, message->count, 1);
    return transfer(socket, message->data, message->count, false);
}

uint64_t clc_hash_file(Job *job, const char *path, Bytes *contents)
{
    int *file = file_hold(job, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    bool is_read = *file >= 0 && file_read_all(job, *file, MAX_HEADER_BYTES, contents) == 0;
    file_close(file);
    return is_read ? XXH3_64bits(contents->data, contents->count) | 1 : 0;
}

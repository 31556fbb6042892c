// What a client asks of the helper process, and what it gets back.

#pragma once

#include "clprogram/compiler.h"

// The helper's one argument. Its standard input and output are then a socket.
#define CLC_SERVE "--serve"

typedef enum { CLC_COMPILE, CLC_BUILD, CLC_LINK, CLC_SPECIALISE } ClcVerb;

// The reply depends on nothing else but the compiler and the files that the reply names.
typedef struct {
    ClcVerb verb;
    ClcTarget target;
    bool shows_phases, shows_code;
    const char *options;
    const char *folder; // the client's working one
    ClcSource source;
    LIST(ClcSource) headers;
    LIST(Bytes) binaries; // to link, or the one to specialise
    int kernel;
    ClcVariant variant;
} ClcRequest;

// A file that was included, or that would have been had it existed.
typedef struct {
    const char *path;
    uint64_t hash; // clc_hash_file's
} ClcDependency;

typedef struct {
    Status status;
    const char *log;
    const char *phases, *code; // to show
    Bytes result;              // a program binary, or a kernel's image
    ClcStack stack;
    ClcMerge merge;
    LIST(ClcDependency) dependencies;
    bool is_fleeting; // the same request and files may give another result
} ClcReply;

Bytes clc_request_save(Job *job, ClcRequest request);
ClcRequest clc_request_load(Job *job, Bytes bytes);
Bytes clc_reply_save(Job *job, ClcReply reply);
ClcReply clc_reply_load(Job *job, Bytes bytes);

// Both return false once the other side has gone.
bool clc_send(int socket, Bytes message);
bool clc_receive(Job *job, int socket, Bytes *message);

// Of a file's contents, which are also given. 0 if there is no file to read.
uint64_t clc_hash_file(Job *job, const char *path, Bytes *contents);

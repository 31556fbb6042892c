// The OpenCL C compiler's process. It answers one client's requests until that closes the socket.

#include <libgen.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "clc/front_end.h"
#include "clc/passes.h"
#include "clprogram/layout.h"

enum { SOCKET = STDIN_FILENO, EXIT_USAGE = 2 };
enum { KEPT_HEAP_BYTES = 32 << 20, STACK_BYTES = 256 << 20 };

typedef struct {
    Server *server;
    ClcRequest request;
    ClcReply reply;
} Exchange;

static void answer(Job *job, void *data)
{
    Exchange *exchange = data;
    answer_request(unit_new(job, exchange->server, &exchange->request, &exchange->reply));
}

static void serve_one(Job *job, void *server)
{
    Bytes message;
    if (!clc_receive(job, SOCKET, &message))
        job_abandon(job, STATUS_DEVICE);
    Exchange exchange = {.server = server, .request = clc_request_load(job, message)};
    exchange.reply.status = job_run(job, answer, &exchange);
    exchange.reply.log = job_messages(job);
    clc_send(SOCKET, clc_reply_save(job, exchange.reply));
}

// A long compilation must not outlive a client that was killed.
static void *watch_client(void *front_end)
{
    while (poll(&(struct pollfd){.fd = SOCKET, .events = POLLRDHUP}, 1, -1) < 0)
        continue;
    front_end_interrupt(front_end);
    _exit(0);
}

static void serve(Job *job, void *data)
{
    (void)data;
    char *self = realpath("/proc/self/exe", NULL);
    job_defer(job, free, self);
    Server server = {.builtins_folder = job_format(job, "%s/" CLC_BUILTINS_FOLDER, dirname(self)),
                     .front_end = front_end_new(job)};
    pthread_t watcher;
    pthread_create(&watcher, NULL, watch_client, server.front_end);
    for (Job *request = job_new_child(job);; job_reset(request)) {
        front_end_prepare(server.front_end);
        if (job_run(request, serve_one, &server) != STATUS_OK)
            break;
    }
    front_end_interrupt(server.front_end);
}

static void set_limit(int resource, rlim_t wanted)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    setrlimit(resource, &limit);
}

int main(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], CLC_SERVE) != 0) {
        fputs("This program is started by the OpenCL driver and by 'systolix clc'.\n", stderr);
        return EXIT_USAGE;
    }
    clc_send(SOCKET, (Bytes){"", 0}); // see clprogram/helpers.c
    signal(SIGPIPE, SIG_IGN);
    set_limit(RLIMIT_NOFILE, RLIM_INFINITY); // each embedded header is a file
    set_limit(RLIMIT_STACK, STACK_BYTES);    // Clang and LLVM recurse over long expressions
    // Memory that goes back to the system costs the next request a fault for each page.
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);

    Job *job = job_new();
    _exit(!job || job_run(job, serve, NULL) != STATUS_OK); // LLVM's destructors only take time
}

/*
 * libdebuginfod brings curl and some thirty more libraries, so it is loaded when first needed.
 * libdw can call it too, but only for a module of its own, and with no sign of progress.
 */
#include "elf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <link.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/vector.h"

#pragma weak _DYNAMIC /* which a static executable lacks */

#define LIBRARY_FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

enum {
    MOST_IDLE_ROUNDS = 1000,
    POLL_MS = 5,
    QUIET_MS = 1000,
    PATIENCE_S = 10,
};

struct download {
    const char *build_id;
    const char *name;
    char *path;
    _Atomic bool is_over;
    struct download *next;
};

static struct {
    struct notifier notifier;
    _Atomic bool has_given_up;
    _Atomic bool has_told_failure;

    pthread_mutex_t lock; /* for the next four */
    struct table by_build_id;
    struct arena arena;
    struct download *_Atomic last;
    VECTOR(const void *) forbidders;

    /* Shared with the thread that downloads. */
    sem_t queued;
    _Atomic long received_bytes;
    _Atomic uint64_t arrivals;
    const char *_Atomic failure;
} downloads = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Until a server answers, the library reports its own rounds of waiting in place of bytes. */
static int note_progress(debuginfod_client *client, long bytes, long total)
{
    (void)client;
    if (total > 0 || bytes > MOST_IDLE_ROUNDS)
        downloads.received_bytes = bytes;
    return 0;
}

static void *download_in_turn(void *first)
{
    void *library = _DYNAMIC ? dlopen("libdebuginfod.so.1", RTLD_NOW) : NULL;
    debuginfod_client *client = library ? LIBRARY_FUNCTION(library, debuginfod_begin)() : NULL;

    if (client)
        LIBRARY_FUNCTION(library, debuginfod_set_progressfn)(client, note_progress);
    else
        downloads.failure = _DYNAMIC ? "libdebuginfod is not installed (libdebuginfod1 on Debian)"
                                     : "this static build can't download. Use sonde's package";
    for (struct download *download = first;; download = download->next) {
        int fd = !client ? -ENOENT
                         : LIBRARY_FUNCTION(library, debuginfod_find_debuginfo)(
                               client, (const uint8_t *)download->build_id, 0, &download->path);

        if (fd >= 0)
            close(fd);
        else if (fd != -ENOENT)
            downloads.failure = strerrordesc_np(-fd);
        download->is_over = true;
        downloads.arrivals += fd >= 0;
        while (sem_wait(&downloads.queued) != 0)
            continue;
    }
    return NULL;
}

/* The libraries' destructors must not run beneath a download. */
static void leave_at_once(int status, void *unused)
{
    (void)unused;
    if (!downloads.last->is_over) {
        fflush(NULL);
        _exit(status);
    }
}

void debuginfod_enable(struct notifier notifier)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

    if (urls && urls[strspn(urls, " ")])
        downloads.notifier = notifier;
}

bool debuginfod_is_enabled(void)
{
    return downloads.notifier.deliver != NULL;
}

static struct download *enqueue(const char *build_id, const char *name)
{
    struct download *download = ARENA_NEW(&downloads.arena, struct download);
    pthread_t thread;

    download->build_id = arena_string(&downloads.arena, build_id);
    download->name = string_escaped(&downloads.arena, name);
    if (downloads.last) {
        downloads.last->next = download;
        sem_post(&downloads.queued);
    } else if (sem_init(&downloads.queued, 0, 0) == 0 &&
               thread_start(&thread, download_in_turn, download)) {
        on_exit(leave_at_once, NULL);
    } else {
        downloads.failure = strerrordesc_np(errno);
        download->is_over = true;
        return download;
    }
    downloads.last = download;
    return download;
}

struct download *debuginfod_request(const char *build_id, const char *name)
{
    if (!debuginfod_is_enabled())
        return NULL;
    pthread_mutex_lock(&downloads.lock);

    void **known = table_put_string(&downloads.by_build_id, build_id);
    struct download *download = *known = *known ? *known : enqueue(build_id, name);

    pthread_mutex_unlock(&downloads.lock);
    return download;
}

static void wait_for(const struct download *download)
{
    uint64_t progressed_ns = clock_now_ns();
    long bytes = 0;

    for (uint64_t waited_ms = 0; !download->is_over; waited_ms += POLL_MS) {
        if (waited_ms == QUIET_MS)
            notice(&downloads.notifier, "downloading the debug file of %s", download->name);
        if (bytes != downloads.received_bytes)
            progressed_ns = clock_now_ns();
        bytes = downloads.received_bytes;
        /* A signal ends the sleep. */
        if (usleep(POLL_MS * 1000) != 0 ||
            clock_now_ns() - progressed_ns > PATIENCE_S * NS_PER_SECOND) {
            notice(&downloads.notifier, "no longer waiting for debuginfod, so %s may lack names",
                   download->name);
            downloads.has_given_up = true;
            return;
        }
    }
}

bool debuginfod_await(const struct download *download, const char **path)
{
    pthread_mutex_lock(&downloads.lock);

    bool may_wait = downloads.forbidders.count == 0;

    pthread_mutex_unlock(&downloads.lock);
    if (may_wait && !downloads.has_given_up)
        wait_for(download);
    if (may_wait && downloads.failure && !downloads.has_told_failure) {
        notice(&downloads.notifier, "debug files are missing despite DEBUGINFOD_URLS: %s",
               downloads.failure);
        downloads.has_told_failure = true;
    }

    bool is_over = download->is_over;

    *path = is_over ? download->path : NULL;
    return is_over;
}

void debuginfod_await_all(void)
{
    const char *path;

    if (downloads.last)
        debuginfod_await(downloads.last, &path);
}

void debuginfod_forbid_waiting(const void *owner)
{
    pthread_mutex_lock(&downloads.lock);
    vector_remove(&downloads.forbidders, owner);
    vector_push(&downloads.forbidders, owner);
    pthread_mutex_unlock(&downloads.lock);
}

void debuginfod_allow_waiting(const void *owner)
{
    pthread_mutex_lock(&downloads.lock);
    vector_remove(&downloads.forbidders, owner);
    pthread_mutex_unlock(&downloads.lock);
}

uint64_t debuginfod_arrivals(void)
{
    return downloads.arrivals;
}

/* See link.h. An agent holds no descriptor, so a thread turns its bell into an eventfd. */
#include "languages/php/provider/link.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"

enum {
    ROOM_SHARES = 20, /* of which the timings may take one */
    FEWEST_TIMINGS = 32,
    SHORTEST_NAP_NS = 50 * NS_PER_US,
    LONGEST_NAP_NS = 2 * NS_PER_MS,
    IDLE_NAP_NS = 50 * NS_PER_MS,
};

/* With no function to look for, no agent waits for an answer. */
static uint64_t longest_nap_ns(const struct php_channel *channel)
{
    bool is_idle =
        channel->is_open && channel->pattern_count == 0 && !(channel->events & PHP_OPLINE_EVENTS);

    return is_idle ? IDLE_NAP_NS : LONGEST_NAP_NS;
}

/* One ring is often followed by more, so it looks most often just after one. */
static void *listen_for_bell(void *argument)
{
    struct php_link *link = argument;
    uint64_t heard_ns = clock_now_ns();
    uint32_t heard = 0;

    while (!__atomic_load_n(&link->is_closing, __ATOMIC_ACQUIRE)) {
        uint64_t now_ns = clock_now_ns();
        uint32_t rings = __atomic_load_n(&link->memory->bell, __ATOMIC_ACQUIRE);

        __atomic_store_n(&link->memory->clock_ms, (uint32_t)(now_ns / NS_PER_MS), __ATOMIC_RELAXED);
        if (rings != heard) {
            heard = rings;
            heard_ns = now_ns;
            eventfd_write(link->bell_fd, 1);
        }
        clock_sleep_ns(
            MIN(SHORTEST_NAP_NS + (now_ns - heard_ns) / 8, longest_nap_ns(link->memory)));
    }
    return NULL;
}

bool php_link_open(struct php_link *link, const char *name, uint64_t room, struct error *error)
{
    struct stat file;
    uint64_t timings = room / ROOM_SHARES / sizeof(struct timing_function);

    link->timing_limit = MIN(MAX(timings, (uint64_t)FEWEST_TIMINGS), (uint64_t)PHP_TIMING_LIMIT);
    if (!shared_open(&link->shared, name,
                     sizeof(*link->memory) + link->timing_limit * sizeof(struct timing_function),
                     SHARED_WRITABLE, error))
        return false;
    link->memory = link->shared.memory;
    link->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    link->has_listener = link->bell_fd >= 0 && thread_start(&link->listener, listen_for_bell, link);
    if (!link->has_listener || fstat(link->shared.fd, &file) != 0)
        return error_set_errno(error, "can't listen to the PHP agent");
    link->memory->tag = link->tag = (uint32_t)file.st_ino; /* no other sonde has it */
    return true;
}

/* False if the agent has not finished writing it. */
static bool hear(struct php_link *link, struct php_catalog *catalog, uint32_t index, bool *is_news)
{
    const struct php_announcement *announcement = &link->memory->announcements[index];

    if (!__atomic_load_n(&announcement->is_written, __ATOMIC_ACQUIRE))
        return false;

    struct php_name name = announcement->name;
    uint32_t traits = announcement->traits;
    struct php_function *function =
        php_catalog_add(catalog, name.class, name.function, traits & ~PHP_IS_UNMATCHED);

    if (!(traits & PHP_IS_UNMATCHED)) {
        function->was_announced = true;
        vector_push(&link->heard, (struct php_heard){index, function});
        *is_news |= function->events == 0 && function->timing == 0;
    }
    return true;
}

bool php_link_collect(struct php_link *link, struct php_catalog *catalog)
{
    eventfd_t rings;
    bool is_news = false;
    size_t still_unwritten = 0;

    eventfd_read(link->bell_fd, &rings);

    uint32_t count = __atomic_load_n(&link->memory->announcement_count, __ATOMIC_ACQUIRE);

    while (link->announcements_seen < MIN(count, (uint32_t)PHP_ANNOUNCEMENT_LIMIT))
        vector_push(&link->unwritten, link->announcements_seen++);
    vector_for_each(index, &link->unwritten)
        if (!hear(link, catalog, *index, &is_news))
            link->unwritten.items[still_unwritten++] = *index;
    link->unwritten.count = still_unwritten;
    return is_news;
}

void php_link_answer(struct php_link *link, size_t first)
{
    for (size_t i = first; i < link->heard.count; i++) {
        const struct php_function *function = link->heard.items[i].function;
        struct php_announcement *answer = &link->memory->announcements[link->heard.items[i].index];

        answer->number = function->number;
        memcpy(answer->used_values, function->used_values, sizeof(answer->used_values));
        answer->events = function->events;
        answer->timing = function->timing;
        __atomic_store_n(&answer->is_answered, true, __ATOMIC_RELEASE);
    }
    link->answered = link->heard.count;
    link->memory->answer_rounds++;
}

void php_link_admit(struct php_link *link)
{
    link->memory->awaits_opening = false;
    __atomic_store_n(&link->memory->is_open, true, __ATOMIC_SEQ_CST);
}

void php_link_close(struct php_link *link)
{
    if (link->has_listener) {
        __atomic_store_n(&link->is_closing, true, __ATOMIC_RELEASE);
        pthread_join(link->listener, NULL);
    }
    if (link->memory)
        file_close(&link->bell_fd);
    shared_close(&link->shared);
    vector_close(&link->unwritten);
    vector_close(&link->heard);
    *link = (struct php_link){0};
}

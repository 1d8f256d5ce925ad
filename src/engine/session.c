/* Opening and closing a session, and its small services. */
#include "engine/engine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "base/file.h"
#include "base/interrupts.h"
#include "base/memory.h"
#include "elf/debuginfod.h"
#include "inject/ptracer.h"
#include "providers/uprobe/watch.h"

enum {
    USUAL_DESCRIPTORS = 1024,
};

static void deliver_delayed(struct session *session)
{
    struct text *notices = &session->delayed_notices;

    for (size_t at = 0; at < notices->length; at += strlen(notices->bytes + at) + 1)
        notice(session->settings.notifier, "%s", notices->bytes + at);
    text_truncate(notices, 0);
}

void session_send(struct session *session)
{
    output_send(&session->output);
    if (output_backlog(&session->output) == 0 || !session->output.shares_stderr)
        deliver_delayed(session);
}

void session_flush(struct session *session)
{
    output_flush(&session->output);
    deliver_delayed(session);
}

/* A notice comes after the output before it, and must not block where that output would. */
static void deliver(void *context, const char *message)
{
    struct session *session = context;

    text_append(&session->delayed_notices, message, strlen(message) + 1);
    session_send(session);
}

void session_expect_little(struct session *session)
{
    session->expects_little = true;
}

void session_allow_dozing(struct session *session)
{
    session->may_doze = !session->host.selection && !session->settings.listen;
    if (session->may_doze)
        epoll_ctl(session->events_fd, EPOLL_CTL_DEL, session->host.follower->epoll_fd, NULL);
}

void session_expect_slow_timers(struct session *session)
{
    session->has_only_slow_timers = session->expects_little = true;
    session->may_doze = session->settings.listen != NULL;
}

bool session_set_option(struct session *session, const char *name, const char *value,
                        struct error *error)
{
    if (!script_has_option(name))
        return options_set(&session->options, name, value, error) ||
               error_prefix(error, "failed to set -x %s", name);

    struct script_option option = {arena_string(&session->arena, name),
                                   value ? arena_string(&session->arena, value) : NULL};

    vector_push_in(&session->arena, &session->compiler_options, option);
    return true;
}

static bool set_options(struct session *session, struct error *error)
{
    vector_for_each(option, &session->settings.options) {
        const char *equals = strchrnul(*option, '=');
        const char *name = arena_substring(&session->arena, *option, (size_t)(equals - *option));

        if (!session_set_option(session, name, *equals ? equals + 1 : NULL, error))
            return false;
    }
    return true;
}

static bool listen_to(struct session *session, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};

    return fd >= 0 && epoll_ctl(session->events_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool open_events(struct session *session, struct error *error)
{
    session->events_fd = epoll_create1(EPOLL_CLOEXEC);
    session->watched_fd = epoll_create1(EPOLL_CLOEXEC);
    if (!listen_to(session, session->watched_fd, EPOLLIN) ||
        !listen_to(session, session->host.follower->epoll_fd, EPOLLIN) ||
        !listen_to(session, ptracer_descriptor(session->host.ptracer), EPOLLIN) ||
        !listen_to(session, interrupts_open(), EPOLLIN | EPOLLET))
        return error_set_errno(error, "failed to set up the event loop");
    return true;
}

/* Before Linux 6.6 each probe takes a descriptor. Children have started, with the usual limit. */
static void allow_many_descriptors(const struct session *session)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }

    /* Once there is a second thread, each growth of their table waits for an RCU grace period. */
    int highest = fcntl(session->events_fd, F_DUPFD_CLOEXEC, USUAL_DESCRIPTORS - 1);

    file_close(&highest);
}

/* Commands are forked before the limit rises, and while there is one thread. */
static bool open_targets(struct session *session, struct error *error)
{
    bool has_commands = session->settings.commands.count > 0;

    if (has_commands && !targets_open(session, error))
        return false;
    allow_many_descriptors(session);
    if (session->settings.expects_timing)
        head_start_begin(session);
    return has_commands || targets_open(session, error);
}

static bool open_parts(struct session *session, struct error *error)
{
    const struct session_settings *settings = &session->settings;

    if (!set_options(session, error) || !serving_open(session, error) ||
        !open_events(session, error) ||
        !output_open(&session->output, settings->output_path, settings->appends_output, error) ||
        !open_targets(session, error))
        return false;
    if (listen_to(session, session->serving.listener.channel_fd, EPOLLIN))
        notice(&session->notifier, "listening on %s", session->serving.listener.url);
    if (session->host.follower->targets.count > 0)
        session->decoder.target = session->host.targets.items[0].pid;
    catalog_open(&session->catalog, &session->host);
    return true;
}

struct session *session_open(const struct session_settings *settings, struct error *error)
{
    struct session *session = memory_alloc(sizeof(*session));

    libbpf_set_print(NULL);
    session->settings = *settings;
    if (selection_is_given(&settings->selection) && settings->following == FOLLOWING_TARGETS)
        session->settings.following = FOLLOWING_WORKERS;
    session->notifier = (struct notifier){deliver, session};
    session->events_fd = session->watched_fd = -1;
    session->output.fd = session->output.first_fd = -1;
    session->overhead.statistics_fd = session->serving.listener.channel_fd = -1;
    options_open(&session->options);
    hosting_open(session);
    session->decoder = (struct decoder){session->host.stacks, &session->catalog};
    consumer_open(session);
    if (open_parts(session, error))
        return session;
    session_close(session);
    return NULL;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    head_start_end(session);
    serving_close(session);
    attach_undo(session);
    debuginfod_allow_waiting(&session->host);
    session_flush(session);
    if (session->settings.output_error)
        output_check(&session->output, session->settings.output_error);
    link_closer_finish(&session->closer);
    catalog_close(&session->catalog);
    watch_close(session->host.code_watch);
    targets_close(session);
    deliver_delayed(session);

    overhead_close(&session->overhead);
    losses_close(&session->losses);
    consumer_close(&session->consumer);
    aggregator_close(&session->aggregator);
    decoder_close(&session->decoder);
    stacks_close(session->host.stacks);
    kernel_symbols_close(session->host.kernel_symbols);
    processes_close(session->host.processes);
    attach_close(session);
    ring_close(&session->ring);
    maps_close(&session->maps);

    if (session->generator)
        codegen_close(session->generator);
    script_close(session->script);
    table_for_each(entry, &session->descriptions)
        script_close(entry->value);
    table_close(&session->descriptions);
    vector_close(&session->enablings);
    vector_close(&session->enabled);
    vector_close(&session->awaited);
    btf__free(session->kernel_btf);
    if (session->mapped_btf)
        munmap(session->mapped_btf, session->mapped_btf_size);
    table_close(&session->constants);

    interrupts_close();
    file_close(&session->events_fd);
    file_close(&session->watched_fd);
    output_close(&session->output);
    text_close(&session->delayed_notices);
    options_close(&session->options);
    arena_close(&session->arena);
    free(session);
}

const struct options *session_options(const struct session *session)
{
    return &session->options;
}

struct host *session_host(struct session *session)
{
    return &session->host;
}

const struct error *session_awaited(const struct session *session, size_t index)
{
    return index < session->awaited.count ? &session->awaited.items[index].refusal : NULL;
}

void *session_provider_self(struct session *session, const struct provider *provider)
{
    return catalog_self(&session->catalog, provider);
}

struct timing_function *session_time_probe(struct session *session, struct probe *entry,
                                           struct error *error)
{
    const struct provider *provider = entry->provider;

    if (provider->time)
        return provider->time(catalog_self(&session->catalog, provider), entry, error);
    error_set(error, "the %s provider can't time calls inside the process", provider->name);
    return NULL;
}

void session_list_overrides(struct session *session, const struct probe *probe, struct arena *arena,
                            struct strings *out)
{
    const struct provider *provider = probe->provider;

    if (provider->list_overrides)
        provider->list_overrides(catalog_self(&session->catalog, provider), probe, arena, out);
}

bool session_totals(struct session *session, const char *name, struct arena *arena,
                    struct totals *out, struct error *error)
{
    const struct tally *tally = aggregator_find(&session->aggregator, name);

    if (!tally)
        return error_set(error, "the script has no aggregation @%s", name);
    if (!aggregator_drain(&session->aggregator, error))
        return false;
    *out = tally_totals(tally, arena);
    return true;
}

void session_clear_totals(struct session *session, const char *name)
{
    struct tally *tally = aggregator_find(&session->aggregator, name);

    if (tally)
        tally_truncate(tally, 0);
}

void session_write(struct session *session, const char *bytes, size_t length)
{
    text_append(&session->output.buffer, bytes, length);
    /* While tracing, the loop sends it with whatever else this turn writes. */
    if (!session->has_started && !session->is_looping)
        session_flush(session);
}

size_t session_backlog(const struct session *session)
{
    return output_backlog(&session->output);
}

int session_exit_status(const struct session *session)
{
    return session->control.state ? (int)(uint32_t)session->control.state->exit_status : 0;
}

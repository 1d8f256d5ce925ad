/* Both kinds of profile sum into @profile, whose keys are those of enum sample_key. */
#include "commands/profile/private.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/interrupts.h"
#include "commands/questions.h"
#include "engine/thread_views.h"
#include "process/children.h"
#include "process/follower.h"
#include "report/stack_report.h"

/* In place of a kernel stack. Those have odd ids. */
#define WAITING_AT_START 2

#define PREPARATION_NAP_NS (20 * NS_PER_MS)
#define LABEL_LIFE_NS (5 * NS_PER_SECOND)
#define LONGEST_UNCOLLECTED_NS (600 * NS_PER_SECOND)

/* What is served runs for days, and must be small. */
enum {
    MOST_NEW_STACKS = 1 << 14, /* before they are named, and the old ones forgotten */
    MOST_NEW_SERVED_STACKS = 1 << 10,
    MOST_STACKS = 1 << 16,
    MOST_SERVED_STACKS = 1 << 13,
    MOST_WINDOW_STACKS = 1 << 14,
    MOST_URIS = 1 << 14,
    MOST_MACHINE_TABLE_BYTES = 24 << 20,
    MOST_SLOW_SAMPLES = 2000, /* a second */
    BUFFERED_SECONDS = 30,
    BYTES_FOR_A_SAMPLE = 128,
    LEAST_BUFFER_BYTES = 1 << 20,
    MOST_BUFFER_BYTES = 32 << 20,
};

static const struct extra_subroutine subroutines[] = {
    {"profile_name_word", 1},      {"thread_view_hash", 1},        {"profile_wait_begin", 3},
    {"profile_waiter", 1},         {"profile_wait_key", 2},        {"profile_wait_length", 1},
    {"profile_wait_end", 1},       {"profile_is_followed", 1},     {"stack_walk_whole", 0},
    {"stack_intern_with_lock", 1}, {"stack_intern_with_class", 2},
};

static bool has_targets(const struct host *host)
{
    return host->targets.count > 0 || host->selection;
}

static void write_predicate(const struct host *host, struct text *script)
{
    text_append_string(script, "/");
    if (host->targets.count == 1 && host->targets.items[0].pid != getpid())
        text_printf(script, "pid == %d || ", host->targets.items[0].pid); /* spares a lookup */
    text_append_string(script, "pid != 0 && pid != $pid");
    if (has_targets(host))
        text_append_string(script, " && (profile_is_followed(pid)");
    if (host->selection)
        text_append_string(script, " || pid == $target");
    vector_for_each(target, &host->targets)
        text_printf(script, " || progenyof(%d)", target->pid);
    text_append_string(script, has_targets(host) ? ")/\n" : "/\n");
}

static bool wants_uri(const struct sampling *sampling)
{
    return sampling->uri || sampling->is_grouped_by_uri;
}

static bool takes_uri(const struct sampling *sampling)
{
    return wants_uri(sampling) || sampling->is_served;
}

static enum sample_name name_taken(const struct sampling *sampling)
{
    return sampling->grouped_by_name == NAME_NONE && sampling->is_served
               ? NAME_PROCESS
               : sampling->grouped_by_name;
}

#define URI_STATEMENTS                                    \
    "this->path = %s;\n"                                  \
    "this->uri = thread_view_hash((char *)this->path);\n" \
    "@uris[this->uri, this->path] = count();\n"

#define LAST_KEYS "this->uri, profile_name_word(0), profile_name_word(1), profile_name_word(2)"

#define ON_CPU_ENDING "@profile[ustack(%d), stack(%d), %s] = count(); }\n"

#define ALLOCATION_ENDING                                                              \
    "@profile[stack_intern_with_class(stack_walk_whole(), this->class), 0, " LAST_KEYS \
    "] = sum(this->bytes); }\n"

#define OFF_CPU_ENDING                                                               \
    "profile_wait_begin(%s, this->uri); }\n"                                         \
    "sched:::off-cpu /(this->next = profile_waiter(arg0)) != 0/ {\n"                 \
    "@profile[profile_wait_key(this->next, 0), profile_wait_key(this->next, 1),\n"   \
    "         profile_wait_key(this->next, 2), profile_wait_key(this->next, 3),\n"   \
    "         profile_wait_key(this->next, 4), profile_wait_key(this->next, 5)] =\n" \
    "    sum(profile_wait_length(this->next));\n"                                    \
    "profile_wait_end(this->next); }\n"

/* The stacks of a wait: the user's and the kernel's. That of a wait for a lock is always the same.
 */
static const char *wait_stacks(const struct sampler *sampler)
{
    if (sampler->sampling->is_of_locks)
        return "stack_intern_with_lock(stack_walk_whole()), 0";
    return arena_format(sampler->host->arena, "ustack(%d), stack(%d)", STACK_MAX_DEPTH,
                        STACK_MAX_DEPTH);
}

static void write_clauses(const struct sampler *sampler, const char *request, struct text *script)
{
    const struct sampling *sampling = sampler->sampling;
    struct arena *arena = sampler->host->arena;
    const char *uri =
        takes_uri(sampling) ? arena_format(arena, URI_STATEMENTS, request) : "this->uri = 0;\n";

    if (sampling->is_of_allocations) {
        runtimes_write_allocations(&sampler->runtimes,
                                   arena_format(arena, "%s" ALLOCATION_ENDING, uri), script);
    } else if (sampling->is_off_cpu) {
        text_append_string(script, "sched:::off-cpu\n");
        write_predicate(sampler->host, script);
        text_printf(script, "{ %s" OFF_CPU_ENDING, uri, wait_stacks(sampler));
    } else {
        text_printf(script, "profile:::profile-%" PRIu64 "\n", sampling->hz);
        write_predicate(sampler->host, script);
        text_printf(script, "{ %s" ON_CPU_ENDING, uri, STACK_MAX_DEPTH, STACK_MAX_DEPTH,
                    name_taken(sampling) == NAME_NONE ? "this->uri, 0, 0, 0" : LAST_KEYS);
    }
}

static void write_script(const struct sampler *sampler, struct text *script)
{
    const struct sampling *sampling = sampler->sampling;
    struct host *host = sampler->host;
    struct questions questions = {0};
    struct error impossible;
    const char *request = languages_request_uri();

    if (wants_uri(sampling))
        questions_load(&questions, runtimes_probed_for_requests(&sampler->runtimes), NULL,
                       host->arena, &impossible);
    if (questions_follow_requests(&questions)) {
        host->guesses_runtime = !sampling->is_exact;
        text_append_string(script, "#pragma D option zdefs\n");
        questions_write_request_entry(&questions, host->arena, script);
        questions_write_request_return(&questions, host->arena, script);
        request =
            arena_format(host->arena, "self->request_depth ? %s(%s) : %s",
                         sampling->uri ? "" : "foldpath", questions_request(&questions), request);
    }
    if (sampling->is_exact)
        runtimes_write_exactness(&sampler->runtimes, script);
    write_clauses(sampler, request, script);
}

/* The engine's own sizes suit any script. This one sends no records, and its rate is known. */
static bool size_buffers(const struct sampler *sampler, struct error *error)
{
    const struct sampling *sampling = sampler->sampling;
    struct host *host = sampler->host;
    uint64_t rate = sampling->hz * (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
    uint64_t bytes = rate * BUFFERED_SECONDS * BYTES_FOR_A_SAMPLE;
    const char *size = arena_format(host->arena, "%" PRIu64, MAX(bytes, LEAST_BUFFER_BYTES));

    if (sampling->is_off_cpu || sampling->is_of_allocations || bytes > MOST_BUFFER_BYTES)
        return true;
    if (rate <= MOST_SLOW_SAMPLES && !has_targets(host) && !wants_uri(sampling))
        session_expect_slow_timers(sampler->session);
    /* At the usual rate, waking a hundred times a second costs more than the samples do. */
    else if (rate <= MOST_SLOW_SAMPLES && !host_has_command(host) && !wants_uri(sampling))
        session_expect_little(sampler->session);
    /* A drain empties the table, and a sample that has to add its key costs more. */
    if (!host->option(host, "aggrate") &&
        !session_set_option(sampler->session, "aggrate", "10s", error))
        return false;
    return (host->option(host, "bufsize") ||
            session_set_option(sampler->session, "bufsize", "256k", error)) &&
           (host->option(host, "aggsize") ||
            session_set_option(sampler->session, "aggsize", size, error));
}

static bool compile(const struct sampler *sampler, struct error *error)
{
    const struct sampling *sampling = sampler->sampling;
    struct host *host = sampler->host;
    struct text text = {0};

    write_script(sampler, &text);

    struct session_source source = {.text = arena_string(host->arena, text.bytes)};
    struct session_script script = {&source, 1, .subroutines = subroutines,
                                    .subroutine_count = COUNT_OF(subroutines)};

    text_close(&text);
    host->define_constant(host, "PROFILE_NAME", name_taken(sampling));
    host->define_constant(host, "PROFILE_PID", sampling->is_served);
    host->define_constant(host, "PROFILE_TID",
                          sampling->grouped_by_name == NAME_THREAD &&
                              runtimes_name_threads(&sampler->runtimes));
    host->define_constant(host, "PROFILE_LOCKS", sampling->is_of_locks);
    host->define_constant(host, THREAD_VIEWS_SHOW_LOCKS, sampling->is_of_locks);
    return session_set_option(sampler->session, "quiet", NULL, error) &&
           size_buffers(sampler, error) && session_compile(sampler->session, &script, error);
}

static void keep_uri(struct sampler *sampler, uint64_t hash, const char *uri, size_t size)
{
    struct text escaped = {0};

    text_append_escaped(&escaped, uri, size);
    if (escaped.length > 0)
        *table_put(&sampler->uris, &hash, sizeof(hash)) =
            arena_string(sampler->host->arena, escaped.bytes);
    text_close(&escaped);
}

static void add_wait_under_way(struct sampler *sampler, const struct process *process, pid_t tid,
                               const struct thread_view *view)
{
    enum sample_name name = name_taken(sampler->sampling);
    struct wait wait = {sampler->started_at_ns, {view->stack, WAITING_AT_START}};

    if (wants_uri(sampler->sampling)) {
        wait.key[KEY_URI] = view->uri_hash;
        keep_uri(sampler, view->uri_hash, view->uri, strlen(view->uri));
    }
    if (name == NAME_THREAD)
        wait.key[KEY_IDS] |= (__u64)tid << 32;
    if (name != NAME_NONE)
        memcpy(&wait.key[KEY_NAME], name == NAME_THREAD ? view->name : process->name,
               sizeof(view->name));
    bpf_map_update_elem(sampler->waits_fd, &tid, &wait, BPF_NOEXIST);
}

static void add_waits_under_way(struct sampler *sampler, struct process *process)
{
    struct process_ids threads = {0};
    struct thread_view view;

    thread_views_add_sleepers(&sampler->views, process);
    process_list_threads(process, &threads);
    vector_for_each(tid, &threads)
        if (thread_views_get(&sampler->views, *tid, &view))
            add_wait_under_way(sampler, process, *tid, &view);
    vector_close(&threads);
}

static void on_forked(void *context, const struct followed *parent, struct followed *child)
{
    const struct sampler *sampler = context;

    (void)parent;
    bpf_map_update_elem(sampler->followed_fd, &child->pid, &(uint8_t){1}, BPF_ANY);
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    (void)failure;
    on_forked(context, NULL, followed);
}

static void on_exited(void *context, struct followed *followed)
{
    bpf_map_delete_elem(((const struct sampler *)context)->followed_fd, &followed->pid);
}

static bool follow_targets(struct sampler *sampler, struct error *error)
{
    struct host *host = sampler->host;

    if (!has_targets(host))
        return true;
    if ((sampler->followed_fd = host->map_fd(host, "profile_followed", error)) < 0)
        return false;
    follower_listen(host->follower,
                    &(struct follower_listener){sampler, .forked = on_forked,
                                                .executed = on_executed, .exited = on_exited});
    vector_for_each(followed, &host->follower->all) {
        if (!(*followed)->process)
            continue;
        stacks_follow(host->stacks, (*followed)->process);
        on_forked(sampler, NULL, *followed);
    }
    return true;
}

/* A wait's stack is taken in the probe, whose own frames lie on top of the scheduler's. */
static void drop_probe_frames(struct stack_frames *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        if (frames->items[i].function && string_equals(frames->items[i].function, "__schedule")) {
            frames->count -= i;
            memmove(frames->items, frames->items + i, frames->count * sizeof(*frames->items));
            return;
        }
    }
}

/* A runtime's allocator would have all of the self share. */
static void drop_allocator_frames(struct stack_frames *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        /* Its stubs have no file. */
        if (stack_kind_is_language(frames->items[i].kind) && frames->items[i].file) {
            frames->count -= i;
            memmove(frames->items, frames->items + i, frames->count * sizeof(*frames->items));
            return;
        }
    }
}

static void name_kernel_frames(const struct sampler *sampler, uint64_t id, struct stack_frames *out)
{
    if (id == WAITING_AT_START)
        vector_push(out,
                    (struct stack_frame){STACK_KERNEL, .function = "[since before the start]"});
    else
        stacks_name(sampler->host->stacks, id, STACK_SYMBOLS, out);
    if (sampler->sampling->is_off_cpu)
        drop_probe_frames(out);
}

/* NULL if it is in none. A process enters its container before it takes the name that it keeps. */
static const char *container_of(struct sampler *sampler, const __u64 key[KEY_WORDS])
{
    void **label = table_put(&sampler->container_labels, &key[KEY_NAME],
                             (KEY_WORDS - KEY_NAME) * sizeof(*key));
    struct container container;

    if (!*label)
        *label = container_find(&sampler->containers, (pid_t)key[KEY_IDS], &container)
                     ? string_escaped(&sampler->label_arena, container_label(&container))
                     : "";
    return *(const char *)*label ? *label : NULL;
}

/* As pids are used again, and processes can be moved. */
static void forget_containers(struct sampler *sampler)
{
    table_close(&sampler->container_labels);
    arena_close(&sampler->label_arena);
    sampler->labelled_since_ns = clock_now_ns();
}

static void add_to_windows(struct sampler *sampler, const struct frame_indexes *frames,
                           const __u64 key[KEY_WORDS], const char *name, const char *uri,
                           uint64_t weight)
{
    struct stack_labels labels = {.uri = uri};

    *(name_taken(sampler->sampling) == NAME_THREAD ? &labels.thread : &labels.process) = name;
    if (sampler->windows.count > 0)
        labels.container = container_of(sampler, key);
    vector_for_each(each, &sampler->windows) {
        struct window *window = *each;
        struct frame_indexes own = {0};

        vector_for_each(frame, frames)
            vector_push(&own, weighted_stacks_copy_frame(&window->stacks, sampler->report, *frame,
                                                         &window->copies));
        stack_report_add_labelled(&window->stacks, &own, &labels, weight);
    }
}

static void add_sample(struct sampler *sampler, const __u64 key[KEY_WORDS], uint64_t weight)
{
    const struct sampling *sampling = sampler->sampling;
    const char *raw_name = (const char *)&key[KEY_NAME];
    struct stack_frames frames = {0};
    struct strings groups = {0};
    struct text name = {0};

    name_kernel_frames(sampler, key[KEY_KERNEL_STACK], &frames);
    stacks_name(sampler->host->stacks, key[KEY_USER_STACK], STACK_SOURCE, &frames);
    stack_report_fold_interpreter(&frames);
    if (sampling->is_of_allocations)
        drop_allocator_frames(&frames);

    const char *uri = table_get(&sampler->uris, &key[KEY_URI], sizeof(*key));
    pid_t tid = (pid_t)(key[KEY_IDS] >> 32);
    const char *whole_name =
        tid ? thread_names_get(&sampler->runtimes.names, NULL, tid, NULL) : NULL;
    bool is_wanted =
        !sampling->is_of_locks || (frames.count > 0 && vector_last(&frames).kind == STACK_GROUP);

    if (whole_name)
        text_append_escaped(&name, whole_name, strlen(whole_name));
    else
        text_append_escaped(&name, raw_name,
                            strnlen(raw_name, (KEY_IDS - KEY_NAME) * sizeof(*key)));
    if (sampling->is_grouped_by_uri)
        vector_push(&groups, uri ? uri : "[no request]");
    if (sampling->grouped_by_name != NAME_NONE)
        vector_push(&groups, name.length > 0 ? name.bytes : "[no name]");
    weight = sampling->is_off_cpu ? (weight + NS_PER_US / 2) / NS_PER_US : weight;
    if (is_wanted && (!sampling->uri || (uri && glob_matches(sampling->uri, uri)))) {
        struct frame_indexes indexes = {0};

        stack_report_index(sampler->report, &frames, &indexes);
        add_to_windows(sampler, &indexes, key, name.bytes, uri, weight);
        stack_report_add_grouped(sampler->report, &indexes, &groups, weight);
    }
    vector_close(&frames);
    vector_close(&groups);
    text_close(&name);
}

static bool read_uris(struct sampler *sampler, struct arena *arena, struct error *error)
{
    struct totals totals;

    if (sampler->uris.count > MOST_URIS) {
        table_close(&sampler->uris);
        arena_close(&sampler->uri_arena);
    }
    if (!session_totals(sampler->session, "uris", arena, &totals, error))
        return false;
    for (size_t row = 0; row < totals.count; row++) {
        const struct value *keys = totals.rows[row].keys;
        void **uri = table_put(&sampler->uris, &keys[0].number, sizeof(keys[0].number));

        if (!*uri && keys[1].size > 0)
            *uri = string_escaped(&sampler->uri_arena, keys[1].bytes);
        sampler->has_seen_uri |= *uri != NULL;
    }
    session_clear_totals(sampler->session, "uris");
    return true;
}

/* The keys are copied, as reading the URIs brings more samples. Those wait for the next time. */
bool sampler_collect(struct sampler *sampler, struct error *error)
{
    size_t most_stacks = sampler->sampling->is_served ? MOST_SERVED_STACKS : MOST_STACKS;
    struct arena arena = {0};
    struct totals totals = {0};
    bool ok = session_totals(sampler->session, "profile", &arena, &totals, error);
    __u64 *keys = ARENA_ARRAY(&arena, __u64, totals.count * KEY_WORDS);

    for (size_t i = 0; i < totals.count * KEY_WORDS; i++)
        keys[i] = totals.rows[i / KEY_WORDS].keys[i % KEY_WORDS].number;
    session_clear_totals(sampler->session, "profile");
    ok = ok && (!takes_uri(sampler->sampling) || read_uris(sampler, &arena, error));
    for (size_t row = 0; ok && row < totals.count; row++)
        add_sample(sampler, &keys[row * KEY_WORDS], (uint64_t)totals.rows[row].value);
    arena_close(&arena);
    if (clock_now_ns() - sampler->labelled_since_ns > LABEL_LIFE_NS)
        forget_containers(sampler);

    bool was_limited = !sampler->ended_at_ns && weighted_stacks_limit(sampler->report, most_stacks);

    vector_for_each(window, &sampler->windows)
        if (weighted_stacks_limit(&(*window)->stacks, MOST_WINDOW_STACKS) || was_limited)
            (*window)->copies.count = 0;
    sampler->collected_at_ns = clock_now_ns();
    return ok;
}

static void keep_stacks_of_waits(struct sampler *sampler)
{
    struct wait wait;
    uint32_t tid;
    size_t left = MOST_WAITS; /* the walk starts afresh when its key has gone */

    for (void *previous = NULL;
         left-- > 0 && bpf_map_get_next_key(sampler->waits_fd, previous, &tid) == 0;
         previous = &tid) {
        if (bpf_map_lookup_elem(sampler->waits_fd, &tid, &wait) == 0) {
            stacks_keep(sampler->host->stacks, wait.key[KEY_USER_STACK]);
            stacks_keep(sampler->host->stacks, wait.key[KEY_KERNEL_STACK]);
        }
    }
}

/* A short profile is named only at its end, when debug files and perf maps have come. */
static bool on_interval(void *context, struct error *error)
{
    struct sampler *sampler = context;
    struct stacks *stacks = sampler->host->stacks;
    bool is_served = sampler->sampling->is_served;

    if (stacks_new_count(stacks) < (is_served ? MOST_NEW_SERVED_STACKS : MOST_NEW_STACKS))
        return (!is_served && clock_now_ns() - sampler->collected_at_ns < LONGEST_UNCOLLECTED_NS) ||
               sampler_collect(sampler, error);
    stacks_begin_generation(stacks);
    if (sampler->sampling->is_off_cpu)
        keep_stacks_of_waits(sampler);
    if (!sampler_collect(sampler, error))
        return false;
    stacks_forget_old(stacks);
    return true;
}

static void add_unfinished_waits(struct sampler *sampler)
{
    struct wait wait;
    uint32_t tid;

    for (void *previous = NULL; bpf_map_get_next_key(sampler->waits_fd, previous, &tid) == 0;
         previous = &tid)
        if (bpf_map_lookup_elem(sampler->waits_fd, &tid, &wait) == 0 &&
            wait.since_ns < sampler->ended_at_ns)
            add_sample(sampler, wait.key, sampler->ended_at_ns - wait.since_ns);
}

static bool note_end(void *context, struct error *error)
{
    struct sampler *sampler = context;

    (void)error;
    sampler->ended_at_ns = clock_now_ns();
    runtimes_look(&sampler->runtimes, true);
    return true;
}

static bool on_turn(void *context, struct error *error)
{
    (void)error;
    runtimes_look(&((struct sampler *)context)->runtimes, false);
    return true;
}

/* A command may yet become a server, and so may anything on the machine. */
static bool check_uri(const struct sampler *sampler, struct error *error)
{
    const char *option = sampler->sampling->uri ? "--uri" : "--by uri";
    bool is_possible = true;

    vector_for_each(target, &sampler->host->targets)
        if (target->is_command)
            return true;
    if (!wants_uri(sampler->sampling) || sampler->host->targets.count == 0)
        return true;
    vector_for_each(followed, &sampler->host->follower->all)
        if ((*followed)->is_related && (*followed)->process &&
            (is_possible = languages_expect_requests((*followed)->process, option, error)))
            return true;
    return is_possible;
}

/* Samples show the runtimes which code to compile again, and are then forgotten. */
static bool prepare_exactness(struct sampler *sampler, struct error *error)
{
    struct arena arena = {0};
    struct totals totals;

    sampler->host->can_prepare = true;
    session_refresh(sampler->session);
    sampler->host->can_prepare = false;
    if (sampler->host->preparing_count == 0)
        return true;
    notice(sampler->host->notifier, "recompiling the code that runs most; the profile comes after");
    while (sampler->host->preparing_count > 0 && session_refresh(sampler->session) &&
           !interrupts_count())
        clock_sleep_ns(PREPARATION_NAP_NS);

    bool is_read = session_totals(sampler->session, "profile", &arena, &totals, error);

    session_clear_totals(sampler->session, "profile");
    arena_close(&arena);
    return is_read;
}

static bool trace(struct sampler *sampler, struct error *error)
{
    struct session_hooks hooks = {.context = sampler,
                                  .turn = on_turn,
                                  .interval_ns = NS_PER_SECOND,
                                  .interval = on_interval,
                                  .ending = note_end,
                                  .pages = &profile_pages};
    struct host *host = sampler->host;

    if (has_targets(host))
        follower_widen(host->follower, FOLLOW_DESCENDANTS);
    if (!runtimes_check(&sampler->runtimes, error) || !compile(sampler, error) ||
        !follow_targets(sampler, error) || !check_uri(sampler, error) ||
        (sampler->sampling->is_off_cpu && !thread_views_open(&sampler->views, host, error)) ||
        !session_start(sampler->session, &hooks, error) ||
        (sampler->sampling->is_exact && !prepare_exactness(sampler, error)))
        return false;
    sampler->started_at_ns = sampler->collected_at_ns = clock_now_ns();
    if (sampler->sampling->is_off_cpu) {
        if ((sampler->waits_fd = host->map_fd(host, "profile_waits", error)) < 0)
            return false;
        vector_for_each(followed, &host->follower->all)
            if ((*followed)->is_related && (*followed)->process && !(*followed)->is_held)
                add_waits_under_way(sampler, (*followed)->process);
    }
    if (host->targets.count == 0 || !host->targets.items[0].is_command)
        notice(host->notifier, "profiling; Ctrl-C ends it");
    return session_run(sampler->session, error);
}

bool sampler_run(struct session *session, const struct sampling *sampling,
                 struct weighted_stacks *out, struct error *error)
{
    struct sampler sampler = {session, session_host(session), sampling, out,
                              .runtimes = {session_host(session), sampling}};

    out->unit = sampling->is_off_cpu          ? WEIGHT_MICROSECONDS
                : sampling->is_of_allocations ? WEIGHT_BYTES
                                              : WEIGHT_SAMPLES;
    out->period_ns = out->unit == WEIGHT_SAMPLES ? NS_PER_SECOND / sampling->hz : 0;
    if (sampling->is_served && !out->shows_lines)
        stacks_be_frugal(sampler.host->stacks);
    if (sampling->is_served && !has_targets(sampler.host))
        stacks_limit_tables(sampler.host->stacks, MOST_MACHINE_TABLE_BYTES);

    bool has_run = trace(&sampler, error);
    struct error later;

    if (sampler.started_at_ns && !sampler.ended_at_ns)
        note_end(&sampler, &later);

    bool is_read = sampler.started_at_ns && sampler_collect(&sampler, has_run ? error : &later);

    if (is_read && wants_uri(sampling) && !sampler.has_seen_uri)
        notice(sampler.host->notifier, "no stack was taken while a request was being served");
    if (is_read && sampling->is_off_cpu)
        add_unfinished_waits(&sampler);
    follower_unlisten(sampler.host->follower, &sampler);
    out->doubt = out->unit == WEIGHT_SAMPLES && out->total > 0 ? sampler.runtimes.caveat : NULL;
    thread_names_close(&sampler.runtimes.names);
    out->duration_ns = is_read ? sampler.ended_at_ns - sampler.started_at_ns : 0;
    table_close(&sampler.uris);
    arena_close(&sampler.uri_arena);
    vector_close(&sampler.windows);
    forget_containers(&sampler);
    containers_close(&sampler.containers);
    return has_run && is_read;
}

/*
 * Searches a member for what is lost, and for holders: one that is ending, or a copy of one that
 * runs on. Tracking goes on until just after the copy is made. A block that is freed in between is
 * then unknown memory, which counts as a root, and one that is allocated in between is forgotten.
 */
#include "heap/trackers/native/family.h"

#include "base/clock.h"
#include "base/procfs.h"
#include "base/units.h"
#include "heap/reach/memory_reader.h"
#include "heap/reach/reach.h"
#include "heap/report/frames.h"
#include "inject/copy.h"

/* For the estimate that comes before a pause. */
#define STOP_NS (5 * NS_PER_MS)
#define COPY_NS_PER_KIB 30
#define SEARCH_NS_PER_KIB 6000

struct search {
    struct family *family;
    struct family_member *member;
    struct last_threads threads;
    struct words left_out; /* the pointers in memory that the copy lacks */
    uint32_t end_tick;
    uint64_t stop_ns;
};

static void name_stack(const struct search *search, uint32_t stack, struct stack_frames *out)
{
    search->family->sensor->name_stack(search->family->sensing, search->member->stack_base + stack,
                                       out);
}

static enum mapping_use use_of_mapping(void *context, const struct block *mapping)
{
    struct stack_frames frames = {0};

    name_stack(context, mapping->stack, &frames);

    enum mapping_use use =
        frames_are_allocators_heap(&frames) ? MAPPING_ALLOCATORS : MAPPING_PROGRAMS;

    if (frames_make_thread_stack(&frames))
        use = MAPPING_THREAD_STACK;
    else if (frames_are_a_languages_own(&frames))
        use = MAPPING_LANGUAGES;
    vector_close(&frames);
    return use;
}

static void name_site(void *context, uint32_t stack, struct text *out)
{
    struct stack_frames frames = {0};

    name_stack(context, stack, &frames);
    frames_name_site(&frames, out);
    vector_close(&frames);
}

static bool scan(struct search *search, const struct process *process, bool is_running,
                 struct error *error)
{
    struct family *family = search->family;
    struct searched_process searched = {
        .process = process,
        .live_heap = search->member->live_heap,
        .threads = &search->threads,
        .allocators = &family->allocators,
        .live_heap_is_whole = search->member->live_heap_is_whole && !is_running &&
                              !family->losses.allocations && !family->losses.releases,
        .is_running = is_running,
        .more_roots = search->left_out,
        .holders = family->options->finds_holders ? &family->holders : NULL,
        .options = family->options,
        .now_ns = family->end_ns ?: clock_now_ns(),
        .stack_base = search->member->stack_base,
        .use_of = use_of_mapping,
        .name_site = name_site,
        .context = search,
    };

    return reach_scan(&searched, error);
}

void family_search_ending(struct family *family, struct family_member *member,
                          const struct last_threads *threads)
{
    struct search search = {family, member, *threads};
    struct error error;

    if (!process_refresh(member->process, &error) || !scan(&search, member->process, false, &error))
        notice(family->notifier, "can't tell which blocks were lost: %s", error.message);
}

static struct units_label estimate_pause(const struct process *process, uint64_t ns_per_kib)
{
    uint64_t kib = procfs_number("\nRssAnon:", 0, "%s/status", process->memory_directory);

    return units_format_duration(STOP_NS + kib * ns_per_kib);
}

/* The error has the reason why there is no copy. */
static bool accept_pause(const struct family *family, const struct process *process,
                         struct error *error)
{
    struct units_label pause = estimate_pause(process, SEARCH_NS_PER_KIB);

    error_prefix(error, "process %d can't be copied safely", process->pid);
    if (!family->options->allows_pause)
        return error_fix(error,
                         "Add --allow-pause to search it in place, which stops it for about %s.",
                         pause.string);
    notice(family->notifier, "%s; searching it in place stops it for about %s", error->message,
           pause.string);
    return true;
}

static bool check_copy(const struct family *family, const struct process *process,
                       struct copy *copy, struct error *error)
{
    if (!copy_check(copy, process, error))
        return false;
    notice(family->notifier, "--holders will stop process %d for about %s, to copy it",
           process->pid, estimate_pause(process, COPY_NS_PER_KIB).string);
    return true;
}

bool family_announce_search(const struct family *family, struct process *process,
                            struct error *error)
{
    struct copy copy = {0};
    bool ok = check_copy(family, process, &copy, error) || accept_pause(family, process, error);

    copy_close(&copy, process, error);
    return ok;
}

static void keep_pointers(void *context, const uint64_t *words, size_t count)
{
    struct search *search = context;

    for (size_t i = 0; i < count; i++)
        if (words[i] >= HEAP_PAGE_BYTES)
            vector_push(&search->left_out, words[i]);
}

static bool read_left_out(struct search *search, const struct copy *copy, struct error *error)
{
    struct memory_reader reader;
    bool ok = memory_reader_open(&reader, search->member->process, error);

    for (size_t i = 0; ok && i < copy->left_out.count; i++)
        memory_reader_visit(&reader, copy->left_out.items[i].start, copy->left_out.items[i].end,
                            keep_pointers, search);
    memory_reader_close(&reader);
    return ok;
}

/* Every block from before `end_tick` is in the live heap once this has stopped the process. */
static bool stop(struct search *search, struct stopped *stopped, struct error *error)
{
    family_settle(search->family);
    search->end_tick = live_heap_tick(clock_now_ns()) + 1;
    clock_sleep_ns(UINT64_C(1) << LIVE_HEAP_TICK_SHIFT);
    search->stop_ns = clock_now_ns();
    if (!stopped_open(stopped, search->member->process, error))
        return false;
    family_settle(search->family);
    search->threads.count = 0;
    vector_for_each(thread, &stopped->threads) {
        struct thread_registers registers;

        if (thread_get_registers(thread->tid, &registers))
            vector_push(&search->threads, registers);
    }
    return true;
}

static void finish_tracking(struct search *search)
{
    family_detach(search->family, search->member, MEMBER_STILL_RUNS);
    live_heap_drop_since(search->member->live_heap, search->end_tick);
}

static void report_pause(const struct search *search)
{
    notice(search->family->notifier, "process %d was stopped for %s", search->member->pid,
           units_format_duration(clock_now_ns() - search->stop_ns).string);
}

static bool make_copy(struct search *search, struct copy *copy, struct error *error)
{
    struct stopped stopped = {0};
    bool ok = check_copy(search->family, search->member->process, copy, error) &&
              stop(search, &stopped, error) && read_left_out(search, copy, error) &&
              copy_make(copy, &stopped, error);

    stopped_close(&stopped);
    if (ok)
        report_pause(search);
    return ok;
}

static bool search_copy(struct search *search, struct copy *copy, struct error *error)
{
    struct process *child = copy_find(copy, search->member->process, error);

    finish_tracking(search);

    bool ok = child && scan(search, child, true, error);

    /* What can't be read looks empty, and all that it held would look lost. */
    if (ok && !process_is_alive(child)) {
        live_heap_forget_classes(search->member->live_heap);
        ok = error_set(error, "its copy was killed");
    }
    process_release(child);
    return ok;
}

static bool search_in_place(struct search *search, struct error *error)
{
    struct stopped stopped = {0};
    bool ok = stop(search, &stopped, error);

    family_stop_draining(search->family);
    ok = ok && scan(search, search->member->process, true, error);
    family_start_draining(search->family);
    stopped_close(&stopped);
    if (ok) {
        report_pause(search);
        finish_tracking(search);
    }
    return ok;
}

void family_search_running(struct family *family, struct family_member *member)
{
    struct search search = {family, member};
    struct copy copy = {0};
    struct error error;
    bool ok = make_copy(&search, &copy, &error) ? search_copy(&search, &copy, &error)
                                                : accept_pause(family, member->process, &error) &&
                                                      search_in_place(&search, &error);

    if (!ok && process_is_alive(member->process)) {
        family->unsearched++;
        notice(family->notifier, "no holders for process %d: %s. %s", member->pid, error.message,
               error.fix);
    }
    if (!copy_close(&copy, member->process, &error))
        notice(family->notifier, "the copy of process %d stays as a zombie: %s", member->pid,
               error.message);
    vector_close(&search.threads);
    vector_close(&search.left_out);
}

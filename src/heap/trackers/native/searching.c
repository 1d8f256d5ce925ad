/*
 * Searches a member for what is lost, and for holders: one that is ending, or a copy of one that
 * runs on. Tracking goes on until just after the copy is made. A block that is freed in between is
 * then like one from before tracking, and one that is allocated in between is forgotten.
 */
#include "heap/trackers/native/family.h"

#include "base/clock.h"
#include "heap/reach/reach.h"
#include "heap/report/frames.h"
#include "providers/heap/memory_reader.h"
#include "providers/heap/pause.h"

struct search {
    struct family *family;
    struct family_member *member;
    struct last_threads threads;
    struct words left_out; /* the pointers in memory that the copy lacks */
    bool is_in_place;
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

    if (searched.holders && !searched.live_heap_is_whole)
        searched.older = &family->older;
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

bool family_announce_search(struct family *family, struct process *process, struct error *error)
{
    return pause_announce(
        &(struct paused_search){process, family->options, family->notifier, &family->announced},
        error);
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

/* So that less is left to do while the process is stopped. */
static void prepare(void *context)
{
    family_settle(((struct search *)context)->family);
}

static bool note_stop(void *context, struct stopped *stopped, const struct copy *copy,
                      struct error *error)
{
    struct search *search = context;

    family_settle(search->family);
    pthread_mutex_lock(&search->family->lock);
    live_heap_mark_moment(search->member->live_heap, live_heap_tick(clock_now_ns()));
    pthread_mutex_unlock(&search->family->lock);
    search->threads.count = 0;
    vector_for_each(thread, &stopped->threads) {
        struct thread_registers registers;

        if (thread_get_registers(thread->tid, &registers))
            vector_push(&search->threads, registers);
    }
    return !copy || read_left_out(search, copy, error);
}

static void finish_tracking(struct search *search)
{
    family_detach(search->family, search->member, MEMBER_STILL_RUNS);
    live_heap_drop_since_moment(search->member->live_heap);
}

static bool search_still(void *context, struct process *still, struct error *error)
{
    struct search *search = context;

    search->is_in_place = still == search->member->process;
    if (!search->is_in_place) {
        finish_tracking(search);
        return scan(search, still, true, error);
    }
    family_stop_draining(search->family);

    bool ok = scan(search, still, true, error);

    family_start_draining(search->family);
    return ok;
}

void family_search_running(struct family *family, struct family_member *member)
{
    struct search search = {family, member};
    struct paused_search paused = {
        .process = member->process,
        .options = family->options,
        .notifier = family->notifier,
        .announced = &family->announced,
        .context = &search,
        .prepare = prepare,
        .note_stop = note_stop,
        .search = search_still,
    };

    if (!pause_and_search(&paused)) {
        family->unsearched += process_is_alive(member->process);
        if (!member->is_attached) /* all that an unreadable copy held would look lost */
            live_heap_forget_classes(member->live_heap);
    } else if (search.is_in_place) {
        finish_tracking(&search);
    }
    vector_close(&search.threads);
    vector_close(&search.left_out);
}

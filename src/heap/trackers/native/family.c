/* Keeps a member for each process that the lineage tells of, and scans those that end. */
#include "heap/trackers/native/family.h"

#include <errno.h>

#include "base/memory.h"
#include "heap/reach/reach.h"
#include "heap/report/frames.h"

enum {
    NAMED_FAILURES = 5,
    FEWEST_FOR_A_SWEEP = 16,
};

static struct family_member *find_member(const struct family *family, pid_t pid)
{
    vector_for_each(member, &family->members)
        if ((*member)->process->pid == pid)
            return *member;
    return NULL;
}

static struct family_member *new_member(struct family *family, pid_t pid, struct error *error)
{
    struct process *process = processes_get(family->host->processes, pid, error);

    if (!process || !process_refresh(process, error))
        return NULL;

    struct family_member *member = memory_alloc(sizeof(*member));

    *member = (struct family_member){process, memory_alloc(sizeof(struct live_heap))};
    return member;
}

static void free_member(struct family_member *member)
{
    if (!member)
        return;
    live_heap_close(member->live_heap);
    free(member->live_heap);
    free(member);
}

void family_free_members(struct family_members *members)
{
    vector_for_each(member, members)
        free_member(*member);
    vector_close(members);
}

static void keep_members(struct family_members *members, struct table *processes,
                         struct table *stack_bases)
{
    vector_for_each(member, members) {
        *table_put(processes, (const void *)&(*member)->process, sizeof((*member)->process)) =
            *member;
        *table_put(stack_bases, &(*member)->stack_base, sizeof((*member)->stack_base)) = *member;
    }
}

void family_sweep(struct family *family)
{
    struct table processes = {0};
    struct table stack_bases = {0};

    family_free_members(&family->discarded);
    if (family->unswept <
        MAX(family->members.count + family->departed.count, (size_t)FEWEST_FOR_A_SWEEP))
        return;
    family->unswept = 0;
    keep_members(&family->members, &processes, &stack_bases);
    keep_members(&family->departed, &processes, &stack_bases);
    vector_for_each(watched, &family->watcher.watched)
        *table_put(&processes, (const void *)&watched->process, sizeof(watched->process)) = watched;
    vector_for_each(ignored, &family->watcher.ignored)
        *table_put(&processes, (const void *)ignored, sizeof(*ignored)) = *ignored;
    /* The stacks that BPF has walked refer to their processes. */
    if (!family->host->uses_map(family->host, STACKS_MAP_NAME))
        processes_sweep(family->host->processes, &processes);
    if (family->sensor->sweep)
        family->sensor->sweep(family->sensing, &stack_bases);
    table_close(&processes);
    table_close(&stack_bases);
}

static void admit(struct family *family, struct family_member *member)
{
    member->is_attached = true;
    vector_push(&family->members, member);
}

void family_settle(struct family *family)
{
    pthread_mutex_lock(&family->lock);
    family->sensor->settle(family->sensing);
    pthread_mutex_unlock(&family->lock);
}

void family_detach(struct family *family, struct family_member *member, enum departure departure)
{
    if (!member->is_attached)
        return;
    family_settle(family);
    stacks_refresh(family->host->stacks); /* some frames can be named only while it lasts */
    family->sensor->detach(family->sensing, member, departure);
    member->is_attached = false;
}

static void dismiss(struct family *family, pid_t pid, enum departure departure)
{
    struct family_member *member = find_member(family, pid);

    family->unswept++;
    if (!member)
        return;
    family_detach(family, member, departure);
    vector_remove(&family->members, member);
    live_heap_drop_inherited(member->live_heap);

    /* A -p process's children are not scanned, so what they held at their end says nothing. */
    if (departure == MEMBER_ENDED && (family->options->command || pid == family->options->pid) &&
        !live_heap_is_empty(member->live_heap))
        vector_push(&family->departed, member);
    else
        vector_push(&family->discarded, member);
}

static void report_untracked(struct family *family, pid_t pid, const struct error *error)
{
    if (error->number != ESRCH && family->losses.processes++ < NAMED_FAILURES)
        notice(family->notifier, "process %d is not tracked: %s", pid, error->message);
}

bool family_track(struct family *family, pid_t pid, struct error *error)
{
    struct family_member *member = new_member(family, pid, error);

    /* The watcher may find a program before its libraries are there. */
    bool can_check = family->options->command != NULL;

    if (member && (!can_check || allocators_check(&family->allocators, member->process, error)) &&
        family->sensor->attach(family->sensing, member, error)) {
        member->live_heap_is_whole = family->options->command && !family->options->sample_bytes;
        admit(family, member);
        return true;
    }
    free_member(member);
    return false;
}

static void on_replaced(void *context, pid_t pid)
{
    dismiss(context, pid, MEMBER_REPLACED);
}

static void on_executed(void *context, pid_t pid, const struct error *failure)
{
    struct error error;

    if (failure || !family_track(context, pid, &error))
        report_untracked(context, pid, failure ? failure : &error);
}

static void on_forked(void *context, pid_t parent_pid, pid_t pid)
{
    struct family *family = context;
    const struct family_member *parent = find_member(family, parent_pid);
    struct error error;
    struct family_member *child =
        parent && parent->is_attached ? new_member(family, pid, &error) : NULL;

    if (!child)
        return;
    /* The scan at its exit must know the parent's blocks, which may point to its own. */
    if (family->options->command) {
        pthread_mutex_lock(&family->lock);
        family->sensor->settle(family->sensing);
        live_heap_inherit(child->live_heap, parent->live_heap);
        child->live_heap_is_whole = parent->live_heap_is_whole;
        pthread_mutex_unlock(&family->lock);
    }
    if (family->sensor->inherit(family->sensing, parent, child, &error)) {
        admit(family, child);
    } else {
        report_untracked(family, pid, &error);
        free_member(child);
    }
}

struct naming {
    struct family *family;
    const struct family_member *member;
};

static enum mapping_use use_of_mapping(void *context, const struct block *mapping)
{
    const struct naming *naming = context;
    struct stack_frames frames = {0};

    naming->family->sensor->name_stack(naming->family->sensing,
                                       naming->member->stack_base + mapping->stack, &frames);

    enum mapping_use use = frames_are_musls_heap(&frames) ? MAPPING_ALLOCATORS : MAPPING_PROGRAMS;

    if (frames_make_thread_stack(&frames))
        use = MAPPING_THREAD_STACK;
    else if (frames_are_a_languages_own(&frames))
        use = MAPPING_LANGUAGES;
    vector_close(&frames);
    return use;
}

static void on_ending(void *context, pid_t pid, const struct last_threads *threads)
{
    struct family *family = context;
    struct family_member *member = find_member(family, pid);
    struct error error;

    if (!member)
        return;
    family_detach(family, member, MEMBER_ENDED);

    struct ending_process ending = {
        .process = member->process,
        .live_heap = member->live_heap,
        .threads = threads,
        .allocators = &family->allocators,
        .live_heap_is_whole =
            member->live_heap_is_whole && !family->losses.allocations && !family->losses.releases,
        .use_of = use_of_mapping,
        .context = &(struct naming){family, member},
    };

    if (!process_refresh(member->process, &error) || !reach_scan(&ending, &error))
        notice(family->notifier, "can't tell which blocks were lost: %s", error.message);
}

static void on_ended(void *context, pid_t pid)
{
    dismiss(context, pid, MEMBER_ENDED);
}

struct lineage_observer family_observer(struct family *family)
{
    return (struct lineage_observer){family,      on_forked, on_replaced,
                                     on_executed, on_ending, on_ended};
}

bool family_hold(struct family *family, const struct family_member *member, struct error *error)
{
    if (family->options->command && !follower_hold(&family->follower, member->process->pid, error))
        return false;
    errno = ESRCH;
    return member->is_attached || error_set_errno(error, "can't hold the program");
}

void family_release(struct family *family, const struct family_member *member)
{
    if (family->options->command)
        follower_release(&family->follower, member->process->pid);
}

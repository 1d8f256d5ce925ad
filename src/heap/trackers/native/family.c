/* Keeps a member for each process that the follower tells of, and scans those that end. */
#include "heap/trackers/native/family.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/procfs.h"
#include "inject/ptracer.h"

enum {
    NAMED_FAILURES = 5,
    FEWEST_FOR_A_SWEEP = 16,
};

static struct family_member *find_member(const struct family *family, pid_t pid)
{
    vector_for_each(member, &family->members)
        if ((*member)->pid == pid)
            return *member;
    return NULL;
}

static uint64_t status_bytes(const struct text *status, const char *label)
{
    return strtoull(procfs_field(status, label), NULL, 10) << 10;
}

void family_measure(struct family_member *member)
{
    struct text status = {0};

    procfs_read(&status, "%s/status", member->process->memory_directory);
    /* One that has just exited keeps its last figures. */
    if (status_bytes(&status, "\nRssAnon:")) {
        member->residency.anonymous = status_bytes(&status, "\nRssAnon:");
        member->residency.files =
            status_bytes(&status, "\nRssFile:") + status_bytes(&status, "\nRssShmem:");
    }
    text_close(&status);
}

static struct family_member *new_member(const struct family *family, struct process *process,
                                        struct error *error)
{
    if (!process_refresh(process, error))
        return NULL;

    struct family_member *member = memory_alloc(sizeof(*member));

    *member = (struct family_member){process, process->pid,
                                     .live_heap = memory_alloc(sizeof(struct live_heap))};
    member->live_heap->keeps_peak = family->options->shows_peak;
    member->live_heap->sample_bytes = family->options->sample_bytes;
    family_measure(member);
    member->residency = (struct residency){.older = member->residency.anonymous};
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

static void keep_stacks(const struct family_members *members, struct table *stack_bases)
{
    vector_for_each(member, members)
        *table_put(stack_bases, &(*member)->stack_base, sizeof((*member)->stack_base)) = *member;
}

void family_sweep(struct family *family)
{
    struct table stack_bases = {0};

    family_free_members(&family->discarded);
    if (family->unswept <
        MAX(family->members.count + family->departed.count, (size_t)FEWEST_FOR_A_SWEEP))
        return;
    family->unswept = 0;
    keep_stacks(&family->members, &stack_bases);
    keep_stacks(&family->departed, &stack_bases);
    if (family->sensor->sweep)
        family->sensor->sweep(family->sensing, &stack_bases);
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
    family->sensor->settle(family->sensing, false);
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

static void dismiss(struct family *family, struct followed *followed, enum departure departure)
{
    struct family_member *member = find_member(family, followed->pid);

    vector_remove(&family->newcomers, followed);
    family->unswept++;
    if (!member)
        return;
    family_detach(family, member, departure);
    vector_remove(&family->members, member);
    live_heap_drop_inherited(member->live_heap);
    memcpy(member->name, member->process->name, sizeof(member->name));
    member->process = NULL;
    if (!followed->is_target || !family->options->command)
        member->residency = (struct residency){0};

    /* A -p process's children are not scanned, so what they held at their end says nothing. */
    if (departure == MEMBER_ENDED && (family->options->command || followed->is_target) &&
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

bool family_track(struct family *family, const struct followed *followed, struct error *error)
{
    struct family_member *member = new_member(family, followed->process, error);

    /* Unless it is held, its libraries may be yet to come. */
    if (member &&
        (!followed->is_held || allocators_check(&family->allocators, member->process, error)) &&
        family->sensor->attach(family->sensing, member, error)) {
        member->live_heap_is_whole = followed->is_held && !family->options->sample_bytes;
        admit(family, member);
        return true;
    }
    free_member(member);
    return false;
}

void family_track_newcomers(struct family *family, uint64_t age_ns)
{
    struct error error;

    for (size_t i = family->newcomers.count; i-- > 0;) {
        struct followed *newcomer = family->newcomers.items[i];

        if (clock_now_ns() - newcomer->since_ns < age_ns)
            continue;
        family->newcomers.items[i] = family->newcomers.items[--family->newcomers.count];
        if (!family_track(family, newcomer, &error))
            report_untracked(family, newcomer->pid, &error);
    }
}

static bool is_newcomer(const struct family *family, const struct followed *followed)
{
    vector_for_each(newcomer, &family->newcomers)
        if (*newcomer == followed)
            return true;
    return false;
}

static void on_replaced(void *context, struct followed *followed)
{
    dismiss(context, followed, MEMBER_REPLACED);
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    struct family *family = context;
    struct error error;

    if (!failure && !followed->is_held)
        vector_push(&family->newcomers, followed);
    else if (failure || !family_track(family, followed, &error))
        report_untracked(family, followed->pid, failure ? failure : &error);
}

static void on_forked(void *context, const struct followed *forker, struct followed *followed)
{
    struct family *family = context;
    const struct family_member *parent = find_member(family, forker->pid);
    struct error error;
    struct family_member *child =
        parent && parent->is_attached ? new_member(family, followed->process, &error) : NULL;

    if (is_newcomer(family, forker))
        vector_push(&family->newcomers, followed);
    if (!child)
        return;
    /* The scan at its exit must know the parent's blocks, which may point to its own. */
    if (family->options->command) {
        pthread_mutex_lock(&family->lock);
        family->sensor->settle(family->sensing, false);
        live_heap_inherit(child->live_heap, parent->live_heap);
        child->live_heap_is_whole = parent->live_heap_is_whole;
        pthread_mutex_unlock(&family->lock);
    }
    if (family->sensor->inherit(family->sensing, parent, child, &error)) {
        admit(family, child);
    } else {
        report_untracked(family, child->pid, &error);
        free_member(child);
    }
}

static void on_exiting(void *context, struct followed *followed, const struct last_threads *threads)
{
    struct family *family = context;
    struct family_member *member = find_member(family, followed->pid);

    if (!member)
        return;
    family_detach(family, member, MEMBER_ENDED);
    /* Only the thread that is held still has the memory. */
    if (followed->is_target && process_refresh(member->process, &(struct error){0}))
        family_measure(member);
    if (!family->options->shows_peak)
        family_search_ending(family, member, threads);
}

static void on_exited(void *context, struct followed *followed)
{
    dismiss(context, followed, MEMBER_ENDED);
    /* One that is left to another tracer is told of as if it had exited. */
    if (!process_is_alive(followed->process))
        process_skip_lingering(followed->process);
}

void family_follow(struct family *family)
{
    follower_listen(family->host->follower, &(struct follower_listener){
                                                .context = family,
                                                .forked = on_forked,
                                                .replaced = on_replaced,
                                                .executed = on_executed,
                                                .exiting = on_exiting,
                                                .exited = on_exited,
                                            });
    vector_for_each(followed, &family->host->follower->all)
        if (!(*followed)->is_target && (*followed)->process && (*followed)->process->executable)
            vector_push(&family->newcomers, *followed);
}

bool family_hold(struct family *family, const struct family_member *member, struct error *error)
{
    if (!ptracer_hold(family->host->ptracer, member->pid, error))
        return false;
    errno = ESRCH;
    return member->is_attached || error_set_errno(error, "can't hold the program");
}

void family_release(struct family *family, const struct family_member *member)
{
    ptracer_release(family->host->ptracer, member->pid);
}

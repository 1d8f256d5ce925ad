/* The tracker of descriptors. Each counts as a block of one byte, whose type is its kind. */
#include <string.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/procfs.h"
#include "heap/trackers/descriptors/open_files.h"
#include "heap/trackers/trackers.h"
#include "inject/ptracer.h"
#include "process/follower.h"

/* A descriptor is in /proc before its call returns, and so before it has an opening. */
#define LONGEST_RETURN_NS (50 * NS_PER_MS)

struct owner {
    pid_t pid;
    struct process *process; /* NULL once `files` are final */
    char name[sizeof(((struct process *)0)->name)];
    struct open_files files;
    uint64_t limit;
    bool has_exited; /* and `files` are those that it had then */
};

struct site {
    uint64_t stack;
    char kind[sizeof(((struct open_file *)0)->kind)];
};

struct tracking {
    struct host *host;
    int openings_fd;
    int followed_fd;
    const uint64_t *strays;
    uint64_t foreign_count; /* of 32-bit programs */
    uint64_t end_ns;
    VECTOR(struct owner *) owners;
    VECTOR(struct site) sites;
    struct table site_numbers; /* from 1 */
};

static void *tracking_open(struct host *host, const struct leaks_options *options)
{
    struct tracking *tracking = memory_alloc(sizeof(*tracking));

    (void)options;
    tracking->host = host;
    return tracking;
}

static struct owner *find_owner(const struct tracking *tracking, const struct followed *followed)
{
    vector_for_each(owner, &tracking->owners)
        if ((*owner)->process == followed->process)
            return *owner;
    return NULL;
}

static bool look_in(const struct tracking *tracking, struct owner *owner, const char *directory,
                    bool is_for_report)
{
    if (!open_files_look(&owner->files, owner->pid, directory, tracking->openings_fd))
        return false;
    memcpy(owner->name, owner->process->name, sizeof(owner->name));
    owner->limit = procfs_number("\nMax open files", 0, "%s/limits", directory);
    if (is_for_report)
        open_files_find_peers(&owner->files, directory);
    return true;
}

/* If its first thread has ended, a refresh finds another. */
static void look(const struct tracking *tracking, struct owner *owner, bool is_for_report)
{
    struct process *process = owner->process;
    struct error ignored;

    if (process && !look_in(tracking, owner, process->memory_directory, is_for_report) &&
        process_refresh(process, &ignored))
        look_in(tracking, owner, process->memory_directory, is_for_report);
}

static void discard(struct tracking *tracking, struct owner *owner)
{
    vector_remove(&tracking->owners, owner);
    open_files_close(&owner->files);
    free(owner);
}

static bool is_foreign(const struct process *process)
{
    return process->executable && !elf_is_native(process->executable->elf);
}

static void admit(struct tracking *tracking, struct followed *followed)
{
    struct owner *owner = find_owner(tracking, followed);

    if (is_foreign(followed->process)) {
        tracking->foreign_count++;
        if (owner)
            discard(tracking, owner);
        return;
    }
    followed->watches_modules = true;
    stacks_follow(tracking->host->stacks, followed->process);
    bpf_map_update_elem(tracking->followed_fd, &followed->pid, &(uint8_t){1}, BPF_ANY);
    if (owner)
        return;
    owner = memory_alloc(sizeof(*owner));
    *owner = (struct owner){followed->pid, followed->process};
    vector_push(&tracking->owners, owner);
    look(tracking, owner, false);
}

static void on_forked(void *context, const struct followed *parent, struct followed *child)
{
    (void)parent;
    admit(context, child);
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    (void)failure;
    admit(context, followed);
}

static void on_exiting(void *context, struct followed *followed, const struct last_threads *threads)
{
    struct tracking *tracking = context;
    struct owner *owner = find_owner(tracking, followed);
    struct text directory = {0};

    text_printf(&directory, "%s/task/%d", followed->process->directory, threads->held_tid);
    stacks_refresh(tracking->host->stacks); /* some frames can be named only while it lasts */
    if (owner)
        owner->has_exited = look_in(tracking, owner, directory.bytes, true);
    text_close(&directory);
}

static bool has_newer_files(const struct owner *owner)
{
    table_for_each(entry, &owner->files.by_number)
        if (!((struct open_file *)entry->value)->is_older)
            return true;
    return false;
}

/* A -p process's children are not held at their end, so what they had last says nothing. */
static void on_exited(void *context, struct followed *followed)
{
    struct tracking *tracking = context;
    struct owner *owner = find_owner(tracking, followed);

    bpf_map_delete_elem(tracking->followed_fd, &followed->pid);
    if (owner && (followed->is_target || (owner->has_exited && has_newer_files(owner))))
        owner->process = NULL;
    else if (owner)
        discard(tracking, owner);
}

static bool tracking_start(void *self, struct error *error)
{
    struct tracking *tracking = self;
    struct host *host = tracking->host;

    vector_for_each(target, &host->follower->targets)
        if (is_foreign((*target)->process))
            return error_set(error, "process %d is not a 64-bit program for this processor",
                             (*target)->pid);
    if ((tracking->openings_fd = host->map_fd(host, "descriptor_openings", error)) < 0 ||
        (tracking->followed_fd = host->map_fd(host, "selected_processes", error)) < 0 ||
        !(tracking->strays = host->map_memory(host, "descriptor_strays", error)))
        return false;
    vector_for_each(followed, &host->follower->all)
        if ((*followed)->process)
            admit(tracking, *followed);
    follower_listen(host->follower, &(struct follower_listener){
                                        tracking, .forked = on_forked, .executed = on_executed,
                                        .exiting = on_exiting, .exited = on_exited});
    return true;
}

/* What was opened while the probes were being attached is as old as the rest. */
static void tracking_begin(void *self)
{
    struct tracking *tracking = self;

    vector_for_each(owner, &tracking->owners) {
        open_files_close(&(*owner)->files);
        (*owner)->files = (struct open_files){0};
        look(tracking, *owner, false);
    }
}

static void tracking_end(void *self)
{
    struct tracking *tracking = self;

    follower_unlisten(tracking->host->follower, tracking);
    vector_for_each(owner, &tracking->owners) {
        look(tracking, *owner, true);
        (*owner)->process = NULL;
    }
    tracking->end_ns = clock_now_ns();
}

static void tracking_stop(void *self)
{
    ptracer_kill_all(((struct tracking *)self)->host->ptracer);
}

static uint64_t number_of_site(struct tracking *tracking, const struct open_file *file)
{
    struct site site = {file->stack};

    memcpy(site.kind, file->kind, sizeof(site.kind));

    void **slot = table_put(&tracking->site_numbers, &site, sizeof(site));

    if (!*slot) {
        vector_push(&tracking->sites, site);
        *slot = (void *)tracking->sites.count;
    }
    return (uintptr_t)*slot;
}

/* Returns how many have no stack. */
static uint64_t count_owner(struct tracking *tracking, const struct owner *owner,
                            struct snapshot *snapshot)
{
    struct descriptor_use *fullest = &snapshot->fullest;
    uint64_t stackless = 0;

    snapshot_name_process(snapshot, owner->pid, owner->name);
    if (!owner->has_exited && owner->files.count * fullest->limit >= fullest->open * owner->limit)
        *fullest = (struct descriptor_use){owner->pid, owner->files.count, owner->limit};
    table_for_each(entry, &owner->files.by_number) {
        const struct open_file *file = entry->value;

        if (file->is_older || (!file->has_opening && !owner->has_exited &&
                               owner->files.looked_ns - file->opened_ns < LONGEST_RETURN_NS))
            continue;
        stackless += file->stack == 0;
        snapshot_count(snapshot, &(struct snapshot_block){
                                     owner->pid, number_of_site(tracking, file), 1, file->opened_ns,
                                     owner->has_exited ? REACH_LOST : REACH_UNKNOWN,
                                     .name = open_file_name(file), .descriptor = file->number});
    }
    return stackless;
}

static bool tracking_count(void *self, struct snapshot *snapshot, struct error *error)
{
    struct tracking *tracking = self;
    uint64_t stackless = 0;

    (void)error;
    if (tracking->end_ns)
        snapshot->now_ns = tracking->end_ns;
    vector_for_each(owner, &tracking->owners) {
        if (!(*owner)->has_exited)
            look(tracking, *owner, !snapshot->is_for_history);
        stackless += count_owner(tracking, *owner, snapshot);
    }
    snapshot_note_drop(snapshot, "stacks",
                       "descriptors have no stack: they came in a way that is not traced, such as "
                       "io_uring, or the stack was dropped",
                       stackless);
    snapshot_note_drop(snapshot, "threads",
                       "descriptors were opened by threads with a table of their own, and are left "
                       "out",
                       *tracking->strays);
    snapshot_note_drop(snapshot, "processes", "32-bit programs were not tracked",
                       tracking->foreign_count);
    return true;
}

static void tracking_name_stack(void *self, uint64_t site, struct stack_frames *out)
{
    struct tracking *tracking = self;

    stacks_name(tracking->host->stacks, tracking->sites.items[site - 1].stack, STACK_SOURCE, out);
}

static const char *tracking_name_type(void *self, uint64_t site)
{
    return ((struct tracking *)self)->sites.items[site - 1].kind;
}

static void tracking_close(void *self)
{
    struct tracking *tracking = self;

    vector_for_each(owner, &tracking->owners) {
        open_files_close(&(*owner)->files);
        free(*owner);
    }
    vector_close(&tracking->owners);
    vector_close(&tracking->sites);
    table_close(&tracking->site_numbers);
    free(tracking);
}

const struct tracker descriptor_tracker = {
    .name = DESCRIPTOR_TRACKER,
    .title = "descriptors",
    .open = tracking_open,
    .start = tracking_start,
    .begin = tracking_begin,
    .end = tracking_end,
    .stop = tracking_stop,
    .count = tracking_count,
    .name_stack = tracking_name_stack,
    .name_type = tracking_name_type,
    .close = tracking_close,
};

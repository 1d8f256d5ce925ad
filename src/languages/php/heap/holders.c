/* Holds a PHP process still, and has the heap of each of its busy threads searched. */
#include "languages/php/heap/holders.h"

#include "base/memory.h"
#include "languages/php/heap/holders/walk.h"
#include "languages/php/zend/tables.h"
#include "providers/heap/pause.h"

enum {
    /* Opcache's tables are no part of the heap. */
    BASE_BUDGET = 1 << 26,
};

struct searching {
    struct php_holders *self;
    struct php_runtime runtime;
    pid_t pid;
};

/* Either table may have grown into a huge block, which has no way back to its heap. */
static bool open_blocks(struct walk *walk)
{
    uint64_t executor = walk->globals.executor;
    struct zend_table globals =
        WALK_READ(walk, struct zend_table, executor + ZEND_EXECUTOR_SYMBOL_TABLE);
    uint64_t objects = WALK_READ(walk, uint64_t, executor + walk->layout->objects_store);

    return php_blocks_open(&walk->blocks, walk->reader, (uintptr_t)globals.buckets) ||
           php_blocks_open(&walk->blocks, walk->reader, objects);
}

static bool search_thread(struct walk *walk, struct error *error)
{
    if (!open_blocks(walk)) {
        error_set(error, "PHP's own allocator is not in use");
        return error_fix(error, "With USE_ZEND_ALLOC=0, its values are in the native heap.");
    }
    walk->budget = BASE_BUDGET + walk->blocks.bytes;
    walk->shapes = memory_alloc(walk->blocks.count * sizeof(*walk->shapes));
    holder_search_open(&walk->search, &walk->owner->holders, walk->blocks.count);
    php_blocks_mark_free(&walk->blocks, walk->reader, walk->search.is_reached);
    walk_heap(walk);
    holder_search_close(&walk->search);
    php_blocks_close(&walk->blocks);
    free(walk->shapes);
    vector_close(&walk->postponed);
    table_close(&walk->classes);
    table_close(&walk->steps);
    arena_close(&walk->arena);
    if (walk->budget > 0)
        return true;
    error_set(error, "its tables have no end, so some of its paths are wrong");
    return error_fix(error, "Try again.");
}

static bool search_threads(void *context, struct process *still, struct error *error)
{
    const struct searching *searching = context;
    struct php_runtime runtime = searching->runtime;
    struct memory_reader reader;
    bool ok = memory_reader_open(&reader, still, error);

    runtime.process = still;

    struct php_threads threads = php_runtime_threads(&runtime);

    vector_for_each(thread, &threads)
        if (ok && php_tables_thread_is_busy(&runtime, thread))
            ok = search_thread(
                &(struct walk){searching->self, searching->pid, runtime.layout, *thread, &reader},
                error);
    vector_close(&threads);
    memory_reader_close(&reader);
    return ok;
}

static bool note_stop(void *context, struct stopped *stopped, const struct copy *copy,
                      struct error *error)
{
    const struct searching *searching = context;

    (void)stopped, (void)copy, (void)error;
    if (searching->self->while_stopped)
        searching->self->while_stopped(searching->self->context, searching->pid);
    return true;
}

bool php_holders_announce(struct php_holders *self, struct process *process, struct error *error)
{
    return pause_announce(&(struct paused_search){process, self->options, self->notifier,
                                                  &self->announced, "PHP heap"},
                          error);
}

void php_holders_search(struct php_holders *self, struct process *process)
{
    struct searching searching = {self, .pid = process->pid};
    struct paused_search search = {
        process,    self->options,         self->notifier,         &self->announced,
        "PHP heap", .context = &searching, .note_stop = note_stop, .search = search_threads};
    struct error error;

    if (php_runtime_open(&searching.runtime, process, &error)) {
        if (!php_tables_request_is_running(&searching.runtime) || pause_and_search(&search))
            return;
    } else if (process_is_alive(process)) {
        notice(self->notifier, "no holders for process %d: %s", process->pid, error.message);
    }
    self->failures += process_is_alive(process);
}

void php_holders_note(const struct php_holders *self, struct snapshot *snapshot)
{
    if (!self->options->finds_holders)
        return;
    snapshot->holders = &self->holders;
    snapshot_note_drop(snapshot, "searches", "processes could not be searched for holders",
                       self->failures);
}

void php_holders_close(struct php_holders *self)
{
    holders_close(&self->holders);
}

/* The tracker of PHP's own heap: each block of its allocator, by the PHP stack that asked for it.
 */
#include "providers/heap/tracker.h"

#include "base/memory.h"
#include "inject/ptracer.h"
#include "languages/php/heap/holders.h"
#include "languages/php/heap/workers.h"
#include "languages/php/zend/runtime.h"

enum {
    CHUNK_BYTES = 2 << 20,
    CHUNKS_IN_A_BLOCK = 2048, /* at most, as far as owns_mapping looks */
};

struct php_tracking {
    struct php_workers workers;
    struct php_holders holders;
};

static const struct block *find_block(const struct php_worker *worker, uint64_t address)
{
    return worker && worker->sender
               ? blocks_find(&worker->sender->live_heap.blocks, address, BLOCK_HEAP)
               : NULL;
}

static void freeze(void *context, pid_t pid)
{
    struct php_worker *worker = php_workers_find(context, pid);

    if (worker && worker->process)
        php_workers_freeze(context, worker);
}

/* The worker is frozen, so this needs no lock. */
static double stack_of(void *context, pid_t pid, uint64_t address, uint64_t *stack)
{
    const struct php_worker *worker = php_workers_find(context, pid);
    const struct block *block =
        worker && worker->sender && !worker->sender->shared ? find_block(worker, address) : NULL;

    if (!block)
        return 0;
    *stack = worker->link->stack_base + block->stack;
    return live_heap_weight(block, worker->link->options->sample_bytes);
}

static void *open_tracking(struct host *host, const struct leaks_options *options)
{
    struct php_tracking *self = memory_alloc(sizeof(*self));

    php_workers_open(&self->workers, host, options);
    self->holders = (struct php_holders){options, host->notifier, stack_of, freeze, &self->workers};
    return self;
}

static bool start(void *context, struct error *error)
{
    struct php_tracking *self = context;
    const struct leaks_options *options = self->workers.options;
    const struct followed *target = follower_find(self->workers.host->follower, options->pid);

    if (options->finds_holders && target && target->process &&
        php_runtime_module(target->process) &&
        !php_holders_announce(&self->holders, target->process, error))
        return false;
    return php_workers_start(&self->workers, error);
}

static void turn(void *context)
{
    php_workers_turn(&((struct php_tracking *)context)->workers);
}

/* Holding a command's process takes the follower's turns, which change its list. */
static void search_for_holders(struct php_tracking *self)
{
    VECTOR(struct process *) processes = {0};

    vector_for_each(followed, &self->workers.host->follower->all) {
        if ((*followed)->process && php_runtime_module((*followed)->process)) {
            process_hold((*followed)->process);
            vector_push(&processes, (*followed)->process);
        }
    }
    vector_for_each(process, &processes) {
        struct ptracer *ptracer = self->workers.host->ptracer;
        struct error ignored;

        if (!self->workers.options->command || ptracer_hold(ptracer, (*process)->pid, &ignored))
            php_holders_search(&self->holders, *process);
        else
            self->holders.failures += process_is_alive(*process);
        if (self->workers.options->command)
            ptracer_release(ptracer, (*process)->pid);
        process_release(*process);
    }
    vector_close(&processes);
}

static void stop(void *context)
{
    struct php_tracking *self = context;

    if (self->workers.options->finds_holders)
        search_for_holders(self);
    php_workers_stop(&self->workers);
}

static void count_worker(struct php_workers *workers, const struct php_worker *worker,
                         struct snapshot *snapshot)
{
    struct live_heap_owner owner = {worker->pid, worker->link->stack_base,
                                    workers->options->sample_bytes};

    snapshot_name_process(snapshot, worker->pid, worker->name);
    snapshot->figures.used += worker->figures.used;
    snapshot->figures.committed += worker->figures.committed;
    for (size_t part = 0; worker->sender && part < LIVE_HEAP_PARTS; part++) {
        pthread_mutex_lock(&workers->lock);
        php_sender_count(worker->sender, part, &owner, snapshot);
        pthread_mutex_unlock(&workers->lock);
    }
}

static void note_requests(const struct php_workers *workers, struct snapshot *snapshot)
{
    uint64_t partial = workers->partial_requests;
    uint64_t untracked = workers->untracked_requests;

    table_for_each(entry, &workers->links) {
        partial += ((const struct php_heap_link *)entry->value)->partial_requests;
        untracked += ((const struct php_heap_link *)entry->value)->untracked_requests;
    }
    snapshot_note_drop(snapshot, "partial_requests",
                       "requests were tracked only until they reached memory_limit, or an "
                       "extension took over PHP's allocator",
                       partial);
    snapshot_note_drop(snapshot, "requests",
                       "requests were not tracked: PHP's allocator was replaced, as by "
                       "USE_ZEND_ALLOC=0, or there were too many workers",
                       untracked);
}

static bool count(void *context, struct snapshot *snapshot, struct error *error)
{
    struct php_tracking *self = context;
    struct php_workers *workers = &self->workers;

    (void)error;
    php_workers_settle(workers);
    vector_for_each(worker, &workers->all)
        count_worker(workers, *worker, snapshot);
    snapshot->sample_bytes = workers->options->sample_bytes;
    losses_note(&workers->losses, snapshot);
    note_requests(workers, snapshot);
    if (workers->options->finds_holders)
        php_holders_note(&self->holders, snapshot);
    return true;
}

static void name_stack(void *context, uint64_t stack, struct stack_frames *out)
{
    struct php_tracking *self = context;
    uint64_t base = stack - (uint32_t)stack;
    struct php_heap_link *link = table_get(&self->workers.links, &base, sizeof(base));

    if (link)
        php_heap_link_name_stack(link, (uint32_t)stack, out);
}

/* A huge block is a mapping of its own, aligned like a chunk, and may grow by further ones. */
static bool is_in_huge_block(const struct php_worker *worker, uint64_t address)
{
    uint64_t start = address - address % CHUNK_BYTES;

    for (size_t i = 0; i < CHUNKS_IN_A_BLOCK && start > 0; i++, start -= CHUNK_BYTES) {
        const struct block *block = find_block(worker, start);

        if (block)
            return address - start < block->size;
    }
    return false;
}

static bool owns_mapping(void *context, pid_t pid, uint64_t address, uint64_t size)
{
    struct php_workers *workers = &((struct php_tracking *)context)->workers;
    const struct php_worker *worker = php_workers_find(workers, pid);

    if (!worker)
        return false;
    if (address % CHUNK_BYTES == 0 && (size == CHUNK_BYTES || workers->options->sample_bytes))
        return true;
    pthread_mutex_lock(&workers->lock);

    bool is_owned = is_in_huge_block(worker, address);

    pthread_mutex_unlock(&workers->lock);
    return is_owned;
}

static void close_tracking(void *context)
{
    struct php_tracking *self = context;

    php_workers_close(&self->workers);
    php_holders_close(&self->holders);
    free(self);
}

const struct tracker php_heap_tracker = {
    .name = "php",
    .title = "PHP heap",
    .keeps_peak = true,
    .open = open_tracking,
    .start = start,
    .turn = turn,
    .stop = stop,
    .count = count,
    .name_stack = name_stack,
    .owns_mapping = owns_mapping,
    .close = close_tracking,
};

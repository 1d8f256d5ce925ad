/*
 * sonde's end of languages/php/abi/heap.h, for one program and its forks: their live blocks, and
 * the names of their stacks. What reads or changes a sender needs the tracker's lock.
 */
#pragma once

#include "inject/patches.h"
#include "languages/php/abi/heap.h"
#include "process/image.h"
#include "providers/heap/blocks/losses.h"
#include "providers/heap/options.h"
#include "stacks/stacks.h"

#define PHP_HEAP_CHANNEL_NAME "zendmm-channel"

/* The process that holds a tag. One that was forked sends before sonde knows who it is. */
struct php_sender {
    struct live_heap live_heap;
    const struct php_heap_sender *shared; /* NULL once its blocks are all in `live_heap`, to stay */
    uint32_t tag;
    bool is_known;
    uint64_t first_heard_ns;
};

struct php_heap_link {
    const struct leaks_options *options;
    struct process_image image;
    uint64_t stack_base;

    struct shared shared;
    struct php_heap_channel *memory; /* NULL once it is retired */
    unsigned ring_bits;
    unsigned sender_limit;
    uint64_t tail;
    struct php_sender *by_tag[PHP_HEAP_SENDER_LIMIT];
    struct heap_drop_counts counted_drops;
    uint64_t partial_requests;
    uint64_t untracked_requests;
    uint64_t opened_ns;
    bool knows_settings;
    VECTOR(struct patches) patches; /* one for each process that was patched */

    struct table nodes; /* those that have been read, by number */
    struct arena arena;
};

/* The caller sets the members down to `stack_base`. It is made to fit the process's limits. */
bool php_heap_link_open(struct php_heap_link *link, const struct process *process,
                        struct error *error);

size_t php_heap_link_drain(struct php_heap_link *link);

/* Also sets aside the blocks whose release was missed. */
void php_heap_link_settle(struct php_heap_link *link, struct losses *losses);

/* NULL unless the channel agrees that a process with this identity holds a tag. */
struct php_sender *php_heap_link_identify(struct php_heap_link *link,
                                          const struct php_heap_identity *identity);

/* Frees the tags of processes that have come and gone unseen. */
void php_heap_link_drop_strays(struct php_heap_link *link);

/* Takes the nursery's blocks too, and no more events. The channel must have just been drained. */
void php_sender_freeze(struct php_sender *sender);

/* For a process that has gone: its tag may be claimed again. The caller keeps the sender. */
void php_heap_link_release(struct php_heap_link *link, struct php_sender *sender);
void php_sender_free(struct php_sender *sender); /* takes NULL */

void php_sender_count(const struct php_sender *sender, size_t part,
                      const struct live_heap_owner *owner, struct snapshot *snapshot);

void php_heap_link_name_stack(struct php_heap_link *link, uint32_t stack, struct stack_frames *out);

/* Reads the names of the sender's stacks, so that they outlast php_heap_link_retire. */
void php_heap_link_keep_names(struct php_heap_link *link, const struct php_sender *sender);

/* Makes the agents stop, and gives the memory back. */
void php_heap_link_retire(struct php_heap_link *link);
void php_heap_link_close(struct php_heap_link *link);

/* What the files that implement stacks.h share. */
#pragma once

#include "base/table.h"
#include "stacks/perf_map.h"
#include "stacks/stacks.h"

struct code_file {
    uint64_t key;
    const char *name;     /* escaped */
    struct elf_file *elf; /* NULL if it could not be opened */
    bool is_agent;
    bool is_loaded; /* the kernel has been given `table` */
    struct stack_file table;
};

/* A process that stacks have come from, or will. */
struct walked_process {
    struct process *process;
    bool is_followed;
    bool is_prepared;
    unsigned prepared_generation;
    uint64_t refreshed_at_ns;
    uint64_t perf_map_read_at_ns;
    struct perf_map perf_map;
};

struct stack {
    struct walked_process *owner; /* or NULL */
    bool is_cut_short;
    size_t count;
    struct stack_entry entries[];
};

struct open_namer {
    enum stack_kind kind;
    const struct frame_namer *namer;
    void *self;
};

struct stacks {
    struct processes *processes;
    struct kernel_symbols *kernel;
    const struct notifier *notifier;
    VECTOR(struct open_namer) languages;

    struct ring_buffer *messages;
    uint64_t received_count;
    uint64_t vain_searches; /* for ids that never came */
    int files_fd;           /* -1 unless user stacks are walked */
    int chunks_fd;
    uint32_t next_chunk;

    struct table by_id;        /* struct stack */
    struct table files_by_key; /* struct code_file */
    struct table files_by_elf;
    struct table walked; /* struct walked_process, by its process */
    VECTOR(struct walked_process *) followed;
    struct table named;   /* the frames that each entry has been found to stand for */
    struct table strings; /* the keys are the escaped names that frames point at */
    struct arena arena;
};

struct code_file *stack_files_of_module(struct stacks *stacks, const struct module *module);
void stack_files_load(struct stacks *stacks, struct code_file *file);
void stack_files_load_vdso(struct stacks *stacks);

/* `process` is the one that asked, freshly read; or NULL. */
void stack_files_answer(struct stacks *stacks, const struct stack_file_message *request,
                        const struct process *process);

/* An escaped copy that lasts. NULL for NULL. */
const char *stack_names_keep(struct stacks *stacks, const char *name);

/* Appends the entry's frames to `out`, which may be NULL just to have them remembered. */
void stack_names_add(struct stacks *stacks, struct walked_process *owner,
                     const struct stack_entry *entry, enum stack_detail detail,
                     struct stack_frames *out);

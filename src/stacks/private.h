/* What the files that implement stacks.h share. */
#pragma once

#include "base/table.h"
#include "stacks/perf_map.h"
#include "stacks/stacks.h"

struct code_file {
    uint64_t key;
    struct stack_inode inode;
    const char *path;
    const char *name;     /* escaped */
    struct elf_file *elf; /* NULL if it could not be opened, or has been let go of */
    struct table places;  /* the entries in it that may not have been named yet */
    bool is_agent;
    bool is_loaded; /* the kernel has been given `table` */
    bool is_idle;   /* it is among the idle_files */
    bool has_told_of_loss;
    struct stack_file table;
    uint32_t chunk_count; /* the root is the last */
};

/* One run of a program that stacks have come from, or will. */
struct walked_process {
    struct process *process; /* NULL once it is retired */
    uint64_t run;            /* as in its messages; 0 before the first */
    VECTOR(struct stack *) own_stacks;
    bool has_own_names; /* so its address must stay its own */
    bool is_followed;
    bool is_prepared;
    unsigned prepared_generation;
    uint64_t refreshed_at_ns;
    uint64_t seen_alive_at_ns;
    uint64_t perf_map_read_at_ns;
    struct perf_map perf_map;
};

struct stack {
    struct walked_process *owner; /* NULL if its frames mean the same in any process */
    bool is_cut_short;
    size_t count;
    uint64_t generation; /* in which it last came */
    struct stack_entry entries[];
};

struct named_key {
    struct stack_entry entry;
    const struct walked_process *owner;
    uint64_t detail;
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
    uint64_t received_at_clearing;
    uint64_t generation;
    size_t count_at_generation;
    bool omits_source;
    int sent_fd;
    int files_fd; /* -1 unless user stacks are walked */
    int chunks_fd;
    uint32_t next_chunk;

    struct table by_id;        /* struct stack */
    struct table files_by_key; /* struct code_file */
    VECTOR(struct code_file *) open_files;
    VECTOR(struct code_file *) idle_files; /* with a table and no descriptor, oldest first */
    size_t idle_chunks;
    struct table walked; /* struct walked_process, by its process */
    VECTOR(struct walked_process *) followed;
    VECTOR(struct walked_process *) retired;
    struct table published;  /* by descriptor and key: how many processes need it */
    struct table publishers; /* by process: a table of those keys */
    struct table named;      /* the frames that each entry has been found to stand for */
    struct table strings;    /* the keys are the escaped names that frames point at */
    struct arena arena;
};

struct code_file *stack_files_of_module(struct stacks *stacks, const struct module *module);
void stack_files_load(struct stacks *stacks, struct code_file *file);
void stack_files_load_vdso(struct stacks *stacks);
void stack_files_unload(struct stacks *stacks, struct code_file *file);
void stack_files_idle(struct stacks *stacks, struct code_file *file);

/* Sees to it that a native entry of a kept stack can be named later. `process` may be NULL. */
void stack_files_note(struct stacks *stacks, const struct stack_entry *entry,
                      const struct process *process);

void stacks_evict(struct stacks *stacks);
void stacks_close_published(struct stacks *stacks);
void stack_owner_retire(struct stacks *stacks, struct walked_process *walked);

/* `process` is the one that asked, freshly read; or NULL. */
void stack_files_answer(struct stacks *stacks, const struct stack_file_message *request,
                        const struct process *process);

/* An escaped copy that lasts. NULL for NULL. */
const char *stack_names_keep(struct stacks *stacks, const char *name);

/* Appends the entry's frames to `out`, which may be NULL just to have them remembered. */
void stack_names_add(struct stacks *stacks, struct walked_process *owner,
                     const struct stack_entry *entry, enum stack_detail detail,
                     struct stack_frames *out);

/* Names a language's entry that means the same in any process, with the help of this one. */
void stack_names_learn(struct stacks *stacks, struct process *process,
                       const struct stack_entry *entry);

/* Whether a native entry has been named in full. */
bool stack_names_has(struct stacks *stacks, const struct stack_entry *entry);

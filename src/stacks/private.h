/* What the files that implement stacks.h share. */
#pragma once

#include "base/table.h"
#include "stacks/perf_map.h"
#include "stacks/stacks.h"

enum {
    FILE_READS_FOR_A_LOOK = 8, /* at how many pages are resident */
    STUB_SECTIONS = 3,
};

struct code_file {
    uint64_t key;
    struct stack_inode inode;
    const char *name;     /* escaped */
    struct elf_file *elf; /* NULL if it could not be opened, or has been let go of */
    struct table places;  /* the entries in it that may not have been named yet */
    enum stack_file_role role;
    bool is_agent;
    bool is_loaded; /* the kernel has been given `table` */
    bool was_crowded_out;
    bool is_awaited;
    bool has_been_read; /* since its pages were dropped */
    bool has_told_of_loss;
    bool has_sought_stubs;
    struct elf_range stubs[STUB_SECTIONS];
    int failure; /* why its table could not be loaded */
    struct stack_file table;
    uint32_t chunk_count; /* the root is the last */
    uint64_t readable_at_ns;
    uint64_t use; /* the use_count when a stack last ran through it */
    char path[];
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

struct named {
    uint64_t debug_files; /* downloaded by then */
    size_t count;
    struct stack_frame frames[];
};

struct function_names {
    const char *function;
    const char *label;
    uint64_t generation; /* in which a new address was last in it */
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
    uint64_t generation;
    size_t count_at_generation;
    uint64_t prepared_at_ns;
    bool is_frugal;
    unsigned file_reads; /* since resident pages were counted */
    int statm_fd;
    uint64_t least_file_bytes; /* resident, when all pages had been dropped */
    uint64_t trimmed_at_ns;
    struct stack_sent_set *sent;
    int files_fd; /* -1 unless user stacks are walked */
    int chunks_fd;
    int hooks_fd;
    uint64_t enabled_hooks; /* a bit for each enum stack_kind */
    uint32_t next_chunk;
    size_t chunk_count;
    size_t most_chunks; /* 0 for no limit */
    uint64_t use_count;
    uint64_t next_reload_ns;
    bool has_new_idle_files; /* with a table and no descriptor */
    bool has_been_full;
    bool has_told_of_crowding;

    struct table by_id;        /* struct stack */
    struct table files_by_key; /* struct code_file */
    VECTOR(struct code_file *) open_files;
    VECTOR(struct code_file *) loaded_files;
    VECTOR(struct code_file *) awaited_files; /* whose tables were crowded out, and are wanted */
    struct table walked;                      /* struct walked_process, by its process */
    VECTOR(struct walked_process *) followed;
    VECTOR(struct walked_process *) retired;
    struct table published;  /* by descriptor and key: how many processes need it */
    struct table publishers; /* by process: a table of those keys */
    struct table named;      /* the frames that each entry has been found to stand for */
    struct table functions;  /* struct function_names, by file and address */
    struct table strings;    /* names as they came, to the escaped ones that frames point at */
};

struct code_file *stack_files_of_module(struct stacks *stacks, const struct module *module);
void stack_files_load_vdso(struct stacks *stacks);

void stack_tables_load(struct stacks *stacks, struct code_file *file);
void stack_tables_publish_role(struct stacks *stacks, struct code_file *file);
void stack_tables_mark_generated(struct stacks *stacks, struct code_file *file);
void stack_tables_reload(struct stacks *stacks); /* one of the awaited, if that is due */
void stack_tables_unload_idle(struct stacks *stacks);

/* Sees to it that a native entry of a kept stack can be named later. `process` may be NULL. */
void stack_files_note(struct stacks *stacks, const struct stack_entry *entry,
                      const struct process *process);

/* Whether a stack can be named without its process, and no language can want to know of that. */
bool stack_files_suffice(struct stacks *stacks, const struct stack_message *message);
void stack_files_learn_roles(struct stacks *stacks, const struct process *process,
                             bool has_runtime);

void stacks_evict(struct stacks *stacks);
void stacks_close_published(struct stacks *stacks);
void stack_owner_retire(struct stacks *stacks, struct walked_process *walked);

/* `process` is the one that asked, freshly read; or NULL. */
void stack_files_answer(struct stacks *stacks, const struct stack_file_message *request,
                        const struct process *process);

/* An escaped copy that lasts. NULL for NULL. */
const char *stack_names_keep(struct stacks *stacks, const char *name);

/* Frees the copies that are not keys of `in_use`. */
void stack_names_sweep(struct stacks *stacks, const struct table *in_use);

/* Before a pass over a stack. What other programs have run since has emptied the caches. */
void stack_names_prefetch(const struct stacks *stacks, const struct stack *stack,
                          enum stack_detail detail);

/* Appends the entry's frames to `out`, which may be NULL just to have them remembered. */
void stack_names_add(struct stacks *stacks, struct walked_process *owner,
                     const struct stack_entry *entry, enum stack_detail detail,
                     struct stack_frames *out);

/* Names a language's entry that means the same in any process, with the help of this one. */
void stack_names_learn(struct stacks *stacks, struct process *process,
                       const struct stack_entry *entry);

/* Whether a native entry has been named in full. */
bool stack_names_has(struct stacks *stacks, const struct stack_entry *entry);

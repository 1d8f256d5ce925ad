/*
 * From stack ids and addresses to named frames.
 *
 * The BPF walker finds the file behind each address in the kernel's own list of mappings, so it
 * needs one unwind table for each file and nothing for each process: fork, exec and dlclose need no
 * attention. It asks for the table of a file that it has not met. Frames are kept as a file and an
 * offset, and are named when they are wanted, or else before the file is let go of (eviction.c).
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/stacks.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/vector.h"
#include "process/process.h"
#include "stacks/kernel_symbols.h"

/* If a linked program uses the map of this name, call stacks_start before it is attached. */
#define STACKS_MAP_NAME "stack_messages"

/* If none uses this one, only kernel stacks are taken. */
#define STACKS_USER_MAP_NAME "unwind_chunks"

struct stacks;

/* The strings last until stacks_forget_old or the end. They are escaped, and safe to print. */
struct stack_frame {
    enum stack_kind kind;
    const char *module;   /* "libc.so.6", "vmlinux"; NULL if unknown */
    const char *function; /* demangled; NULL if unknown */
    const char *file;     /* NULL if unknown */
    unsigned line;        /* 0 if unknown */
    bool is_inlined;      /* into the next frame */
    uint64_t offset;      /* from the start of the function */
    uint64_t address;     /* as linked if the module is known, else as seen */

    /* For reports, if not `function`: parameters only for an overload, and a namesake's file. */
    const char *label;

    /* Native code without a name: where its function starts, as linked; or 0. */
    uint64_t function_address;
    unsigned column; /* 0 if unknown */
};

/* Innermost first. Functions below append to one; its owner ends it with vector_close. */
struct stack_frames {
    VECTOR_OF(struct stack_frame);
    bool is_cut_short;
};

enum stack_detail {
    STACK_SYMBOLS, /* one native frame for each address */
    STACK_SOURCE,  /* also files, lines and inlined frames, from DWARF */
};

/* Gives a map of the BPF library, creating it if need be. The descriptor is borrowed; -1 fails. */
struct stack_maps {
    int (*descriptor)(void *context, const char *name, struct error *error);
    void *context;
    bool is_kernel_only; /* no program uses STACKS_USER_MAP_NAME, so no table need be built */

    /* The values of an array, or NULL. Only stacks_start needs it. */
    void *(*memory)(void *context, const char *name, struct error *error);
};

/* The user-space half of a language's frames. It only reads. `self` is what open returned. */
struct frame_namer {
    /* Must be cheap: every run opens every language. */
    void *(*open)(struct stacks *, struct stack_maps, const struct notifier *);

    /*
     * Called for a process whose stacks will be walked, and again whenever its modules have
     * changed: the time to fill the maps that the language's BPF hook reads. Returns whether the
     * process has the language's runtime, even one that is of no use.
     */
    bool (*prepare)(void *self, struct process *process);

    /* Optional. Called on every turn of the loop, for a runtime that is still starting. */
    void (*refresh)(void *self);

    /*
     * Appends the frames, innermost first, that one of its entries stands for. It is called as soon
     * as a new stack arrives. The strings are copied and escaped on return. The process may have
     * exited, and is NULL if it did so before it was ever read. The entries of a stack share a
     * cache of reads (process_cache_reads).
     */
    void (*name)(void *self, struct process *process, const struct stack_entry *entry,
                 struct stack_frames *out);

    void (*close)(void *self);

    /* Optional. The process has exited, and is about to be freed. It may be one never prepared. */
    void (*forget)(void *self, struct process *process);

    /* The machine frame after its entries runs them, so they are the callers of what it inlined. */
    bool is_interpreted;

    /* Optional. What its hook has put in the ring of stacks, ahead of the stacks that need it. */
    void (*receive)(void *self, const void *message, size_t size);
};

/* A language's hook is not called until this has been. */
void stacks_enable_hook(struct stacks *stacks, enum stack_kind kind);

/*
 * Puts an entry in a map that a hook reads, such as one under a program's image. It is deleted when
 * the last process that it was put there for has gone. False with errno.
 */
bool stacks_publish(struct stacks *stacks, struct process *process, int fd, const void *key,
                    size_t key_size, const void *value);

/* Whether a map only buffers new stacks, so that a smaller one will do where they come slowly. */
bool stacks_map_grows_with_rate(const char *name);

/* Cheap. Naming addresses works at once, and naming ids after stacks_start. */
struct stacks *stacks_open(struct processes *processes, struct kernel_symbols *kernel,
                           const struct notifier *notifier);
void stacks_close(struct stacks *stacks);
void stacks_add_language(struct stacks *stacks, enum stack_kind kind,
                         const struct frame_namer *namer, struct stack_maps maps);
void *stacks_language(const struct stacks *stacks, enum stack_kind kind); /* the namer's `self` */

/* May be called again, for programs that are linked later. */
bool stacks_start(struct stacks *stacks, const struct stack_maps *maps, struct error *error);

/*
 * Loads tables for the modules that the process has now, so that its first stack is whole, and
 * keeps up with it. Call it for each target, at any time, and again after a refresh of the process.
 * It costs nothing unless a program walks user stacks.
 */
void stacks_follow(struct stacks *stacks, struct process *process);

/* Call on each turn of the loop, and when the descriptor (-1 before the start) is readable. */
void stacks_refresh(struct stacks *stacks);
int stacks_descriptor(const struct stacks *stacks);

/* When a process was last found to be new or changed. Its runtime may be starting just after. */
uint64_t stacks_last_prepared_ns(const struct stacks *stacks);

/*
 * Stacks stay, unless a caller that knows where all ids are takes these steps in turn: begin a
 * generation, keep the ids that the kernel still holds, name and drop all others, forget the old.
 */
size_t stacks_new_count(const struct stacks *stacks); /* since the last forgetting */
void stacks_begin_generation(struct stacks *stacks);
void stacks_keep(struct stacks *stacks, uint64_t id);
void stacks_forget_old(struct stacks *stacks);

/*
 * For a run of days. From now on STACK_SOURCE means STACK_SYMBOLS, so that no DWARF is read and
 * kept, and frames are named as they come, so that no page of a file need be. A process is read
 * only for a stack that needs it. A demangled `function` is the same as its `label`.
 */
void stacks_be_frugal(struct stacks *stacks);

/* Past this, the unwind tables that were used least lately give way, even those of files in use. */
void stacks_limit_tables(struct stacks *stacks, size_t bytes);

/* The id 0 has no frames. */
void stacks_name(struct stacks *stacks, uint64_t id, enum stack_detail detail,
                 struct stack_frames *out);

/* The same for one address: usym(), uaddr(), sym() and the like. Each appends at least a frame. */
void stacks_name_user_address(struct stacks *stacks, pid_t pid, uint64_t address,
                              enum stack_detail detail, struct stack_frames *out);
void stacks_name_kernel_address(struct stacks *stacks, uint64_t address, struct stack_frames *out);

/* The same for a return address as linked, in a file that may no longer be mapped anywhere. */
void stacks_name_in_file(struct stacks *stacks, struct elf_file *elf, uint64_t address,
                         enum stack_detail detail, struct stack_frames *out);

/*
 * Gives an id to a stack that was walked elsewhere, whose machine frames are return addresses in
 * STACK_JIT entries. They are tied to the process's modules now, or else to those that it had last,
 * so call this soon.
 */
uint64_t stacks_intern(struct stacks *stacks, struct process *process,
                       const struct stack_message *walked);

/* "libc.so.6`malloc+0x1c", "nginx`0x2d1a40", "Repo.find (Repo.kt:12)". */
void stack_frame_describe(const struct stack_frame *frame, struct text *out);

/* The function alone, the same for every address in it: "malloc", "nginx`0x2d1a00". */
void stack_frame_label(const struct stack_frame *frame, struct text *out);

/*
 * Running processes, and what they have mapped. One registry owns them all. While a process is
 * held, pointers to it, to its modules and to their files stay good, whatever it does meanwhile. Of
 * one that is merely followed, the files of modules that were unmapped long ago are closed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/notice.h"
#include "base/table.h"
#include "base/vector.h"
#include "elf/elf.h"

struct processes;

/* One load of a file that holds code, or the vDSO. */
struct module {
    struct process *process;
    const char *path; /* as the process sees it, without " (deleted)" */
    const char *name; /* the last part of the path: "php8.2", "libc.so.6", "[vdso]" */
    uint64_t start;
    uint64_t end;
    uint64_t bias;        /* address in the process - address in the file */
    struct elf_file *elf; /* never NULL. Attach uprobes to elf_attach_path(elf) */
    bool is_executable;   /* the program itself */
    bool is_mapped;       /* false after dlclose or exec */

    /* Some of a loaded file's code, mapped again as V8 does. Only `start` to `end` is there. */
    bool is_second_mapping;
};

struct modules {
    VECTOR_OF(struct module *);
};

/* A line of /proc/PID/maps. It lasts until the next refresh. */
struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    const char *path; /* or "[heap]" and the like; empty if anonymous */
    int protection;   /* PROT_READ and so on */
    bool is_shared;
    bool is_deleted;
    struct module *module; /* or NULL */
};

struct mappings {
    VECTOR_OF(struct mapping);
};

/* Since when a sweep has found a process of no use. All zero until then. */
struct idleness {
    uint64_t number;
    uint64_t since_ns;
};

enum {
    PROCESS_MOST_WORDS = 8,
    READ_CACHE_BLOCKS = 64,
    READ_CACHE_BLOCK_BYTES = 1024,
};

struct read_cache {
    uint64_t addresses[READ_CACHE_BLOCKS];
    size_t count; /* of all that have been read */
    char blocks[READ_CACHE_BLOCKS][READ_CACHE_BLOCK_BYTES];
};

/* Read-only for its users. */
struct process {
    pid_t pid;           /* as sonde sees it */
    pid_t namespace_pid; /* as the process sees itself */
    uid_t uid;           /* effective, as sonde sees it */
    gid_t gid;
    char name[16];      /* comm */
    char directory[32]; /* "/proc/N". N is not `pid` if /proc belongs to another namespace */
    int root_fd;        /* its root directory, opened with O_PATH; it outlasts the process */

    struct mappings mappings;  /* by address */
    struct modules modules;    /* those now mapped, by address */
    struct module *executable; /* NULL for a kernel thread */
    unsigned generation;       /* goes up when a refresh finds that `modules` has changed */

    struct processes *registry;
    struct read_cache *read_cache;
    size_t holds;
    bool is_followed; /* which the follower sets */
    struct idleness idle;
    struct modules unmapped;   /* oldest first */
    uint64_t start_time;       /* tells it from a later process with the same pid */
    char memory_directory[32]; /* `directory`, or that of a thread if the first one has ended */
    struct arena mapping_paths;
    struct arena arena;             /* holds its modules */
    unsigned reported_stop_effects; /* inject/interruption.c's */
};

struct processes *processes_open(void);
void processes_close(struct processes *processes);

/* Where to say what has happened to a process. NULL unless one has been set. */
void processes_set_notifier(struct processes *processes, const struct notifier *notifier);
const struct notifier *processes_notifier(const struct processes *processes);

/*
 * Finds the process, reading it if it is new, and holds it until process_release, if that ever
 * comes. One that was known is also found after its exit. processes_find does not hold.
 */
struct process *processes_get(struct processes *processes, pid_t pid, struct error *error);
struct process *processes_find(struct processes *processes, pid_t pid); /* NULL unless known */
void process_hold(struct process *process);                             /* both take NULL */
void process_release(struct process *process);

/* Like elf_open, but the registry owns the file, and gives the copy that it has. NULL if not ELF.
 */
struct elf_file *processes_share_file(struct processes *processes, int fd, const char *path,
                                      int root_fd);

/* Either is about to be freed. */
struct sweep_listener {
    void *context;
    void (*forget_process)(void *context, struct process *process);
    void (*forget_file)(void *context, struct elf_file *elf);
};

/* Frees what is neither held nor in use, at this interval or when much has come. Call it often. */
void processes_sweep(struct processes *processes, uint64_t interval_ns,
                     const struct sweep_listener *listener);

/* For one that has exited, and of which no record is still to come. Holds count as ever. */
void process_skip_lingering(struct process *process);

/* Reads the mappings again. It fails once the process has exited, and then changes nothing. */
bool process_refresh(struct process *process, struct error *error);
bool process_is_alive(const struct process *process); /* a zombie is not */

/* Whether its exit explains a failure. It loses its memory a moment before it is dead. */
bool process_has_gone(const struct process *process, const struct error *error);

/* By a signal or a debugger. */
bool process_is_stopped(const struct process *process);

bool process_has_seccomp(const struct process *process);

/* Whether a set of signals in /proc/PID/status, such as "SigCgt", holds this one. */
bool process_has_signal(const struct process *process, const char *set, int signal_number);

/* Whether it has a shadow stack, or its C library has been told to give it one. */
bool process_may_have_shadow_stack(const struct process *process);

/* A copy of one of its descriptors, with only the rights of that one. -1 and errno. */
int process_copy_descriptor(const struct process *process, int number);

/* All of the bytes, or false with errno set. */
bool process_read(const struct process *process, uint64_t address, void *out, size_t size);

/* Until it is called with NULL, small reads that lie together share a system call and its age. */
void process_cache_reads(struct process *process, struct read_cache *cache);

/* The word at each address, in one system call and never from the cache. */
bool process_read_words(const struct process *process, const uint64_t *addresses, uint64_t *out,
                        size_t count);

/* Reads up to a NUL, and cuts the string short to fit `size`. */
bool process_read_string(const struct process *process, uint64_t address, char *out, size_t size);

/* Opens a path as the process would see it: no link or ".." leads out of its root. -1 and errno. */
int process_open_file(const struct process *process, const char *path, int flags, mode_t mode);

bool mapping_is_anonymous(const struct mapping *mapping); /* huge pages too */
const struct mapping *process_mapping_at(const struct process *process, uint64_t address);
struct module *process_module_at(const struct process *process, uint64_t address);

/* The first module that module_matches, trying the executable first. */
struct module *process_find_module(const struct process *process, const char *pattern);

/* An exported symbol's address in the process, from the executable or else a library; or 0. */
uint64_t process_find_export(const struct process *process, const char *name);

/*
 * Whether a name or glob means this module: its file name or soname, with or without versions and
 * ".so" ("libc", "libc.so", "php" for "php8.2"), its path, or "a.out" for the executable.
 */
bool module_matches(const struct module *module, const char *pattern);

/* Whether it is the dynamic loader, which can be run as a command with a program to load. */
bool module_is_loader(const struct module *module);

/* The address in the process of any symbol of the module, or 0. */
uint64_t module_find_symbol(const struct module *module, const char *name);

/* The function that an IFUNC stands for in this process, as an address in the file; or 0. */
uint64_t module_resolve_indirect(const struct module *module, const struct symbol *symbol);

/* Knows the files that stacks run through by their keys. */
#include "stacks/private.h"

#include <string.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/root.h"
#include "elf/private.h"
#include "process/private.h"

#define AGENT_PREFIX "memfd:sonde-"

/* How sure it is that a file is the one that the kernel means. */
enum likeness {
    UNLIKE,
    ALIKE_BUT_FOR_INODE, /* overlayfs gives a file that it has copied up its old number */
    ALIKE_BUT_FOR_CHANGE,
    ALIKE,
};

static struct stack_inode inode_of(const struct file_identity *identity)
{
    const struct file_version *version = &identity->version;

    return (struct stack_inode){version->inode, version->size, version->modified_ns,
                                identity->changed_ns};
}

static struct code_file *file_with_key(struct stacks *stacks, uint64_t key,
                                       const struct stack_inode *inode, const char *path)
{
    void **known = table_put(&stacks->files_by_key, &key, sizeof(key));

    if (!*known) {
        struct code_file *file = memory_alloc(sizeof(*file) + strlen(path) + 1);
        const char *name = string_basename(path);

        *file = (struct code_file){key, *inode, stack_names_keep(stacks, name),
                                   .is_agent = string_starts_with(name, AGENT_PREFIX)};
        memcpy(file->path, path, strlen(path) + 1);
        *known = file;
    }
    return *known;
}

static void set_elf(struct stacks *stacks, struct code_file *file, struct elf_file *elf)
{
    if (!elf || file->elf)
        return;
    file->elf = elf;
    vector_push(&stacks->open_files, file);
    stack_tables_publish_role(stacks, file);
}

static struct code_file *file_of(struct stacks *stacks, struct elf_file *elf)
{
    struct stack_inode inode = inode_of(elf_identity(elf));
    uint64_t key = elf_descriptor(elf) < 0 ? STACK_VDSO_KEY : stack_file_key(&inode);
    struct code_file *file = file_with_key(stacks, key, &inode, elf_path(elf));

    set_elf(stacks, file, elf);
    return file;
}

struct code_file *stack_files_of_module(struct stacks *stacks, const struct module *module)
{
    return file_of(stacks, module->elf);
}

void stack_files_load_vdso(struct stacks *stacks)
{
    struct elf_file *vdso = processes_vdso(stacks->processes);

    if (vdso)
        stack_tables_load(stacks, file_of(stacks, vdso));
}

static void join_path(const struct stack_file_message *request, struct text *path)
{
    const char *parts = request->path;

    for (size_t end = MIN(request->path_size, sizeof(request->path)); end > 0;) {
        const char *previous = memrchr(parts, '\0', end - 1);
        size_t start = previous ? (size_t)(previous - parts) + 1 : 0;

        text_append_char(path, '/');
        text_append(path, parts + start, end - 1 - start);
        end = start;
    }
}

static enum likeness likeness_of(const struct code_file *file, const struct file_identity *identity)
{
    struct stack_inode inode = inode_of(identity);

    if (inode.size != file->inode.size || inode.modified_ns != file->inode.modified_ns)
        return UNLIKE;
    if (stack_file_hint(&inode) != stack_file_hint(&file->inode))
        return ALIKE_BUT_FOR_INODE;
    return inode.changed_ns == file->inode.changed_ns ? ALIKE : ALIKE_BUT_FOR_CHANGE;
}

struct candidate {
    struct elf_file *elf;
    enum likeness likeness;
};

static void try_modules(const struct code_file *file, const struct modules *modules,
                        struct candidate *best)
{
    vector_for_each(each, modules) {
        const struct module *module = *each;
        enum likeness likeness = likeness_of(file, elf_identity(module->elf));

        if (likeness == ALIKE_BUT_FOR_INODE &&
            !(module->is_mapped && string_equals(module->name, string_basename(file->path))))
            continue;
        if (likeness > best->likeness && (likeness == ALIKE || elf_is_current(module->elf)))
            *best = (struct candidate){module->elf, likeness};
    }
}

static void try_path(struct stacks *stacks, const struct code_file *file, int root_fd,
                     struct candidate *best)
{
    int fd = best->likeness < ALIKE_BUT_FOR_CHANGE ? root_open_regular(root_fd, file->path) : -1;
    struct file_identity identity = file_identity_of(fd, "");
    enum likeness likeness = likeness_of(file, &identity);

    if (fd >= 0 && likeness >= ALIKE_BUT_FOR_CHANGE)
        *best = (struct candidate){processes_share_file(stacks->processes, fd, file->path, root_fd),
                                   likeness};
    else
        file_close(&fd);
}

/* If its process went before it could be read, others in the same container lead to the file. */
static void open_file(struct stacks *stacks, struct code_file *file, const struct process *process)
{
    struct candidate best = {0};

    if (file->elf)
        return;
    if (process) {
        try_modules(file, &process->modules, &best);
        try_modules(file, &process->unmapped, &best);
    }
    try_path(stacks, file, -1, &best);
    vector_for_each(root, &stacks->processes->roots)
        try_path(stacks, file, root->fd, &best);
    set_elf(stacks, file, best.elf);
}

void stack_files_note(struct stacks *stacks, const struct stack_entry *entry,
                      const struct process *process)
{
    const __u64 *key = &entry->address;
    struct code_file *file = table_get(&stacks->files_by_key, key, sizeof(*key));

    /* A walk asks for one file at most, but may have gone through others by their hints. */
    if (!file && process) {
        vector_for_each(module, &process->modules)
            if (elf_is_current((*module)->elf))
                file_of(stacks, (*module)->elf);
        file = table_get(&stacks->files_by_key, key, sizeof(*key));
    }
    if (!file || table_get(&file->places, entry, sizeof(*entry)) || stack_names_has(stacks, entry))
        return;
    open_file(stacks, file, process);
    if (stacks->is_frugal && file->elf) {
        stack_names_add(stacks, NULL, entry, STACK_SYMBOLS, NULL);
        return;
    }
    *table_put(&file->places, entry, sizeof(*entry)) = file;
    if (file->elf)
        elf_keep_contents(file->elf);
}

void stack_files_learn_roles(struct stacks *stacks, const struct process *process, bool has_runtime)
{
    vector_for_each(module, &process->modules) {
        struct code_file *file = file_of(stacks, (*module)->elf);
        enum stack_file_role role = has_runtime ? STACK_ROLE_UNKNOWN : STACK_ROLE_PLAIN_LIBRARY;

        if ((*module)->is_executable)
            role = has_runtime ? STACK_ROLE_RUNTIME_PROGRAM : STACK_ROLE_PLAIN_PROGRAM;
        file->role = MAX(file->role, role);
        stack_tables_publish_role(stacks, file);
    }
}

/* A runtime that a plain program loads is in no plain file, so its first stack shows it. */
bool stack_files_suffice(struct stacks *stacks, const struct stack_message *message)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t roles = 0;

    for (size_t i = 0; i < message->count; i++) {
        const struct stack_entry *entry = &message->entries[i];

        if (entry->kind != STACK_NATIVE)
            return false;
        if (i > 0 && entry->address == entry[-1].address)
            continue;

        struct code_file *file =
            table_get(&stacks->files_by_key, &entry->address, sizeof(entry->address));

        if (!file || file->role == STACK_ROLE_UNKNOWN)
            return false;
        open_file(stacks, file, NULL);
        if (!file->elf)
            return false;
        file->elf->used_at_ns = now_ns;
        roles |= 1ULL << file->role;
    }
    return stack_roles_are_plain(roles) && !message->is_own && !message->is_cut_short;
}

static bool is_generated_code(const struct process *process, uint64_t address)
{
    const struct mapping *mapping = process ? process_mapping_at(process, address) : NULL;

    return mapping && mapping->inode != 0 && !mapping->module;
}

void stack_files_answer(struct stacks *stacks, const struct stack_file_message *request,
                        const struct process *process)
{
    struct text path = {0};

    join_path(request, &path);

    struct code_file *file =
        file_with_key(stacks, request->key, &request->inode, text_string(&path));

    open_file(stacks, file, process);
    if (file->elf) {
        stack_tables_load(stacks, file);
    } else if (is_generated_code(process, request->address)) {
        stack_tables_mark_generated(stacks, file);
    } else { /* so that the next process to use it asks again */
        bpf_map_delete_elem(stacks->files_fd, &request->key);
    }
    text_close(&path);
}

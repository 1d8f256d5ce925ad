/* Turns a process's mappings into modules, and opens the files behind them. */
#include "process/private.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/root.h"
#include "base/text.h"
#include "elf/private.h"

#define VDSO_NAME "[vdso]"

struct elf_file *processes_vdso(struct processes *processes)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct error ignored;

    if (!processes->vdso && header)
        processes->vdso =
            elf_open_image(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize,
                           VDSO_NAME, &ignored);
    return processes->vdso;
}

static struct elf_file *find_file(const struct processes *processes, struct file_identity identity)
{
    struct elf_file *elf =
        table_get(&processes->files, &identity.version, sizeof(identity.version));

    return elf && elf_is_file(elf, &identity) ? elf : NULL;
}

static void add_file(struct processes *processes, struct elf_file *elf)
{
    const struct file_version *version = &elf->identity.version;
    struct statfs status = {0};

    fstatfs(elf->fd, &status);
    elf->is_on_overlay = status.f_type == OVERLAYFS_SUPER_MAGIC;
    elf->used_at_ns = clock_now_ns();
    vector_push(&processes->open_files, elf);
    *table_put(&processes->files, version, sizeof(*version)) = elf;
    /* These give an open file's number to no other. Snapshots, layers and servers may. */
    if (status.f_type == EXT4_SUPER_MAGIC || status.f_type == XFS_SUPER_MAGIC)
        *table_put(&processes->files_by_inode, INODE_KEY(version->device, version->inode)) = elf;
}

struct elf_file *processes_share_file(struct processes *processes, int fd, const char *path,
                                      int root_fd)
{
    struct elf_file *elf = find_file(processes, file_identity_of(fd, ""));
    struct error ignored;

    if (elf)
        close(fd);
    else if ((elf = elf_open(fd, path, root_fd, &ignored)))
        add_file(processes, elf);
    return elf;
}

/*
 * NULL if it is not ELF or is gone. errno is then EMFILE only if descriptors have run out.
 * map_files leads to the very file that is mapped, but needs more privilege than a path does.
 */
static struct elf_file *file_of(struct process *process, const struct mapping *mapping)
{
    struct elf_file *same =
        table_get(&process->registry->files_by_inode, INODE_KEY(mapping->device, mapping->inode));
    char link[PATH_MAX];

    snprintf(link, sizeof(link), "%s/map_files/%" PRIx64 "-%" PRIx64, process->memory_directory,
             mapping->start, mapping->end);

    /* A descriptor tells as well whether it has been overwritten, and far sooner. */
    struct elf_file *known = find_file(process->registry, same ? file_identity_of(same->fd, "")
                                                               : file_identity_of(AT_FDCWD, link));

    if (known)
        return known;

    int fd = root_open_regular(-1, link);

    if (fd < 0 && (errno == EPERM || errno == EACCES) && !mapping->is_deleted)
        fd = root_open_regular(process->root_fd, mapping->path);
    if (fd < 0)
        return NULL;
    errno = 0;
    return processes_share_file(process->registry, fd, mapping->path, process->root_fd);
}

/* Segments can share a page of the file, so the mapping's protection helps to pick one. */
static bool find_bias(const struct elf_file *elf, const struct mapping *mapping, uint64_t *bias)
{
    uint32_t flags = mapping->protection & PROT_EXEC ? PF_X : 0;

    vector_for_each(segment, &elf->segments) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
            segment->p_offset < mapping->offset + (mapping->end - mapping->start) &&
            mapping->offset < segment->p_offset + segment->p_filesz) {
            *bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static bool has_all_segments(const struct process *process, const struct elf_file *elf,
                             uint64_t inode, uint64_t bias)
{
    vector_for_each(segment, &elf->segments) {
        const struct mapping *mapping = process_mapping_at(process, bias + segment->p_vaddr);

        if (segment->p_type == PT_LOAD && segment->p_filesz > 0 &&
            (!mapping || mapping->inode != inode))
            return false;
    }
    return true;
}

static bool is_second_mapping(const struct process *process, const struct mapping *mapping,
                              struct elf_file *elf, uint64_t bias)
{
    if (has_all_segments(process, elf, mapping->inode, bias))
        return false;
    vector_for_each(other, &process->mappings)
        if (other->inode == mapping->inode && (other->protection & PROT_EXEC) &&
            find_bias(elf, other, &bias) && has_all_segments(process, elf, mapping->inode, bias))
            return true;
    return false;
}

static struct module *new_module(struct process *process, const struct mapping *mapping,
                                 struct elf_file *elf, uint64_t bias)
{
    struct arena *arena = &process->arena;
    struct module *module = ARENA_NEW(arena, struct module);
    uint64_t page = (uint64_t)getpagesize();

    *module = (struct module){
        .process = process,
        .path = arena_string(arena, mapping->path),
        .start = mapping->start,
        .end = mapping->end,
        .bias = bias,
        .elf = elf,
        .is_second_mapping = is_second_mapping(process, mapping, elf, bias),
    };
    module->name = string_basename(module->path);
    vector_for_each(segment, &elf->segments) {
        if (segment->p_type != PT_LOAD || module->is_second_mapping)
            continue;
        module->start = MIN(module->start, (bias + segment->p_vaddr) / page * page);
        module->end = MAX(module->end, ALIGN_UP(bias + segment->p_vaddr + segment->p_memsz, page));
    }
    return module;
}

static struct module *find_loaded(const struct modules *modules, const struct elf_file *elf,
                                  uint64_t bias)
{
    vector_for_each(module, modules)
        if ((*module)->elf == elf && (*module)->bias == bias)
            return *module;
    return NULL;
}

struct update {
    struct process *process;
    struct modules found;
    struct file_identity executable;
    char executable_path[PATH_MAX];
    bool has_changed;
};

/* A file counts even if all its code has been moved to anonymous huge pages. */
static bool may_be_module(const struct update *update, const struct mapping *mapping)
{
    if (mapping->inode == 0)
        return string_equals(mapping->path, VDSO_NAME);
    if ((mapping->protection & PROT_EXEC) || mapping->offset != 0)
        return mapping->protection & PROT_EXEC;

    const struct mapping *next = process_mapping_at(update->process, mapping->end);
    const struct mapping *after = next ? process_mapping_at(update->process, next->end) : NULL;

    return (after && (next->protection & PROT_EXEC) && next->inode != mapping->inode &&
            after->inode == mapping->inode) ||
           (!update->process->executable &&
            string_ends_with(update->executable_path, mapping->path));
}

/*
 * overlayfs copies a file up to change it, and then leads to the copy even from a mapping of the
 * original. The build id in the process's memory shows that.
 */
static bool is_other_build(const struct process *process, const struct mapping *code,
                           const struct elf_file *elf, uint64_t bias)
{
    vector_for_each(segment, &elf->segments) {
        uint64_t address = bias + segment->p_vaddr;
        const struct mapping *notes =
            segment->p_type == PT_NOTE ? process_mapping_at(process, address) : NULL;
        char bytes[128];
        size_t size = MIN(sizeof(bytes), segment->p_filesz);

        if (notes && notes->inode == code->inode && !(notes->protection & PROT_WRITE) &&
            notes->offset + (address - notes->start) == segment->p_offset &&
            process_read(process, address, bytes, size) &&
            memcmp(bytes, elf->bytes + segment->p_offset, size) != 0)
            return true;
    }
    return false;
}

/* The module that was there before the copy was made, or NULL. */
static struct module *find_original(const struct process *process, const struct mapping *mapping,
                                    struct elf_file *copy)
{
    struct module *module = process_module_at(process, mapping->start);
    struct text path = {0};

    if (module && string_equals(module->path, mapping->path) && elf_has_contents(module->elf) &&
        !is_other_build(process, mapping, module->elf, module->bias))
        return module;
    text_append_escaped(&path, mapping->path, strlen(mapping->path));
    if (!copy->has_told_of_copy_up && process->registry->notifier)
        notice(
            process->registry->notifier,
            "%s has been changed since process %d loaded it, so that code has no names or probes",
            text_string(&path), process->pid);
    copy->has_told_of_copy_up = true;
    text_close(&path);
    return NULL;
}

static bool add_module(struct update *update, const struct mapping *mapping, struct error *error)
{
    struct process *process = update->process;
    struct elf_file *elf =
        mapping->inode == 0 ? processes_vdso(process->registry) : file_of(process, mapping);
    uint64_t bias;

    if (!elf && errno == EMFILE) {
        error_set_errno(error, "cannot open the libraries of process %d", process->pid);
        return error_fix(error, "Raise the limit on open files with ulimit -n.");
    }
    if (!elf || !find_bias(elf, mapping, &bias) || find_loaded(&update->found, elf, bias))
        return true;

    struct module *module = find_loaded(&process->modules, elf, bias);

    if (!module && mapping->inode != 0 && elf->is_on_overlay &&
        is_other_build(process, mapping, elf, bias)) {
        module = find_original(process, mapping, elf);
        if (!module || find_loaded(&update->found, module->elf, module->bias))
            return true;
    } else if (!module) {
        module = new_module(process, mapping, elf, bias);
        module->is_executable = !process->executable && !module->is_second_mapping &&
                                elf_is_file(elf, &update->executable);
        update->has_changed = true;
    }
    if (module->is_executable)
        process->executable = module;
    vector_push(&update->found, module);
    return true;
}

bool module_is_loader(const struct module *module)
{
    struct elf_file *elf = module->elf;

    return !elf_interpreter(elf) && elf_find_export(elf, "_dl_debug_state") &&
           (elf_soname(elf) || elf_find_export(elf, "_dlstart"));
}

/* After `ld.so PROGRAM`, the kernel takes the loader for the executable. */
static void look_past_loader(struct process *process, const struct modules *found)
{
    if (!process->executable || !module_is_loader(process->executable))
        return;
    vector_for_each(module, found) {
        if (elf_interpreter((*module)->elf) && !elf_soname((*module)->elf)) {
            process->executable->is_executable = false;
            process->executable = *module;
            process->executable->is_executable = true;
            return;
        }
    }
}

static void replace_modules(struct process *process, struct update *update)
{
    vector_for_each(module, &process->modules)
        (*module)->is_mapped = false;
    vector_for_each(module, &update->found)
        (*module)->is_mapped = true;
    vector_for_each(module, &process->modules) {
        if (!(*module)->is_mapped) {
            vector_push(&process->unmapped, *module);
            update->has_changed = true;
        }
    }
    vector_close(&process->modules);
    process->modules = update->found;
    process->generation += update->has_changed;
    vector_for_each(mapping, &process->mappings)
        mapping->module = process_module_at(process, mapping->start);
}

bool modules_update(struct process *process, struct error *error)
{
    struct update update = {.process = process};
    struct module *executable = process->executable;
    char link[PATH_MAX];
    bool succeeded = true;

    snprintf(link, sizeof(link), "%s/exe", process->memory_directory);
    update.executable = file_identity_of(AT_FDCWD, link);
    if (readlink(link, update.executable_path, sizeof(update.executable_path) - 1) < 0)
        update.executable_path[0] = '\0';

    process->executable = NULL;
    errno = 0;
    vector_for_each(mapping, &process->mappings)
        if (succeeded && may_be_module(&update, mapping))
            succeeded = add_module(&update, mapping, error);

    /* Files that could not be opened because the process was exiting were not unloaded. */
    if (succeeded && !process->executable && executable && !process_is_alive(process)) {
        succeeded = error_set(error, "process %d has exited", process->pid);
        error->number = ESRCH;
    }
    if (succeeded) {
        look_past_loader(process, &update.found);
        replace_modules(process, &update);
    } else {
        process->executable = executable;
        vector_close(&update.found);
    }
    return succeeded;
}

struct module *process_module_at(const struct process *process, uint64_t address)
{
    /* From the top, as a small module can be loaded into a gap of a large one. */
    for (size_t i = process->modules.count; i-- > 0;) {
        struct module *module = process->modules.items[i];

        if (module->start <= address && address < module->end)
            return module;
    }
    return NULL;
}

uint64_t module_find_symbol(const struct module *module, const char *name)
{
    const struct symbol *symbol = elf_find_export(module->elf, name);

    if (!symbol)
        symbol = elf_find_symbol(module->elf, name);
    return symbol ? module->bias + symbol->address : 0;
}

uint64_t process_find_export(const struct process *process, const char *name)
{
    const struct module *first = process->executable;
    const struct symbol *symbol = first ? elf_find_export(first->elf, name) : NULL;

    if (symbol)
        return first->bias + symbol->address;

    /* Libraries are loaded downwards, so this is near to the order in which the linker searches. */
    for (size_t i = process->modules.count; i-- > 0;) {
        const struct module *module = process->modules.items[i];

        if (module->elf->fd >= 0 && (symbol = elf_find_export(module->elf, name)))
            return module->bias + symbol->address;
    }
    return 0;
}

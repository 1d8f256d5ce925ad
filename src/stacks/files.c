/* Knows the files that stacks run through by their keys, and gives the kernel their tables. */
#include "stacks/private.h"

#include <errno.h>
#include <string.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/root.h"
#include "process/private.h"
#include "stacks/unwind_table.h"

#define AGENT_PREFIX "memfd:sonde-"

static uint64_t key_of(const struct file_identity *identity)
{
    const struct file_version *version = &identity->version;

    return stack_file_key((uint32_t)version->inode, version->size,
                          version->modified_ns / NS_PER_SECOND,
                          version->modified_ns % NS_PER_SECOND);
}

static struct code_file *file_with_key(struct stacks *stacks, uint64_t key, const char *name)
{
    void **known = table_put(&stacks->files_by_key, &key, sizeof(key));

    if (!*known) {
        struct code_file *file = ARENA_NEW(&stacks->arena, struct code_file);

        file->key = key;
        file->name = stack_names_keep(stacks, name);
        file->is_agent = string_starts_with(name, AGENT_PREFIX);
        *known = file;
    }
    return *known;
}

static struct code_file *file_of(struct stacks *stacks, struct elf_file *elf)
{
    struct code_file *file = table_get(&stacks->files_by_elf, &elf, sizeof(elf));

    if (file)
        return file;

    uint64_t key = elf_descriptor(elf) < 0 ? STACK_VDSO_KEY : key_of(elf_identity(elf));

    file = file_with_key(stacks, key, string_basename(elf_path(elf)));
    if (!file->elf)
        file->elf = elf;
    *table_put(&stacks->files_by_elf, &elf, sizeof(elf)) = file;
    return file;
}

struct code_file *stack_files_of_module(struct stacks *stacks, const struct module *module)
{
    return file_of(stacks, module->elf);
}

static bool send_table(struct stacks *stacks, struct code_file *file)
{
    struct unwind_table table = unwind_table_build(file->elf, stacks->next_chunk);
    uint32_t *numbers = memory_alloc((table.count + 1) * sizeof(*numbers));
    uint32_t count = (uint32_t)table.count;

    for (size_t i = 0; i < table.count; i++)
        numbers[i] = stacks->next_chunk++;

    bool was_sent = count == 0 || bpf_map_update_batch(stacks->chunks_fd, numbers, table.items,
                                                       &count, NULL) == 0;
    int cause = errno;

    file->table = (struct stack_file){stacks->next_chunk - 1, (uint16_t)table.levels,
                                      file->is_agent ? STACK_FILE_AGENT : STACK_FILE_LOADED};
    if (!elf_is_native(file->elf))
        file->table.state = STACK_FILE_WANTED; /* for good, so that walks end there */
    free(numbers);
    vector_close(&table);
    errno = cause;
    return was_sent;
}

void stack_files_load(struct stacks *stacks, struct code_file *file)
{
    if (file->is_loaded || stacks->files_fd < 0)
        return;
    file->is_loaded = true;
    if (send_table(stacks, file) &&
        bpf_map_update_elem(stacks->files_fd, &file->key, &file->table, BPF_ANY) == 0)
        return;
    file->table.state = STACK_FILE_WANTED;
    notice(stacks->notifier, "stacks will end at %s, as its unwind table could not be loaded: %s",
           file->name, errno == E2BIG ? "too many files are in use" : strerror(errno));
}

void stack_files_load_vdso(struct stacks *stacks)
{
    struct elf_file *vdso = processes_vdso(stacks->processes);

    if (vdso)
        stack_files_load(stacks, file_of(stacks, vdso));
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

/* A file that overlayfs has copied up keeps its old inode number, so its key comes out otherwise.
 */
static struct elf_file *find_mapped(const struct stack_file_message *request,
                                    const struct process *process, const char *name)
{
    const struct module *module = process ? process_module_at(process, request->address) : NULL;

    if (!module)
        return NULL;
    if (key_of(elf_identity(module->elf)) == request->key ||
        (elf_identity(module->elf)->version.size == request->size &&
         string_equals(module->name, name)))
        return module->elf;
    return NULL;
}

static struct elf_file *open_by_path(struct stacks *stacks, const char *path, uint64_t key)
{
    int fd = root_open_regular(-1, path);
    struct file_identity identity = file_identity_of(fd, "");

    if (key_of(&identity) == key)
        return processes_share_file(stacks->processes, fd, path, -1);
    file_close(&fd);
    return NULL;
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

    const char *name = string_basename(text_string(&path));
    struct code_file *file = file_with_key(stacks, request->key, name);
    struct stack_file generated = {.state = STACK_FILE_GENERATED};

    if (!file->elf)
        file->elf = find_mapped(request, process, name);
    if (!file->elf)
        file->elf = open_by_path(stacks, text_string(&path), request->key);

    if (file->elf)
        stack_files_load(stacks, file);
    else if (is_generated_code(process, request->address))
        bpf_map_update_elem(stacks->files_fd, &request->key, &generated, BPF_ANY);
    else /* so that the next process to use it asks again */
        bpf_map_delete_elem(stacks->files_fd, &request->key);
    text_close(&path);
}

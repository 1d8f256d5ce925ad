/* See agent_names.h. The paths come from the target, and are opened inside its root. */
#include "heap/trackers/agent/names.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/root.h"
#include "stacks/file_frames.h"

static int open_library(const struct process *process, const char *path)
{
    char link[64];
    char directory[PATH_MAX] = "";
    char whole[2 * PATH_MAX];

    snprintf(link, sizeof(link), "%s/cwd", process->directory);
    if (path[0] != '/' && readlink(link, directory, sizeof(directory) - 1) < 0)
        return -1;
    snprintf(whole, sizeof(whole), "%s/%s", directory, path);
    return root_open_regular(process->root_fd, whole);
}

/* The library may be gone by now, and another may have taken its place. */
static struct elf_file *find_file(const struct process *process, const struct heap_file *file)
{
    const struct module *module = process_module_at(process, file->bias);
    int fd = open_library(process, file->path);
    struct elf_file *elf = module && module->bias == file->bias ? module->elf : NULL;

    if (fd >= 0)
        elf = processes_share_file(process->registry, fd, file->path, process->root_fd);
    if (elf)
        elf_hold(elf);
    return elf;
}

void agent_names_find_files(struct channel *channel, const struct process *process)
{
    while (channel->files.count < HEAP_FILES) {
        const struct heap_file *shared = &channel->memory->files[channel->files.count];

        if (!__atomic_load_n(&shared->is_ready, __ATOMIC_ACQUIRE))
            return;

        struct heap_file file = *shared;

        file.path[HEAP_PATH_BYTES - 1] = '\0';
        vector_push(&channel->files, (struct channel_file){find_file(process, &file), file.bias});
    }
}

void agent_names_of_stack(struct agent_names *names, const struct channel *channel, uint32_t stack,
                          struct stack_frames *out)
{
    uint64_t frames[HEAP_STACK_DEPTH];
    size_t depth = channel_read_stack(channel, stack, frames, &out->is_cut_short);

    for (size_t i = 0; i < depth; i++) {
        uint64_t number = frames[i] >> HEAP_ADDRESS_BITS;
        uint64_t address = frames[i] & HEAP_ADDRESS_MASK;
        const struct channel_file *file =
            &channel->files.items[number < channel->files.count ? number : 0];

        if (file->elf)
            stacks_name_in_file(names->stacks, file->elf, address - file->bias, STACK_SOURCE, out);
        else
            vector_push(out, (struct stack_frame){STACK_JIT, .address = address});
    }
}

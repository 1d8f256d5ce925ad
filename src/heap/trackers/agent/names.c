/* See names.h. The paths come from the target, and are opened inside its root. */
#include "heap/trackers/agent/names.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/root.h"
#include "heap/trackers/trackers.h"

static int open_library(const struct process *process, const char *path)
{
    char link[64];
    char directory[PATH_MAX] = "";
    char whole[2 * PATH_MAX];

    snprintf(link, sizeof(link), "%s/cwd", process->memory_directory);
    if (path[0] != '/' && readlink(link, directory, sizeof(directory) - 1) < 0)
        return -1;
    snprintf(whole, sizeof(whole), "%s/%s", directory, path);
    return root_open_regular(process->root_fd, whole);
}

static bool is_build_of(int fd, const struct heap_file *file)
{
    uint64_t header[HEAP_HEADER_WORDS] = {0};

    return pread(fd, header, sizeof(header), 0) > 0 &&
           heap_hash_words(0, header, HEAP_HEADER_WORDS) == file->header_hash;
}

/* The library may be gone by now, and another may have taken its address or its path. */
static struct elf_file *find_file(const struct process *process, const struct heap_file *file)
{
    const struct module *module = process_module_at(process, file->bias);
    bool is_mapped =
        module && module->bias == file->bias && is_build_of(elf_descriptor(module->elf), file);

    if (is_mapped && string_equals(module->name, string_basename(file->path)))
        return module->elf;

    int fd = open_library(process, file->path);

    if (is_build_of(fd, file))
        return processes_share_file(process->registry, fd, file->path, process->root_fd);
    file_close(&fd);
    return is_mapped ? module->elf : NULL;
}

void agent_names_find_files(struct channel *channel, const struct process *process)
{
    while (channel->files.count < HEAP_FILES) {
        const struct heap_file *shared = &channel->memory->files[channel->files.count];

        if (!__atomic_load_n(&shared->is_ready, __ATOMIC_ACQUIRE))
            return;

        struct heap_file file = *shared;

        file.path[HEAP_PATH_BYTES - 1] = '\0';

        struct elf_file *elf = find_file(process, &file);

        if (elf) {
            elf_hold(elf);
            elf_keep_contents(elf);
        }
        vector_push(&channel->files, (struct channel_file){elf, file.bias});
    }
}

void agent_names_of_stack(struct stacks *stacks, const struct channel *channel, uint32_t stack,
                          struct stack_frames *out)
{
    uint64_t frames[HEAP_STACK_DEPTH];
    uint64_t flags = 0;
    size_t depth = channel_read_stack(channel, stack, frames, &flags);

    if (depth == 1 && (flags & HEAP_STACK_WALKED)) {
        stacks_name(stacks, frames[0], STACK_SOURCE, out);
        return;
    }

    bool is_unwalked = flags & HEAP_STACK_UNWALKED;

    out->is_cut_short = flags & HEAP_STACK_CUT_SHORT && !is_unwalked;
    for (size_t i = 0; i < depth; i++) {
        uint64_t number = frames[i] >> HEAP_ADDRESS_BITS;
        uint64_t address = frames[i] & HEAP_ADDRESS_MASK;
        const struct channel_file *file =
            &channel->files.items[number < channel->files.count ? number : 0];

        if (file->elf)
            stacks_name_in_file(stacks, file->elf, address - file->bias, STACK_SOURCE, out);
        else if (!is_unwalked)
            vector_push(out, (struct stack_frame){STACK_JIT, .address = address});
    }
    if (is_unwalked)
        vector_push(out, (struct stack_frame){STACK_GROUP, .function = UNWALKED_FRAME_NAME});
}

/* See agent_names.h. The paths come from the target, and are opened inside its root. */
#include "heap/trackers/agent/names.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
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
static struct elf_file *find_file(struct agent_names *names, const struct process *process,
                                  const struct heap_file *file)
{
    const struct module *module = process_module_at(process, file->bias);
    int fd = open_library(process, file->path);
    struct stat named;
    struct stat mapped;
    struct error ignored;

    if (module && module->bias != file->bias)
        module = NULL;
    if (fd < 0 || fstat(fd, &named) != 0 ||
        (module && fstat(elf_descriptor(module->elf), &mapped) == 0 &&
         mapped.st_ino == named.st_ino)) {
        file_close(&fd);
        return module ? module->elf : NULL;
    }

    uint64_t identity[] = {named.st_dev, named.st_ino};
    void **known = table_put(&names->opened_files, identity, sizeof(identity));

    if (*known)
        close(fd);
    else
        *known = elf_open(fd, file->path, process->root_fd, &ignored);
    return *known;
}

void agent_names_find_files(struct agent_names *names, struct channel *channel,
                            const struct process *process)
{
    while (channel->files.count < HEAP_FILES) {
        const struct heap_file *shared = &channel->memory->files[channel->files.count];

        if (!__atomic_load_n(&shared->is_ready, __ATOMIC_ACQUIRE))
            return;

        struct heap_file file = *shared;

        file.path[HEAP_PATH_BYTES - 1] = '\0';
        vector_push(&channel->files,
                    (struct channel_file){find_file(names, process, &file), file.bias});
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

void agent_names_close(struct agent_names *names)
{
    table_for_each(entry, &names->opened_files)
        elf_close(entry->value);
    table_close(&names->opened_files);
}

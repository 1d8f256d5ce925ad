/* A stripped program has no types, so offsets come from the runtime's code and from its version. */
#include "languages/go/runtime/view.h"

#include <stdlib.h>
#include <string.h>

#include <gelf.h>

#include "abi/arch/frames.h"
#include "languages/go/arch/machine.h"
#include "languages/go/tables/tables.h"
#include "process/image.h"

static const char *const switch_names[GO_SWITCHES] = {
    [GO_SYSTEMSTACK] = "runtime.systemstack",
    [GO_ASMCGOCALL] = "runtime.asmcgocall",
    [GO_MORESTACK] = "runtime.morestack",
    [GO_CGOCALLBACK] = "runtime.cgocallback",
};

struct module *go_runtime_module(const struct process *process)
{
    vector_for_each(module, &process->modules)
        if (!(*module)->is_second_mapping && go_tables_of((*module)->elf))
            return *module;
    return NULL;
}

/* It follows the header of the build information. */
long go_minor_version(struct elf_file *elf)
{
    enum {
        HEADER_BYTES = 32
    };
    struct elf_section section;
    char version[32] = "";

    if (elf_find_section(elf, ".go.buildinfo", &section) && section.bytes &&
        section.size > HEADER_BYTES)
        memcpy(version, section.bytes + HEADER_BYTES,
               MIN(section.size - HEADER_BYTES, sizeof(version) - 1));

    const char *number = strstr(version, "go1.");

    return number ? strtol(number + strlen("go1."), NULL, 10) : 0;
}

/* Go 1.23 added a word before it, and 1.25 took another away. */
static uint64_t offset_of_goid(long minor)
{
    return minor == 23 || minor == 24 ? 160 : 152;
}

static bool read_view(const struct module *module, struct go_view *view)
{
    const struct pclntab *table = go_tables_of(module->elf);
    struct go_function function;

    *view = (struct go_view){.g_goid = offset_of_goid(go_minor_version(module->elf))};
    for (size_t i = 0; i < GO_SWITCHES; i++) {
        int32_t largest = 0;

        if (!go_find_assembly(table, switch_names[i], &function))
            continue;
        if (i == GO_SYSTEMSTACK && !go_study_systemstack(module->elf, &function, view))
            return false;
        for (struct go_rows rows = go_rows_of(table, &function, function.frame_sizes);
             go_rows_next(&rows);)
            largest = MAX(largest, rows.value);
        view->switches[i].start = module->bias + function.start;
        view->switches[i].size = function.limit - function.start;
        view->switches[i].frame_bytes = (uint64_t)largest + ARCH_ENTRY_CFA_OFFSET;
    }
    if (view->storage_slot)
        view->storage_slot += module->bias;
    return view->m_curg != 0;
}

/* As the kernel measures it, for a program that has one segment of code. */
static uint64_t code_bytes(const struct elf_file *elf)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf_handle(elf), i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            return segment.p_filesz;
    return 0;
}

bool go_publish_view(struct stacks *stacks, const struct module *module, int map_fd,
                     struct error *error)
{
    pid_t pid = module->process->pid;
    struct process_image image;
    struct process_image any_run = go_any_run(code_bytes(module->elf));
    struct go_view view;

    if (!process_image_read(module->process->memory_directory, &image, &(pid_t){0}))
        return true; /* it has exited */
    if (!read_view(module, &view))
        return error_set(error, "the Go runtime of pid %d is not one that sonde knows", pid);
    stacks_enable_hook(stacks, STACK_GO);
    return (stacks_publish(stacks, module->process, map_fd, &image, sizeof(image), &view) &&
            (!module->is_executable ||
             stacks_publish(stacks, module->process, map_fd, &any_run, sizeof(any_run), &view))) ||
           error_set_errno(error, "can't describe process %d to BPF", pid);
}

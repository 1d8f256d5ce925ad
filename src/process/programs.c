/* See programs.h. */
#include "process/programs.h"

#include <gelf.h>
#include <string.h>

#include "base/procfs.h"

enum {
    LARGEST_WRAPPER_BYTES = 256 << 10,
};

static const char *const large_launchers[] = {
    "bash", "zsh", "ksh*", "mksh", "fish", "busybox", "coreutils", "sudo", "gosu", "tini-static"};

/* The auxiliary vector holds addresses that each exec chooses anew, and fork copies it. */
uint64_t program_image(const struct process *process)
{
    struct text vector = {0};

    if (!procfs_read(&vector, "%s/auxv", process->memory_directory) || vector.length == 0)
        procfs_read(&vector, "%s/auxv", process->directory);

    uint64_t image =
        vector.length > 2 * sizeof(uint64_t) ? table_hash(vector.bytes, vector.length) : 0;

    text_close(&vector);
    return image;
}

uint64_t program_path_hash(const struct process *process)
{
    const struct module *program = process->executable;

    return program ? table_hash(program->path, strlen(program->path)) : 0;
}

/* It counts imports, which elf_find_symbol leaves out. */
bool program_calls(const struct process *process, const char *glob)
{
    if (!process->executable)
        return false;

    Elf *elf = elf_handle(process->executable->elf);
    unsigned type = elf_interpreter(process->executable->elf) ? SHT_DYNSYM : SHT_SYMTAB;
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;

        Elf_Data *symbols = elf_getdata(section, NULL);

        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
            if (glob_matches(glob, elf_strptr(elf, header.sh_link, symbol.st_name) ?: ""))
                return true;
    }
    return false;
}

bool program_is_launcher(const struct process *process)
{
    const struct module *program = process->executable;

    for (size_t i = 0; program && i < COUNT_OF(large_launchers); i++)
        if (glob_matches(large_launchers[i], program->name))
            return true;
    return program && program->end - program->start <= LARGEST_WRAPPER_BYTES &&
           program_calls(process, "exec[lv]*");
}

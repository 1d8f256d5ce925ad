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

static bool has_symbol(struct elf_file *file, unsigned type, bool must_be_import, const char *glob)
{
    Elf *elf = elf_handle(file);
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;

        Elf_Data *symbols = elf_getdata(section, NULL);

        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
            if ((!must_be_import || symbol.st_shndx == SHN_UNDEF) &&
                glob_matches(glob, elf_strptr(elf, header.sh_link, symbol.st_name) ?: ""))
                return true;
    }
    return false;
}

/* It counts imports, which elf_find_symbol leaves out. */
bool program_calls(const struct process *process, const char *glob)
{
    struct elf_file *elf = process->executable ? process->executable->elf : NULL;

    return elf && has_symbol(elf, elf_interpreter(elf) ? SHT_DYNSYM : SHT_SYMTAB, false, glob);
}

bool module_imports(const struct module *module, const char *glob)
{
    return has_symbol(module->elf, SHT_DYNSYM, true, glob);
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

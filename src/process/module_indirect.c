/*
 * Finds which implementation an IFUNC's resolver chose, without running code in the target: from a
 * slot that the dynamic linker has filled, or else from sonde's own copy of the same library.
 */
#include "process/process.h"

#include <dlfcn.h>
#include <link.h>

#include "abi/arch/frames.h"
#include "base/text.h"
#include "elf/private.h"

/* A slot that is not bound yet leads to a PLT, or to the resolver. */
static uint64_t implementation_in_slot(const struct module *user, uint64_t slot,
                                       const struct module *module, const struct symbol *symbol)
{
    struct elf_section plt;
    uint64_t address;

    if (!process_read(user->process, user->bias + slot, &address, sizeof(address)))
        return 0;
    address -= module->bias;
    if (address == symbol->address || !elf_is_code(module->elf, address) ||
        (elf_find_section(module->elf, ".plt", &plt) && address - plt.address < plt.size))
        return 0;
    return address;
}

static bool names_symbol(const struct elf_file *elf, size_t table, const GElf_Rela *relocation,
                         const char *name)
{
    if (GELF_R_SYM(relocation->r_info) == 0 || relocation->r_addend != 0)
        return false;

    Elf_Scn *section = elf_getscn(elf->handle, table);
    GElf_Shdr header;
    GElf_Sym entry;

    if (!section || !gelf_getshdr(section, &header) ||
        !gelf_getsym(elf_getdata(section, NULL), (int)GELF_R_SYM(relocation->r_info), &entry))
        return false;

    const char *found = elf_strptr(elf->handle, header.sh_link, entry.st_name);

    return found && string_equals(found, name);
}

static uint64_t search_slots(const struct module *user, const struct module *module,
                             const struct symbol *symbol)
{
    GElf_Shdr header;
    uint64_t found = 0;

    for (Elf_Scn *at = NULL; !found && (at = elf_next_section(user->elf, at, SHT_RELA, &header));) {
        Elf_Data *data = elf_getdata(at, NULL);
        GElf_Rela relocation;

        for (int i = 0; !found && data && gelf_getrela(data, i, &relocation); i++) {
            bool is_for_symbol =
                GELF_R_TYPE(relocation.r_info) == ARCH_RELOCATION_INDIRECT
                    ? user == module && (uint64_t)relocation.r_addend == symbol->address
                    : names_symbol(user->elf, header.sh_link, &relocation, symbol->name);

            if (is_for_symbol)
                found = implementation_in_slot(user, relocation.r_offset, module, symbol);
        }
    }
    return found;
}

/* A resolver chooses by the processor, which sonde shares with the target. */
static uint64_t ask_own_copy(const struct module *module, const struct symbol *symbol)
{
    void *function = symbol->version ? dlvsym(RTLD_DEFAULT, symbol->name, symbol->version)
                                     : dlsym(RTLD_DEFAULT, symbol->name);
    struct link_map *library;
    Dl_info unused;
    struct error ignored;

    if (!function || !dladdr1(function, &unused, (void **)&library, RTLD_DL_LINKMAP))
        return 0;

    struct elf_file *own = elf_open_path(library->l_name, &ignored);
    const char *build_id = elf_build_id(module->elf);
    bool is_same = own && build_id[0] && string_equals(elf_build_id(own), build_id);

    elf_close(own);
    return is_same ? (uintptr_t)function - library->l_addr : 0;
}

uint64_t module_resolve_indirect(const struct module *module, const struct symbol *symbol)
{
    const struct module *executable = module->process->executable;
    uint64_t found = search_slots(module, module, symbol);

    if (!found && executable && executable != module)
        found = search_slots(executable, module, symbol);
    if (!found)
        found = ask_own_copy(module, symbol);
    vector_for_each(user, &module->process->modules)
        if (!found && *user != module && *user != executable)
            found = search_slots(*user, module, symbol);
    return found;
}

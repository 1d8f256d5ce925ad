/* See tracers.h. */
#include "heap/tracers.h"

#include <gelf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/text.h"

/* It counts imports, which elf_find_symbol leaves out. */
static bool mentions(const struct module *module, const char *name)
{
    Elf *elf = elf_handle(module->elf);
    unsigned type = elf_interpreter(module->elf) ? SHT_DYNSYM : SHT_SYMTAB;
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;

        Elf_Data *symbols = elf_getdata(section, NULL);

        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
            if (string_equals(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name))
                return true;
    }
    return false;
}

bool tracers_can_trace(const struct process *process)
{
    return process->executable && mentions(process->executable, "ptrace");
}

bool tracers_will_trace_itself(const struct process *process)
{
    return process_find_export(process, "__lsan_do_leak_check") != 0;
}

pid_t tracers_wanted_thread(pid_t tid)
{
    struct __ptrace_syscall_info call = {0};

    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY || call.entry.nr != SYS_ptrace)
        return 0;
    if (call.entry.args[0] == PTRACE_ATTACH || call.entry.args[0] == PTRACE_SEIZE)
        return (pid_t)call.entry.args[1];
    return call.entry.args[0] == PTRACE_TRACEME ? tid : 0;
}

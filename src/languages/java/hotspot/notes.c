/* HotSpot's own USDT probes. It leaves out the dear ones unless an option asked for them. */
#include <string.h>

#include "base/procfs.h"
#include "languages/java/hotspot/hotspot.h"
#include "providers/usdt/needs.h"

#define PREFIX "-XX:+"

static const struct {
    const char *notes;
    const char *option;
} optional_notes[] = {
    {"monitor__*", PREFIX "DTraceMonitorProbes"},
    {"method__entry", PREFIX "DTraceMethodProbes"},
    {"method__return", PREFIX "DTraceMethodProbes"},
    {"object__alloc", PREFIX "DTraceAllocProbes"},
};

static bool mentions(const struct process *process, const char *file, const char *option)
{
    struct text words = {0};
    bool is_there = procfs_read(&words, "/proc/%d/%s", process->pid, file) &&
                    memmem(text_string(&words), words.length, option, strlen(option));

    text_close(&words);
    return is_there;
}

/* A JVM that has only just loaded its library has yet to read its options. */
static bool has_option(const struct module *module, const char *option)
{
    const struct symbol *flag = elf_find_symbol(module->elf, option + strlen(PREFIX));
    uint8_t is_on = false;

    if (flag)
        process_read(module->process, flag->address + module->bias, &is_on, sizeof(is_on));
    return is_on || mentions(module->process, "cmdline", option) ||
           mentions(module->process, "environ", option);
}

bool hotspot_describes_all_code(const struct module *library)
{
    const char *option = PREFIX "DebugNonSafepoints";

    if (!process_find_module(library->process, "*sonde-java*"))
        return has_option(library, option);
    return mentions(library->process, "cmdline", option) ||
           mentions(library->process, "environ", option);
}

void java_note_needs(const struct module *module, const struct usdt_note *note,
                     struct note_needs *out)
{
    for (size_t i = 0; string_equals(note->provider, "hotspot") && i < COUNT_OF(optional_notes);
         i++)
        if (glob_matches(optional_notes[i].notes, note->name) &&
            !has_option(module, optional_notes[i].option) &&
            !has_option(module, PREFIX "ExtendedDTraceProbes"))
            out->start_option = optional_notes[i].option;
}

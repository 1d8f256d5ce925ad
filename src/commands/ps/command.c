/* sonde ps: what runs here, and what sonde can do with it. It stops and changes nothing. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/procfs.h"
#include "commands/command.h"
#include "elf/runtime_tables.h"
#include "languages/language.h"
#include "process/children.h"
#include "report/json.h"

enum {
    WIDEST_COLUMN = 32,
};

enum column {
    COLUMN_PID,
    COLUMN_NAME,
    COLUMN_CONTAINER,
    COLUMN_RUNTIME,
    COLUMN_PROBES,
    COLUMN_STACKS,
    COLUMN_LEAKS,
    COLUMN_NOTE,
    COLUMNS,
};

struct settings {
    struct selection selection;
    bool as_json;
};

struct ability {
    const char *verdict;
    const char *reason; /* NULL for "yes" */
};

struct entry {
    pid_t pid;
    const char *name;
    struct container container;
    struct runtime_facts facts;
    const char *runtime;
    struct ability probes, stacks, leaks;
};

struct line {
    const char *cells[COLUMNS];
};

struct lines {
    VECTOR_OF(struct line);
};

static const struct ability able = {"yes"};

static bool is_stripped(struct elf_file *elf)
{
    struct symbols symbols = elf_symbols(elf);

    for (size_t i = 0; i < symbols.count; i++)
        if (!symbols.items[i].is_exported)
            return false;
    return true;
}

static struct ability judge_leaks(const struct process *process)
{
    if (!process_find_export(process, "malloc"))
        return module_find_symbol(process->executable, "malloc")
                   ? (struct ability){"partly", "malloc is linked in, so only eBPF can track it"}
                   : (struct ability){"no", "it has no malloc that sonde can find"};
    if (procfs_number("\nTracerPid:", 0, "%s/status", process->directory))
        return (struct ability){"partly", "a debugger has it, so no agent can be loaded"};
    return able;
}

static void judge(struct process *process, struct arena *arena, struct entry *entry)
{
    struct elf_file *elf = process->executable->elf;
    const struct language *runtime = &native_language;

    for_each_language(language)
        if (runtime == &native_language && language->recognize(process))
            runtime = language;
    entry->runtime = runtime->name;
    if (runtime->describe)
        runtime->describe(process, arena, &entry->facts);
    if (!elf_is_native(elf)) {
        entry->probes = entry->stacks = entry->leaks =
            (struct ability){"no", "it is not a 64-bit program for this machine"};
        return;
    }
    entry->probes = entry->stacks = able;
    entry->leaks = judge_leaks(process);
    if (entry->facts.probes_obstacle)
        entry->probes = (struct ability){"partly", entry->facts.probes_obstacle};
    else if (runtime == &native_language && is_stripped(elf))
        entry->probes = (struct ability){"partly", "it is stripped, so only exports have names"};
    if (entry->facts.stacks_obstacle)
        entry->stacks = (struct ability){"partly", entry->facts.stacks_obstacle};
    else if (!elf_runtime_tables(elf).reader && elf_frames(elf).size == 0)
        entry->stacks = (struct ability){"partly", "it has no unwind tables"};
}

static void write_ability(struct json *json, const char *name, struct ability ability)
{
    json_begin_object(json, name);
    json_text(json, "works", ability.verdict);
    json_text(json, "reason", ability.reason);
    json_end_object(json);
}

static void write_json(const struct entry *entry, struct text *out)
{
    struct json json = {out};

    json_begin_object(&json, NULL);
    json_signed(&json, "pid", entry->pid);
    json_text(&json, "name", entry->name);
    json_text(&json, "container_id", entry->container.id[0] ? entry->container.id : NULL);
    json_text(&json, "container_name", entry->container.name[0] ? entry->container.name : NULL);
    json_text(&json, "runtime", entry->runtime);
    json_text(&json, "version", entry->facts.version);
    write_ability(&json, "probes", entry->probes);
    write_ability(&json, "stacks", entry->stacks);
    write_ability(&json, "leaks", entry->leaks);
    json_end_object(&json);
}

static struct line line_of(struct entry *entry, struct arena *arena)
{
    const char *version = entry->facts.version;
    struct line line = {{
        arena_format(arena, "%d", entry->pid),
        entry->name,
        entry->container.id[0] ? container_label(&entry->container) : "-",
        version ? arena_format(arena, "%s %s", entry->runtime, version) : entry->runtime,
        entry->probes.verdict,
        entry->stacks.verdict,
        entry->leaks.verdict,
        entry->probes.reason ?: entry->stacks.reason ?: entry->leaks.reason ?: "",
    }};

    for (size_t i = 0; i < COLUMNS; i++)
        line.cells[i] = string_escaped(arena, line.cells[i]);
    return line;
}

static void write_table(const struct lines *lines, struct text *out)
{
    int widths[COLUMNS] = {0};

    vector_for_each(line, lines)
        for (size_t i = 0; i < COLUMN_NOTE; i++)
            widths[i] = MAX(widths[i], (int)MIN(strlen(line->cells[i]), (size_t)WIDEST_COLUMN));
    vector_for_each(line, lines) {
        for (size_t i = 0; i < COLUMNS; i++)
            text_printf(out, "%*s  ", i == COLUMN_PID ? widths[i] : -widths[i], line->cells[i]);
        while (out->bytes[out->length - 1] == ' ')
            text_truncate(out, out->length - 1);
        text_append_char(out, '\n');
    }
}

static bool run(struct invocation *invocation, struct error *error)
{
    const struct settings *settings = invocation->settings;
    struct selector selector = {&settings->selection, languages_name_program};
    struct processes *processes = processes_open();
    struct process_ids pids = {0};
    struct lines lines = {0};
    struct arena arena = {0};
    struct text out = {0};
    size_t hidden = 0;

    unsetenv("DEBUGINFOD_URLS"); /* a listing is no reason to download */
    vector_push(&lines,
                {{"PID", "NAME", "CONTAINER", "RUNTIME", "PROBES", "STACKS", "LEAKS", "NOTE"}});
    process_list_all(&pids);
    vector_for_each(pid, &pids) {
        if (!selector_matches(&selector, *pid))
            continue;

        struct process *process = processes_get(processes, *pid, error);
        struct strings names = selector_names(&selector, *pid, &arena);

        hidden += !process && error->number != ESRCH && error->number != ENOENT;
        if (!process || !process->executable || names.count == 0)
            continue;

        struct entry entry = {*pid, vector_last(&names)};

        container_find(&selector.containers, *pid, &entry.container);
        judge(process, &arena, &entry);
        if (settings->as_json)
            write_json(&entry, &out);
        else
            vector_push(&lines, line_of(&entry, &arena));
    }
    if (!settings->as_json)
        write_table(&lines, &out);
    if (hidden > 0)
        notice(invocation->session.notifier, "%zu more can't be read; run sonde as root", hidden);

    bool ok = pids.count > 0 ? command_write(invocation, &out, error)
                             : error_set(error, "/proc is not that of sonde's pid namespace");

    text_close(&out);
    arena_close(&arena);
    vector_close(&lines);
    vector_close(&pids);
    selector_close(&selector);
    processes_close(processes);
    return ok;
}

static const struct command_option options[] = {
    SELECTION_OPTIONS(struct settings),
    {"json", 0, OPTION_FLAG, offsetof(struct settings, as_json), NULL,
     "write JSON, one object on a line"},
    {0},
};

const struct command ps_command = {
    .name = "ps",
    .summary = "list what runs here, its language, and what sonde can do with it",
    .details = "Examples:\n"
               "  sonde ps\n"
               "  sonde ps --container web --json\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};

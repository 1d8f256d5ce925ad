/* Names the entries of stacks. Many stacks share each entry, so the answers are remembered. */
#include "stacks/private.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "elf/debug_info.h"
#include "elf/debuginfod.h"
#include "elf/demangle.h"

enum {
    MAX_INLINED_FRAMES = 32,
};

static bool needs_escapes(const char *name, struct text *escaped)
{
    text_append_escaped(escaped, name, strlen(name));
    return !string_equals(text_string(escaped), name);
}

const char *stack_names_keep(struct stacks *stacks, const char *name)
{
    if (!name)
        return NULL;

    void **kept = table_put_string(&stacks->strings, name);
    struct text escaped = {0};

    if (*kept)
        return *kept;
    if (needs_escapes(name, &escaped))
        return *kept = escaped.bytes;
    text_close(&escaped);
    return *kept = table_key_of(kept);
}

void stack_names_sweep(struct stacks *stacks, const struct table *in_use)
{
    VECTOR(struct table_entry *) unused = {0};

    table_for_each(entry, &stacks->strings)
        if (!table_get(in_use, (const void *)&entry->value, sizeof(entry->value)))
            vector_push(&unused, entry);
    vector_for_each(entry, &unused) {
        if ((*entry)->value != (*entry)->key)
            free((*entry)->value);
        table_remove(&stacks->strings, (*entry)->key, (*entry)->key_size);
    }
    vector_close(&unused);
}

static const char *keep_demangled(struct stacks *stacks, const char *symbol,
                                  enum demangle_style style)
{
    struct text readable = {0};
    bool is_mangled = symbol && demangle(symbol, style, &readable);
    const char *kept = is_mangled ? stack_names_keep(stacks, text_string(&readable)) : NULL;

    text_close(&readable);
    return kept;
}

static void set_function(struct stacks *stacks, struct elf_file *elf, struct stack_frame *frame,
                         const char *symbol)
{
    const char *signature =
        stacks->is_frugal ? NULL : keep_demangled(stacks, symbol, DEMANGLE_SIGNATURE);

    frame->label = keep_demangled(stacks, symbol, DEMANGLE_NAME);
    if (frame->label && frame->label != signature && elf_is_overloaded(elf, symbol)) {
        struct text original = {0};

        text_append(&original, symbol, strcspn(symbol, "."));
        frame->label = keep_demangled(stacks, text_string(&original), DEMANGLE_SIGNATURE);
        text_close(&original);
    }
    frame->function = signature ?: frame->label ?: stack_names_keep(stacks, symbol);
}

/* Most new addresses are in functions that have been named, and demangling is slow. */
static void set_symbol(struct stacks *stacks, const struct code_file *file,
                       struct stack_frame *frame, const struct symbol *symbol)
{
    uint64_t key[] = {file->key, symbol->address, (uintptr_t)symbol->name, debuginfod_arrivals()};
    void **known = table_put(&stacks->functions, key, sizeof(key));
    struct function_names *names = *known;

    if (!names) {
        set_function(stacks, file->elf, frame, symbol->name);
        *known = names = memory_alloc(sizeof(*names));
        *names = (struct function_names){frame->function, frame->label};
    }
    names->generation = stacks->generation;
    frame->function = names->function;
    frame->label = names->label;
}

static void tell_from_namesakes(struct stacks *stacks, const struct symbol *symbol,
                                struct stack_frame *frame)
{
    struct text label = {0};

    if (!symbol || !symbol->has_namesake)
        return;
    text_printf(&label, "%s@%s", frame->label ? frame->label : frame->function, symbol->version);
    frame->label = stack_names_keep(stacks, text_string(&label));
    text_close(&label);
}

/* The symbol names the real function, unless it has a suffix such as ".cold" or ".isra.0". */
static void add_source(struct stacks *stacks, struct elf_file *elf, uint64_t address,
                       struct stack_frame frame, struct stack_frames *out)
{
    struct source_place places[MAX_INLINED_FRAMES];
    size_t count = debug_info_places(elf, address, places, COUNT_OF(places));

    if (count == 0)
        vector_push(out, frame);
    for (size_t i = 0; i < count; i++) {
        struct stack_frame placed = frame;

        placed.is_inlined = i + 1 < count;
        if (placed.is_inlined || !frame.function ||
            (places[i].function && strchr(frame.function, '.')))
            set_function(stacks, elf, &placed, places[i].function);
        placed.file = stack_names_keep(stacks, places[i].file);
        placed.line = places[i].line;
        placed.column = places[i].column;
        vector_push(out, placed);
    }
}

/* Stubs that lead to other modules have no symbols. */
static void name_if_stub(struct code_file *file, struct stack_frame *frame)
{
    static const char *const names[STUB_SECTIONS] = {".plt", ".plt.sec", ".plt.got"};
    struct elf_section section;

    for (size_t i = 0; i < STUB_SECTIONS; i++) {
        struct elf_range *stubs = &file->stubs[i];

        if (!file->has_sought_stubs && elf_find_section(file->elf, names[i], &section))
            *stubs = (struct elf_range){section.address, section.address + section.size};
        if (!frame->function && frame->address - stubs->start < stubs->end - stubs->start) {
            frame->function = names[i];
            frame->offset = frame->address - stubs->start;
        }
    }
    file->has_sought_stubs = true;
}

static struct code_file *file_at(const struct stacks *stacks, const struct stack_entry *entry)
{
    return table_get(&stacks->files_by_key, &entry->address, sizeof(entry->address));
}

static bool is_readable(struct stacks *stacks, struct code_file *file)
{
    uint64_t now_ns = clock_now_ns();

    if (!file->elf)
        return false;
    if (now_ns - file->readable_at_ns < NS_PER_MS) /* as for the other frames of a stack */
        return true;
    if (elf_has_contents(file->elf)) {
        file->readable_at_ns = now_ns;
        return true;
    }
    if (!file->has_told_of_loss)
        notice(stacks->notifier, "%s was truncated or overwritten, so its frames may have no names",
               file->name);
    file->has_told_of_loss = true;
    return false;
}

static void name_native(struct stacks *stacks, const struct stack_entry *entry,
                        enum stack_detail detail, struct stack_frames *out)
{
    struct code_file *file = file_at(stacks, entry);
    struct stack_frame frame = {STACK_NATIVE, file ? file->name : NULL, .address = entry->detail};
    uint64_t step_back = !(entry->extra & STACK_ENTRY_EXACT);
    uint64_t within = entry->detail - step_back;

    if (!file || !is_readable(stacks, file) ||
        (!(entry->extra & STACK_ENTRY_LINKED) &&
         !elf_offset_to_address(file->elf, within, &within))) {
        vector_push(out, frame);
        return;
    }

    struct symbol found;
    struct elf_range function;
    const struct symbol *symbol = elf_name_address(file->elf, within, &found) ? &found : NULL;

    frame.address = within + step_back;
    if (!symbol && elf_function_range_at(file->elf, within, &function))
        frame.function_address = function.start;
    if (symbol) {
        set_symbol(stacks, file, &frame, symbol);
        frame.offset = frame.address - symbol->address;
    } else if (step_back == 0) {
        name_if_stub(file, &frame);
    }
    if (detail == STACK_SOURCE)
        add_source(stacks, file->elf, within, frame, out);
    else
        vector_push(out, frame);
    tell_from_namesakes(stacks, symbol, &vector_last(out));
}

static void name_kernel(struct stacks *stacks, const struct stack_entry *entry,
                        struct stack_frames *out)
{
    uint64_t step_back = !(entry->extra & STACK_ENTRY_EXACT);
    const struct kernel_symbol *symbol =
        kernel_symbols_at(stacks->kernel, entry->address - step_back);
    struct stack_frame frame = {STACK_KERNEL, .address = entry->address};

    if (symbol) {
        frame.module = stack_names_keep(stacks, symbol->module);
        frame.function = stack_names_keep(stacks, symbol->name);
        frame.offset = entry->address - symbol->address;
    }
    vector_push(out, frame);
}

static void name_generated(struct stacks *stacks, struct walked_process *owner,
                           const struct stack_entry *entry, struct stack_frames *out)
{
    uint64_t within = entry->address - !(entry->extra & STACK_ENTRY_EXACT);
    const struct perf_symbol *symbol = owner ? perf_map_find(&owner->perf_map, within) : NULL;
    struct stack_frame frame = {STACK_JIT, .address = entry->address};

    if (owner && owner->process && !symbol) {
        perf_map_update(&owner->perf_map, owner->process, stacks->notifier);
        symbol = perf_map_find(&owner->perf_map, within);
    }
    if (symbol) {
        frame.function = stack_names_keep(stacks, symbol->name);
        frame.offset = entry->address - symbol->start;
    }
    vector_push(out, frame);
}

static void name_in_language(struct stacks *stacks, struct process *process,
                             const struct stack_entry *entry, struct stack_frames *out)
{
    vector_for_each(language, &stacks->languages)
        if (language->kind == entry->kind)
            language->namer->name(language->self, process, entry, out);
    vector_for_each(frame, out) {
        frame->module = stack_names_keep(stacks, frame->module);
        frame->function = stack_names_keep(stacks, frame->function);
        frame->label = stack_names_keep(stacks, frame->label);
        frame->file = stack_names_keep(stacks, frame->file);
    }
}

static struct named *remember(struct stacks *stacks, const struct named_key *key,
                              struct stack_frames *frames)
{
    struct named *named = memory_alloc(sizeof(*named) + frames->count * sizeof(*frames->items));

    named->debug_files = debuginfod_arrivals();
    vector_for_each(frame, frames)
        named->frames[named->count++] = *frame;
    vector_close(frames);

    void **known = table_put(&stacks->named, key, sizeof(*key));

    free(*known);
    return *known = named;
}

static struct named_key key_of(const struct stacks *stacks, const struct walked_process *owner,
                               const struct stack_entry *entry, enum stack_detail detail)
{
    if (entry->kind != STACK_NATIVE)
        return (struct named_key){*entry, owner, STACK_SYMBOLS};
    return (struct named_key){*entry, NULL, stacks->is_frugal ? STACK_SYMBOLS : detail};
}

void stack_names_prefetch(const struct stacks *stacks, const struct stack *stack,
                          enum stack_detail detail)
{
    uint64_t hashes[STACK_MAX_DEPTH];

    for (size_t i = 0; i < stack->count; i++) {
        struct named_key key = key_of(stacks, stack->owner, &stack->entries[i], detail);

        hashes[i] = table_hash(&key, sizeof(key));
    }
    table_prefetch(&stacks->named, hashes, stack->count);
}

void stack_names_add(struct stacks *stacks, struct walked_process *owner,
                     const struct stack_entry *entry, enum stack_detail detail,
                     struct stack_frames *out)
{
    bool is_native = entry->kind == STACK_NATIVE;
    struct named_key key = key_of(stacks, owner, entry, detail);
    struct named *named = table_get(&stacks->named, &key, sizeof(key));
    struct code_file *file = is_native ? file_at(stacks, entry) : NULL;
    struct stack_frames frames = {0};

    if (file)
        file->use = ++stacks->use_count;
    if (is_native && (!named || named->debug_files != debuginfod_arrivals())) {
        if (file && file->elf) {
            name_native(stacks, entry, key.detail, &frames);
            file->has_been_read = true;
            stacks->file_reads++;
            named = remember(stacks, &key, &frames);
        } else if (!named && out) { /* not remembered, as the file may yet be found */
            name_native(stacks, entry, key.detail, out);
        }
    } else if (!named) {
        if (entry->kind == STACK_KERNEL)
            name_kernel(stacks, entry, &frames);
        else if (entry->kind == STACK_JIT)
            name_generated(stacks, owner, entry, &frames);
        else
            name_in_language(stacks, owner ? owner->process : NULL, entry, &frames);
        named = remember(stacks, &key, &frames);
        if (owner)
            owner->has_own_names = true;
    }
    for (size_t i = 0; out && named && i < named->count; i++)
        vector_push(out, named->frames[i]);
}

void stack_names_learn(struct stacks *stacks, struct process *process,
                       const struct stack_entry *entry)
{
    struct named_key key = {*entry, NULL, STACK_SYMBOLS};
    struct stack_frames frames = {0};

    if (table_get(&stacks->named, &key, sizeof(key)))
        return;
    name_in_language(stacks, process, entry, &frames);
    remember(stacks, &key, &frames);
}

bool stack_names_has(struct stacks *stacks, const struct stack_entry *entry)
{
    struct named_key symbols = {*entry, NULL, STACK_SYMBOLS};
    struct named_key source = {*entry, NULL, STACK_SOURCE};

    return table_get(&stacks->named, &symbols, sizeof(symbols)) &&
           (stacks->is_frugal || table_get(&stacks->named, &source, sizeof(source)));
}

static bool is_machine_code(const struct stack_frame *frame)
{
    return !stack_kind_is_language(frame->kind);
}

void stack_frame_describe(const struct stack_frame *frame, struct text *out)
{
    if (frame->module && is_machine_code(frame))
        text_printf(out, "%s`", frame->module);
    if (frame->function)
        text_append_string(out, frame->function);
    else
        text_printf(out, "0x%" PRIx64, frame->address);
    if (frame->function && frame->offset && is_machine_code(frame) && !frame->is_inlined)
        text_printf(out, "+0x%" PRIx64, frame->offset);
    if (frame->file && frame->line)
        text_printf(out, " (%s:%u)", frame->file, frame->line);
    else if (frame->file)
        text_printf(out, " (%s)", frame->file);
}

void stack_frame_label(const struct stack_frame *frame, struct text *out)
{
    if (frame->function)
        text_append_string(out, frame->label ? frame->label : frame->function);
    else if (frame->module && frame->function_address)
        text_printf(out, "%s`0x%" PRIx64, frame->module, frame->function_address);
    else if (frame->module)
        text_printf(out, frame->module[0] == '[' ? "%s" : "[%s]", frame->module);
    else
        text_append_string(out, "[unknown]");
}

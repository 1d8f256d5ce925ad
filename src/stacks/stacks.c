/* Receives stacks from the kernel, keeps them, and keeps up with the processes behind them. */
#include "stacks/private.h"

#include <string.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "elf/truncation.h"

enum {
    SMALL_FRAMES_BYTES = 256 << 10,
    BATCH_MESSAGES = 8192, /* so that a flood of new stacks leaves time for all else */
    MAX_WAITS = 200, /* of a millisecond, for a stack that is queued behind an unfinished one */
    MAX_VAIN_SEARCHES = 5, /* with such waits. An id that came by way of a target may be made up */
};

#define REFRESH_INTERVAL_NS (20 * NS_PER_MS)

struct stacks *stacks_open(struct processes *processes, struct kernel_symbols *kernel,
                           const struct notifier *notifier)
{
    struct stacks *stacks = memory_alloc(sizeof(*stacks));

    *stacks = (struct stacks){
        .processes = processes,
        .kernel = kernel,
        .notifier = notifier,
        .statm_fd = -1,
        .files_fd = -1,
        .chunks_fd = -1,
        .next_chunk = 1,
    };
    return stacks;
}

void stacks_close(struct stacks *stacks)
{
    if (!stacks)
        return;
    if (truncation_has_happened())
        notice(stacks->notifier,
               "a file was truncated while it was in use, so names may be missing");
    ring_buffer__free(stacks->messages);
    file_close(&stacks->statm_fd);
    vector_for_each(language, &stacks->languages)
        language->namer->close(language->self);
    table_for_each(entry, &stacks->walked) {
        struct walked_process *walked = entry->value;

        perf_map_close(&walked->perf_map);
        vector_close(&walked->own_stacks);
        free(walked);
    }
    vector_for_each(walked, &stacks->retired)
        free(*walked);
    table_for_each(entry, &stacks->files_by_key) {
        table_close(&((struct code_file *)entry->value)->places);
        free(entry->value);
    }
    stack_names_sweep(stacks, &(struct table){0});
    stacks_close_published(stacks);
    table_for_each(entry, &stacks->by_id)
        free(entry->value);
    table_for_each(entry, &stacks->named)
        free(entry->value);
    table_for_each(entry, &stacks->functions)
        free(entry->value);
    table_close(&stacks->functions);
    table_close(&stacks->by_id);
    table_close(&stacks->files_by_key);
    vector_close(&stacks->open_files);
    vector_close(&stacks->loaded_files);
    vector_close(&stacks->awaited_files);
    vector_close(&stacks->retired);
    table_close(&stacks->walked);
    table_close(&stacks->named);
    table_close(&stacks->strings);
    vector_close(&stacks->followed);
    vector_close(&stacks->languages);
    free(stacks);
}

void stacks_add_language(struct stacks *stacks, enum stack_kind kind,
                         const struct frame_namer *namer, struct stack_maps maps)
{
    vector_push(&stacks->languages,
                (struct open_namer){kind, namer, namer->open(stacks, maps, stacks->notifier)});
}

void *stacks_language(const struct stacks *stacks, enum stack_kind kind)
{
    vector_for_each(language, &stacks->languages)
        if (language->kind == kind)
            return language->self;
    return NULL;
}

static struct walked_process *walked_of(struct stacks *stacks, struct process *process)
{
    void **known = table_put(&stacks->walked, &process, sizeof(process));

    if (!*known) {
        struct walked_process *walked = memory_alloc(sizeof(*walked));

        walked->process = process;
        *known = walked;
    }
    return *known;
}

/* Whoever has the pid now, or else had it last. It is not held, and eviction.c hears of its end. */
static struct walked_process *read_pid(struct stacks *stacks, pid_t pid)
{
    struct error ignored;
    struct process *process = pid != 0 ? processes_get(stacks->processes, pid, &ignored) : NULL;

    process_release(process);
    return process ? walked_of(stacks, process) : NULL;
}

static struct walked_process *walked_of_pid(struct stacks *stacks, pid_t pid)
{
    struct process *process = processes_find(stacks->processes, pid);

    return process ? walked_of(stacks, process) : read_pid(stacks, pid);
}

/* Returns the process that now has the same pid, which is another one if the pid was reused. */
static struct walked_process *refresh(struct stacks *stacks, struct walked_process *walked)
{
    struct error ignored;

    walked->refreshed_at_ns = clock_now_ns();
    if (process_refresh(walked->process, &ignored))
        return walked;
    return read_pid(stacks, walked->process->pid);
}

static struct walked_process *refresh_if_due(struct stacks *stacks, struct walked_process *walked)
{
    return clock_now_ns() - walked->refreshed_at_ns < REFRESH_INTERVAL_NS ? walked
                                                                          : refresh(stacks, walked);
}

/*
 * A process that is not followed gets its large libraries' tables only when it needs them. So it
 * does its small ones' once room has run short: most never run, and would push out some that do.
 */
static bool is_worth_loading(const struct stacks *stacks, const struct walked_process *walked,
                             const struct module *module)
{
    return walked->is_followed || module->is_executable ||
           (!stacks->has_been_full && elf_frames(module->elf).size <= SMALL_FRAMES_BYTES);
}

static void prepare(struct stacks *stacks, struct walked_process *walked)
{
    struct process *process = walked->process;
    bool has_runtime = false;

    if (stacks->files_fd < 0 ||
        (walked->is_prepared && walked->prepared_generation == process->generation))
        return;
    walked->is_prepared = true;
    stacks->prepared_at_ns = clock_now_ns();
    stacks->file_reads += FILE_READS_FOR_A_LOOK;
    walked->prepared_generation = process->generation;
    vector_for_each(module, &process->modules)
        if (is_worth_loading(stacks, walked, *module))
            stack_tables_load(stacks, stack_files_of_module(stacks, *module));
    vector_for_each(language, &stacks->languages)
        has_runtime |= language->namer->prepare(language->self, process);
    if (stacks->is_frugal)
        stack_files_learn_roles(stacks, process, has_runtime);
}

void stacks_follow(struct stacks *stacks, struct process *process)
{
    struct walked_process *walked = walked_of(stacks, process);

    if (!walked->is_followed) {
        walked->is_followed = true;
        walked->is_prepared = false;
        vector_push(&stacks->followed, walked);
    }
    prepare(stacks, walked);
}

static bool has_module_for(struct stacks *stacks, const struct process *process, uint64_t key)
{
    const struct code_file *file = table_get(&stacks->files_by_key, &key, sizeof(key));

    vector_for_each(module, &process->modules)
        if (file && (*module)->elf == file->elf)
            return true;
    return false;
}

/* A frame in a file that the process is not known to have shows an exec or a dlopen. */
static bool shows_change(struct stacks *stacks, const struct process *process,
                         const struct stack_message *message)
{
    uint64_t checked = 0;

    for (size_t i = 0; i < message->count; i++) {
        const struct stack_entry *entry = &message->entries[i];

        if (entry->kind != STACK_NATIVE || entry->address == checked)
            continue;
        if (!has_module_for(stacks, process, entry->address))
            return true;
        checked = entry->address;
    }
    return false;
}

static struct stack *keep(struct stacks *stacks, uint64_t id, struct walked_process *owner,
                          const struct stack_message *message)
{
    size_t size = message->count * sizeof(struct stack_entry);
    struct stack *stack = memory_alloc(sizeof(*stack) + size);

    *stack = (struct stack){message->is_own ? owner : NULL, message->is_cut_short, message->count,
                            stacks->generation};
    if (stack->owner) {
        owner->has_own_names = true;
        vector_push(&owner->own_stacks, stack);
    }
    memcpy(stack->entries, message->entries, size);
    *table_put(&stacks->by_id, &id, sizeof(id)) = stack;
    return stack;
}

/* A stack that ran through moved code before the walker knew its file. */
static void place_in_file(struct stacks *stacks, const struct process *process,
                          struct stack_entry *entry)
{
    const struct module *module = process_module_at(process, entry->address);
    uint64_t offset;

    if (module && elf_is_code(module->elf, entry->address - module->bias) &&
        elf_address_to_offset(module->elf, entry->address - module->bias, &offset))
        *entry = (struct stack_entry){stack_files_of_module(stacks, module)->key, (uint32_t)offset,
                                      entry->extra, STACK_NATIVE};
}

/* While the process can still be asked, and before its code moves. */
static void name_what_may_change(struct stacks *stacks, struct walked_process *sender,
                                 struct stack *stack)
{
    struct process *process = sender ? sender->process : NULL;
    struct read_cache cache; /* begun after the stack was taken, so nothing in it is older */

    if (process)
        process_cache_reads(process, &cache);
    stack_names_prefetch(stacks, stack, STACK_SYMBOLS);
    for (struct stack_entry *entry = stack->entries; entry < stack->entries + stack->count;
         entry++) {
        if (entry->kind == STACK_JIT && process)
            place_in_file(stacks, process, entry);
        if (entry->kind == STACK_NATIVE) {
            stack_files_note(stacks, entry, process);
        } else if (stack_kind_is_language(entry->kind)) {
            if (stack->owner)
                stack_names_add(stacks, stack->owner, entry, STACK_SYMBOLS, NULL);
            else
                stack_names_learn(stacks, process, entry);
        } else if (entry->kind == STACK_JIT && sender &&
                   clock_now_ns() - sender->perf_map_read_at_ns > REFRESH_INTERVAL_NS) {
            perf_map_update(&sender->perf_map, process, stacks->notifier);
            sender->perf_map_read_at_ns = clock_now_ns();
        }
    }
    if (process)
        process_cache_reads(process, NULL);
}

/* What an address meant in one run of a program says nothing of the next. */
static struct walked_process *sender_of(struct stacks *stacks, const struct stack_message *message)
{
    struct walked_process *sender = walked_of_pid(stacks, (pid_t)message->pid);

    if (!sender || sender->run == message->run)
        return sender;
    if (sender->run != 0 || !process_is_alive(sender->process))
        sender = refresh(stacks, sender);
    if (sender->run != 0) {
        struct process *process = sender->process;
        bool is_followed = sender->is_followed;

        stack_owner_retire(stacks, sender);
        sender = walked_of(stacks, process);
        if (is_followed)
            stacks_follow(stacks, process);
    }
    sender->run = message->run;
    return sender;
}

/* Reading a process costs many times what a sample does, and most that come and go give only one.
 */
static void receive_stack(struct stacks *stacks, const struct stack_message *message)
{
    struct walked_process *sender = stacks->is_frugal && stack_files_suffice(stacks, message)
                                        ? NULL
                                        : sender_of(stacks, message);

    if (sender && shows_change(stacks, sender->process, message))
        sender = refresh_if_due(stacks, sender);
    if (sender)
        prepare(stacks, sender);
    stacks_keep(stacks, message->id);
    if (!table_get(&stacks->by_id, &message->id, sizeof(message->id)))
        name_what_may_change(stacks, sender, keep(stacks, message->id, sender, message));
}

static void receive_request(struct stacks *stacks, const struct stack_file_message *request)
{
    struct process *known = processes_find(stacks->processes, (pid_t)request->pid);
    struct walked_process *owner =
        known ? refresh(stacks, walked_of(stacks, known)) : read_pid(stacks, (pid_t)request->pid);

    stack_files_answer(stacks, request, owner ? owner->process : NULL);
    if (owner)
        prepare(stacks, owner);
}

static int receive(void *context, void *bytes, size_t size)
{
    const struct stack_message *message = bytes;
    struct stacks *stacks = context;

    if (message->kind == STACK_MESSAGE_STACK)
        receive_stack(stacks, message);
    else if (message->kind == STACK_MESSAGE_FILE)
        receive_request(stacks, bytes);
    else
        vector_for_each(language, &stacks->languages)
            if (message->kind == STACK_MESSAGE_LANGUAGE + language->kind)
                language->namer->receive(language->self, bytes, size);
    return ++stacks->received_count % BATCH_MESSAGES == 0 ? -1 : 0;
}

bool stacks_map_grows_with_rate(const char *name)
{
    return string_equals(name, STACKS_MAP_NAME);
}

static void publish_hooks(const struct stacks *stacks)
{
    if (stacks->files_fd >= 0)
        bpf_map_update_elem(stacks->hooks_fd, &(uint32_t){0}, &stacks->enabled_hooks, BPF_ANY);
}

void stacks_enable_hook(struct stacks *stacks, enum stack_kind kind)
{
    stacks->enabled_hooks |= 1ULL << kind;
    publish_hooks(stacks);
}

bool stacks_start(struct stacks *stacks, const struct stack_maps *maps, struct error *error)
{
    if (!stacks->messages) {
        int fd = maps->descriptor(maps->context, STACKS_MAP_NAME, error);

        if (fd < 0 || !(stacks->sent = maps->memory(maps->context, "stacks_sent", error)))
            return false;
        stacks->messages = ring_buffer__new(fd, receive, stacks, NULL);
        if (!stacks->messages)
            return error_set_errno(error, "cannot map the buffer for stacks");
    }
    if (maps->is_kernel_only || stacks->files_fd >= 0)
        return true;
    if ((stacks->chunks_fd = maps->descriptor(maps->context, STACKS_USER_MAP_NAME, error)) < 0 ||
        (stacks->hooks_fd = maps->descriptor(maps->context, "stack_hooks", error)) < 0 ||
        (stacks->files_fd = maps->descriptor(maps->context, "stack_files", error)) < 0)
        return false;
    publish_hooks(stacks);
    stack_files_load_vdso(stacks);
    vector_for_each(walked, &stacks->followed)
        prepare(stacks, *walked);
    return true;
}

uint64_t stacks_last_prepared_ns(const struct stacks *stacks)
{
    return stacks->prepared_at_ns;
}

int stacks_descriptor(const struct stacks *stacks)
{
    return stacks->messages ? ring_buffer__epoll_fd(stacks->messages) : -1;
}

void stacks_refresh(struct stacks *stacks)
{
    if (stacks->messages)
        ring_buffer__consume(stacks->messages);
    for (size_t i = 0; i < stacks->followed.count; i++)
        prepare(stacks, stacks->followed.items[i]);
    vector_for_each(language, &stacks->languages)
        if (language->namer->refresh)
            language->namer->refresh(language->self);
    stack_tables_reload(stacks);
    stacks_evict(stacks);
}

static const struct stack *find_stack(struct stacks *stacks, uint64_t id)
{
    const struct stack *stack = table_get(&stacks->by_id, &id, sizeof(id));

    for (unsigned waits = 0; !stack && (id & 1) && stacks->messages;) {
        bool was_empty = ring_buffer__consume(stacks->messages) >= 0;

        stack = table_get(&stacks->by_id, &id, sizeof(id));
        if (stack || !was_empty)
            continue;
        if (stacks->vain_searches >= MAX_VAIN_SEARCHES || waits++ == MAX_WAITS) {
            stacks->vain_searches++;
            break;
        }
        clock_sleep_ns(NS_PER_MS);
    }
    return stack;
}

static bool is_interpreted(const struct stacks *stacks, enum stack_kind kind)
{
    vector_for_each(language, &stacks->languages)
        if (language->kind == kind)
            return language->namer->is_interpreted;
    return false;
}

/* What is inlined into an interpreter is called by the frames that it runs, not by the interpreter.
 */
static void move_inlined_inwards(const struct stacks *stacks, struct stack_frame *frames,
                                 size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct stack_frame frame = frames[i];
        size_t to = i;

        for (; frame.kind == STACK_NATIVE && frame.is_inlined && to > 0 &&
               is_interpreted(stacks, frames[to - 1].kind);
             to--)
            frames[to] = frames[to - 1];
        frames[to] = frame;
    }
}

void stacks_name(struct stacks *stacks, uint64_t id, enum stack_detail detail,
                 struct stack_frames *out)
{
    const struct stack *stack = find_stack(stacks, id);

    if (stack)
        stack_names_prefetch(stacks, stack, detail);
    for (size_t i = 0; stack && i < stack->count; i++)
        stack_names_add(stacks, stack->owner, &stack->entries[i], detail, out);
    move_inlined_inwards(stacks, out->items, out->count);
    out->is_cut_short |= stack ? stack->is_cut_short : id != 0;
}

static const struct module *module_now_or_last(const struct process *process, uint64_t address)
{
    const struct module *module = process_module_at(process, address);

    for (size_t i = process->unmapped.count; !module && i-- > 0;)
        if (process->unmapped.items[i]->start <= address &&
            address < process->unmapped.items[i]->end)
            module = process->unmapped.items[i];
    return module;
}

static struct stack_entry entry_for(struct stacks *stacks, struct walked_process *owner,
                                    uint64_t address, bool is_exact)
{
    uint64_t within = is_exact ? address : address - 1;
    uint16_t flags = is_exact ? STACK_ENTRY_EXACT : 0;
    uint64_t offset;

    if (owner && !process_module_at(owner->process, within)) {
        if (process_mapping_at(owner->process, within))
            refresh_if_due(stacks, owner);
        else if (process_is_alive(owner->process))
            refresh(stacks, owner);
    }

    const struct module *module = owner ? module_now_or_last(owner->process, within) : NULL;

    if (!module)
        return (struct stack_entry){address, 0, flags, STACK_JIT};

    uint64_t key = stack_files_of_module(stacks, module)->key;

    if (elf_address_to_offset(module->elf, within - module->bias, &offset))
        return (struct stack_entry){key, (uint32_t)(offset + !is_exact), flags, STACK_NATIVE};
    return (struct stack_entry){key, (uint32_t)(address - module->bias), flags | STACK_ENTRY_LINKED,
                                STACK_NATIVE};
}

/*
 * A process that was gone before it could be read. Where modules are loaded is random, so an
 * address inside a target's module shows a fork of that target, unless the module has a fixed
 * address.
 */
static struct walked_process *forked_from(struct stacks *stacks, uint64_t address)
{
    vector_for_each(walked, &stacks->followed) {
        const struct module *module = process_module_at((*walked)->process, address);

        if (module && module->bias != 0)
            return *walked;
    }
    return NULL;
}

void stacks_name_user_address(struct stacks *stacks, pid_t pid, uint64_t address,
                              enum stack_detail detail, struct stack_frames *out)
{
    struct walked_process *owner = walked_of_pid(stacks, pid);

    if (owner && clock_now_ns() - owner->seen_alive_at_ns > NS_PER_MS) {
        owner = read_pid(stacks, pid); /* which may have been reused */
        owner->seen_alive_at_ns = clock_now_ns();
    }

    struct stack_entry entry =
        entry_for(stacks, owner ? owner : forked_from(stacks, address), address, true);

    stack_names_add(stacks, owner, &entry, detail, out);
}

void stacks_name_in_file(struct stacks *stacks, struct elf_file *elf, uint64_t address,
                         enum stack_detail detail, struct stack_frames *out)
{
    const struct code_file *file = stack_files_of_module(stacks, &(struct module){.elf = elf});
    struct stack_entry entry = {file->key, (uint32_t)address, STACK_ENTRY_LINKED, STACK_NATIVE};

    stack_names_add(stacks, NULL, &entry, detail, out);
}

void stacks_name_kernel_address(struct stacks *stacks, uint64_t address, struct stack_frames *out)
{
    struct stack_entry entry = {address, 0, STACK_ENTRY_EXACT, STACK_KERNEL};

    stack_names_add(stacks, NULL, &entry, STACK_SYMBOLS, out);
}

uint64_t stacks_intern(struct stacks *stacks, struct process *process,
                       const struct stack_message *walked)
{
    struct walked_process *owner = walked_of(stacks, process);
    struct stack_message message = {
        .is_cut_short = walked->is_cut_short,
        .is_own = true,
        .pid = (uint32_t)process->pid,
        .run = process->start_time,
        .count = walked->count,
    };

    if (message.count == 0)
        return 0;
    for (size_t i = 0; i < message.count; i++)
        message.entries[i] = walked->entries[i].kind == STACK_JIT
                                 ? entry_for(stacks, owner, walked->entries[i].address, false)
                                 : walked->entries[i];

    size_t size = (size_t)((char *)&message.entries[message.count] - (char *)&message);
    uint64_t id = (table_hash(&message, size) | 2) & ~UINT64_C(1);

    if (!table_get(&stacks->by_id, &id, sizeof(id)))
        name_what_may_change(stacks, owner, keep(stacks, id, owner, &message));
    return id;
}

/* Loads the heap agent into a process, describes the process to it, and takes it out of service. */
#include "heap/trackers/agent/install.h"

#include <errno.h>
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/heap/setup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "inject/mapping.h"
#include "inject/remote.h"
#include "inject/room.h"

#define LOADER_WAIT_NS (5 * NS_PER_SECOND)

struct indexing {
    const struct module *module;
    struct heap_object *object;
};

static bool write_index(void *context, struct code *code)
{
    const struct indexing *indexing = context;
    struct elf_functions functions = elf_functions(indexing->module->elf);

    for (size_t i = 0; i < functions.count; i++) {
        struct heap_index_row row = {functions.items[i].start + indexing->module->bias -
                                         indexing->object->start,
                                     functions.items[i].fde};

        text_append(&code->bytes, &row, sizeof(row));
    }
    indexing->object->index = code->address;
    indexing->object->index_rows = functions.count;
    return true;
}

struct listing {
    const struct module *module;
    struct heap_object *object;
    VECTOR(struct heap_rule_row) rows;
};

static bool list_rule(void *context, uint64_t start, struct unwind_rule rule)
{
    struct listing *listing = context;

    vector_push(&listing->rows, (struct heap_rule_row){start + listing->module->bias, rule});
    return true;
}

static bool write_rules(void *context, struct code *code)
{
    const struct listing *listing = context;

    text_append(&code->bytes, listing->rows.items,
                listing->rows.count * sizeof(*listing->rows.items));
    listing->object->rules = code->address;
    listing->object->rule_rows = listing->rows.count;
    return true;
}

static bool install_debug_rules(struct stopped *stopped, const struct module *module,
                                struct heap_object *object, struct error *error)
{
    struct listing listing = {module, object};

    elf_visit_debug_rules(module->elf, list_rule, &listing);

    bool ok = listing.rows.count == 0 ||
              code_install(stopped, module->start, listing.rows.count * sizeof(*listing.rows.items),
                           write_rules, &listing, error);

    vector_close(&listing.rows);
    return ok;
}

static void find_header(const struct module *module, struct heap_object *object)
{
    Elf *elf = elf_handle(module->elf);
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            object->header = module->bias + segment.p_vaddr;
    for (int i = 0; object->header && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD &&
            object->header - (module->bias + segment.p_vaddr) < segment.p_filesz) {
            object->region = module->bias + segment.p_vaddr;
            object->region_size = segment.p_filesz;
        }
    }
}

/* The tables for a second mapping are those of the whole load. */
static void share_tables(const struct module *copy, struct heap_object *object)
{
    vector_for_each(module, &copy->process->modules) {
        if ((*module)->elf == copy->elf && !(*module)->is_second_mapping) {
            find_header(*module, object);
            object->shift = copy->bias - (*module)->bias;
            object->is_lasting = (*module)->is_executable;
        }
    }
}

/* A static program has no .eh_frame_hdr. */
static bool describe_module(struct stopped *stopped, const struct module *module,
                            struct heap_object *object, struct error *error)
{
    struct elf_section frames;

    object->start = module->start;
    object->end = module->end;
    object->is_lasting = module->is_executable || module->name[0] == '[';
    if (module->is_second_mapping) {
        share_tables(module, object);
        return true;
    }
    find_header(module, object);
    if (!install_debug_rules(stopped, module, object, error))
        return false;
    if (object->header || !elf_find_section(module->elf, ".eh_frame", &frames) ||
        elf_functions(module->elf).count == 0)
        return true;
    object->region = module->bias + frames.address;
    object->region_size = frames.size;
    return code_install(stopped, module->start,
                        elf_functions(module->elf).count * sizeof(struct heap_index_row),
                        write_index, &(struct indexing){module, object}, error);
}

static bool describe_modules(const struct installation *installation, struct heap_setup *setup,
                             struct error *error)
{
    struct channel *channel = installation->channel;
    struct modules modules = {0};
    bool ok = true;

    /* Changing the process refreshes its list. */
    vector_for_each(module, &installation->stopped->process->modules)
        if (!allocators_is_sondes(*module) && modules.count < HEAP_OBJECTS)
            vector_push(&modules, *module);
    vector_for_each(module, &modules) {
        struct heap_object *object = &setup->objects[setup->object_count++];

        object->file = channel->files.count;
        vector_push(&channel->files, (struct channel_file){(*module)->elf, (*module)->bias});
        ok = ok && describe_module(installation->stopped, *module, object, error);
    }
    channel->memory->files_used = channel->files.count;
    vector_close(&modules);
    return ok;
}

/* glibc's is a variable of the dynamic linker, of which a program may have a stale copy. */
static uint64_t find_debug_record(const struct process *process)
{
    vector_for_each(module, &process->modules) {
        if (!allocators_find_symbol(*module, "_dl_debug_state"))
            continue;

        const struct symbol *record = allocators_find_symbol(*module, "_r_debug");
        const struct symbol *pointer = allocators_find_symbol(*module, "_dl_debug_addr");
        uint64_t address = 0;

        if (record)
            return (*module)->bias + record->address;
        if (pointer &&
            process_read(process, (*module)->bias + pointer->address, &address, sizeof(address)))
            return address;
    }
    return 0;
}

static uint64_t own_frames_offset(const struct agent *agent)
{
    struct error ignored;
    struct elf_file *elf =
        elf_open_image(agent->image->data, agent->image->size, "agent", &ignored);
    struct elf_section frames = {0};

    elf_find_section(elf, ".eh_frame", &frames);
    elf_close(elf);
    return frames.address;
}

static uint64_t symbol_of(const struct installation *installation, const char *name)
{
    return installation->channel->agent_base + agent_symbol(installation->agent, name);
}

/* Without a way to free its memory, the agent stops all the same. */
static bool stop_agent(const struct installation *installation, struct error *error)
{
    struct error ignored;
    bool can_free = remote_check_system_call(installation->stopped, "madvise", SYS_madvise,
                                             REMOTE_ARGUMENTS(0, 0, MADV_DONTNEED), &ignored);

    return remote_call(installation->stopped, symbol_of(installation, "heap_stop"),
                       REMOTE_ARGUMENTS(can_free), NULL, error);
}

static bool map_answers(const struct installation *installation, struct heap_setup *setup)
{
    const struct channel *channel = installation->channel;
    struct mapping_part part = {
        .address = channel->address + channel->shared.size - sizeof(struct heap_answers),
        .size = sizeof(struct heap_answers),
        .protection = PROT_READ | PROT_WRITE,
        .is_shared = true,
    };
    struct error ignored;

    if (installation->answers_fd < 0 ||
        !mapping_add(installation->stopped, installation->answers_fd, &part, 1, &ignored))
        return false;
    setup->answers = (struct heap_answers *)part.address;
    return true;
}

/* Those that stand in for queries. */
static bool check_running_calls(const struct installation *installation, struct error *error)
{
    struct stopped *stopped = installation->stopped;

    return remote_check_system_call(stopped, "getpid", SYS_getpid, REMOTE_ARGUMENTS(0), error) &&
           remote_check_system_call(stopped, "rt_sigprocmask", SYS_rt_sigprocmask,
                                    REMOTE_ARGUMENTS(-1, HEAP_PAGE_BYTES, 0, 8), error) &&
           (!installation->family->options->command ||
            remote_check_system_call(stopped, "nanosleep", SYS_nanosleep, REMOTE_ARGUMENTS(0),
                                     error));
}

static bool start(const struct installation *installation, struct error *error)
{
    const struct leaks_options *options = installation->family->options;
    struct heap_setup *setup = memory_alloc(sizeof(*setup));
    uint64_t has_started = 0;

    setup->channel = (struct heap_channel *)installation->channel->address;
    setup->ring_bits = installation->channel->ring_bits;
    setup->borrowed = installation->borrowed;
    setup->sample_bytes = options->sample_bytes;
    setup->loader_wait_ns = options->command ? LOADER_WAIT_NS : 0;
    setup->debug_record = find_debug_record(installation->stopped->process);
    setup->own_frames = installation->channel->agent_base + own_frames_offset(installation->agent);
    if (getrandom(&setup->seed, sizeof(setup->seed), GRND_NONBLOCK) < 0)
        setup->seed = clock_now_ns();

    bool ok = (map_answers(installation, setup) || check_running_calls(installation, error)) &&
              describe_modules(installation, setup, error) &&
              stopped_write(installation->stopped, symbol_of(installation, "heap_setup"), setup,
                            (char *)&setup->objects[setup->object_count] - (char *)setup, error) &&
              remote_call(installation->stopped, symbol_of(installation, "heap_start"),
                          REMOTE_ARGUMENTS(0), &has_started, error) &&
              ((uint8_t)has_started || error_set(error, "the agent could not start"));

    free(setup);
    return ok;
}

/* Those that heap_start makes. */
static bool check_system_calls(struct stopped *stopped, struct error *error)
{
    return remote_check_system_call(stopped, "madvise", SYS_madvise,
                                    REMOTE_ARGUMENTS(0, 0, MADV_DONTNEED), error) &&
           remote_check_system_call(stopped, "madvise", SYS_madvise,
                                    REMOTE_ARGUMENTS(0, 0, MADV_WIPEONFORK), error);
}

bool install_check_unclaimed(struct process *process, struct error *error)
{
    struct found_mappings channels = {0};
    bool ok = mapping_find(process, HEAP_CHANNEL_NAME, &channels, error);
    struct liveness liveness;

    vector_for_each(found, &channels) {
        if (process_read(process, found->address, &liveness, sizeof(liveness)) &&
            !sonde_has_gone(&liveness)) {
            ok = error_set(error, "another `sonde leaks` is tracking process %d", process->pid);
            error_fix(error, "End that one first: its pid is %u.", liveness.sonde_pid);
            error->number = EBUSY;
        }
    }
    vector_close(&channels);
    return ok;
}

static bool clear_earlier_channels(struct stopped *stopped, struct error *error)
{
    struct found_mappings channels = {0};
    bool ok = install_check_unclaimed(stopped->process, error) &&
              mapping_find(stopped->process, HEAP_CHANNEL_NAME, &channels, error);

    vector_for_each(found, &channels)
        ok = ok && mapping_blank(stopped, found->address, found->size, error);
    vector_close(&channels);
    return ok;
}

/* What an earlier sonde left in place of its channel could not go while the agent might use it. */
static bool stop_earlier_work(const struct installation *installation, struct error *error)
{
    uint64_t address = symbol_of(installation, "heap_setup");
    struct {
        uint64_t channel;
        uint64_t ring_bits;
    } earlier;

    if (!stopped_read(installation->stopped, address, &earlier, sizeof(earlier), error))
        return false;
    return !earlier.channel || (stop_agent(installation, error) &&
                                stopped_write(installation->stopped, address, &(uint64_t){0},
                                              sizeof(uint64_t), error) &&
                                mapping_remove(installation->stopped, earlier.channel,
                                               heap_channel_bytes(earlier.ring_bits % 32), error));
}

bool install_agent(const struct installation *installation, struct error *error)
{
    struct stopped *stopped = installation->stopped;
    struct channel *channel = installation->channel;
    struct error ignored;

    if (!check_system_calls(stopped, error) || !clear_earlier_channels(stopped, error) ||
        !patches_undo_abandoned(stopped, error) ||
        !agent_load(installation->agent, stopped, 0, &channel->agent_base, error) ||
        !stop_earlier_work(installation, error) ||
        !shared_map(&channel->shared, stopped, &channel->address, error))
        return false;
    REMOTE_SYSTEM_CALL(stopped, madvise, NULL, &ignored, channel->address, channel->shared.size,
                       MADV_DONTDUMP);
    return start(installation, error);
}

bool install_undo(const struct installation *installation, struct error *error)
{
    struct channel *channel = installation->channel;

    for (size_t i = channel->patches.count; i-- > 0;)
        if (!patches_undo(&channel->patches.items[i], installation->stopped, error))
            return false;
    if (!channel->address)
        return true;
    if (!stop_agent(installation, error) ||
        !mapping_blank(installation->stopped, channel->address, channel->shared.size, error))
        return false;
    room_unlock(installation->stopped, channel->address, channel->shared.size);
    return true;
}

bool install_has_thread_in_agent(const struct stopped *stopped, const struct agent *agent,
                                 uint64_t base)
{
    vector_for_each(thread, &stopped->threads)
        if (base && thread->pc - base < agent->image->size)
            return true;
    return false;
}

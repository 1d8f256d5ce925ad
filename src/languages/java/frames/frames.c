/* The walker (java_stack.bpf.c) sends the addresses of Methods, which are named while they last. */
#include "languages/java/frames/frames.h"

#include <stdio.h>

#include <bpf/bpf.h>

#include "base/memory.h"
#include "languages/java/abi/arch/frames.h"
#include "languages/java/abi/limits.h"
#include "languages/java/abi/stack.h"
#include "languages/java/frames/class_entries.h"
#include "languages/java/hotspot/lines.h"
#include "languages/java/hotspot/objects.h"
#include "languages/java/provider/signature.h"

enum {
    MOST_ATTEMPTS = 1000,
    MOST_METHODS = 1 << 16,
    THREADS_ONCE_STARTED = 3,
    STUB_NAME_BYTES = 128,
};

struct walked_jvm {
    struct process *process;
    struct hotspot vm;
    bool is_open;
    bool is_walked;
    unsigned attempts_left; /* to describe it to the walker; 0 once that is done for good */
    uint64_t sites;
    struct table methods; /* struct java_source, by address and mark */
    struct arena sources;
};

struct java_frames {
    struct stacks *stacks;
    struct stack_maps maps;
    VECTOR(struct walked_jvm *) jvms;
    char stub_name[STUB_NAME_BYTES];
    struct arena group_names; /* of the entry that was named last */
    struct text label;
};

static struct walked_jvm *find_jvm(struct java_frames *frames, const struct process *process)
{
    vector_for_each(jvm, &frames->jvms)
        if ((*jvm)->process == process)
            return *jvm;
    return NULL;
}

static struct walked_jvm *get_jvm(struct java_frames *frames, struct process *process)
{
    struct walked_jvm *jvm = find_jvm(frames, process);

    if (!jvm) {
        jvm = memory_alloc(sizeof(*jvm));
        jvm->process = process;
        vector_push(&frames->jvms, jvm);
    }
    return jvm;
}

static uint64_t pointer_field(const struct hotspot *vm, uint64_t object, const char *name)
{
    return hotspot_read_field(vm, object, name, sizeof(uint64_t));
}

static struct java_code_heap read_heap(const struct hotspot *vm, uint64_t heap)
{
    uint64_t memory;
    uint64_t map;

    hotspot_field(vm, "CodeHeap::_memory", &memory);
    hotspot_field(vm, "CodeHeap::_segmap", &map);
    return (struct java_code_heap){
        {pointer_field(vm, heap + memory, "VirtualSpace::_low_boundary"),
         pointer_field(vm, heap + memory, "VirtualSpace::_high_boundary")},
        pointer_field(vm, heap + map, "VirtualSpace::_low_boundary"),
        hotspot_read_field(vm, heap, "CodeHeap::_log2_segment_size", sizeof(int))};
}

static struct java_chunks describe_chunks(const struct hotspot *vm)
{
    return (struct java_chunks){
        .entry_blob = hotspot_symbol(vm, "_ZN17ContinuationEntry14_enter_specialE"),
        .entry_pc = hotspot_symbol(vm, "_ZN17ContinuationEntry10_return_pcE"),
        .tail = java_known_offset(vm, "_ZN28jdk_internal_vm_Continuation12_tail_offsetE"),
        .parent = java_known_offset(vm, "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE"),
        .top = java_known_offset(vm, "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE"),
        .bottom = java_known_offset(vm, "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE"),
        .stack = java_known_offset(vm, "_ZN23InstanceStackChunkKlass16_offset_of_stackE"),
    };
}

static uint64_t archive_bound(const struct hotspot *vm, const char *bound)
{
    char shared[64];
    char ahead_of_time[64];

    snprintf(shared, sizeof(shared), "MetaspaceObj::_shared_metaspace_%s", bound);
    snprintf(ahead_of_time, sizeof(ahead_of_time), "MetaspaceObj::_aot_metaspace_%s", bound);
    return pointer_field(vm, 0, shared) | pointer_field(vm, 0, ahead_of_time);
}

static struct java_process describe(const struct walked_jvm *jvm)
{
    const struct hotspot *vm = &jvm->vm;
    uint64_t heaps = pointer_field(vm, 0, "CodeCache::_heaps");
    uint64_t elements = pointer_field(vm, heaps, "GrowableArray<int>::_data");
    uint64_t heap_count = hotspot_read_field(vm, heaps, "GrowableArrayBase::_len", sizeof(int)) |
                          hotspot_read_field(vm, heaps, "GenericGrowableArray::_len", sizeof(int));
    uint64_t queue = pointer_field(vm, 0, "AbstractInterpreter::_code");
    uint64_t interpreter = pointer_field(vm, queue, "StubQueue::_stub_buffer");
    struct java_process out = {
        .interpreter = {interpreter,
                        interpreter + hotspot_read_field(vm, queue, "StubQueue::_buffer_limit", 4)},
        .archive = {archive_bound(vm, "base"), archive_bound(vm, "top")},
        .sites = {jvm->sites, jvm->sites + JAVA_MAX_SESSIONS * JAVA_SITE_KINDS * JAVA_SITE_BYTES},
        .call_stub_return = pointer_field(vm, 0, "StubRoutines::_call_stub_return_address"),
        .return_barrier =
            hotspot_pointer(vm, hotspot_symbol(vm, "_ZN12StubRoutines19_cont_returnBarrierE")),
        .number_bias = vm->release >= HOTSPOT_NUMBER_BIAS_RELEASE,
        .bytecode_slot =
            vm->release == JAVA_FIRST_RELEASE ? JAVA_FRAME_BYTECODE_IN_JDK_8 : JAVA_FRAME_BYTECODE,
        .chunks = describe_chunks(vm),
        .objects = java_describe_objects(vm),
        .layout = vm->layout,
    };

    hotspot_code_bounds(vm, &out.code.start, &out.code.end);
    if (vm->release == JAVA_FIRST_RELEASE)
        out.heaps[0] = read_heap(vm, pointer_field(vm, 0, "CodeCache::_heap"));
    hotspot_field(vm, "HeapBlock", &out.block_header_bytes);
    for (size_t i = 0; i < MIN(heap_count, JAVA_MOST_CODE_HEAPS); i++)
        out.heaps[i] = read_heap(vm, hotspot_pointer(vm, elements + i * sizeof(uint64_t)));
    return out;
}

/* Its own threads start after its interpreter and stubs are complete. */
static bool has_started(const struct hotspot *vm)
{
    uint64_t threads = pointer_field(vm, 0, "ThreadsSMRSupport::_java_thread_list");

    return (hotspot_read_field(vm, threads, "ThreadsList::_length", 4) |
            hotspot_read_field(vm, 0, "Threads::_number_of_threads", 4)) >= THREADS_ONCE_STARTED;
}

static void publish(struct java_frames *frames, struct walked_jvm *jvm)
{
    uint32_t pid = jvm->process->pid;
    struct error ignored;

    jvm->attempts_left--;
    if (!jvm->is_open) {
        hotspot_close(&jvm->vm);
        jvm->is_open = hotspot_open(&jvm->vm, jvm->process, &ignored);
    }
    if (!jvm->is_open) {
        if (jvm->vm.release != 0) /* it was read, and is of a kind that we don't know */
            jvm->attempts_left = 0;
        return;
    }
    if (has_started(&jvm->vm))
        jvm->attempts_left = 0;

    struct java_process description = describe(jvm);

    stacks_enable_hook(frames->stacks, STACK_JAVA);
    if (description.interpreter.start != 0)
        bpf_map_update_elem(
            frames->maps.descriptor(frames->maps.context, JAVA_PROCESSES_MAP, &ignored), &pid,
            &description, BPF_ANY);
}

static void withdraw(struct java_frames *frames, struct walked_jvm *jvm)
{
    uint32_t pid = jvm->process->pid;
    struct error ignored;

    bpf_map_delete_elem(frames->maps.descriptor(frames->maps.context, JAVA_PROCESSES_MAP, &ignored),
                        &pid);
    jvm->is_walked = false;
    jvm->attempts_left = 0;
}

static void forget_methods(struct walked_jvm *jvm)
{
    table_close(&jvm->methods);
    arena_close(&jvm->sources);
}

static bool prepare(void *self, struct process *process)
{
    struct java_frames *frames = self;
    struct module *library = hotspot_find_library(process);

    /* The pid may be that of a JVM which has exited, or has become another program. */
    vector_for_each(old, &frames->jvms)
        if ((*old)->is_walked && (*old)->process->pid == process->pid &&
            (*old)->vm.library != library)
            withdraw(frames, *old);
    if (!library)
        return false;

    struct walked_jvm *jvm = get_jvm(frames, process);

    if (jvm->is_walked)
        return true;
    jvm->is_walked = true;
    jvm->is_open = false;
    forget_methods(jvm);
    jvm->attempts_left = MOST_ATTEMPTS;
    publish(frames, jvm);
    return true;
}

/* A JVM makes its code cache some time after it has loaded its library. */
static void refresh(void *self)
{
    struct java_frames *frames = self;

    vector_for_each(jvm, &frames->jvms)
        if ((*jvm)->attempts_left > 0)
            publish(frames, *jvm);
}

void java_frames_set_sites(struct java_frames *frames, struct process *process, uint64_t address)
{
    struct walked_jvm *jvm = get_jvm(frames, process);

    jvm->sites = address;
    if (jvm->is_walked) {
        jvm->attempts_left = MOST_ATTEMPTS;
        publish(frames, jvm);
    }
    stacks_follow(frames->stacks, process);
}

/* The way to the mark may come from the cache, so every step of it is read again. */
static bool has_mark(const struct hotspot *vm, uint64_t method, uint32_t mark)
{
    const struct java_layout *layout = &vm->layout;
    uint64_t constants = hotspot_pointer(vm, method + layout->method_constants);
    uint64_t pool = hotspot_pointer(vm, constants + layout->constants_pool);
    uint64_t class = hotspot_pointer(vm, pool + layout->pool_holder);
    uint64_t name = hotspot_pointer(vm, class + layout->class_name);
    uint64_t places[] = {
        method + layout->method_constants,
        constants + layout->constants_pool,
        pool + layout->pool_holder,
        class + layout->class_name,
        name,
        constants + layout->constants_name,
    };
    uint64_t now[COUNT_OF(places)];

    return process_read_words(vm->process, places, now, COUNT_OF(places)) && now[0] == constants &&
           now[1] == pool && now[2] == class && now[3] == name &&
           java_method_mark(layout, name, now[4], (uint32_t)now[5]) == mark;
}

/* NULL if its class was unloaded before it could be read. */
static const struct java_source *find_source(struct walked_jvm *jvm, uint64_t method, uint32_t mark)
{
    uint64_t key[] = {method, mark};
    struct java_source *known = table_get(&jvm->methods, key, sizeof(key));
    struct java_source fresh;

    if (known)
        return known;
    if (jvm->methods.count >= MOST_METHODS) /* which of them are unloaded is not known */
        forget_methods(jvm);
    if (!java_source_read(&jvm->vm, method, &jvm->sources, &fresh) ||
        (mark != JAVA_MARK_ARCHIVED && !has_mark(&jvm->vm, method, mark)))
        return NULL;
    return *table_put(&jvm->methods, key, sizeof(key)) =
               arena_copy(&jvm->sources, &fresh, sizeof(fresh));
}

void java_frame_describe(const struct java_source *source, uint32_t bytecode, struct text *label,
                         struct stack_frame *out)
{
    out->function = source->name;
    out->file = source->file;
    out->line = java_source_line(source, bytecode);
    if (source->descriptor) {
        text_truncate(label, 0);
        text_append_string(label, source->name);
        signature_append(&(struct java_method){.descriptor = source->descriptor}, false, label);
        out->label = text_string(label);
    }
}

static void name(void *self, struct process *process, const struct stack_entry *entry,
                 struct stack_frames *out)
{
    struct java_frames *frames = self;
    struct walked_jvm *jvm = find_jvm(frames, process);
    struct stack_frame frame = {.kind = STACK_JAVA, .address = entry->address};

    if (entry->detail % (1U << JAVA_MARK_OWNER_SHIFT) == JAVA_MARK_CLASS) {
        arena_close(&frames->group_names);
        if (jvm && jvm->is_open) {
            process_cache_reads(process, NULL); /* a thread's name is read twice, to be sure */
            java_name_class_entry(&jvm->vm, entry, &frames->group_names, out);
        }
        return;
    }
    if (jvm && jvm->is_open && entry->detail == JAVA_MARK_STUB) {
        if (process_read_string(process, entry->address, frames->stub_name, STUB_NAME_BYTES))
            frame.function = frames->stub_name;
    } else if (jvm && jvm->is_open) {
        const struct java_source *source = find_source(jvm, entry->address, entry->detail);

        if (source)
            java_frame_describe(source, entry->extra, &frames->label, &frame);
    }
    vector_push(out, frame);
}

static void *open_frames(struct stacks *stacks, struct stack_maps maps,
                         const struct notifier *notifier)
{
    struct java_frames *frames = memory_alloc(sizeof(*frames));

    *frames = (struct java_frames){stacks, maps};
    (void)notifier;
    return frames;
}

static void close_jvm(struct walked_jvm *jvm)
{
    hotspot_close(&jvm->vm);
    forget_methods(jvm);
    free(jvm);
}

static void forget(void *self, struct process *process)
{
    struct java_frames *frames = self;
    struct walked_jvm *jvm = find_jvm(frames, process);

    if (!jvm)
        return;
    if (jvm->is_walked)
        withdraw(frames, jvm);
    vector_remove(&frames->jvms, jvm);
    close_jvm(jvm);
}

static void close_frames(void *self)
{
    struct java_frames *frames = self;

    vector_for_each(jvm, &frames->jvms)
        close_jvm(*jvm);
    vector_close(&frames->jvms);
    arena_close(&frames->group_names);
    text_close(&frames->label);
    free(frames);
}

const struct frame_namer java_frame_namer = {open_frames, prepare,      refresh,
                                             name,        close_frames, forget};

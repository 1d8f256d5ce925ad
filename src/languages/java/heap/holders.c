/*
 * Chooses the instant, and the memory, to search. Serial, Parallel and G1 move objects only at a
 * safepoint, so any other instant will do. Shenandoah and ZGC move them at any time, but then every
 * reference leads to a whole object, as it must for the program: by way of the old copy's header,
 * or of ZGC's tables.
 */
#include "languages/java/heap/holders.h"

#include "base/clock.h"
#include "base/procfs.h"
#include "inject/ptracer.h"
#include "languages/java/heap/holders_search.h"
#include "providers/heap/pause.h"

#define SAFEPOINT_SYMBOL "_ZN20SafepointSynchronize6_stateE"
#define CLASSES_NS (300 * NS_PER_MS) /* for the estimate of a search in place */
#define SEARCH_NS_PER_BYTE 5

enum {
    AT_SAFEPOINT = 2,
    MOST_HOLDS = 2000,
};

struct searched_jvm {
    struct java_holders *holders;
    struct java_held_samples *samples;
    struct hotspot vm;
    uint64_t safepoint_state;
    struct search_registers registers;
};

static bool is_between_safepoints(void *context, const struct stopped *stopped)
{
    const struct searched_jvm *jvm = context;

    (void)stopped;
    return hotspot_number(&jvm->vm, jvm->safepoint_state, sizeof(int)) != AT_SAFEPOINT;
}

static bool note_registers(void *context, struct stopped *stopped, const struct copy *copy,
                           struct error *error)
{
    struct searched_jvm *jvm = context;

    (void)copy;
    (void)error;
    jvm->registers.count = 0;
    vector_for_each(thread, &stopped->threads) {
        struct thread_registers registers;

        if (thread_get_registers(thread->tid, &registers))
            vector_push(&jvm->registers, registers);
    }
    return true;
}

static bool search_heap(void *context, struct process *still, struct error *error)
{
    struct searched_jvm *jvm = context;
    struct hotspot vm = jvm->vm;
    struct heap_search search;

    vm.process = still;

    bool ok = heap_search_open(&search, &vm, &jvm->holders->found, error);

    if (ok) {
        heap_search_find_roots(&search, &jvm->registers);
        heap_search_run(&search, jvm->samples);
        jvm->holders->unreadable += search.unreadable;
    }
    heap_search_close(&search);
    return ok;
}

/* As if all of the heap that is in memory were alive. */
static void judge_heap(const struct hotspot *vm, struct paused_search *out)
{
    const struct process *process = vm->process;
    struct java_heap heap;
    uint64_t committed = 0;

    java_heap_open(&heap, vm);
    vector_for_each(mapping, &process->mappings) {
        if (mapping->start < heap.start || mapping->end > heap.end || !mapping->protection)
            continue;
        committed += mapping->end - mapping->start;
        if (mapping->is_shared)
            out->obstacle = "its heap is in a shared file, which a copy would see change";
    }
    if (heap.zgc.base)
        out->obstacle = "ZGC keeps its heap in shared memory, which a copy would see change";

    uint64_t resident = 1024 * procfs_number("\nVmRSS:", 0, "%s/status", process->memory_directory);

    out->search_ns = CLASSES_NS + MIN(committed, resident) * SEARCH_NS_PER_BYTE;
    java_heap_close(&heap);
}

static bool prepare(struct searched_jvm *jvm, struct process *process, struct paused_search *out,
                    struct error *error)
{
    *out = (struct paused_search){
        .process = process,
        .options = jvm->holders->options,
        .notifier = jvm->holders->host->notifier,
        .announced = &jvm->holders->announced,
        .heap = "Java heap",
        .context = jvm,
        .is_consistent = is_between_safepoints,
        .note_stop = note_registers,
        .search = search_heap,
    };
    if (!process_refresh(process, error) || !hotspot_open(&jvm->vm, process, error))
        return false;
    jvm->safepoint_state = hotspot_symbol(&jvm->vm, SAFEPOINT_SYMBOL);
    if (!jvm->safepoint_state) {
        error_set(error, "the libjvm.so of process %d has no symbol table", process->pid);
        return error_fix(error, "Install the debug symbols of its JDK.");
    }
    judge_heap(&jvm->vm, out);
    return true;
}

bool java_holders_announce(struct java_holders *holders, struct process *process,
                           struct error *error)
{
    struct searched_jvm jvm = {holders};
    struct paused_search search;
    bool ok = prepare(&jvm, process, &search, error) && pause_announce(&search, error);

    hotspot_close(&jvm.vm);
    return ok;
}

/* A command may be traced, and then it can't end a collection while it is held. */
static bool hold_command(struct searched_jvm *jvm, pid_t pid, struct error *error)
{
    struct ptracer *ptracer = jvm->holders->host->ptracer;

    for (unsigned i = 0; i < MOST_HOLDS; i++) {
        bool is_held = ptracer_hold(ptracer, pid, error);

        if (is_held && is_between_safepoints(jvm, NULL))
            return true;
        ptracer_release(ptracer, pid);
        if (!is_held)
            return false;
        clock_sleep_ns(5 * NS_PER_MS);
    }
    return error_set(error, "it was collecting at every look");
}

bool java_holders_find(struct java_holders *holders, pid_t pid, struct process *process,
                       struct java_held_samples *samples)
{
    struct searched_jvm jvm = {holders, samples};
    struct paused_search search;
    struct error error;
    bool is_command = holders->options->command;
    bool ok = process && process_is_alive(process);

    if (!ok) {
        error_set(&error, "its JVM has exited");
        error_fix(&error, "End the run before it does, with --duration.");
    }
    ok = ok && prepare(&jvm, process, &search, &error) &&
         (!is_command || hold_command(&jvm, pid, &error));
    if (ok) {
        ok = pause_and_search(&search);
        if (is_command)
            ptracer_release(holders->host->ptracer, pid);
    } else {
        notice(holders->host->notifier, "no holders for process %d: %s. %s", pid, error.message,
               error.fix);
    }
    holders->unsearched += !ok;
    vector_close(&jvm.registers);
    hotspot_close(&jvm.vm);
    return ok;
}

void java_holders_note(const struct java_holders *holders, struct snapshot *snapshot)
{
    if (holders->found.holdings.count > 0)
        snapshot->holders = &holders->found;
    if (!holders->options->finds_holders)
        return;
    snapshot_note_drop(snapshot, "searches", "JVMs were not searched for holders",
                       holders->unsearched);
    snapshot_note_drop(snapshot, "references",
                       "references led to no object, so holders may lack what lies beyond",
                       holders->unreadable);
}

void java_holders_close(struct java_holders *holders)
{
    holders_close(&holders->found);
}

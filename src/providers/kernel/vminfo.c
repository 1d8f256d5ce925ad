/* The vminfo provider: page faults, paging and reclaim. arg0 is the amount by which a count grows.
 */
#include "providers/kernel/vminfo.h"

#include <linux/perf_event.h>

#include "arch/page_faults.h"

/* The arguments of the page_fault tracepoints. */
enum {
    FAULT_ADDRESS = 0,
    FAULT_CODE = 2,
};

/* Those of mm_vmscan_lru_shrink_inactive. */
enum {
    SHRINK_SCANNED = 1,
    SHRINK_FREED = 2,
    SHRINK_IS_FILE = 5,
};

enum {
    ALLOCATION_KIND = 3, /* of mm_page_alloc */
    KIND_MOVABLE = 1,    /* as a process's pages are */
    TASK_RECLAIMS = 0x800,
};

static const char *const fault_tracepoints[] = {"page_fault_user", "page_fault_kernel"};

static struct firing *count_one(struct hooks *hooks, struct firing *firing)
{
    firing->arguments[0] = hook_number(hooks, 1);
    return firing;
}

static const struct location *fault_has(struct hooks *hooks, unsigned bit)
{
    return hook_test(hooks, hook_tracepoint_argument(hooks, FAULT_CODE), BPF_JSET, bit);
}

/* Tracers, sonde among them, probe addresses with the handling of faults turned off. Reading
 * the depth of that adds 1 to it. */
static const struct location *is_handled_fault(struct hooks *hooks, unsigned address_condition)
{
    const struct location *depth = hook_member(hooks, location_current_task(hooks->host->arena),
                                               "task_struct", "pagefault_disabled");

    return hook_if(
        hooks, hook_test(hooks, depth, BPF_JLE, 1),
        hook_test(hooks, hook_tracepoint_argument(hooks, FAULT_ADDRESS), address_condition, 0));
}

/* The parameter is true for only the faults on pages that are present. */
static void hook_user_fault(struct hooks *hooks)
{
    for (size_t i = 0; i < COUNT_OF(fault_tracepoints); i++) {
        struct firing *firing = count_one(hooks, hook_tracepoint(hooks, fault_tracepoints[i]));

        firing->guard = is_handled_fault(hooks, BPF_JSGE);
        if (hooks->parameter)
            firing->guard =
                hook_if(hooks, fault_has(hooks, page_fault_bits.was_present), firing->guard);
    }
}

void vminfo_hook_file_faults(struct hooks *hooks, const char *routine)
{
    struct arena *arena = hooks->host->arena;
    const struct location *file = location_routine(
        arena, "paging_file_at", hook_tracepoint_argument(hooks, FAULT_ADDRESS), NULL);
    const struct location *is_absent =
        hook_test(hooks, fault_has(hooks, page_fault_bits.was_present), BPF_JEQ, false);

    for (size_t i = 0; i < COUNT_OF(fault_tracepoints); i++) {
        struct firing *firing = hook_tracepoint(hooks, fault_tracepoints[i]);

        firing->guard = hook_if(hooks, hook_if(hooks, is_absent, is_handled_fault(hooks, BPF_JSGE)),
                                location_routine(arena, routine, file, NULL));
        firing->arguments[0] = hook_left_argument(hooks, 0);
    }
}

static void hook_kernel_fault(struct hooks *hooks)
{
    count_one(hooks, hook_tracepoint(hooks, "page_fault_kernel"))->guard =
        is_handled_fault(hooks, BPF_JSLT);
}

static void hook_major_fault(struct hooks *hooks)
{
    count_one(hooks, hook_software_event(hooks, PERF_COUNT_SW_PAGE_FAULTS_MAJ));
}

static const struct location *take_need(struct hooks *hooks, enum fault_need need, bool has_ended)
{
    struct arena *arena = hooks->host->arena;
    const struct location *note =
        location_routine(arena, "paging_note_fault", hook_tracepoint_argument(hooks, FAULT_ADDRESS),
                         fault_has(hooks, page_fault_bits.was_present),
                         fault_has(hooks, page_fault_bits.is_write), NULL);

    for (size_t i = 0; i < COUNT_OF(fault_tracepoints); i++)
        hook_support(hooks, fault_tracepoints[i],
                     hook_if(hooks, is_handled_fault(hooks, BPF_JSGE), note));
    return location_routine(arena, "paging_take_need", hook_number(hooks, need),
                            hook_number(hooks, has_ended), NULL);
}

static void hook_minor_fault(struct hooks *hooks)
{
    count_one(hooks, hook_software_event(hooks, PERF_COUNT_SW_PAGE_FAULTS_MIN))->guard =
        take_need(hooks, hooks->parameter, true);
}

/* The last owner of a page may write to it without a copy, so this waits for the new page. */
static void hook_copy(struct hooks *hooks)
{
    const struct location *is_movable =
        hook_test(hooks, hook_tracepoint_argument(hooks, ALLOCATION_KIND), BPF_JEQ, KIND_MOVABLE);

    count_one(hooks, hook_tracepoint(hooks, "mm_page_alloc"))->guard =
        hook_if(hooks, is_movable, take_need(hooks, NEED_COPY, false));
}

static void define_flags(struct hooks *hooks)
{
    static const char *const names[] = {"PG_locked", "PG_writeback", "PG_swapbacked", "PG_head"};
    struct host *host = hooks->host;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        host->define_constant(host, names[i], hook_enumerator(hooks, "pageflags", names[i]));
    host->define_constant(host, "REQ_META", hook_enumerator(hooks, "req_flag_bits", "__REQ_META"));
}

struct firing *vminfo_hook_transfer(struct hooks *hooks, bool is_write, unsigned uses)
{
    /* Unlike those of requests, this tracepoint is in the thread that asks. */
    struct firing *firing = hook_tracepoint(hooks, "block_bio_queue");

    define_flags(hooks);
    firing->guard = firing->arguments[0] =
        location_routine(hooks->host->arena, "paging_transfer", hook_tracepoint_argument(hooks, 0),
                         hook_number(hooks, is_write), hook_number(hooks, uses), NULL);
    return firing;
}

static void hook_pages_in(struct hooks *hooks)
{
    vminfo_hook_transfer(hooks, false, hooks->parameter);
}

static void hook_pages_out(struct hooks *hooks)
{
    vminfo_hook_transfer(hooks, true, hooks->parameter);
}

static void hook_transfer(struct hooks *hooks)
{
    count_one(hooks, vminfo_hook_transfer(hooks, hooks->parameter, USE_PAGED));
}

static struct firing *hook_shrink(struct hooks *hooks, unsigned amount)
{
    struct firing *firing = hook_tracepoint(hooks, "mm_vmscan_lru_shrink_inactive");

    firing->guard = firing->arguments[0] = hook_tracepoint_argument(hooks, amount);
    return firing;
}

static void hook_reclaim(struct hooks *hooks)
{
    hook_shrink(hooks, hooks->parameter);
}

static void hook_anonymous_freed(struct hooks *hooks)
{
    struct firing *firing = hook_shrink(hooks, SHRINK_FREED);

    firing->guard = hook_if(
        hooks, hook_test(hooks, hook_tracepoint_argument(hooks, SHRINK_IS_FILE), BPF_JEQ, 0),
        firing->guard);
}

static void hook_evicted(struct hooks *hooks)
{
    struct arena *arena = hooks->host->arena;
    struct firing *firing = hook_tracepoint(hooks, "mm_filemap_delete_from_page_cache");
    const struct location *flags =
        hook_member(hooks, location_current_task(arena), "task_struct", "flags");

    define_flags(hooks);
    firing->arguments[0] =
        location_routine(arena, "paging_evicted", hook_tracepoint_argument(hooks, 0),
                         hook_number(hooks, hooks->parameter), NULL);
    firing->guard =
        hook_if(hooks, hook_test(hooks, flags, BPF_JSET, TASK_RECLAIMS), firing->arguments[0]);
}

static void hook_pager_run(struct hooks *hooks)
{
    count_one(hooks, hook_tracepoint(hooks, "mm_vmscan_kswapd_wake"));
}

static const struct stable_definition vminfo_probes[] = {
    {"as_fault", hook_user_fault, {AS_INT}, false},
    {"prot_fault", hook_user_fault, {AS_INT}, true},
    {"kernel_asflt", hook_kernel_fault, {AS_INT}},
    {"maj_fault", hook_major_fault, {AS_INT}},
    {"zfod", hook_minor_fault, {AS_INT}, NEED_ZEROED_PAGE},
    {"pgrec", hook_minor_fault, {AS_INT}, NEED_FILE_PAGE},
    {"pgfrec", hook_minor_fault, {AS_INT}, NEED_FILE_PAGE},
    {"cow_fault", hook_copy, {AS_INT}},
    {"pgin", hook_transfer, {AS_INT}, false},
    {"pgpgin", hook_pages_in, {AS_INT}, USE_PAGED},
    {"anonpgin", hook_pages_in, {AS_INT}, USE_SWAP},
    {"execpgin", hook_pages_in, {AS_INT}, USE_PROGRAM},
    {"fspgin", hook_pages_in, {AS_INT}, USE_FILE},
    {"pgout", hook_transfer, {AS_INT}, true},
    {"pgpgout", hook_pages_out, {AS_INT}, USE_PAGED},
    {"anonpgout", hook_pages_out, {AS_INT}, USE_SWAP},
    {"execpgout", hook_pages_out, {AS_INT}, USE_PROGRAM},
    {"fspgout", hook_pages_out, {AS_INT}, USE_FILE},
    {"scan", hook_reclaim, {AS_INT}, SHRINK_SCANNED},
    {"dfree", hook_reclaim, {AS_INT}, SHRINK_FREED},
    {"anonfree", hook_anonymous_freed, {AS_INT}},
    {"execfree", hook_evicted, {AS_INT}, USE_PROGRAM},
    {"fsfree", hook_evicted, {AS_INT}, USE_FILE},
    {"pgrrun", hook_pager_run, {AS_INT}},
    {"softlock", stable_hook_unseen, {AS_INT}},
    {NULL},
};

static void *vminfo_open(struct host *host)
{
    void *self = stable_open(host, "vminfo", vminfo_probes);

    /* Linux swaps out no whole process, and its scanner has no hand that goes round. */
    stable_add(self, "swapin swapout pgswapin pgswapout rev",
               (struct stable_definition){.arguments = {AS_INT}});
    return self;
}

const struct provider vminfo_provider = {.name = "vminfo", .open = vminfo_open, STABLE_OPERATIONS};

/* The mirror is filled on demand: a walk is repeated until it reads no page that is new. */
#include "engine/thread_views.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "abi/stand_in.h"
#include "arch/system_calls.h"
#include "base/file.h"
#include "process/children.h"
#include "stacks/stacks.h"

enum {
    MOST_RUNS = 4096,     /* of one walk */
    MOST_PAGES = 1 << 14, /* in the mirror */
    ITERATED_TASK = 8,    /* in struct bpf_iter__task */
};

struct mirror {
    const struct process *process;
    uint64_t page_bytes;
    struct table pages; /* by address: the copy, or MAP_FAILED */
};

static void mirror_clear(struct mirror *mirror)
{
    table_for_each(entry, &mirror->pages)
        if (entry->value != MAP_FAILED)
            munmap(entry->value, mirror->page_bytes);
    table_close(&mirror->pages);
}

/* Whether the mirror has grown. */
static bool mirror_page(struct mirror *mirror, uint64_t address)
{
    void **copy = table_put(&mirror->pages, &address, sizeof(address));

    if (*copy)
        return false;
    *copy = mmap((void *)(address ^ STAND_IN_MIRROR_BIT), mirror->page_bytes,
                 PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (*copy != MAP_FAILED && !process_read(mirror->process, address, *copy, mirror->page_bytes)) {
        munmap(*copy, mirror->page_bytes);
        *copy = MAP_FAILED;
    }
    return *copy != MAP_FAILED;
}

static bool mirror_what_was_read(struct mirror *mirror, const struct stand_in *stand_in)
{
    bool has_grown = false;

    for (size_t i = 0; i < MIN(stand_in->read_count, STAND_IN_READS); i++) {
        const struct stand_in_read *read = &stand_in->reads[i];
        uint64_t before = read->address % mirror->page_bytes;

        for (uint64_t at = 0;
             at < before + (uint32_t)read->size && mirror->pages.count < MOST_PAGES;
             at += mirror->page_bytes)
            has_grown |= mirror_page(mirror, read->address - before + at);
    }
    return has_grown;
}

static void run_once(struct stand_in *stand_in, int link_fd, bool is_mirror_whole)
{
    int fd = bpf_iter_create(link_fd);
    char nothing;

    stand_in->read_count = 0;
    stand_in->is_mirror_whole = is_mirror_whole;
    if (fd >= 0 && read(fd, &nothing, sizeof(nothing)) < 0)
        stand_in->read_count = 0;
    file_close(&fd);
}

static void add_sleeper(struct thread_views *views, struct mirror *mirror, pid_t tid)
{
    union bpf_iter_link_info which = {.task.tid = tid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    int link_fd = bpf_link_create(views->program_fd, 0, BPF_TRACE_ITER, &options);
    unsigned runs = 0;

    if (link_fd < 0)
        return;
    if (mirror->pages.count > MOST_PAGES / 2)
        mirror_clear(mirror);
    do
        run_once(views->stand_in, link_fd, false);
    while (mirror_what_was_read(mirror, views->stand_in) && ++runs < MOST_RUNS);
    run_once(views->stand_in, link_fd, true);
    file_close(&link_fd);
}

void thread_views_add_sleepers(struct thread_views *views, struct process *process)
{
    struct mirror mirror = {process, (uint64_t)getpagesize()};
    struct process_ids threads = {0};
    struct thread_view view;

    stacks_follow(views->host->stacks, process);
    process_list_threads(process, &threads);
    vector_for_each(tid, &threads) {
        if (!thread_views_get(views, *tid, &view))
            add_sleeper(views, &mirror, *tid);
        stacks_refresh(views->host->stacks);
    }
    vector_close(&threads);
    mirror_clear(&mirror);
}

bool thread_views_get(const struct thread_views *views, pid_t tid, struct thread_view *out)
{
    if (bpf_map_lookup_elem(views->views_fd, &tid, out) != 0)
        return false;
    out->name[sizeof(out->name) - 1] = out->uri[sizeof(out->uri) - 1] = '\0';
    return true;
}

bool thread_views_take(const struct thread_views *views, pid_t tid, struct thread_view *out)
{
    return thread_views_get(views, tid, out) && bpf_map_delete_elem(views->views_fd, &tid) == 0;
}

void thread_views_define_constants(struct host *host)
{
    host->define_constant(host, "SYSTEM_CALL_NUMBER", system_call_convention.number);
}

/* The walk is called from the top, as it needs all the levels of calls that the verifier allows. */
static const struct location *view_iterated_task(struct arena *arena)
{
    const struct location *is_asleep =
        location_routine(arena, "stand_in_for", location_context(arena, ITERATED_TASK),
                         location_current_task(arena), NULL);
    const struct location *walk = location_routine(arena, "stack_walk_whole", NULL);

    return location_choice(arena, is_asleep,
                           location_routine(arena, "thread_view_as_stand_in", walk, NULL),
                           location_constant(arena, 0));
}

bool thread_views_open(struct thread_views *views, struct host *host, struct error *error)
{
    const struct btf *btf = host->kernel_btf(host, error);
    int iterator = btf ? btf__find_by_name_kind(btf, "bpf_iter_task", BTF_KIND_FUNC) : -1;
    struct firing *firing = ARENA_NEW(host->arena, struct firing);

    if (iterator < 0)
        return btf && error_set(error, "this kernel has no BPF iterator of tasks");
    *firing = (struct firing){
        .program_type = BPF_PROG_TYPE_TRACING,
        .attach_type = BPF_TRACE_ITER,
        .attach_btf_id = (uint32_t)iterator,
        .passes_gate = true,
        .stands_in = true,
        .identity = IDENTITY_CONSTANT,
        .guard = view_iterated_task(host->arena),
    };
    *views = (struct thread_views){host};
    thread_views_define_constants(host);

    bool wants_whole_stacks = host->wants_whole_stacks;

    views->program_fd = host->load_hidden(host, firing, error);
    host->wants_whole_stacks = wants_whole_stacks; /* no target has to wait for this program */
    return views->program_fd >= 0 &&
           (views->views_fd = host->map_fd(host, "thread_views", error)) >= 0 &&
           (views->stand_in = host->map_memory(host, STAND_IN_MAP, error)) != NULL;
}

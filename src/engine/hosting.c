/* The engine's side of struct host and struct codegen_host. */
#include "engine/engine.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/btf.h>

#include "base/file.h"
#include "base/kernel_features.h"
#include "inject/ptracer.h"
#include "languages/language.h"
#include "providers/uprobe/watch.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

enum {
    SLOW_SHRINKAGE = 4,
};

static struct session *session_of(struct host *host)
{
    return (struct session *)host;
}

static const char *option(struct host *host, const char *name)
{
    return options_given(&session_of(host)->options, name);
}

/* NULL before Linux 6.16. */
static const void *map_btf(struct session *session)
{
    if (session->mapped_btf)
        return session->mapped_btf;

    int fd = open(BTF_PATH, O_RDONLY | O_CLOEXEC);
    size_t size = lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    file_close(&fd);
    session->mapped_btf_size = size;
    return session->mapped_btf = bytes == MAP_FAILED ? NULL : bytes;
}

static struct btf *load_btf(struct session *session, struct error *error)
{
    if (session->kernel_btf || !kernel_require(FEATURE_BTF, error))
        return session->kernel_btf;
    session->kernel_btf = map_btf(session) ? btf__new(session->mapped_btf, session->mapped_btf_size)
                                           : btf__parse_raw(BTF_PATH);
    if (!session->kernel_btf)
        error_set_errno(error, "failed to read the kernel's BTF");
    return session->kernel_btf;
}

static struct btf *kernel_btf(struct host *host, struct error *error)
{
    session_of(host)->has_lent_btf = true;
    return load_btf(session_of(host), error);
}

static void define_constant(struct host *host, const char *name, uint64_t value)
{
    *table_put_string(&session_of(host)->constants, name) =
        arena_copy(host->arena, &value, sizeof(value));
}

static bool has_constant(struct host *host, const char *name)
{
    return table_get_string(&session_of(host)->constants, name) != NULL;
}

static void watch(struct host *host, int fd)
{
    epoll_ctl(session_of(host)->watched_fd, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){.events = EPOLLIN});
}

static void unwatch(struct host *host, int fd)
{
    epoll_ctl(session_of(host)->watched_fd, EPOLL_CTL_DEL, fd, NULL);
}

/* A command that has no script of its own still gets the library. */
static bool need_generator(struct session *session, struct error *error)
{
    return session->generator || (kernel_check_privileges(error) &&
                                  session_compile(session, &(struct session_script){0}, error));
}

static int map_fd(struct host *host, const char *name, struct error *error)
{
    struct session *session = session_of(host);

    return need_generator(session, error) ? codegen_map(session->generator, name, error) : -1;
}

static void *shared_memory(struct host *host, const char *name, struct error *error)
{
    return map_fd(host, name, error) < 0
               ? NULL
               : map_memory(maps_find(&session_of(host)->maps, name), error);
}

static bool uses_map(struct host *host, const char *name)
{
    return maps_find(&session_of(host)->maps, name) != NULL;
}

static const struct clause *clause(struct host *host, const struct probe *probe, size_t index)
{
    const struct clause_list *clauses = &matching_enabling(session_of(host), probe->id)->clauses;

    return index < clauses->count ? host->script->clauses.items[clauses->items[index]] : NULL;
}

static int load_hidden(struct host *host, const struct firing *firing, struct error *error)
{
    struct session *session = session_of(host);

    return need_generator(session, error) ? attach_load_hidden(session, firing, NULL, 0, error)
                                          : -1;
}

/* A replayed probe can't be switched off for its cost. The gate's test of the CPU is too early. */
static bool allows_replay(struct host *host)
{
    const struct session *session = session_of(host);

    return session->settings.max_overhead_percent <= 0 && session->options.cpu == ALL_CPUS &&
           !session->options.forbids_batches;
}

static int load_replaying(struct host *host, const struct firing *firing,
                          const struct firing_part *parts, size_t part_count, struct error *error)
{
    return attach_load_hidden(session_of(host), firing, parts, part_count, error);
}

static void keep_links(struct host *host, struct links *links)
{
    vector_for_each(link, links)
        vector_push(&session_of(host)->hidden_links, *link);
    vector_close(links);
}

static bool start_hidden(struct host *host, struct error *error)
{
    struct session *session = session_of(host);

    session->control.drops = shared_memory(host, "drops", error);
    return session->control.drops && attach_support(session, error) &&
           hosting_start_stacks(session, error);
}

static uint64_t drops(struct host *host, enum drop kind)
{
    const struct control *control = &session_of(host)->control;
    uint64_t total = 0;

    for (uint32_t cpu = 0; control->drops && cpu < control->cpu_count; cpu++)
        total += control_drops(control, cpu, kind);
    return total;
}

static void retire_probes(struct host *host, const struct probes *probes)
{
    matching_retire(session_of(host), probes);
}

static bool give_up(struct host *host, pid_t pid, const struct error *cause)
{
    struct process *process = processes_find(host->processes, pid);

    if (host->selection && process && process_is_alive(process))
        selected_note_refusal(session_of(host), pid, cause->message);
    return host->selection != NULL;
}

static int stack_map(void *context, const char *name, struct error *error)
{
    return map_fd(context, name, error);
}

static void *stack_memory(void *context, const char *name, struct error *error)
{
    return shared_memory(context, name, error);
}

static bool has_process_provider(struct host *host, const char *name)
{
    vector_for_each(open, &session_of(host)->catalog.providers)
        if (open->provider->is_followed_by_pid && string_equals(open->provider->name, name))
            return true;
    return false;
}

static void *provider_self(struct host *host, const struct provider *provider)
{
    return catalog_self(&session_of(host)->catalog, provider);
}

void hosting_open(struct session *session)
{
    const struct selection *selection = &session->settings.selection;
    struct host *host = &session->host;

    *host = (struct host){
        .arena = &session->arena,
        .notifier = &session->notifier,
        .processes = processes_open(),
        .kernel_symbols = kernel_symbols_open(),
        .is_listing = session->settings.is_listing,
        .selection = selection_is_given(selection) ? selection : NULL,
        .option = option,
        .has_process_provider = has_process_provider,
        .provider_self = provider_self,
        .kernel_btf = kernel_btf,
        .define_constant = define_constant,
        .has_constant = has_constant,
        .watch = watch,
        .unwatch = unwatch,
        .map_fd = map_fd,
        .map_memory = shared_memory,
        .uses_map = uses_map,
        .clause = clause,
        .load_hidden = load_hidden,
        .keep_links = keep_links,
        .start_hidden = start_hidden,
        .drops = drops,
        .give_up = give_up,
        .retire_probes = retire_probes,
        .allows_replay = allows_replay,
        .load_replaying = load_replaying,
    };
    host->follower = follower_open(host->processes);
    host->ptracer = ptracer_open(host->follower, host->notifier);
    processes_set_notifier(host->processes, host->notifier);
    host->code_watch = watch_open(host);
    host->stacks = stacks_open(host->processes, host->kernel_symbols, host->notifier);
    for_each_language(language)
        if (language->frames)
            stacks_add_language(host->stacks, language->kind, language->frames,
                                (struct stack_maps){stack_map, host});
}

static int generator_map(void *context, const char *name, const struct map_definition *definition,
                         struct error *error)
{
    struct session *session = context;
    struct map_definition sized = *definition;

    if (session->has_only_slow_timers && stacks_map_grows_with_rate(name))
        sized.max_entries /= SLOW_SHRINKAGE;

    const struct map *map = maps_get(&session->maps, name, &sized, error);

    return map ? map->fd : -1;
}

static bool generator_constant(void *context, const char *name, uint64_t *value)
{
    const struct session *session = context;
    const uint64_t *found = table_get_string(&session->constants, name);

    if (found)
        *value = *found;
    return found != NULL;
}

static const void *generator_btf(void *context, struct error *error)
{
    struct session *session = context;
    uint32_t size;

    if (map_btf(session))
        return session->mapped_btf;
    return load_btf(session, error) ? btf__raw_data(session->kernel_btf, &size) : NULL;
}

struct codegen_host hosting_for_generator(struct session *session)
{
    return (struct codegen_host){session, generator_map, generator_constant, generator_btf};
}

bool hosting_start_stacks(struct session *session, struct error *error)
{
    struct host *host = &session->host;
    struct stack_maps maps = {stack_map, host, !uses_map(host, STACKS_USER_MAP_NAME), stack_memory};
    bool is_first = stacks_descriptor(host->stacks) < 0;

    if (!uses_map(host, STACKS_MAP_NAME))
        return true;
    if (!stacks_start(host->stacks, &maps, error))
        return false;
    if (!is_first)
        return true;
    watch(host, stacks_descriptor(host->stacks));
    vector_for_each(target, &host->targets)
        stacks_follow(host->stacks, processes_find(host->processes, target->pid));
    return true;
}

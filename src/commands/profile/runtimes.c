/* See runtimes.h. */
#include "commands/profile/runtimes.h"

#include "base/clock.h"
#include "languages/language.h"
#include "process/children.h"
#include "process/follower.h"

#define LOOK_INTERVAL_NS (250 * NS_PER_MS)

/* A command may yet start any program, and a selection take any in. */
static bool may_have(const struct host *host, const struct language *language)
{
    vector_for_each(followed, &host->follower->all)
        if ((*followed)->is_command || ((*followed)->is_related && (*followed)->process &&
                                        language->recognize((*followed)->process)))
            return true;
    return host->selection != NULL;
}

bool runtimes_name_threads(const struct runtimes *runtimes)
{
    for_each_language(language)
        if (language->name_threads && may_have(runtimes->host, language))
            return true;
    return false;
}

const struct language *runtimes_probed_for_requests(const struct runtimes *runtimes)
{
    for_each_language(language)
        if (language->questions && !language->request_uri && may_have(runtimes->host, language))
            return language;
    return NULL;
}

static bool is_able(const struct sampling *sampling, const struct language *language)
{
    return sampling->is_of_locks ? language->shows_locks : language->allocation_probes != NULL;
}

static bool check_exactness(const struct runtimes *runtimes, struct error *error)
{
    for_each_language(language)
        if (language->exact_sampling && may_have(runtimes->host, language))
            return true;
    error_set(error,
              "--exact changes only the processes that are named, and none of them needs it");
    return error_fix(error, "Leave it out, or name a JVM with -p or --name.");
}

void runtimes_write_exactness(const struct runtimes *runtimes, struct text *script)
{
    struct host *host = runtimes->host;

    host->define_constant(host, "EXACT_SAMPLES", 1);
    text_append_string(script, "#pragma D option zdefs\n");
    for_each_language(language) {
        if (!language->exact_sampling)
            continue;
        if (host->selection || host_has_command(host))
            text_printf(script, "%s$target%s {}\n", language->name, language->exact_sampling);
        vector_for_each(followed, &host->follower->all)
            if (!host->selection && (*followed)->is_related && !(*followed)->is_command &&
                (*followed)->process && language->recognize((*followed)->process))
                text_printf(script, "%s%d%s {}\n", language->name, (*followed)->pid,
                            language->exact_sampling);
    }
}

bool runtimes_check(const struct runtimes *runtimes, struct error *error)
{
    const struct sampling *sampling = runtimes->sampling;

    if (sampling->is_exact)
        return check_exactness(runtimes, error);
    if (!sampling->is_of_locks && !sampling->is_of_allocations)
        return true;
    if (sampling->is_served)
        return error_set(error, "--listen serves no profile of locks or allocations: leave it out");
    for_each_language(language)
        if (is_able(sampling, language) && may_have(runtimes->host, language))
            return true;
    error_set(error, "no target has a runtime whose %s sonde can see",
              sampling->is_of_locks ? "locks" : "allocations");
    for_each_language(language)
        if (is_able(sampling, language))
            error_fix(error, "Name a process that runs %s. For others, use %s.", language->name,
                      sampling->is_of_locks ? "--off-cpu" : "sonde leaks");
    return false;
}

static void write_allocation(const struct host *host, const struct language *language,
                             const struct allocation_probe *probe, struct text *script)
{
    const char *separator = "";

    vector_for_each(followed, &host->follower->all) {
        if (!(*followed)->process || (*followed)->is_command ||
            !language->recognize((*followed)->process))
            continue;
        text_printf(script, "%spid%d:%s:entry", separator, (*followed)->pid, probe->function);
        separator = ",\n";
    }
    if (!separator[0])
        text_printf(script, "pid$target:%s:entry", probe->function);
}

void runtimes_write_allocations(const struct runtimes *runtimes, const char *body,
                                struct text *script)
{
    for_each_language(language) {
        for (const struct allocation_probe *probe = language->allocation_probes;
             probe && probe->function; probe++) {
            write_allocation(runtimes->host, language, probe, script);
            text_printf(script, "\n{ this->class = %s; this->bytes = %s;\n%s", probe->class,
                        probe->bytes, body);
        }
    }
}

static void name_threads(struct runtimes *runtimes, struct process *process)
{
    struct process_ids threads = {0};

    process_list_threads(process, &threads);
    vector_for_each(tid, &threads)
        thread_names_get(&runtimes->names, process, *tid, NULL);
    vector_close(&threads);
}

void runtimes_look(struct runtimes *runtimes, bool is_last)
{
    const char *caveat = NULL;
    bool has_asked = false;

    if (!is_last && clock_now_ns() < runtimes->next_look_ns)
        return;
    vector_for_each(followed, &runtimes->host->follower->all) {
        struct process *process = (*followed)->process;

        for_each_language(language) {
            if (!process || !(language->name_threads || language->sampling_caveat) ||
                !language->recognize(process) || !process_is_alive(process))
                continue;
            if (language->name_threads && runtimes->sampling->grouped_by_name == NAME_THREAD)
                name_threads(runtimes, process);
            if (language->sampling_caveat && !caveat && !runtimes->sampling->is_exact)
                caveat = language->sampling_caveat(process);
            has_asked = true;
        }
    }
    if (has_asked)
        runtimes->caveat = caveat;
    runtimes->next_look_ns = clock_now_ns() + LOOK_INTERVAL_NS;
}

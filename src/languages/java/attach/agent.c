/* Every wait for the agent has a limit, as the JVM may be stopped or stuck. */
#include "languages/java/attach/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "abi/timing.h"
#include "arch/breakpoint.h"
#include "base/clock.h"
#include "base/file.h"
#include "inject/mapping.h"
#include "languages/java/attach/attach.h"
#include "languages/java/attach/plan.h"

enum {
    ANSWER_LIMIT_S = 30,
    MOST_BACKLOG = 1 << 16,
};

static const char *const refusals[] = {
    [JAVA_REFUSAL_BUSY] = "it is being traced by as many sondes as it can serve",
    [JAVA_REFUSAL_CHANGED] = "another version of sonde, or another tool, has changed libjvm's code",
    [JAVA_REFUSAL_SYSTEM] = "the agent may not change libjvm's code",
    [JAVA_REFUSAL_THREAD] = "the agent could not start its thread",
};

static bool wait_for_socket(struct jvm_agent *agent, short events, uint64_t deadline_ns,
                            struct error *error)
{
    struct pollfd wait = {agent->socket, events};

    for (uint64_t now_ns; (now_ns = clock_now_ns()) < deadline_ns;)
        if (poll(&wait, 1, (deadline_ns - now_ns) / NS_PER_MS + 1) > 0)
            return true;
    error_set(error, "the agent in process %d has not answered for %d s", agent->process->pid,
              ANSWER_LIMIT_S);
    return error_fix(error, "Check that the JVM is running. The agent undoes its changes then.");
}

static uint64_t answer_deadline_ns(void)
{
    return clock_now_ns() + ANSWER_LIMIT_S * NS_PER_SECOND;
}

static bool send_request(struct jvm_agent *agent, struct java_request *request, int fd,
                         struct error *error)
{
    uint64_t deadline_ns = answer_deadline_ns();

    while (!file_send(agent->socket, request, sizeof(*request), &fd, fd >= 0)) {
        if (errno == EPIPE || errno == ECONNRESET)
            return true;
        if (errno != EAGAIN && errno != EINTR)
            return error_set_errno(error, "cannot reach the agent in process %d",
                                   agent->process->pid);
        if (!wait_for_socket(agent, POLLOUT, deadline_ns, error))
            return false;
    }
    return true;
}

static bool receive_event(struct jvm_agent *agent, struct java_event *event)
{
    ssize_t size = recv(agent->socket, event, sizeof(*event), 0);

    /* A reset is reported once, before what the agent said last. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(agent->socket, event, sizeof(*event), 0);
    if (size == sizeof(*event)) {
        memcpy(agent->losses, event->losses, sizeof(agent->losses));
        agent->may_miss_calls = event->may_miss_calls;
    } else if (size >= 0 || (errno != EAGAIN && errno != EINTR)) {
        agent->has_ended = true;
    }
    return size == sizeof(*event);
}

static bool report_refusal(const struct jvm_agent *agent, const struct java_event *event,
                           struct error *error)
{
    const char *reason = refusals[event->refusal % COUNT_OF(refusals)];

    errno = event->error_number;
    if (errno != 0)
        return error_set_errno(error, "cannot trace process %d: %s", agent->process->pid, reason);
    return error_set(error, "cannot trace process %d: %s", agent->process->pid, reason);
}

/* If the JVM exits meanwhile, it succeeds with has_ended set. */
static bool ask(struct jvm_agent *agent, struct java_request *request, struct java_event *answer,
                struct error *error)
{
    uint64_t deadline_ns = answer_deadline_ns();

    if (!send_request(agent, request, -1, error))
        return false;
    while (!agent->has_ended) {
        if (!wait_for_socket(agent, POLLIN, deadline_ns, error))
            return false;
        if (!receive_event(agent, answer))
            continue;
        if (answer->kind == JAVA_EVENT_REFUSED)
            return report_refusal(agent, answer, error);
        if (answer->kind == JAVA_EVENT_READY || answer->kind == JAVA_EVENT_DONE)
            break;
        if (agent->backlog.count < MOST_BACKLOG)
            vector_push(&agent->backlog, *answer);
    }
    return true;
}

static bool prepare(struct jvm_agent *agent, struct process *process, struct error *error)
{
    *agent = (struct jvm_agent){process, .socket = -1};
    return jvm_library_open(&agent->library, &agent->folder, process, error);
}

bool jvm_agent_accept(struct jvm_agent *agent)
{
    agent->socket = jvm_folder_accept(&agent->folder);
    return agent->socket >= 0;
}

static bool send_plan(struct jvm_agent *agent, struct java_request *request, struct error *error)
{
    struct java_event answer = {0};

    jvm_folder_close(&agent->folder);
    if (!ask(agent, request, &answer, error))
        return false;
    if (agent->has_ended)
        return error_set(error, "process %d ended while sonde attached", agent->process->pid);
    agent->session = answer.session % JAVA_MAX_SESSIONS;
    agent->sites_address = answer.address;
    agent->can_read_values = request->plan.values.narrows_classes != 0;
    return true;
}

static bool load(struct jvm_agent *agent, const struct hotspot *vm, struct error *error)
{
    struct text answer = {0};
    struct text shown = {0};
    bool is_loaded = prepare(agent, vm->process, error) &&
                     jvm_attach_load(vm, agent->library.path, agent->folder.path, &answer, error);

    if (is_loaded && !jvm_agent_accept(agent)) {
        for (size_t i = 0; i < answer.length; i++)
            answer.bytes[i] = answer.bytes[i] == '\n' ? ' ' : answer.bytes[i];
        text_append_escaped(&shown, text_string(&answer), answer.length);
        is_loaded = error_set(error, "the JVM of process %d did not start the agent. It said: %s",
                              vm->process->pid, text_string(&shown));
    }
    text_close(&answer);
    text_close(&shown);
    return is_loaded;
}

/* Keeps two sondes from loading a copy each. If the lock is not to be had, the agent sees to it. */
static int lock_process(const struct process *process)
{
    uint64_t deadline_ns = answer_deadline_ns();
    int fd = open(process->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    while (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock_now_ns() < deadline_ns)
        clock_sleep_ns(NS_PER_MS);
    return fd;
}

bool jvm_agent_load(struct jvm_agent *agent, const struct hotspot *vm, struct error *error)
{
    int lock = lock_process(vm->process);
    bool is_loaded = load(agent, vm, error);

    file_close(&lock);
    return is_loaded;
}

bool jvm_agent_attach(struct jvm_agent *agent, const struct hotspot *vm, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_PLAN};

    return jvm_attach_is_allowed(vm, error) && jvm_plan_make(vm, &request.plan, error) &&
           jvm_agent_load(agent, vm, error) && send_plan(agent, &request, error);
}

bool jvm_agent_launch(struct jvm_agent *agent, struct launch *launch, struct process *process,
                      struct error *error)
{
    return prepare(agent, process, error) &&
           jvm_attach_at_launch(launch, process, agent->library.path, agent->folder.path, error);
}

bool jvm_agent_begin(struct jvm_agent *agent, const struct hotspot *vm, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_PLAN};

    return jvm_plan_make(vm, &request.plan, error) && send_plan(agent, &request, error);
}

uint64_t jvm_agent_site_offset(const struct jvm_agent *agent, enum java_site site,
                               bool uses_fast_nop)
{
    return agent->library.sites_offset +
           (agent->session * JAVA_SITE_KINDS + site) * JAVA_SITE_BYTES +
           (uses_fast_nop ? 0 : breakpoint_fast_nop.size);
}

static void *share(struct jvm_agent *agent, struct java_request *request, const char *name,
                   size_t size, struct error *error)
{
    void *memory = MAP_FAILED;
    void *shared = NULL;
    int fd = mapping_create_file(name, size, error);

    if (fd < 0)
        return NULL;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL) == 0)
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        error_set_errno(error, "cannot make memory to share with process %d", agent->process->pid);
    else if (send_request(agent, request, fd, error))
        shared = memory;
    else
        munmap(memory, size);
    file_close(&fd);
    return shared;
}

struct timing_function *jvm_agent_timing(struct jvm_agent *agent, struct error *error)
{
    if (!agent->timing)
        agent->timing = share(agent, &(struct java_request){JAVA_REQUEST_TIMING}, "java-timing",
                              JAVA_TIMING_BYTES, error);
    return agent->timing;
}

struct java_values *jvm_agent_values(struct jvm_agent *agent, struct error *error)
{
    if (!agent->can_read_values)
        error_set(error, "values can't be read safely in this build of the JVM");
    else if (!agent->values)
        agent->values = share(agent, &(struct java_request){JAVA_REQUEST_VALUES}, "java-values",
                              sizeof(*agent->values), error);
    return agent->values;
}

bool jvm_agent_sample(struct jvm_agent *agent, const struct java_sampling_plan *plan,
                      struct error *error)
{
    struct java_request request = {JAVA_REQUEST_SAMPLE};

    jvm_folder_close(&agent->folder);
    request.sampling = *plan;
    agent->samples = share(agent, &request, "java-samples", sizeof(*agent->samples), error);
    return agent->samples != NULL;
}

bool jvm_agent_survey(struct jvm_agent *agent, uint32_t sample_bytes, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_SURVEY};

    request.sample_bytes = sample_bytes;
    return send_request(agent, &request, -1, error);
}

bool jvm_agent_give_rings(struct jvm_agent *agent, int rings_fd, const struct recorder_clock *clock,
                          struct error *error)
{
    struct java_request request = {JAVA_REQUEST_RINGS};

    request.clock = *clock;
    return send_request(agent, &request, rings_fd, error);
}

bool jvm_agent_watch(struct jvm_agent *agent, const struct java_watch *watch, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_WATCH};

    request.watch = *watch;
    return send_request(agent, &request, -1, error);
}

bool jvm_agent_want(struct jvm_agent *agent, const struct java_method_request *methods,
                    size_t count, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_METHODS};

    for (size_t sent = 0; sent < count; sent += request.count) {
        request.count = MIN(count - sent, JAVA_METHODS_IN_A_REQUEST);
        memcpy(request.methods, methods + sent, request.count * sizeof(*methods));
        if (!send_request(agent, &request, -1, error))
            return false;
    }
    return true;
}

bool jvm_agent_renew(struct jvm_agent *agent, const int32_t *compilations, unsigned count,
                     struct error *error)
{
    struct java_request request = {JAVA_REQUEST_RENEW, count};

    memcpy(request.compilations, compilations, count * sizeof(*compilations));
    return send_request(agent, &request, -1, error);
}

bool jvm_agent_commit(struct jvm_agent *agent, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_COMMIT};
    struct java_event answer;

    return ask(agent, &request, &answer, error);
}

bool jvm_agent_release(struct jvm_agent *agent, uint64_t ticket, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_RELEASE, .ticket = ticket};

    return send_request(agent, &request, -1, error);
}

bool jvm_agent_next_event(struct jvm_agent *agent, struct java_event *event)
{
    if (agent->backlog.count == 0)
        return !agent->has_ended && receive_event(agent, event);
    *event = agent->backlog.items[--agent->backlog.count];
    return true;
}

bool jvm_agent_stop(struct jvm_agent *agent, struct error *error)
{
    struct java_request request = {JAVA_REQUEST_STOP};
    struct java_event answer;

    return ask(agent, &request, &answer, error);
}

void jvm_agent_close(struct jvm_agent *agent)
{
    if (!agent->process)
        return;
    jvm_folder_close(&agent->folder);
    file_close(&agent->socket);
    file_close(&agent->library.fd);
    if (agent->timing)
        munmap(agent->timing, JAVA_TIMING_BYTES);
    if (agent->values)
        munmap(agent->values, sizeof(*agent->values));
    if (agent->samples)
        munmap(agent->samples, sizeof(*agent->samples));
    vector_close(&agent->backlog);
    *agent = (struct jvm_agent){0};
}

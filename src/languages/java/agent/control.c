/* One thread serves every sonde (protocol.h). It exists only while one is connected. */
#include "languages/java/agent/control.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "abi/timing.h"
#include "languages/java/agent/batches.h"
#include "languages/java/agent/commit.h"
#include "languages/java/agent/compilers.h"
#include "languages/java/agent/hooks.h"
#include "languages/java/agent/interpreter.h"
#include "languages/java/agent/joining.h"
#include "languages/java/agent/machine.h"
#include "languages/java/agent/natives.h"
#include "languages/java/agent/sampling.h"
#include "languages/java/agent/values.h"

enum {
    CONTROL_STACK_BYTES = 1 << 20,
    RETRY_MS = 10,
    STARTUP_LIMIT_MS = 20000,
};

struct agent agent;

static int wakeup_fd;
static bool is_fresh;             /* the JVM is waiting in Agent_OnLoad */
static const char *launch_folder; /* its options, meanwhile */
static bool is_commit_delayed;    /* until the JVM has started */

static unsigned number_of(const struct session *session)
{
    return session - agent.sessions;
}

bool control_send(const struct session *session, struct java_event *event)
{
    memcpy(event->losses, session->losses, sizeof(event->losses));
    event->may_miss_calls = session->may_miss_calls;
    return send(session->socket, event, sizeof(*event), MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void reply(const struct session *session, enum java_event_kind kind)
{
    control_send(session, &(struct java_event){.kind = kind, .refusal = JAVA_REFUSAL_THREAD});
}

/* A program may start another JVM with its own options, when the agent's file has long gone. */
static void remove_own_option(void)
{
    char **options = JVM_VARIABLE(char **, options);
    int kept = 0;

    for (int i = 0; i < JVM_VARIABLE(int, option_count); i++) {
        const char *value = strrchr(options[i], '=');

        if (!value || strcmp(value + 1, launch_folder) != 0)
            options[kept++] = options[i];
    }
    JVM_VARIABLE(int, option_count) = kept;
}

static void accept_plan(struct session *session, const struct java_plan *plan)
{
    struct java_event event = {.session = number_of(session),
                               .address = (uintptr_t)sonde_java_sites};

    if (agent.plan.release == 0)
        agent.plan = *plan;
    session->is_planned = agent.is_hooked || hooks_apply(&event);
    if (is_fresh)
        remove_own_option();
    if (session->is_planned && is_fresh)
        commit_note_fresh_start();
    event.kind = session->is_planned ? JAVA_EVENT_READY : JAVA_EVENT_REFUSED;
    control_send(session, &event);
}

static bool add_watch(struct session *session, const struct java_watch *watch)
{
    size_t size = (session->watch_count + 1) * sizeof(*watch);
    struct java_watch *watches = realloc(session->watches, size);

    if (!watches)
        return false;
    session->watches = watches;
    watches[session->watch_count++] = *watch;
    return true;
}

static void *map_shared(int fd, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTDUMP);
    return memory;
}

/* Lets go of the lock meanwhile. */
static bool run_commit(unsigned ended_sessions, bool suspects_all)
{
    if (!commit_is_possible()) {
        is_commit_delayed = true;
        return true;
    }
    suspects_all |= is_commit_delayed;
    is_commit_delayed = false;
    pthread_mutex_unlock(&agent.lock);

    bool is_done = commit_changes(ended_sessions, suspects_all);

    pthread_mutex_lock(&agent.lock);
    return is_done;
}

/* Goes on only while a session waits for it. Lets go of the lock meanwhile. */
static void renew_code(void)
{
    static int64_t next_ms;

    if (now_ms() < next_ms)
        return;
    pthread_mutex_unlock(&agent.lock);

    bool has_more = commit_renew_some_code();

    pthread_mutex_lock(&agent.lock);
    next_ms = now_ms() + JAVA_RENEWAL_PERIOD_MS;
    for (unsigned i = 0; i < JAVA_MAX_SESSIONS && !has_more; i++) {
        if (agent.sessions[i].may_miss_calls) {
            agent.sessions[i].may_miss_calls = false;
            reply(&agent.sessions[i], JAVA_EVENT_RENEWED);
        }
    }
}

static bool is_renewing(void)
{
    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++)
        if (agent.sessions[i].may_miss_calls)
            return true;
    return false;
}

static void commit_session(struct session *session)
{
    if (!run_commit(0, false)) {
        reply(session, JAVA_EVENT_REFUSED);
        return;
    }
    /* A method that another session had installed may be missed in the same places. */
    session->may_miss_calls |= commit_may_have_missed() || is_renewing();
    methods_activate(number_of(session));
    reply(session, JAVA_EVENT_DONE);
}

static bool release_classes(struct session *session, uint64_t ticket)
{
    if (session->is_late) {
        if (!run_commit(0, false))
            return false;
        session->is_late = false;
        reply(session, JAVA_EVENT_LATE);
    }
    methods_activate(number_of(session));
    session->released_ticket = ticket;
    is_fresh = false;
    return true;
}

static bool accept_sampling(struct session *session, const struct java_sampling_plan *plan, int fd)
{
    struct java_samples *samples = map_shared(fd, sizeof(*samples));

    if (agent.plan.release == 0)
        agent.plan.symbols = plan->symbols;
    if (is_fresh)
        remove_own_option();
    is_fresh = false;
    if (samples)
        sampling_open(number_of(session), samples, plan);
    return samples != NULL;
}

/* Lets go of the lock meanwhile. */
static bool survey(struct session *session, uint32_t sample_bytes)
{
    pthread_mutex_unlock(&agent.lock);
    sampling_survey(number_of(session), sample_bytes);
    pthread_mutex_lock(&agent.lock);
    return true;
}

/* False ends the session. */
static bool serve_request(struct session *session, const struct java_request *request, int fd)
{
    if (request->kind == JAVA_REQUEST_SAMPLE)
        return accept_sampling(session, &request->sampling, fd);
    if (request->kind == JAVA_REQUEST_SURVEY)
        return survey(session, request->sample_bytes);
    if (!session->is_planned && request->kind != JAVA_REQUEST_PLAN)
        return false;
    switch (request->kind) {
    case JAVA_REQUEST_PLAN:
        accept_plan(session, &request->plan);
        return session->is_planned;
    case JAVA_REQUEST_WATCH:
        return add_watch(session, &request->watch);
    case JAVA_REQUEST_TIMING:
        return (session->timing = map_shared(fd, JAVA_TIMING_BYTES)) != NULL;
    case JAVA_REQUEST_VALUES:
        values_forget_classes();
        return (session->values = map_shared(fd, sizeof(*session->values))) != NULL;
    case JAVA_REQUEST_RINGS:
        batches_begin(number_of(session), map_shared(fd, sizeof(struct recorder_rings)),
                      &request->clock);
        return true;
    case JAVA_REQUEST_METHODS:
        for (unsigned i = 0; i < request->count; i++)
            methods_want(number_of(session), &request->methods[i]);
        return true;
    case JAVA_REQUEST_COMMIT:
        commit_session(session);
        return true;
    case JAVA_REQUEST_RENEW:
        pthread_mutex_unlock(&agent.lock);
        commit_renew_compilations(request->compilations, request->count);
        pthread_mutex_lock(&agent.lock);
        return true;
    case JAVA_REQUEST_RELEASE:
        return release_classes(session, request->ticket);
    default:
        return false;
    }
}

static bool receive_request(struct session *session)
{
    struct java_request request;
    struct iovec part = {&request, sizeof(request)};
    struct {
        struct cmsghdr header;
        int fd;
    } rights = {.fd = -1};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(session->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return true;

    bool goes_on = size == sizeof(request) && serve_request(session, &request, rights.fd);

    if (rights.fd >= 0)
        close(rights.fd);
    return goes_on;
}

static void nap(void)
{
    pthread_mutex_unlock(&agent.lock);
    poll(NULL, 0, RETRY_MS);
    pthread_mutex_lock(&agent.lock);
}

static void withdraw(struct session *session)
{
    session->is_planned = false;
    session->watch_count = 0;
    is_fresh = false;
    methods_withdraw(number_of(session));
    while (methods.last_index != 0 &&
           !(commit_is_possible() && run_commit(1U << number_of(session), false)))
        nap();
    while (natives_are_reporting())
        nap();
}

static void close_session(struct session *session)
{
    bool is_last = true;

    pthread_mutex_unlock(&agent.lock);
    sampling_close(number_of(session));
    pthread_mutex_lock(&agent.lock);
    if (session->is_planned)
        withdraw(session);
    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++)
        is_last &= !agent.sessions[i].is_planned;
    if (is_last && agent.is_hooked) {
        while (compilers_are_adding_probes())
            nap();
        interpreter_restore();
        hooks_remove();
        methods_clear();
    }
    if (session->timing)
        munmap(session->timing, JAVA_TIMING_BYTES);
    if (session->values)
        munmap(session->values, sizeof(*session->values));
    if (session->batches.rings)
        munmap(session->batches.rings, sizeof(struct recorder_rings));
    free(session->watches);
    reply(session, JAVA_EVENT_DONE);
    close(session->socket);
    *session = (struct session){0};
}

/* False if no session is open. */
static bool serve_once(void)
{
    struct pollfd waits[JAVA_MAX_SESSIONS + 1] = {[JAVA_MAX_SESSIONS] = {wakeup_fd, POLLIN}};
    bool has_session = false;
    eventfd_t ignored;

    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++) {
        const struct session *session = &agent.sessions[i];

        waits[i] = (struct pollfd){session->is_open ? session->socket : -1, POLLIN};
        has_session |= session->is_open;
    }
    if (!has_session)
        return false;
    pthread_mutex_unlock(&agent.lock);
    poll(waits, JAVA_MAX_SESSIONS + 1,
         is_commit_delayed ? RETRY_MS
         : is_renewing()   ? JAVA_RENEWAL_PERIOD_MS
                           : -1);
    eventfd_read(wakeup_fd, &ignored);
    pthread_mutex_lock(&agent.lock);
    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++)
        if (waits[i].revents && !receive_request(&agent.sessions[i]))
            close_session(&agent.sessions[i]);
    if (is_commit_delayed && agent.is_hooked)
        run_commit(0, true);
    if (is_renewing())
        renew_code();
    return true;
}

static void *serve(void *unused)
{
    bool has_left_jvm = false;

    pthread_mutex_lock(&agent.lock);
    for (;;) {
        if (serve_once()) {
            has_left_jvm = false;
        } else if (has_left_jvm) {
            break;
        } else { /* another sonde may connect meanwhile */
            pthread_mutex_unlock(&agent.lock);
            joining_leave();
            pthread_mutex_lock(&agent.lock);
            has_left_jvm = true;
        }
    }
    close(wakeup_fd);
    agent.is_serving = false;
    pthread_mutex_unlock(&agent.lock);
    return unused;
}

static bool wake_control_thread(void)
{
    pthread_attr_t attributes;

    if (agent.is_serving)
        return eventfd_write(wakeup_fd, 1) == 0;
    wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup_fd < 0)
        return false;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, CONTROL_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    agent.is_serving = pthread_create(&agent.control_thread, &attributes, serve, NULL) == 0;
    pthread_attr_destroy(&attributes);
    if (!agent.is_serving)
        close(wakeup_fd);
    return agent.is_serving;
}

static bool open_session(int fd)
{
    struct java_event event = {.kind = JAVA_EVENT_REFUSED, .refusal = JAVA_REFUSAL_BUSY};
    struct session *session = agent.sessions;

    while (session < agent.sessions + JAVA_MAX_SESSIONS && session->is_open)
        session++;
    if (session < agent.sessions + JAVA_MAX_SESSIONS) {
        if (wake_control_thread()) {
            *session = (struct session){.socket = fd, .is_open = true, .epoch = ++agent.epoch};
            return true;
        }
        event.refusal = JAVA_REFUSAL_THREAD;
    }
    control_send(&(struct session){.socket = fd}, &event);
    return false;
}

static bool name_file(struct sockaddr_un *out, const char *folder, const char *name)
{
    size_t length = strlen(folder);

    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length + 1 + strlen(name) >= sizeof(out->sun_path))
        return false;
    memcpy(out->sun_path, folder, length);
    out->sun_path[length] = '/';
    memcpy(out->sun_path + length + 1, name, strlen(name));
    return true;
}

/* sonde deletes the agent's file. A later one loads the same copy through this descriptor. */
static void keep_own_file(const char *folder)
{
    static bool is_kept;
    struct sockaddr_un file;

    if (!is_kept && name_file(&file, folder, JAVA_AGENT_FILE))
        is_kept = open(file.sun_path, O_RDONLY | O_CLOEXEC) >= 0;
}

/* sonde listens as the JVM's user. Whoever speaks to the agent can run any code in the JVM. */
static bool is_own_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

static int connect_to_sonde(struct java_vm *vm, const char *folder)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int status = 0;

    if (fd < 0)
        return errno;
    agent.vm = vm;
    if (!folder || !name_file(&address, folder, JAVA_SOCKET_FILE)) {
        status = EINVAL;
    } else {
        keep_own_file(folder);
        if (connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0)
            status = errno;
        else if (!is_own_user(fd))
            status = EPERM;
    }
    if (status != 0 || !open_session(fd))
        close(fd);
    return status;
}

int Agent_OnAttach(struct java_vm *vm, const char *options, void *reserved)
{
    (void)reserved;
    pthread_mutex_lock(&agent.lock);

    int status = connect_to_sonde(vm, options);

    pthread_mutex_unlock(&agent.lock);
    return status;
}

/* Waits until sonde has said which classes it watches. The JVM starts whatever happens. */
int Agent_OnLoad(struct java_vm *vm, const char *options, void *reserved)
{
    (void)reserved;
    pthread_mutex_lock(&agent.lock);
    launch_folder = options;
    is_fresh = connect_to_sonde(vm, options) == 0;
    for (int waited_ms = 0; is_fresh && agent.is_serving && waited_ms < STARTUP_LIMIT_MS;
         waited_ms += RETRY_MS)
        nap();
    is_fresh = false;
    pthread_mutex_unlock(&agent.lock);
    return 0;
}

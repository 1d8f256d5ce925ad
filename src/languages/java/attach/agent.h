/* sonde's end of a session with the Java agent (src/languages/java/abi/protocol.h). */
#pragma once

#include "base/vector.h"
#include "inject/launch.h"
#include "languages/java/abi/protocol.h"
#include "languages/java/attach/library.h"
#include "languages/java/hotspot/hotspot.h"

struct timing_function;

/* Everything that the agent sends is untrusted. */
struct jvm_agent {
    struct process *process; /* NULL until it is opened */
    struct jvm_folder folder;
    struct jvm_library library;
    int socket; /* -1 until the agent has connected */
    bool has_ended;
    unsigned session;
    uint64_t sites_address;
    uint64_t losses[JAVA_LOSSES];
    bool may_miss_calls;
    VECTOR(struct java_event) backlog; /* arrived while sonde waited for an answer */
    struct timing_function *timing;
    bool can_read_values;
    struct java_values *values;
    struct java_samples *samples;
};

/* Loads the agent into a running JVM, or finds the one that is there, and starts a session. */
bool jvm_agent_attach(struct jvm_agent *agent, const struct hotspot *vm, struct error *error);

/*
 * Has a held `java` child load the agent as it starts. Call jvm_agent_accept when
 * folder.listener is readable, and then jvm_agent_begin. The JVM waits for the first release.
 */
bool jvm_agent_launch(struct jvm_agent *agent, struct launch *launch, struct process *process,
                      struct error *error);
bool jvm_agent_accept(struct jvm_agent *agent);
bool jvm_agent_begin(struct jvm_agent *agent, const struct hotspot *vm, struct error *error);

/*
 * A session that samples the heap: jvm_agent_load, or else the launch and the accept, and then
 * jvm_agent_sample, which sets `samples`. Neither that nor a survey waits for the agent.
 */
bool jvm_agent_load(struct jvm_agent *agent, const struct hotspot *vm, struct error *error);
bool jvm_agent_sample(struct jvm_agent *agent, const struct java_sampling_plan *plan,
                      struct error *error);
bool jvm_agent_survey(struct jvm_agent *agent, uint32_t sample_bytes, struct error *error);

/* Where in the library this session's site is. */
uint64_t jvm_agent_site_offset(const struct jvm_agent *agent, enum java_site site,
                               bool uses_fast_nop);

/* JAVA_MAX_TIMED of them, shared with the agent on first use. NULL on failure. */
struct timing_function *jvm_agent_timing(struct jvm_agent *agent, struct error *error);

/* The same for this. It fails in a build of the JVM whose values can't be read. */
struct java_values *jvm_agent_values(struct jvm_agent *agent, struct error *error);

/* These succeed, and do nothing, once the JVM has exited. */
bool jvm_agent_give_rings(struct jvm_agent *agent, int rings_fd, const struct recorder_clock *clock,
                          struct error *error);
bool jvm_agent_watch(struct jvm_agent *agent, const struct java_watch *watch, struct error *error);
bool jvm_agent_want(struct jvm_agent *agent, const struct java_method_request *methods,
                    size_t count, struct error *error);
bool jvm_agent_renew(struct jvm_agent *agent, const int32_t *compilations, unsigned count,
                     struct error *error);
bool jvm_agent_commit(struct jvm_agent *agent, struct error *error);
bool jvm_agent_release(struct jvm_agent *agent, uint64_t ticket, struct error *error);

/* Never waits. False if there is none. */
bool jvm_agent_next_event(struct jvm_agent *agent, struct java_event *event);

/* Waits until the agent has undone this session. */
bool jvm_agent_stop(struct jvm_agent *agent, struct error *error);

/* Accepts a zeroed one. */
void jvm_agent_close(struct jvm_agent *agent);

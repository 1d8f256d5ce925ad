/* One process that java probes name: its classes, its queries and its agent. */
#pragma once

#include "languages/java/attach/agent.h"
#include "languages/java/frames/frames.h"
#include "languages/java/provider/query.h"
#include "languages/java/provider/sampled_code.h"
#include "providers/host.h"
#include "providers/provider.h"
#include "providers/replay/batches.h"

enum jvm_state {
    JVM_HELD,      /* a -c child that is the java program, and has not started */
    JVM_LAUNCHING, /* such a child, on its way to loading the agent */
    JVM_EXPECTED,  /* another -c child, which may become a JVM */
    JVM_OPEN,      /* its classes can be read */
    JVM_ENDED,
};

struct java_probe {
    struct probe probe;
    struct traced_method *traced;
    enum java_site site;
};

/* All methods of one name: a class may be loaded by many loaders, or be redefined. */
struct traced_method {
    struct jvm *jvm;
    const struct java_method *method;
    struct java_interest interest;
    uint32_t roots;
    struct java_signature signature;
    bool is_pending;
    struct java_probe probes[JAVA_PROBE_KINDS];
};

struct jvm {
    struct host *host;
    struct java_frames *frames;
    struct process *process;
    const char *provider_name;
    enum jvm_state state;
    struct hotspot vm;
    struct java_classes classes;
    VECTOR(struct query *) queries;
    struct table queries_by_name;
    struct table traced_by_hash;
    struct firing firings[JAVA_SITE_KINDS];
    VECTOR(int) attached_programs;
    struct batches *batches;
    uint32_t numbered_count;
    uint32_t timed_count;

    /* See values.c. */
    const char *path_names[JAVA_PATHS];
    bool has_complained[JAVA_PATHS];
    const struct key_rule *key_rules[JAVA_MAX_KEY_RULES];
    uint32_t most_keys;
    uint32_t known_keys;

    struct sampled_code sampled;
    struct jvm_agent agent;
    bool has_waited; /* in vain, for it to run */
    bool is_connected;
    bool has_failed;
    struct error failure;
    bool has_joined_late; /* and has not said so yet */
    bool follows_carriers;
    bool has_checked_tiers;
    bool has_announced_discard;
    bool has_announced_misses;
    bool needs_scan;
    bool needs_commit;
    bool needs_release;
    uint64_t ticket;
    uint64_t connected_ns;
    uint64_t next_survey_ns;
    struct java_class_list waiting; /* classes whose threads wait for the release */
    VECTOR(struct traced_method *) pending;
};

/* Reads only. Fails, with the reason, for a process that could not be traced. */
bool jvm_open(struct jvm *jvm, struct error *error);

uint64_t jvm_count_compilations(const struct jvm *jvm);

/* Adds to what is wanted of a method, from the next jvm_start on. */
bool jvm_use(struct traced_method *traced, enum java_use use, struct error *error);

/* Loads the agent, if that has not been done. */
bool jvm_connect(struct jvm *jvm, struct error *error);

/* Runs a program at one of this session's sites. */
bool jvm_attach(struct jvm *jvm, enum java_site site, int program_fd, struct links *out,
                struct error *error);

bool jvm_start(struct jvm *jvm, struct error *error);
bool jvm_refresh(struct jvm *jvm, bool *changed, struct error *error);
void jvm_stop(struct jvm *jvm);
void jvm_close(struct jvm *jvm);

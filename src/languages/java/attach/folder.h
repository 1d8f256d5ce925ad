/*
 * A private folder in a JVM's own file system, from which it loads the agent and where the agent
 * finds sonde's socket. It belongs to the JVM's user, and lasts only until the agent has connected.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"
#include "process/process.h"

struct jvm_folder {
    const struct process *process; /* NULL if there is no folder */
    char path[64];                 /* as the process sees it */
    int parent_fd;
    int fd;
    int listener;
};

/* `holds_agent` says that it must be a place from which code can be loaded safely. */
bool jvm_folder_open(struct jvm_folder *folder, const struct process *process, bool holds_agent,
                     struct error *error);

/* Returns a descriptor of the new file, open for reading, or -1. */
int jvm_folder_add_agent(struct jvm_folder *folder, const void *bytes, size_t size,
                         struct error *error);

/* The connection that the process has made, or -1 if there is none yet. */
int jvm_folder_accept(struct jvm_folder *folder);

/* Accepts a zeroed one. */
void jvm_folder_close(struct jvm_folder *folder);

/*
 * Between these two the calling thread acts as the process's user. A JVM trusts only its own, and
 * in a user namespace even root is a stranger who can make no file.
 */
struct user_identity {
    uid_t uid;
    gid_t gid;
    bool was_dumpable;
};

bool jvm_assume_user(const struct process *process, struct user_identity *own, struct error *error);
void jvm_resume_identity(const struct user_identity *own);

/* Whether the other end of a connected socket is this process. */
bool jvm_is_peer(const struct process *process, int fd);

/*
 * The processes that one target stands for: itself and its children of fork, such as the workers of
 * a php-fpm master. With opcache they share oplines with relatives that are not traced, and those
 * need the agent too.
 */
#pragma once

#include "inject/agent.h"
#include "inject/shared.h"
#include "languages/php/zend/runtime.h"

struct php_member {
    struct process *process;
    bool is_traced;
};

struct php_members {
    VECTOR_OF(struct php_member);
};

/* Parents come before their children. */
bool php_pool_list(const struct php_runtime *target, bool with_relatives, struct php_members *out,
                   struct error *error);

/* Every running process that has PHP, but for the children of fork of another. */
void php_pool_find_all(struct processes *processes, struct php_members *out);

/* The name for a channel's shared memory, which tells whose agent it is for. */
void php_pool_name_channel(const struct agent *agent, char *name, size_t size);

/*
 * Loads the agent into every member that lacks the channel, and has it join. No agent patches
 * anything until the channel is open. `rings_fd` may be -1.
 */
bool php_pool_join(const struct php_runtime *target, const struct agent *agent,
                   const struct shared *channel, int rings_fd, bool *has_started,
                   struct error *error);

/*
 * Starts commands, and traces them and their descendants for the follower (process/follower.h), so
 * that each waits at a fork, an exec and its end until the listeners have returned.
 *
 * Being traced changes a program: its signals pass through sonde, and no debugger can attach. So a
 * process is left to be observed as soon as its hold_until_ns has passed, which by default is
 * before it has run at all. One that another tracer wants is let go too. If sonde dies, the kernel
 * lets them all go.
 */
#pragma once

#include "base/notice.h"
#include "inject/launch.h"
#include "process/follower.h"

struct ptracer;

struct ptracer *ptracer_open(struct follower *follower, const struct notifier *notifier);

/* Lets every process go, but kills a command that is still held, and so has done nothing. */
void ptracer_close(struct ptracer *ptracer);

/* Adds the command as a target, which is_held until ptracer_release. */
struct followed *ptracer_start(struct ptracer *ptracer, const struct launch_command *command,
                               struct error *error);

/* Of a process that is_held. */
struct launch *ptracer_launch(struct ptracer *ptracer, pid_t pid);

/* Readable when ptracer_turn has something to do. */
int ptracer_descriptor(const struct ptracer *ptracer);

/* Deals with what has happened, without waiting. */
void ptracer_turn(struct ptracer *ptracer);

/*
 * Stops every thread of a traced process in such a way that stopped_open can borrow it, and does
 * nothing to another. It takes turns meanwhile, so no listener may call it.
 */
bool ptracer_hold(struct ptracer *ptracer, pid_t pid, struct error *error);
void ptracer_release(struct ptracer *ptracer, pid_t pid);

/* When a traced process was last sent SIGINT or SIGTERM, or 0. */
uint64_t ptracer_asked_to_end_ns(const struct ptracer *ptracer);

/* Each takes turns until nothing is traced any more, but for what is_held in the second case. */
void ptracer_kill_all(struct ptracer *ptracer);
void ptracer_let_all_go(struct ptracer *ptracer);

/*
 * Downloads debug files from the servers in DEBUGINFOD_URLS, on a thread of its own. Whoever needs
 * one waits for it only while no target can be waiting for sonde, and otherwise goes on without.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/notice.h"

struct download;

/* Nothing is downloaded before this, or if no server is named. */
void debuginfod_enable(struct notifier notifier);

/* Starts a download, or finds the earlier one. It lasts as long as sonde. NULL if not enabled. */
struct download *debuginfod_request(const char *build_id, const char *name);

/* Whether it is over, having waited if that is allowed. *path is NULL if it brought no file. */
bool debuginfod_await(const struct download *download, const char **path);
void debuginfod_await_all(void);

/* Nobody waits while any owner forbids it. An owner is any address, and may repeat itself. */
void debuginfod_forbid_waiting(const void *owner);
void debuginfod_allow_waiting(const void *owner);

bool debuginfod_is_enabled(void);

/* How many files have come. What was named at a lower count may have a better name now. */
uint64_t debuginfod_arrivals(void);

/* The session's side of the follower: starting -c and finding -p, and when the run is over. */
#pragma once

#include "base/error.h"

struct session;

/* Fills in host->targets. Commands are left held. */
bool targets_open(struct session *session, struct error *error);

/* Lets every process that is held run. */
void targets_release(struct session *session);

/* Has the listeners told what has happened, and ends the run if nothing is left to trace. */
void targets_turn(struct session *session);

/* Whether held commands are ending by themselves, after a Ctrl-C that has reached them too. */
bool targets_need_time(struct session *session);

/* Ends and reaps the commands. */
void targets_close(struct session *session);

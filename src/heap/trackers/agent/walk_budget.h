/* sonde's end of abi/heap/walk_budget.h. All of it needs the family's lock. */
#pragma once

#include "heap/trackers/agent/channel.h"

/* From now on, the channel's walks are rationed. */
void walk_budget_open(struct channel *channel);

/* For each event, before it is applied to the live heap. */
void walk_budget_note(struct walk_budget *budget, struct live_heap *live_heap,
                      const struct live_heap_event *event);

/* After each drain. */
void walk_budget_share_out(struct walk_budget *budget);

void walk_budget_close(struct walk_budget *budget);

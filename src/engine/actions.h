/* The actions that the consumer carries out. */
#pragma once

#include "abi/programs.h"
#include "base/error.h"
#include "codegen/layout.h"

struct session;

/* Values that the action shows are added to the consumer's. */
bool actions_perform(struct session *session, const struct record_header *record,
                     const struct record_action *action, struct error *error);

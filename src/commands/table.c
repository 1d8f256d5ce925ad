/* The ready commands, in the order of `sonde --help`. */
#include "commands/command.h"

extern const struct command latency_command;
extern const struct command leaks_command;
extern const struct command profile_command;
extern const struct command stacks_command;
extern const struct command diff_command;
extern const struct command ps_command;
extern const struct command doctor_command;

const struct command *const commands[] = {
    &latency_command, &leaks_command, &profile_command, &stacks_command,
    &diff_command,    &ps_command,    &doctor_command,  NULL,
};

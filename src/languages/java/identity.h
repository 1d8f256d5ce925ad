/* What a JVM is, and what it runs: the members of struct language that only look. */
#pragma once

#include "languages/language.h"

void java_name_program(const struct strings *words, struct arena *arena, struct strings *out);
bool java_has_started(struct process *process);
void java_describe(struct process *process, struct arena *arena, struct runtime_facts *out);

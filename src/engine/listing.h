/* What a compiled script would do, shown without doing it: -l, -v and -S. */
#pragma once

#include "engine/session.h"

/* With `shows_arguments`, the types of each probe's args[] too. */
bool session_list_probes(struct session *session, bool shows_arguments, struct error *error);

void session_report_stability(struct session *session, size_t source_index, const char *title);

/* Appends the BPF instructions of each clause. */
bool session_disassemble(struct session *session, struct text *out, struct error *error);

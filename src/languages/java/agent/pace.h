/* How fast compiled code may be discarded, so that a busy JVM goes on with its own work. */
#pragma once

#include <stdbool.h>

/* For each compiler thread, as it begins a compilation. */
void pace_note_compiler(void);

/* The rest are for the control thread. Call this before each round of discarding. */
void pace_update(void);

/* The first may lead into debt, and the second not. */
bool pace_allows_more(void);
bool pace_has_room_for(long code_bytes);
void pace_charge(long code_bytes, bool is_by_c1);

/* An attach has costs of its own, so nothing more goes for about a second. */
void pace_charge_attach(void);

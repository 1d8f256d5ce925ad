/* Takes from a process all that it does not need to serve the sockets that it has. */
#pragma once

#include <stdbool.h>

bool confinement_enter(void); /* false with errno set */

/* A target can truncate a file that sonde has mapped. Reading the lost part must not kill sonde. */
#pragma once

#include <stdbool.h>

/* From now on such a part reads as zeroes, which every reader of untrusted bytes copes with. */
void truncation_survive(void);

bool truncation_has_happened(void);

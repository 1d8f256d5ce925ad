/* What Go's code looks like on this processor. */
#pragma once

#include "languages/go/abi/view.h"
#include "languages/go/tables/pclntab.h"

int go_register_of_argument(unsigned index);

/* Sets storage_offset or storage_slot (as linked) and m_curg, from runtime.systemstack's code. */
bool go_study_systemstack(struct elf_file *elf, const struct go_function *function,
                          struct go_view *view);

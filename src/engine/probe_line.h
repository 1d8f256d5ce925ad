/* What says which probe a record is from: the columns of a line, flow indentation, or JSON. */
#pragma once

#include "abi/programs.h"
#include "providers/provider.h"

struct session;

/* `next` is the record that follows, if it is known. False if it is quiet, and there is no line. */
bool probe_line_begin(struct session *session, const struct probe *probe,
                      const struct record_header *record, const struct record_header *next);

/* The whole record, from the consumer's values and words. */
void probe_line_json(struct session *session, const struct probe *probe,
                     const struct record_header *record);

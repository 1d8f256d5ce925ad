/* What the descriptors of a finding are open on: paths and peers, the commonest first. */
#pragma once

#include "heap/report/findings.h"
#include "report/json.h"

void names_as_text(const struct finding *finding, struct text *out);
void names_as_json(const struct finding *finding, struct json *json);

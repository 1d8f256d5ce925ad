/* The ready questions, for PHP. */
#pragma once

#include <stdbool.h>

#include "languages/php/abi/protocol.h"
#include "languages/question.h"

extern const struct question_row php_questions[];
extern const struct question_note php_question_notes[];

/* Whether they name it so. It is then a built-in, of an extension that may well be absent. */
bool php_questions_name(const struct php_name *pattern);

/* The rows of the ready questions that apply in one run, and the D that follows requests. */
#pragma once

#include "abi/folding.h"
#include "languages/language.h"

extern const struct question_kind {
    const char *name; /* of its option, and in a file of rows */
    const char *noun;
    const char *plural;
    const char *fold;     /* the D subroutine that makes a key of its text */
    enum fold agent_fold; /* the same in an agent, if there is one */
} question_kinds[QUESTIONS];

struct questions {
    VECTOR_OF(struct question_row);
    const struct language *language; /* whose requests are meant, or NULL */
};

/* The language of the process that has requests or other questions, or NULL. */
const struct language *questions_language(const struct process *process);

/* The language's own rows, and then those in the file. Either may be NULL. */
bool questions_load(struct questions *out, const struct language *language, const char *path,
                    struct arena *arena, struct error *error);

/* "java$target:a.B:run" */
const char *question_description(const struct question_row *row, struct arena *arena);
const struct language *question_language(const struct question_row *row);

/* Whether the request is known only from the clauses below. They need zdefs. */
bool questions_follow_requests(const struct questions *questions);

/* In D: the path of the request that the thread is serving, or "". */
const char *questions_request(const struct questions *questions);

/* To go before and after the clauses that use it. Each returns how many it has written. */
unsigned questions_write_request_entry(const struct questions *, struct arena *, struct text *out);
unsigned questions_write_request_return(const struct questions *, struct arena *, struct text *out);

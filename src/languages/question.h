/* Ready questions, such as "which requests are slow?", and the functions that answer them. */
#pragma once

enum question {
    QUESTION_REQUESTS,
    QUESTION_QUERIES,
    QUESTION_OUTGOING,
    QUESTIONS,
};

/*
 * Each call of the functions is one request or query, unless it is inside another such call. Where
 * several rows match a function, the last one counts.
 */
struct question_row {
    enum question question;
    const char *functions; /* PROVIDER:SCOPE:FUNCTION, as in a probe description with no process */

    /* In D, at their entry: a path, SQL or URL. If NULL, those that no other row has are named. */
    const char *text;
    const char *condition; /* likewise, if only some of their calls count; or NULL */
};

/* One clause of D that keeps what a row's text needs, such as the SQL of a prepared statement. */
struct question_note {
    enum question question;
    const char *clause;
};

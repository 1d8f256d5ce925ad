/*
 * The part of the script for --by, --show, --if and the ready questions. Each expression has a
 * clause of its own, so that a fault leaves only that one unknown. Arguments are read at a call's
 * entry, and what its return needs of them is kept in self-> variables meanwhile.
 */
#include <inttypes.h>

#include "commands/latency/script.h"

#define FORMAT(w, ...) arena_format(&(w)->latency->arena, __VA_ARGS__)

static enum group group_of(const struct subject *subject)
{
    return subject->language == &native_language ? NATIVE : MANAGED;
}

/* Where an open call keeps the this-> variable of that name. */
static const char *kept(struct writer *w, enum group group, const char *name)
{
    return FORMAT(w,
                  group == NATIVE ? "self->native_%s[probemod, probefunc, arg15]"
                                  : "self->kept_%s[this->depth]",
                  name);
}

static void write_alone(struct writer *w, const struct subject *subject, const char *probe,
                        const char *predicate, const char *statement)
{
    script_begin(w, FORMAT(w, "%s:%s", subject->description, probe), predicate, ROLE_SILENT);
    script_line(w, "%s", statement);
    script_end(w);
}

static const char *term_name(struct writer *w, const struct term *term)
{
    return FORMAT(w, "term%td", term - w->latency->terms.items);
}

/* An exception is known at the unwind probe, before this->depth has been set for the return. */
static void keep_value(struct writer *w, const struct subject *subject, enum moment moment,
                       const char *name, const char *value)
{
    if (moment == MOMENT_ENTRY)
        write_alone(w, subject, "entry", "this->is_wanted",
                    FORMAT(w, "%s = %s;", kept(w, group_of(subject), name), value));
    else
        write_alone(w, subject, "unwind", "(this->depth = self->depth)",
                    FORMAT(w, "%s = %s;", kept(w, MANAGED, name), value));
}

static void take(struct writer *w, enum group group, const char *name)
{
    script_line(w, "this->%s = %s;", name, kept(w, group, name));
    script_line(w, "%s = 0;", kept(w, group, name));
}

/*
 * Visits the values in a late term that are gone when the call returns. It writes the clauses that
 * keep them, or else those that take them, and returns the term with variables in their place.
 */
static const char *carry_values(struct writer *w, const struct subject *subject,
                                const struct term *term, bool is_return)
{
    const char *text = "";
    const char *copied = term->text;
    const char *end;
    unsigned count = 0;
    enum moment moment;

    for (const char *at = copied; (moment = terms_next_value(&at, &end)); at = end) {
        const char *name = FORMAT(w, "%s_%td_%u", term_name(w, term),
                                  subject - w->latency->subjects.items, count++);

        if (moment == MOMENT_RETURN)
            continue;
        if (is_return) {
            script_begin(w, FORMAT(w, "%s:return", subject->description), "this->start",
                         ROLE_SILENT);
            take(w, group_of(subject), name);
            script_end(w);
        } else {
            keep_value(w, subject, moment, name, FORMAT(w, "%.*s", (int)(end - at), at));
        }
        text = FORMAT(w, "%s%.*sthis->%s", text, (int)(at - copied), copied, name);
        copied = end;
    }
    return FORMAT(w, "%s%s", text, copied);
}

static void write_term(struct writer *w, const struct term *term)
{
    const char *probe = term->is_late ? "return" : "entry";
    const char *name = term_name(w, term);

    script_begin_on(w, BOTH, probe, NULL, ROLE_SILENT);
    script_line(w, term->use == TERM_IF ? "this->%s = 0;" : "this->%s = \"?\";", name);
    script_end(w);
    vector_for_each(subject, &w->latency->subjects) {
        const char *text = term->is_late ? carry_values(w, subject, term, true) : term->text;

        write_alone(w, subject, probe, "this->is_wanted",
                    FORMAT(w,
                           term->use == TERM_IF ? "this->%s = !!(%s);" : "this->%s = textof(%s);",
                           name, text));
    }
    if (term->use == TERM_IF) {
        script_begin_on(w, BOTH, probe, NULL, ROLE_SILENT);
        script_line(w, "this->is_wanted = this->%s;", name);
        script_end(w);
    }
}

static void write_terms(struct writer *w, bool is_late)
{
    const struct latency *latency = w->latency;
    bool has_key = latency->question != QUESTIONS;
    bool adds_to_key = has_key && !is_late;

    vector_for_each(term, &latency->terms) {
        if (term->is_late == is_late)
            write_term(w, term);
        adds_to_key |= term->use == TERM_BY && term->is_late == is_late;
    }
    if (!adds_to_key)
        return;
    script_begin_on(w, BOTH, is_late ? "return" : "entry", "this->is_wanted", ROLE_SILENT);
    if (has_key && !is_late)
        script_line(w, "this->key = %s(this->asked);", question_kinds[latency->question].fold);
    vector_for_each(term, &latency->terms) {
        if (term->use == TERM_BY && term->is_late == is_late)
            script_line(w,
                        has_key ? "this->key = strjoin(strjoin(this->key, \", \"), this->%s);"
                                : "this->key = this->%s;",
                        term_name(w, term));
        has_key |= term->use == TERM_BY;
    }
    /* The rest of the key is yet to come, so a call that is running has no row of its own. */
    vector_for_each(term, &latency->terms)
        adds_to_key &= is_late || term->use != TERM_BY || !term->is_late;
    if (adds_to_key) {
        script_line(w, "if (!has_row[this->key] && row_count >= %" PRIu64 ")",
                    latency->settings->most_rows);
        script_line(w, "    this->key = \"" LATENCY_OTHER_ROW "\";");
        script_line(w, "else if (!has_row[this->key])");
        script_line(w, "    has_row[this->key] = ++row_count;");
    }
    script_end(w);
}

/* Calls `visit` with the name of each variable that is set at the entry, and needed at the return.
 */
static void for_each_kept(struct writer *w, enum group group,
                          void (*visit)(struct writer *, enum group, const char *))
{
    visit(w, group, "is_wanted");
    if (latency_has_keys(w->latency))
        visit(w, group, "key");
    if (w->latency->question != QUESTIONS && latency_lists_calls(w->latency->settings))
        visit(w, group, "asked");
    vector_for_each(term, &w->latency->terms)
        if (term->use == TERM_SHOW && !term->is_late)
            visit(w, group, term_name(w, term));
}

static void keep(struct writer *w, enum group group, const char *name)
{
    script_line(w, "%s = this->%s;", kept(w, group, name), name);
}

void script_values_at_entry(struct writer *w)
{
    const struct latency *latency = w->latency;

    if (latency_has_keys(latency))
        text_append_string(w->out, "int row_count;\nint has_row[string];\n");
    for (enum group group = NATIVE; group <= MANAGED; group++) {
        if (!script_has_any(w, group))
            continue;
        script_begin_on(w, group, "entry", NULL, ROLE_SILENT);
        script_line(w, "this->key = this->asked = \"\";");
        script_line(w, "this->is_wanted = %s;",
                    group == MANAGED && latency->question != QUESTIONS ? "self->depth == 0" : "1");
        if (latency->question != QUESTIONS)
            script_line(w, "this->asked = \"?\";");
        if (group == MANAGED)
            script_line(w, "this->depth = self->depth + 1;");
        script_end(w);
    }
    vector_for_each(subject, &latency->subjects)
        if (subject->condition)
            write_alone(w, subject, "entry", "this->is_wanted",
                        FORMAT(w, "this->is_wanted = !!(%s);", subject->condition));
    vector_for_each(subject, &latency->subjects)
        if (subject->asked)
            write_alone(w, subject, "entry", "this->is_wanted",
                        FORMAT(w, "this->asked = textof(%s);", subject->asked));
    write_terms(w, false);
    vector_for_each(term, &latency->terms)
        vector_for_each(subject, &latency->subjects)
            if (term->is_late)
                carry_values(w, subject, term, false);
    for (enum group group = NATIVE; group <= MANAGED; group++) {
        if (!script_has_any(w, group))
            continue;
        script_begin_on(w, group, "entry", "this->is_wanted", ROLE_SILENT);
        for_each_kept(w, group, keep);
        script_end(w);
    }
    script_begin_on(w, BOTH, "entry", NULL, ROLE_SILENT);
    script_line(w, "this->first_key = %s;", latency_has_late_key(latency) ? "\"\"" : "this->key");
    script_end(w);
}

void script_values_at_return(struct writer *w)
{
    for (enum group group = NATIVE; group <= MANAGED; group++) {
        if (!script_has_any(w, group))
            continue;
        script_begin_on(w, group, "return", "this->start", ROLE_SILENT);
        script_line(w, "this->key = this->asked = \"\";");
        for_each_kept(w, group, take);
        script_line(w, "this->was_wanted = this->is_wanted;");
        script_line(w, "this->key = textof(this->key);");
        script_line(w, "this->first_key = %s;",
                    group == NATIVE || latency_has_late_key(w->latency) ? "\"\"" : "this->key");
        script_end(w);
    }
    write_terms(w, true);
}

void script_values_record(struct writer *w)
{
    script_line(w, "printf(\"    %%s %%s %%s\\n\", %s, this->key, this->asked);", w->row_uri);
    vector_for_each(term, &w->latency->terms)
        if (term->use == TERM_SHOW)
            script_line(w, "printf(\"    %%s\\n\", this->%s);", term_name(w, term));
}

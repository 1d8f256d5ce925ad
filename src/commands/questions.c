/* A file of rows has one on each line: the question, the functions, and an expression. */
#include "commands/questions.h"

#include <string.h>

#include "base/file.h"

#define BLANKS " \t\r"

enum {
    LARGEST_FILE = 1 << 16,
};

const struct question_kind question_kinds[QUESTIONS] = {
    [QUESTION_REQUESTS] = {"requests", "request", "requests", "foldpath", FOLD_PATH},
    [QUESTION_QUERIES] = {"queries", "query", "queries", "foldsql", FOLD_SQL},
    [QUESTION_OUTGOING] = {"outgoing", "destination", "outgoing calls", "foldurl"},
};

const struct language *questions_language(const struct process *process)
{
    for_each_language(language)
        if ((language->questions || language->request_uri) && language->recognize(process))
            return language;
    return NULL;
}

const struct language *question_language(const struct question_row *row)
{
    for_each_language(language)
        if (language->provider && string_starts_with(row->functions, language->provider->name) &&
            row->functions[strlen(language->provider->name)] == ':')
            return language;
    return NULL;
}

const char *question_description(const struct question_row *row, struct arena *arena)
{
    int length = (int)strcspn(row->functions, ":");

    return arena_format(arena, "%.*s$target%s", length, row->functions, row->functions + length);
}

static bool add_row(struct questions *questions, char *line, struct arena *arena,
                    struct error *error)
{
    const char *name = strtok_r(line, BLANKS, &line);
    struct question_row row = {0};

    if (!name || name[0] == '#')
        return true;
    while (row.question < QUESTIONS && !string_equals(question_kinds[row.question].name, name))
        row.question++;
    row.functions = strtok_r(NULL, BLANKS, &line);
    row.text = line + strspn(line, BLANKS);
    if (row.question == QUESTIONS)
        return error_set(error, "there is no question %s", name);
    if (!row.functions || !row.text[0])
        return error_set(error, "this row needs functions and an expression");
    if (!question_language(&row) || strchr(row.functions, ':') == strrchr(row.functions, ':'))
        return error_set(error, "%s is not PROVIDER:SCOPE:FUNCTION", row.functions);
    vector_push_in(arena, questions, row);
    return true;
}

bool questions_load(struct questions *out, const struct language *language, const char *path,
                    struct arena *arena, struct error *error)
{
    struct text file = {0};
    bool ok = !path || file_read_up_to(path, LARGEST_FILE, &file, error);

    if (ok && file.length > LARGEST_FILE)
        ok = error_set(error, "%s is larger than %d bytes", path, LARGEST_FILE);

    char *rest = arena_string(arena, text_string(&file));

    text_close(&file);
    out->language = language;
    for (const struct question_row *row = language ? language->questions : NULL;
         row && row->functions; row++)
        vector_push_in(arena, out, *row);
    for (unsigned number = 1; ok && rest; number++) {
        if (add_row(out, strsep(&rest, "\n"), arena, error))
            continue;
        error_prefix(error, "%s:%u", path, number);
        return error_fix(error, "A row reads: queries PROVIDER:com.example.Db:run args[0]->sql");
    }
    return ok;
}

bool questions_follow_requests(const struct questions *questions)
{
    if (questions->language && questions->language->request_uri)
        return false;
    vector_for_each(row, questions)
        if (row->question == QUESTION_REQUESTS)
            return true;
    return false;
}

const char *questions_request(const struct questions *questions)
{
    if (questions_follow_requests(questions))
        return "textof(self->request)";
    return questions->language && questions->language->request_uri
               ? questions->language->request_uri
               : languages_request_uri();
}

static void write_probes(const struct questions *questions, const char *name, struct arena *arena,
                         struct text *out)
{
    const char *separator = "\n";

    vector_for_each(row, questions) {
        if (row->question != QUESTION_REQUESTS)
            continue;
        text_printf(out, "%s%s:%s", separator, question_description(row, arena), name);
        separator = ",\n";
    }
}

unsigned questions_write_request_entry(const struct questions *questions, struct arena *arena,
                                       struct text *out)
{
    unsigned count = 1;

    if (!questions_follow_requests(questions))
        return 0;
    text_append_string(out, "self int request_depth;\nself string request;\n");
    write_probes(questions, "entry", arena, out);
    text_append_string(out, "\n{\n    self->request_depth++;\n}\n");
    vector_for_each(row, questions) {
        if (row->question != QUESTION_REQUESTS)
            continue;
        text_printf(
            out, "\n%s:entry\n/self->request_depth == 1/\n{\n    self->request = textof(%s);\n}\n",
            question_description(row, arena), row->text);
        count++;
    }
    return count;
}

unsigned questions_write_request_return(const struct questions *questions, struct arena *arena,
                                        struct text *out)
{
    if (!questions_follow_requests(questions))
        return 0;
    write_probes(questions, "return", arena, out);
    text_append_string(out, "\n/self->request_depth && --self->request_depth == 0/\n"
                            "{\n    self->request = NULL;\n}\n");
    return 1;
}

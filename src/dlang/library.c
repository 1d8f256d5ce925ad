/* D libraries: the embedded ones and those of -L. None is parsed before a script needs it. */
#include <dirent.h>
#include <string.h>

#include "base/file.h"
#include "dlang/front_end.h"
#include "dlang/limit.h"
#include "dlang/parser.h"

static int is_d_file(const struct dirent *entry)
{
    return string_ends_with(entry->d_name, ".d");
}

static bool add_file(struct script *script, const char *path, struct error *error)
{
    struct text text = {0};
    const struct source *source = NULL;

    if (file_read_up_to(path, LIMIT_SOURCE_BYTES, &text, error))
        source = source_clean(&script->arena, path, text_string(&text), text.length, error);
    text_close(&text);
    if (source)
        vector_push_in(&script->arena, &script->front_end->libraries,
                       (struct library){source->name, source->text, source->size});
    return source != NULL;
}

/* As in DTrace, a directory that does not exist holds no libraries. */
static bool add_directory(struct script *script, const char *directory, struct error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_d_file, alphasort);
    bool ok = true;

    for (int i = 0; i < count; i++) {
        const char *path = arena_format(&script->arena, "%s/%s", directory, entries[i]->d_name);

        ok = ok && add_file(script, path, error);
        free(entries[i]);
    }
    free((void *)entries);
    return ok;
}

/* The first to define a name wins, so the user's libraries come first. */
static bool list_libraries(struct script *script, struct error *error)
{
    struct front_end *front = script->front_end;

    if (front->has_listed_libraries || front->omits_libraries)
        return true;
    front->libraries.count = 0;
    vector_for_each(directory, &front->library_directories) {
        if (!add_directory(script, *directory, error))
            return false;
    }
    for (const struct embedded_library *each = embedded_libraries; each->name; each++)
        vector_push_in(&script->arena, &front->libraries,
                       (struct library){each->name, each->blob->data, each->blob->size, true});
    front->has_listed_libraries = true;
    return true;
}

static bool holds_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    for (const char *at = text; length && (at = strstr(at, word)); at++) {
        if ((at == text || !lexer_is_name_character(at[-1])) &&
            !lexer_is_name_character(at[length]))
            return true;
    }
    return false;
}

bool library_parse_with(struct script *script, const char *word, struct error *error)
{
    struct front_end *front = script->front_end;

    if (!list_libraries(script, error))
        return false;
    vector_for_each(library, &front->libraries) {
        if (library->is_parsed || !holds_word(library->text, word))
            continue;
        library->is_parsed = true;

        struct source *source =
            source_verbatim(&script->arena, library->name, library->text, library->size);

        source->is_built_in = library->is_built_in;
        if (!parse_program(script, &front->shared, source, DESCRIPTION_NAME, true, error)) {
            library->is_parsed = false;
            return false;
        }
    }
    return true;
}

bool library_find(struct script *script, const char *name, const struct mention **out,
                  struct error *error)
{
    const char *space = strchr(name, ' ');

    if (!library_parse_with(script, space ? space + 1 : name, error))
        return false;

    const struct mention *mention = table_get_string(&script->front_end->shared.mentions, name);

    *out = mention && mention->declaration ? mention : NULL;
    return true;
}

bool library_exists(struct script *script, const char *file_name)
{
    struct error ignored;

    list_libraries(script, &ignored);
    vector_for_each(library, &script->front_end->libraries) {
        if (string_equals(string_basename(library->name), file_name))
            return true;
    }
    return false;
}

void library_reset(struct script *script)
{
    struct front_end *front = script->front_end;

    table_close(&front->shared.mentions);
    table_close(&front->shared.symbols);
    front->shared = (struct scope){.is_library = true};
    front->libraries.count = 0;
    front->has_listed_libraries = false;
}

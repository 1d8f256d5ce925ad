/* Lines that start with #: pragmas, and the line marks that cpp leaves. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "dlang/lexer.h"

struct directive {
    struct lexer *lexer;
    struct place place;
    uint32_t end;     /* the offset of the next line */
    const char *rest; /* what has not been read, without comments */
};

#define refuse(directive, tag, ...) \
    place_error((directive)->place, (directive)->lexer->error, tag, __VA_ARGS__)

/* The next word, without its quotes; empty at the end of the line. */
static const char *next_word(struct directive *directive)
{
    const char *start = directive->rest + strspn(directive->rest, " \t");
    bool is_quoted = *start == '"';
    size_t length = strcspn(start + is_quoted, is_quoted ? "\"" : " \t");
    const char *end = start + is_quoted + length;

    end += is_quoted && *end;
    directive->rest = end + strspn(end, " \t");
    return arena_substring(&directive->lexer->script->arena, start + is_quoted, length);
}

static bool read_line_mark(struct directive *directive)
{
    struct source *source = directive->lexer->source;
    const char *number = next_word(directive);
    const char *file = next_word(directive);

    if (!*number || number[strspn(number, "0123456789")])
        return refuse(directive, "D_PRAGMA_MALFORM", "#line needs a line number");
    if (!*file)
        file = source->marks.count ? vector_last(&source->marks).file : source->name;
    vector_push_in(&directive->lexer->script->arena, &source->marks,
                   (struct line_mark){directive->end, strtoul(number, NULL, 10), file});
    return true;
}

static bool read_error(struct directive *directive)
{
    const char *message = *directive->rest == '"' ? next_word(directive) : directive->rest;

    return refuse(directive, "D_PRAGERR", "#error: %s", message);
}

static bool read_option(struct directive *directive)
{
    struct script *script = directive->lexer->script;
    const char *word = next_word(directive);
    size_t length = strcspn(word, "=");
    struct script_option option = {
        .name = arena_substring(&script->arena, word, length),
        .value = word[length] ? word + length + 1 : NULL,
        .place = directive->place,
    };

    if (!length || *directive->rest) {
        refuse(directive, "D_PRAGMA_MALFORM", "#pragma D option takes one option");
        return error_fix(directive->lexer->error, "write NAME or NAME=VALUE, without spaces");
    }
    if (directive->lexer->in_library)
        return true;
    if (option.value && strchr(option.value, '$')) {
        option.value = macro_expand(directive->lexer, option.value, 0, directive->place);
        if (!option.value)
            return false;
    }
    if (!script_has_option(option.name)) {
        vector_push_in(&script->arena, &script->options, option);
        return true;
    }
    if (script_set_option(script, option.name, option.value, directive->lexer->error))
        return true;
    directive->lexer->error->tag = "D_PRAGMA_OPTSET";
    return place_mark(directive->place, directive->lexer->error);
}

static bool read_subject(struct directive *directive, const char *pragma)
{
    struct script *script = directive->lexer->script;
    struct pragma_subject subject = {pragma, next_word(directive), directive->place};

    if (!subject.name[0])
        return refuse(directive, "D_PRAGMA_MALFORM", "#pragma D %s needs a name", pragma);
    /* With more words, it is about a provider or a type. */
    if (!*directive->rest && !directive->lexer->in_library &&
        !string_equals(subject.name, "translator"))
        vector_push_in(&script->arena, &script->front_end->pragma_subjects, subject);
    return true;
}

static bool read_attributes(struct directive *directive)
{
    const char *word = next_word(directive);
    struct stability stability;

    if (*directive->rest && !stability_parse(word, &stability))
        return refuse(directive, "D_PRAGMA_INVAL",
                      "'%s' is not a list of attributes such as Stable/Stable/Common", word);
    return read_subject(directive, "attributes");
}

static bool read_binding(struct directive *directive)
{
    bool is_quoted = *directive->rest == '"';
    const char *word = next_word(directive);

    if (!is_quoted)
        return refuse(directive, "D_PRAGMA_MALFORM", "#pragma D binding needs a version in quotes");
    if (!option_is_version(word))
        return refuse(directive, "D_PRAGMA_INVAL", "'%s' is not a version of D", word);
    return read_subject(directive, "binding");
}

/* Libraries are found by the names that they define, in any order, so nothing is left to do. */
static bool read_dependency(struct directive *directive)
{
    const char *class = next_word(directive);
    const char *name = next_word(directive);

    if (!*name || *directive->rest)
        return refuse(directive, "D_PRAGMA_MALFORM",
                      "#pragma D depends_on needs a class and a name");
    if (string_equals(class, "provider") || string_equals(class, "module"))
        return true;
    if (!string_equals(class, "library"))
        return refuse(directive, "D_PRAGMA_INVAL",
                      "a script depends on a provider, a module or a library, not on '%s'", class);
    if (directive->lexer->in_library || library_exists(directive->lexer->script, name))
        return true;
    refuse(directive, "D_PRAGMA_DEPEND", "the script needs the library %s", name);
    return error_fix(directive->lexer->error, "name its directory with -L");
}

/* pack(N), pack(), pack(push[, N]) and pack(pop), from the word "pack" on. */
static bool read_pack(struct directive *directive, const char *text)
{
    struct arena *arena = &directive->lexer->script->arena;
    struct source *source = directive->lexer->source;
    const char *digits = strpbrk(text, "0123456789");
    unsigned long limit = digits ? strtoul(digits, NULL, 10) : 0;
    uint32_t current = source->packs.count ? vector_last(&source->packs).limit : 0;

    if (limit > 16 || (limit & (limit - 1)))
        return refuse(directive, "D_PRAGMA_INVAL", "#pragma pack takes 1, 2, 4, 8 or 16");
    if (strstr(text, "push")) {
        vector_push_in(arena, &source->pushed_packs, current);
        limit = digits ? limit : current;
    } else if (strstr(text, "pop") && source->pushed_packs.count > 0) {
        limit = source->pushed_packs.items[--source->pushed_packs.count];
    }
    vector_push_in(arena, &source->packs, (struct pack_mark){directive->end, limit});
    return true;
}

static bool read_nothing(struct directive *directive)
{
    (void)directive;
    return true;
}

static bool read_pragma(struct directive *directive);

struct directive_reader {
    const char *name;
    bool (*read)(struct directive *);
};

static const struct directive_reader directives[] = {
    {"", read_nothing},       {"error", read_error},   {"ident", read_nothing},
    {"line", read_line_mark}, {"pragma", read_pragma}, {0},
};

static const struct directive_reader pragmas[] = {
    {"attributes", read_attributes}, {"binding", read_binding},
    {"depends_on", read_dependency}, {"error", read_error},
    {"ident", read_nothing},         {"line", read_line_mark},
    {"option", read_option},         {0},
};

static const struct directive_reader *find_reader(const struct directive_reader *readers,
                                                  const char *name)
{
    while (readers->name && !string_equals(readers->name, name))
        readers++;
    return readers->name ? readers : NULL;
}

static bool read_pragma(struct directive *directive)
{
    if (string_starts_with(directive->rest, "pack(") ||
        string_starts_with(directive->rest, "pack "))
        return read_pack(directive, directive->rest);

    const char *name = next_word(directive);
    bool is_for_d = string_equals(name, "D");

    if (is_for_d)
        name = next_word(directive);

    const struct directive_reader *reader = find_reader(pragmas, name);

    if (reader)
        return reader->read(directive);
    if (!*name && directive->lexer->source->text[directive->end - 1] != '\n')
        return refuse(directive, "D_SYNTAX", "the script ends in the middle of a #pragma");
    if (!is_for_d)
        return true; /* as in C, a pragma for another compiler is passed over */
    return refuse(directive, "D_PRAGMA_INVAL", "there is no #pragma D %s", name);
}

static bool act(struct directive *directive)
{
    directive->rest += strspn(directive->rest, " \t");
    if (isdigit((unsigned char)*directive->rest))
        return read_line_mark(directive);

    const char *name = next_word(directive);
    const struct directive_reader *reader = find_reader(directives, name);

    if (reader)
        return reader->read(directive);
    refuse(directive, "D_PRAGCTL_INVAL", "#%s is not a directive of D", name);
    return error_fix(directive->lexer->error, "to run the C preprocessor first, add -C");
}

/* The length of a directive up to a comment, which is left for the lexer to pass. */
static size_t length_without_comment(const char *text)
{
    bool in_quotes = false;
    size_t length = 0;

    for (; text[length] && text[length] != '\n'; length++) {
        in_quotes ^= text[length] == '"';
        if (!in_quotes &&
            (string_starts_with(text + length, "/*") || string_starts_with(text + length, " //") ||
             string_starts_with(text + length, "\t//")))
            break;
    }
    return length;
}

bool directive_read(struct lexer *lexer)
{
    const char *text = lexer->source->text + lexer->offset;
    size_t length = length_without_comment(text);
    struct directive directive = {
        .lexer = lexer,
        .place = lexer_place(lexer),
        .end = MIN(lexer->offset + strcspn(text, "\n") + 1, lexer->source->size),
        .rest = arena_substring(&lexer->script->arena, text + 1, length - 1),
    };

    if (lexer->offset >= lexer->directives_end && !act(&directive))
        return false;
    lexer->offset += length;
    lexer->directives_end = MAX(lexer->directives_end, lexer->offset);
    return true;
}

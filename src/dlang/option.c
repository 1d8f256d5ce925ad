/* The options of -x and #pragma D option that belong to the compiler. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "dlang/front_end.h"

enum {
    NEWEST_MAJOR_VERSION = 2,
};

enum option_kind {
    OPTION_FLAG,         /* sets the bool at `offset` */
    OPTION_CPP_ARGUMENT, /* passes `text` and the value to cpp */
    OPTION_CPP_PATH,
    OPTION_LIBRARY_DIRECTORY,
    OPTION_STABILITY,
    OPTION_VERSION,
    OPTION_DIALECT, /* one of the words in `text` */
    /* These tune parts of DTrace that have no counterpart here, and change nothing. */
    OPTION_IGNORED_CHOICE, /* one of the words in `text` */
    OPTION_IGNORED_FLAG,
    OPTION_IGNORED_VALUE,
};

static const struct compiler_option {
    const char *name;
    enum option_kind kind;
    const char *text;
    size_t offset;
} options[] = {
    {"amin", OPTION_STABILITY},
    {"argref", OPTION_FLAG, NULL, offsetof(struct front_end, allows_unused_arguments)},
    {"bpflog", OPTION_IGNORED_FLAG},
    {"btfpath", OPTION_IGNORED_VALUE},
    {"core", OPTION_IGNORED_FLAG},
    {"cpp", OPTION_FLAG, NULL, offsetof(struct front_end, uses_cpp)},
    {"cppargs", OPTION_CPP_ARGUMENT, ""},
    {"cpphdrs", OPTION_FLAG, NULL, offsetof(struct front_end, lists_headers)},
    {"cpppath", OPTION_CPP_PATH},
    {"ctfpath", OPTION_IGNORED_VALUE},
    {"ctypes", OPTION_IGNORED_VALUE},
    {"debug", OPTION_IGNORED_FLAG},
    {"debugassert", OPTION_IGNORED_VALUE},
    {"defaultargs", OPTION_FLAG, NULL, offsetof(struct front_end, allows_missing_arguments)},
    {"define", OPTION_CPP_ARGUMENT, "-D"},
    {"disasm", OPTION_IGNORED_VALUE},
    {"dtypes", OPTION_IGNORED_VALUE},
    {"empty", OPTION_FLAG, NULL, offsetof(struct front_end, allows_empty)},
    {"incdir", OPTION_CPP_ARGUMENT, "-I"},
    {"iregs", OPTION_IGNORED_VALUE},
    {"kdefs", OPTION_IGNORED_FLAG},
    {"knodefs", OPTION_FLAG, NULL, offsetof(struct front_end, allows_unknown_symbols)},
    {"late", OPTION_IGNORED_CHOICE, " dynamic static "},
    {"lazyload", OPTION_IGNORED_FLAG},
    {"ldpath", OPTION_IGNORED_VALUE},
    {"libdir", OPTION_LIBRARY_DIRECTORY},
    {"linkmode", OPTION_IGNORED_CHOICE, " dynamic kernel static "},
    {"linknommap", OPTION_IGNORED_FLAG},
    {"linktype", OPTION_IGNORED_CHOICE, " dof elf "},
    {"modpath", OPTION_IGNORED_VALUE},
    {"nojtanalysis", OPTION_IGNORED_FLAG},
    {"nolibs", OPTION_FLAG, NULL, offsetof(struct front_end, omits_libraries)},
    {"pgmax", OPTION_IGNORED_VALUE},
    {"procfspath", OPTION_IGNORED_VALUE},
    {"pspec", OPTION_FLAG, NULL, offsetof(struct front_end, prefers_descriptions)},
    {"stdc", OPTION_DIALECT, " a c s t "},
    {"strip", OPTION_IGNORED_FLAG},
    {"syslibdir", OPTION_LIBRARY_DIRECTORY},
    {"sysslice", OPTION_IGNORED_VALUE},
    {"tree", OPTION_IGNORED_VALUE},
    {"tregs", OPTION_IGNORED_VALUE},
    {"udefs", OPTION_IGNORED_FLAG},
    {"undef", OPTION_CPP_ARGUMENT, "-U"},
    {"unodefs", OPTION_IGNORED_FLAG},
    {"version", OPTION_VERSION},
};

static const struct compiler_option *find_option(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (string_equals(options[i].name, name))
            return &options[i];
    }
    return NULL;
}

bool script_has_option(const char *name)
{
    return find_option(name) != NULL;
}

bool option_is_version(const char *text)
{
    char *end;
    unsigned long major = strtoul(text, &end, 10);

    return major >= 1 && major <= NEWEST_MAJOR_VERSION && *end == '.' && end[1] &&
           !end[strspn(end, "0123456789.")];
}

/* False if the option cannot have this value. */
static bool apply(struct script *script, const struct compiler_option *option, const char *value)
{
    struct front_end *front = script->front_end;
    struct arena *arena = &script->arena;

    switch (option->kind) {
    case OPTION_FLAG:
        *((bool *)front + option->offset) = true;
        return true;
    case OPTION_CPP_ARGUMENT:
        vector_push_in(arena, &front->cpp_arguments,
                       arena_format(arena, "%s%s", option->text, value));
        return true;
    case OPTION_CPP_PATH:
        front->cpp_path = arena_string(arena, value);
        return true;
    case OPTION_LIBRARY_DIRECTORY:
        vector_push_in(arena, &front->library_directories, arena_string(arena, value));
        return true;
    case OPTION_STABILITY:
        return stability_parse(value, &front->least_stability);
    case OPTION_VERSION:
        return option_is_version(value);
    case OPTION_DIALECT:
        front->is_before_iso_c = string_equals(value, "s");
        /* fall through */
    case OPTION_IGNORED_CHOICE:
        return strstr(option->text, arena_format(arena, " %s ", value)) != NULL;
    default:
        return true;
    }
}

bool script_set_option(struct script *script, const char *name, const char *value,
                       struct error *error)
{
    const struct compiler_option *option = find_option(name);

    if (!option)
        return error_set(error, "there is no option '%s'", name);

    bool is_flag = option->kind == OPTION_FLAG || option->kind == OPTION_IGNORED_FLAG;

    if (is_flag && value)
        return error_set(error, "the option '%s' takes no value", name);
    if (!is_flag && (!value || !*value))
        return error_set(error, "the option '%s' needs a value: %s=VALUE", name, name);
    if (apply(script, option, value))
        return true;
    error_set(error, "the option '%s' cannot be '%s'", name, value);
    if (option->kind == OPTION_IGNORED_CHOICE || option->kind == OPTION_DIALECT)
        error_fix(error, "it is one of:%.*s", (int)strlen(option->text) - 1, option->text);
    else if (option->kind == OPTION_VERSION)
        error_fix(error, "the versions of D are 1.x to %d.x", NEWEST_MAJOR_VERSION);
    else
        error_fix(error, "write attributes such as Evolving/Evolving/Common");
    return false;
}

/* libiberty's demanglers, in the forms that allocate nothing and limit their own recursion. */
#include "elf/demangle.h"

#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

enum {
    /* Back references let a short symbol expand without end. */
    MAX_DEMANGLED_BYTES = 16384,
};

struct output {
    struct text *text;
    size_t limit;
    jmp_buf when_full; /* a demangler has no other way to be told to stop */
};

static void append_piece(const char *piece, size_t length, void *context)
{
    struct output *output = context;

    text_append(output->text, piece, MIN(length, output->limit - output->text->length));
    if (output->text->length == output->limit)
        longjmp(output->when_full, 1);
}

bool demangle_applies(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

static bool run_demanglers(const char *symbol, int options, struct output *output)
{
    size_t start = output->text->length;

    /* Rust goes first, as its older symbols are valid C++ ones too. */
    if (rust_demangle_callback(symbol, options, append_piece, output))
        return true;
    text_truncate(output->text, start);
    if (cplus_demangle_v3_callback(symbol, options, append_piece, output))
        return true;
    text_truncate(output->text, start);
    return false;
}

bool demangle(const char *symbol, enum demangle_style style, struct text *out)
{
    struct output output = {.text = out, .limit = out->length + MAX_DEMANGLED_BYTES};

    if (!demangle_applies(symbol))
        return false;
    if (setjmp(output.when_full) != 0)
        return true;
    return run_demanglers(
        symbol, style == DEMANGLE_SIGNATURE ? DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP : 0, &output);
}

bool demangle_has_variants(const char *symbol)
{
    return strnlen(symbol, MAX_DEMANGLED_BYTES) < MAX_DEMANGLED_BYTES &&
           (is_gnu_v3_mangled_ctor(symbol) || is_gnu_v3_mangled_dtor(symbol));
}

/* They differ in one digit: C1 and C2, or D0, D1 and D2. */
bool demangle_are_variants(const char *a, const char *b)
{
    size_t same = 0;

    while (a[same] && a[same] == b[same])
        same++;
    return same > 0 && a[same] && b[same] && strchr("CD", a[same - 1]) &&
           string_equals(a + same + 1, b + same + 1);
}

/* A thunk has its offsets between the "_Z" and the rest of its function's symbol. */
bool demangle_is_thunk_of(const char *thunk, const char *function)
{
    return demangle_applies(function) && string_ends_with(thunk, function + strlen("_Z"));
}

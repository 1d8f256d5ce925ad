/* Filling in a struct error. */
#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Arguments may point into the error, so they are formatted before it changes. */
static void format_into(char *field, size_t size, const char *after, const char *format,
                        va_list arguments)
{
    struct text text = {0};

    text_vprintf(&text, format, arguments);
    if (after)
        text_printf(&text, ": %s", after);
    snprintf(field, size, "%s", text_string(&text));
    text_close(&text);
}

static void restart(struct error *error, int number, const char *format, va_list arguments)
{
    struct error fresh = {.number = number};

    format_into(fresh.message, sizeof(fresh.message), number ? strerror(number) : NULL, format,
                arguments);
    *error = fresh;
}

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    restart(error, 0, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_errno(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    restart(error, errno, format, arguments);
    va_end(arguments);
    return false;
}

bool error_fix(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    format_into(error->fix, sizeof(error->fix), NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    format_into(error->message, sizeof(error->message), error->message, format, arguments);
    va_end(arguments);
    return false;
}

bool error_has_tag(const struct error *error, const char *tag)
{
    return error->tag && strcmp(error->tag, tag) == 0;
}

/* What all commands may call. */
#include "commands/command.h"

#include "engine/output.h"

bool command_misused(struct invocation *invocation, struct error *error, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    error_set(error, "%s", text_string(&message));
    text_close(&message);
    invocation->status = STATUS_USAGE;
    return false;
}

bool command_write(const struct invocation *invocation, const struct text *text,
                   struct error *error)
{
    struct output output = {0};

    if (!output_open(&output, invocation->session.output_path, false, error))
        return false;
    text_append(&output.buffer, text->bytes, text->length);
    output_flush(&output);

    bool written = output_check(&output, error);

    output_close(&output);
    return written;
}

/* The JSON writer. */
#include "report/json.h"

#include <inttypes.h>
#include <string.h>

/* The code point that must be written as \uXXXX, or -1 if the sequence can stand as it is. */
static int escaped_point(const struct json *json, const unsigned char *sequence, size_t length)
{
    if (length == 0)
        return 0xfffd;
    if (sequence[0] < 0x20 || sequence[0] == 0x7f)
        return sequence[0];
    if (sequence[0] == 0xc2 && sequence[1] < 0xa0)
        return sequence[1];
    return json->for_html && strchr("<>&", sequence[0]) ? sequence[0] : -1;
}

static void quote(struct json *json, const char *bytes, size_t length)
{
    static const char special[] = "\"\\\n\t";
    static const char letters[] = "\"\\nt";

    text_append_char(json->out, '"');
    for (size_t at = 0; at < length;) {
        size_t step = string_utf8_length(bytes + at, length - at);
        int point = escaped_point(json, (const unsigned char *)bytes + at, step);
        const char *found = bytes[at] ? strchr(special, bytes[at]) : NULL;

        if (found)
            text_printf(json->out, "\\%c", letters[found - special]);
        else if (point >= 0)
            text_printf(json->out, "\\u%04x", point);
        else
            text_append(json->out, bytes + at, step);
        at += MAX(step, 1);
    }
    text_append_char(json->out, '"');
}

static void begin_value(struct json *json, const char *name)
{
    if (json->needs_comma)
        text_append_char(json->out, ',');
    json->needs_comma = false;
    if (name) {
        quote(json, name, strlen(name));
        text_append_char(json->out, ':');
    }
}

static void end_value(struct json *json)
{
    json->needs_comma = json->depth > 0;
    if (json->depth == 0)
        text_append_char(json->out, '\n');
}

static void write_word(struct json *json, const char *name, const char *word)
{
    begin_value(json, name);
    text_append_string(json->out, word);
    end_value(json);
}

static void enter(struct json *json, const char *name, char bracket)
{
    begin_value(json, name);
    text_append_char(json->out, bracket);
    json->depth++;
}

static void leave(struct json *json, char bracket)
{
    text_append_char(json->out, bracket);
    json->depth--;
    end_value(json);
}

void json_begin_object(struct json *json, const char *name)
{
    enter(json, name, '{');
}

void json_end_object(struct json *json)
{
    leave(json, '}');
}

void json_begin_array(struct json *json, const char *name)
{
    enter(json, name, '[');
}

void json_end_array(struct json *json)
{
    leave(json, ']');
}

void json_text(struct json *json, const char *name, const char *value)
{
    if (value)
        json_substring(json, name, value, strlen(value));
    else
        write_word(json, name, "null");
}

void json_substring(struct json *json, const char *name, const char *value, size_t length)
{
    begin_value(json, name);
    quote(json, value, length);
    end_value(json);
}

void json_signed(struct json *json, const char *name, int64_t value)
{
    begin_value(json, name);
    text_printf(json->out, "%" PRId64, value);
    end_value(json);
}

void json_unsigned(struct json *json, const char *name, uint64_t value)
{
    begin_value(json, name);
    text_printf(json->out, "%" PRIu64, value);
    end_value(json);
}

void json_bool(struct json *json, const char *name, bool value)
{
    write_word(json, name, value ? "true" : "false");
}

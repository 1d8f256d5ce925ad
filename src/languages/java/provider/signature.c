/* Signatures are written as in Java source, as descriptors would need quoting in D. */
#include "languages/java/provider/signature.h"

#include <string.h>

#include "languages/java/abi/names.h"

void signature_append(const struct java_method *method, bool with_packages, struct text *out)
{
    const char *descriptor = method->descriptor;
    struct text type = {0};

    text_append_char(out, '(');
    for (unsigned i = 0; java_next_parameter(&descriptor, &type); i++) {
        const char *package_end = with_packages ? NULL : strrchr(type.bytes, '.');

        text_printf(out, "%s%s", i > 0 ? "," : "", package_end ? package_end + 1 : type.bytes);
        text_truncate(&type, 0);
    }
    text_append_char(out, ')');
    text_close(&type);
}

/* Takes the brackets off an array type, where a glob would misread them, and counts them. */
static unsigned take_dimensions(struct text *type)
{
    unsigned dimensions = 0;

    for (; string_ends_with(text_string(type), "[]"); dimensions++)
        text_truncate(type, type->length - strlen("[]"));
    return dimensions;
}

/* Reads the type after a '(' or a comma, without a parameter's name. False at the list's end. */
static bool next_wanted(const char **parameters, struct text *out)
{
    bool is_in_name = false;

    text_truncate(out, 0);
    if (**parameters != '(' && **parameters != ',')
        return false;
    while (*++*parameters != '\0' && !strchr(",)", **parameters)) {
        if (string_starts_with(*parameters, "...")) {
            text_append_string(out, "[]");
            *parameters += strlen("..");
        } else if (**parameters == ' ') {
            if (string_equals(text_string(out), "final"))
                text_truncate(out, 0);
            is_in_name = out->length > 0;
        } else if (!is_in_name || strchr("[]", **parameters)) {
            text_append_char(out, **parameters);
        }
    }
    return out->length > 0;
}

bool signature_matches(const char *parameters, const struct java_method *method)
{
    const char *descriptor = method->descriptor;
    struct text wanted = {0};
    struct text type = {0};
    bool matches = true;
    bool takes_rest = false;

    while (matches && !takes_rest && next_wanted(&parameters, &wanted)) {
        bool is_any = string_equals(wanted.bytes, "*");

        takes_rest = is_any && *parameters != ',';
        text_truncate(&type, 0);
        if (!java_next_parameter(&descriptor, &type))
            matches = takes_rest;
        else if (!is_any)
            matches = take_dimensions(&wanted) == take_dimensions(&type) &&
                      java_class_matches(wanted.bytes, type.bytes);
    }
    matches = matches && (takes_rest || !java_next_parameter(&descriptor, &type));
    text_close(&wanted);
    text_close(&type);
    return matches;
}

unsigned signature_parameter_count(const struct java_method *method)
{
    const char *descriptor = method->descriptor;
    struct text types = {0};
    unsigned count = 0;

    while (java_next_parameter(&descriptor, &types))
        count++;
    text_close(&types);
    return count;
}

bool signature_equals(const struct java_method *a, const struct java_method *b)
{
    return string_equals(a->name, b->name) &&
           strncmp(a->descriptor, b->descriptor, strcspn(a->descriptor, ")") + 1) == 0;
}

/* See page.h. */
#include "export/page.h"

#include <string.h>

static const char head[] = "<!doctype html>\n"
                           "<html lang=en>\n"
                           "<meta charset=utf-8>\n"
                           "<title>sonde</title>\n"
                           "<style>\n"
                           ":root { color-scheme: light dark; font: 14px system-ui, sans-serif }\n"
                           "nav a { margin-right: 2em }\n"
                           "iframe { width: 100%; height: 90vh; border: 0 }\n"
                           "</style>\n";

void page_write(const char *report, const char *const *links, bool has_flame_graph,
                struct text *out)
{
    text_append_string(out, head);
    /* A flame graph would lose its zoom. */
    if (!has_flame_graph)
        text_append_string(out, "<meta http-equiv=refresh content=5>\n");
    text_append_string(out, "<nav>");
    for (; *links; links++)
        text_printf(out, "<a href=\"%s\">%s</a>", *links, *links);
    text_append_string(out, "</nav>\n<pre>");
    while (*report) {
        size_t length = strcspn(report, "<>&\n\t");

        text_append_escaped(out, report, length);
        report += length;
        if (*report)
            text_printf(out, strchr("<>&", *report) ? "&#%d;" : "%c", *report);
        report += *report != '\0';
    }
    text_append_string(out, "</pre>\n");
    if (has_flame_graph)
        text_append_string(out, "<iframe src=flamegraph title=\"Flame graph\"></iframe>\n");
}

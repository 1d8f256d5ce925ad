/* Each format is read into one form: patterns for a stack's innermost frames, with gaps. */
#include "heap/report/suppressions.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "elf/demangle.h"

#define ANY_REACH (REACH_BIT(REACH_KINDS) - 1)

enum {
    LARGEST_FILE_BYTES = 16 << 20,
};

/* Globs, of which one must match. With none, it stands for any number of frames. */
struct frame_pattern {
    const char *function;
    const char *signature;
    const char *file;
    const char *module;
    unsigned line; /* in `file`, or 0 */
};

struct reader {
    struct suppressions *out;
    struct arena *arena;
    const char *path;
    char *rest;
    unsigned line;
    size_t unusable; /* valgrind's rules that ask what sonde does not know of a frame */
    struct error *error;
};

static const char *const allocator_names[] = {
    "malloc", "calloc",  "realloc",        "reallocarray",  "memalign", "valloc",
    "_Znwm",  "pvalloc", "posix_memalign", "aligned_alloc", "_Znam",
};

static const char *const kind_names[REACH_KINDS] = {
    [REACH_REACHABLE] = "reachable",
    [REACH_POSSIBLY_LOST] = "possible",
    [REACH_INDIRECTLY_LOST] = "indirect",
    [REACH_LOST] = "definite",
};

/* Trimmed, and neither empty nor a comment. NULL at the end. */
static char *next_line(struct reader *reader)
{
    for (char *line; (line = strsep(&reader->rest, "\n"));) {
        reader->line++;
        line += strspn(line, " \t");
        for (size_t end = strlen(line); end > 0 && isspace((unsigned char)line[end - 1]);)
            line[--end] = '\0';
        if (line[0] && line[0] != '#')
            return line;
    }
    return NULL;
}

static bool fail(struct reader *reader, const char *expected)
{
    return error_set(reader->error, "%s:%u: expected %s", reader->path, reader->line, expected);
}

/* NULL unless the line has the label, and something after it. */
static char *after(char *line, const char *label)
{
    return string_starts_with(line, label) && line[strlen(label)] ? line + strlen(label) : NULL;
}

/* Only the `wildcards` stay special, as C++ names have brackets. */
static const char *glob_of(struct reader *reader, const char *pattern, const char *wildcards)
{
    char *glob = arena_alloc(reader->arena, 2 * strlen(pattern) + 1);

    for (char *end = glob; *pattern; *end++ = *pattern++)
        if (strchr("*?[\\", *pattern) && !strchr(wildcards, *pattern))
            *end++ = '\\';
    return glob;
}

/* A part of any name, unless ^ or $ ties it to an end. A module is known without its folder. */
static struct frame_pattern read_sanitizers(struct reader *reader, char *pattern)
{
    bool has_start = pattern[0] == '^';
    bool has_end = string_ends_with(pattern, "$");

    pattern[strlen(pattern) - has_end] = '\0';

    const char *glob = arena_format(reader->arena, "%s%s%s", has_start ? "" : "*",
                                    glob_of(reader, pattern + has_start, "*"), has_end ? "" : "*");
    const char *last = string_basename(glob);

    return (struct frame_pattern){glob, .file = glob,
                                  .module = last[strspn(last, "*")] ? last : glob};
}

static bool read_one_liner(struct reader *reader, char *line)
{
    struct suppression rule = {string_escaped(reader->arena, line), ANY_REACH};
    struct frame_pattern frame = {0};
    char *pattern;

    if ((pattern = after(line, "leak:")))
        frame = read_sanitizers(reader, pattern);
    else if ((pattern = after(line, "function:")))
        frame = (struct frame_pattern){glob_of(reader, pattern, "*?")};
    else if ((pattern = after(line, "file:")))
        frame.file = glob_of(reader, pattern, "*?");
    else if ((pattern = after(line, "module:")))
        frame.module = glob_of(reader, pattern, "*?");
    else
        return fail(reader, "function:, file:, module: or leak: and a pattern, or valgrind's {");
    vector_push_in(reader->arena, &rule.frames, (struct frame_pattern){0});
    vector_push_in(reader->arena, &rule.frames, frame);
    vector_push_in(reader->arena, &reader->out->rules, rule);
    return true;
}

static const char *demangled(struct reader *reader, const char *symbol, enum demangle_style style)
{
    struct text name = {0};
    const char *glob = demangle(symbol, style, &name) ? glob_of(reader, name.bytes, "") : NULL;

    text_close(&name);
    return glob;
}

/* valgrind's names are mangled, and ours are not. False if the pattern can't be translated. */
static bool read_function(struct reader *reader, const char *name, struct frame_pattern *out)
{
    int plain = (int)strcspn(name, "*?");

    if (!demangle_applies(name)) {
        out->function = string_equals(name, "(below main)") ? "__libc_start_*main"
                                                            : glob_of(reader, name, "*?");
    } else if (!name[plain]) {
        out->function = demangled(reader, name, DEMANGLE_NAME);
        out->signature = demangled(reader, name, DEMANGLE_SIGNATURE);
    } else if (string_equals(name + plain, "*")) {
        const char *ending = name[2] == 'N' && name[plain - 1] != 'E' ? "Ev" : "v";
        const char *start = demangled(
            reader, arena_format(reader->arena, "%.*s%s", plain, name, ending), DEMANGLE_NAME);

        out->function = start;
        out->signature = start ? arena_format(reader->arena, "%s[:(<]*", start) : NULL;
    }
    return out->function != NULL;
}

/* valgrind's stacks start in the allocator, and ours at its caller. */
static bool is_allocator(char *line)
{
    const char *name = after(line, "fun:");

    for (size_t i = 0; name && i < COUNT_OF(allocator_names); i++)
        if (glob_matches(name, allocator_names[i]))
            return true;
    return after(line, "fun:_Znw") || after(line, "fun:_Zna") || strstr(line, "vgpreload") ||
           strstr(line, "vg_replace_malloc") || string_equals(line, "obj:*");
}

/* A rule that can't be used is left with no classes. */
static bool read_frame(struct reader *reader, char *line, struct suppression *rule)
{
    struct frame_pattern frame = {0};
    bool is_usable = true;
    char *pattern;

    if ((pattern = after(line, "fun:"))) {
        is_usable = read_function(reader, pattern, &frame);
    } else if ((pattern = after(line, "obj:"))) {
        frame.module = glob_of(reader, string_basename(pattern), "*?");
        is_usable = !strchr(pattern, '/') || frame.module[strspn(frame.module, "*")];
    } else if ((pattern = after(line, "src:"))) {
        frame.file = glob_of(reader, strsep(&pattern, ":"), "*?");
        frame.line = pattern ? (unsigned)strtoul(pattern, NULL, 10) : 0;
    } else if (!string_equals(line, "...")) {
        return fail(reader, "fun:, obj:, src:, ... or }");
    }
    if (!is_usable && rule->reaches) {
        reader->unusable++;
        rule->reaches = 0;
    }
    vector_push_in(reader->arena, &rule->frames, frame);
    return true;
}

/* What grows in a running process is taken as lost. */
static unsigned read_kinds(const char *kinds)
{
    unsigned reaches = strstr(kinds, "all") ? ANY_REACH : 0;

    for (size_t reach = REACH_REACHABLE; reach < REACH_KINDS; reach++)
        if (strstr(kinds, kind_names[reach]))
            reaches |= REACH_BIT(reach);
    return reaches & REACH_BIT(REACH_LOST) ? reaches | REACH_BIT(REACH_UNKNOWN) : reaches;
}

/* { NAME  TOOL:KIND  [match-leak-kinds: KINDS]  FRAME...  } */
static bool read_valgrinds(struct reader *reader)
{
    const char *name = next_line(reader);
    const char *kind = next_line(reader);

    if (!kind || !strchr(kind, ':'))
        return fail(reader, "a name, and then a kind such as Memcheck:Leak");

    struct suppression rule = {string_escaped(reader->arena, name), ANY_REACH};
    bool is_for_leaks = string_ends_with(kind, ":Leak");
    size_t frames_read = 0;
    char *line;

    while ((line = next_line(reader)) && !string_equals(line, "}")) {
        const char *kinds = after(line, "match-leak-kinds:");

        if (kinds)
            rule.reaches = read_kinds(kinds);
        else if (is_for_leaks && (frames_read++ > 0 || !is_allocator(line)) &&
                 !read_frame(reader, line, &rule))
            return false;
    }
    if (!line || (is_for_leaks && frames_read == 0))
        return fail(reader, "frames, and then }");
    if (is_for_leaks && rule.reaches)
        vector_push_in(reader->arena, &reader->out->rules, rule);
    return true;
}

bool suppressions_read(struct suppressions *suppressions, const char *path,
                       const struct notifier *notifier, struct error *error)
{
    struct text file = {0};
    bool ok = file_read_up_to(path, LARGEST_FILE_BYTES, &file, error);
    struct reader reader = {suppressions, &suppressions->arena, path, file.bytes, .error = error};

    if (ok && (file.length > LARGEST_FILE_BYTES || strlen(text_string(&file)) < file.length))
        ok = error_set(error, "%s has no suppressions: it is not text, or is over 16 MiB", path);
    for (char *line; ok && (line = next_line(&reader));)
        ok = string_equals(line, "{") ? read_valgrinds(&reader) : read_one_liner(&reader, line);
    if (ok && reader.unusable)
        notice(notifier,
               "%s: left out %zu rule%s with a wildcard inside a mangled name, or only a folder "
               "for obj:; use function: or module:",
               path, reader.unusable, plural(reader.unusable));
    text_close(&file);
    return ok;
}

static bool is_gap(const struct frame_pattern *pattern)
{
    return !pattern->function && !pattern->file && !pattern->module;
}

static bool name_matches(const char *glob, const char *name)
{
    return glob && glob[0] && glob_matches(glob, name ? name : "???");
}

static bool frame_matches(const struct frame_pattern *pattern, const struct stack_frame *frame)
{
    bool is_in_file = frame->file && (name_matches(pattern->file, frame->file) ||
                                      name_matches(pattern->file, string_basename(frame->file)));

    return name_matches(pattern->function, frame->function) ||
           name_matches(pattern->function, frame->label) ||
           name_matches(pattern->signature, frame->function) ||
           name_matches(pattern->module, frame->module) ||
           (is_in_file && (!pattern->line || pattern->line == frame->line));
}

/* As with a glob's stars, only the last gap need ever be widened. */
bool suppression_matches(const struct suppression *rule, const struct origin *origin)
{
    size_t after_gap = 0;
    size_t gap_end = 0;

    for (size_t next = 0, at = 0; next < rule->frames.count;) {
        if (is_gap(&rule->frames.items[next])) {
            next++;
            after_gap = next;
            gap_end = at;
        } else if (at < origin->frame_count &&
                   frame_matches(&rule->frames.items[next], origin->frames[at])) {
            next++;
            at++;
        } else if (after_gap && at < origin->frame_count) {
            next = after_gap;
            at = ++gap_end;
        } else {
            return false;
        }
    }
    return true;
}

void suppressions_close(struct suppressions *suppressions)
{
    arena_close(&suppressions->arena);
}

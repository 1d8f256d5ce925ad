/*
 * Stacks as JSON: {"stacks": [{"samples": 3, "frames": [{"function": ...}, ...]}, ...]}, where the
 * weight is named after its unit.
 */
#include "report/weighted_stacks.h"

#include "report/json.h"

static void write_frame(struct json *json, const struct weighted_frame *frame)
{
    json_begin_object(json, NULL);
    json_text(json, "function", frame->function);
    json_text(json, "kind", frame_kind_name(frame->kind));
    if (frame->module)
        json_text(json, "module", frame->module);
    if (frame->file) {
        json_text(json, "file", frame->file);
        json_unsigned(json, "line", frame->line);
    }
    json_end_object(json);
}

void stacks_json_write(const struct weighted_stacks *stacks, struct text *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_text(&json, "title", stacks->title);
    json_text(&json, "unit", weight_unit_name(stacks->unit));
    json_unsigned(&json, "total", stacks->total);
    json_unsigned(&json, "duration_ns", stacks->duration_ns);
    if (stacks->period_ns != 0)
        json_unsigned(&json, "period_ns", stacks->period_ns);
    json_begin_array(&json, "stacks");
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        const struct weighted_stack *stack = &stacks->stacks.items[i];

        json_begin_object(&json, NULL);
        json_unsigned(&json, weight_unit_name(stacks->unit), stack->weight);
        json_begin_array(&json, "frames");
        for (size_t depth = 0; depth < stack->count; depth++)
            write_frame(&json, &stacks->frames.items[stack->frames[depth]]);
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

/*
 * Reading a large process and finding a function in it take milliseconds. Meanwhile another thread
 * does the slow steps that depend on neither. A wrong guess at the script costs only that work.
 */
#include "engine/engine.h"

#include "base/kernel_features.h"

static void *prepare(void *maps)
{
    maps_create_early(maps);
    kernel_has(FEATURE_UPROBE_MULTI_PID);
    kernel_has(FEATURE_SLEEPABLE_UPROBES);
    return NULL;
}

void head_start_begin(struct session *session)
{
    struct codegen_options options = compile_generator_options(session);
    struct named_maps maps = codegen_maps_for_timing(&options, &session->arena);

    vector_for_each(map, &maps)
        maps_expect(&session->maps, map->name, &map->definition);
    job_start(&session->head_start, prepare, &session->maps);
}

void head_start_end(struct session *session)
{
    job_finish(&session->head_start);
    maps_drop_early(&session->maps);
}

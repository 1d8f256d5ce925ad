/* Finds out how this kernel treats a probed instruction, by probing one in sonde's own memory. */
#include "base/bpf_calls.h"
#include "base/file.h"
#include "providers/uprobe/measure.h"
#include "providers/uprobe/uprobe.h"

/* Facts about the kernel, which are remembered like its features. */
enum answer {
    ANSWER_UNKNOWN,
    ANSWER_NO,
    ANSWER_YES,
};

static uint64_t only_attach(void *code)
{
    return code != NULL;
}

/* The kernel rewrites an instruction when it is first hit. */
static uint64_t run_twice(void *code)
{
    bool (*check)(void) = code;

    return check() ? check() : false;
}

static bool try_once(enum answer *answer, struct probe_check sample, uint64_t (*run)(void *code))
{
    if (*answer == ANSWER_UNKNOWN) {
        struct firing firing = uprobe_firing();
        int program =
            load_trial_program((struct trial_program){firing.program_type, firing.attach_type});

        *answer = uprobe_try_sample(sample, program, run) ? ANSWER_YES : ANSWER_NO;
        file_close(&program);
    }
    return *answer == ANSWER_YES;
}

const struct code_bytes *uprobe_best_nop(void)
{
    static enum answer answer;
    struct probe_check nop = {breakpoint_fast_nop.bytes, sizeof(breakpoint_fast_nop.bytes)};

    return try_once(&answer, nop, only_attach) ? &breakpoint_fast_nop : &breakpoint_portable_nop;
}

bool uprobe_keeps_red_zone(void)
{
    static enum answer answer;

    return try_once(&answer, probe_check_red_zone(), run_twice);
}

bool uprobe_keeps_shadow_stack(void)
{
    static enum answer answer;

    return try_once(&answer, probe_check_shadow_stack(), run_twice);
}

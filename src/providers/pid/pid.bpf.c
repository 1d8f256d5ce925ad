/*
 * The guards of pid probes. A return probe sits on the function's exits, and so leaves the stack
 * alone. If the exit is a tail call, the probe waits in a chain, which is kept under the stack
 * pointer that the callee begins with, and fires at an exit of the callee.
 */
#include "abi/arch/frames.h"
#include "arch/conditions.h"
#include "bpf/routine.h"
#include "providers/pid/exit_plan.h"
#include "providers/replay/tables.h"
#include "providers/uprobe/request.h"

struct chain {
    __u64 return_address; /* tells it from one that an exception or a longjmp left behind */
    __u32 function;       /* whose exits it waits for */
    __u32 jump;           /* where it last grew */
    __u64 count;
    struct {
        __u32 probe_id;
        __s32 offset;
        __u32 program;
        __s32 stack_offset; /* from the chain's stack pointer to the probe's own */
    } links[PID_CHAIN_LENGTH];
};

struct token {
    __u32 thread;
    __u32 probe_id;
    __u32 site_data;
};

DEFINE_MAP(pid_control, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct pid_control), 1,
           BPF_F_MMAPABLE);
DEFINE_MAP(pid_exit_plans, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct pid_exit_plan),
           PID_MAX_EXIT_PLANS);
DEFINE_MAP(pid_followed, BPF_MAP_TYPE_HASH, sizeof(struct pid_place), sizeof(struct pid_followed),
           1 << 15, BPF_F_NO_PREALLOC);
DEFINE_MAP(pid_chains, BPF_MAP_TYPE_HASH, sizeof(struct pid_place), sizeof(struct chain), 1 << 15,
           BPF_F_NO_PREALLOC);
DEFINE_MAP(pid_tokens, BPF_MAP_TYPE_HASH, sizeof(struct token), sizeof(__u32), 1 << 10);

static __always_inline struct pid_control *control(void)
{
    __u32 only = 0;

    return bpf_map_lookup_elem(&pid_control, &only);
}

static __always_inline __u64 *saved_registers(void)
{
    return (__u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline __u64 saved_flags(const struct workspace *space)
{
    if (!CONSTANT(REPLAYS))
        return saved_registers()[ARCH_SAVED_FLAGS_OFFSET / ARCH_WORD_BYTES];

    struct replay_work *work = replay_work_of(space);

    return work ? work->hit.flags : 0;
}

static __always_inline __u64 saved_pc(const struct workspace *space)
{
    if (!CONSTANT(REPLAYS))
        return saved_registers()[arch_saved_register_offset(ARCH_DWARF_PC) / ARCH_WORD_BYTES];

    struct replay_work *work = replay_work_of(space);

    return work ? work->pc : 0;
}

ROUTINE pid_saved_register(__u64 number)
{
    if (number == PID_NO_REGISTER)
        return 0;
    if (number == ARCH_DWARF_SP)
        return saved_registers()[arch_saved_register_offset(ARCH_DWARF_SP) / ARCH_WORD_BYTES];
    return kernel_word(uprobe_registers_address() + arch_saved_register_offset(number));
}

/* At a recorded exit it is a fixed address, or else the one value that the hit holds. */
static __always_inline __u64 recorded_value(const struct workspace *space,
                                            const struct pid_value *value)
{
    struct replay_work *work = replay_work_of(space);

    if (!work)
        return 0;
    return value->base == ARCH_DWARF_PC && !value->is_loaded ? work->pc + value->displacement
                                                             : work->hit.result;
}

static __always_inline __u64 evaluate(const struct workspace *space, const struct pid_value *value)
{
    __u64 result = value->displacement;
    __u64 loaded = 0;

    if (value->size == 0)
        return 0;
    if (CONSTANT(REPLAYS))
        return recorded_value(space, value);
    result += pid_saved_register(value->base);
    if (value->index != PID_NO_REGISTER)
        result += pid_saved_register(value->index) * value->scale;
    if (!value->is_loaded)
        return value->size == sizeof(__u32) ? (__u32)result : result;
    user_read(&loaded, at_most(value->size, sizeof(loaded)), result);
    return loaded;
}

/* Of a site and its copies, only the first to run does anything. The site itself runs last. */
ROUTINE pid_is_first(struct workspace *space)
{
    struct pid_control *shared = control();
    struct token token;
    __u32 nothing = 0;

    if (!space || !shared)
        return 1;
    token = (struct token){bpf_get_current_pid_tgid(), space->probe_id,
                           space->site_data & ~PID_DATA_COPY};
    if (space->site_data & PID_DATA_COPY) {
        if (bpf_map_update_elem(&pid_tokens, &token, &nothing, BPF_NOEXIST) != 0)
            return 0;
        __sync_fetch_and_add(&shared->token_count, 1);
        return 1;
    }
    if (!bpf_map_lookup_elem(&pid_tokens, &token))
        return 1;
    bpf_map_delete_elem(&pid_tokens, &token);
    __sync_fetch_and_add(&shared->token_count, -1);
    return 0;
}

static __always_inline bool is_first(struct workspace *space)
{
    struct pid_control *shared = CONSTANT(REPLAYS) ? NULL : control();

    return !shared || !(shared->token_count || space->site_data & PID_DATA_COPY) ||
           pid_is_first(space);
}

/* At an agent's site, from which no walk could get through the trampoline. */
ROUTINE pid_give_frame(struct workspace *space, __u64 pc, __u64 sp, __u64 fp)
{
    if (!space)
        return 0;
    space->given_pc = pc;
    space->given_sp = sp;
    space->given_fp = fp;
    return 1;
}

ROUTINE pid_enter(struct workspace *space)
{
    return space && is_first(space);
}

/* Where the entry is at a branch, after a check of the stack's size. */
ROUTINE pid_enter_conditionally(struct workspace *space)
{
    __u32 condition;

    if (!space)
        return 0;
    condition = space->site_data >> PID_DATA_CONDITION_SHIFT & ((1 << CONDITION_BITS) - 1);
    if (condition != CONDITION_ALWAYS && !condition_holds(condition, saved_flags(space)))
        return 0;
    return is_first(space);
}

/* A word that a marker's trampoline has gathered. The arguments overwrite the workspace's copy. */
ROUTINE pid_captured(struct workspace *space, __u64 index)
{
    struct replay_work *work = space ? replay_work_of(space) : NULL;

    return work ? work->hit.arguments[at_most(index, RECORDER_ARGUMENTS - 1)] : 0;
}

static __always_inline struct pid_exit_plan *plan_of(const struct workspace *space)
{
    __u32 index = space->site_data & ~PID_DATA_COPY;

    return bpf_map_lookup_elem(&pid_exit_plans, &index);
}

/* Keyed by process, because a fiber may go on in another thread. */
static __always_inline struct pid_place chain_key(struct workspace *space)
{
    __u64 stack = space->arguments[PID_STACK_ARGUMENT];

    if (OPTIONAL_CONSTANT(LOGICAL_THREADS))
        stack = thread_stack_position(space, stack);
    return (struct pid_place){stack, task_current_pid(space)};
}

static __always_inline __u64 return_address(const struct workspace *space)
{
    __u64 address;

    if (CONSTANT(REPLAYS)) {
        struct replay_work *work = replay_work_of(space);

        return work ? work->hit.return_address : 0;
    }
    bpf_probe_read_user(&address, sizeof(address),
                        (const void *)space->arguments[PID_STACK_ARGUMENT]);
    return address;
}

static __always_inline bool waits_for(const struct chain *chain, const struct pid_exit_plan *plan,
                                      const struct workspace *space)
{
    return chain && chain->function == plan->function &&
           chain->return_address == return_address(space);
}

static __always_inline __u64 programs_of(const struct chain *chain)
{
    __u64 programs = 0;

    for (__u64 i = 0; i < PID_CHAIN_LENGTH; i++)
        if (i < chain->count)
            programs |= pid_program_bit(chain->links[i].program);
    return programs;
}

static __always_inline bool covers(const struct pid_followed *followed, __u64 programs, __u64 count)
{
    return followed && followed->levels >= count && (followed->programs & programs) == programs;
}

static __always_inline bool is_thread_here(const struct workspace *space)
{
    struct replay_work *work = CONSTANT(REPLAYS) ? replay_work_of(space) : NULL;

    return !work || work->is_delivered;
}

static __always_inline bool is_recorded_through_pointer(const struct workspace *space)
{
    struct replay_work *work = CONSTANT(REPLAYS) ? replay_work_of(space) : NULL;

    return work && work->hit.spot & RECORDER_SPOT_JUMPS;
}

/* The number of the function at `target`, once its exits can fire such a chain; or 0. */
ROUTINE pid_follow(struct workspace *space, __u64 target, __u64 programs, __u64 count)
{
    struct pid_place key = {target, task_current_pid(space)};
    struct pid_followed *followed = bpf_map_lookup_elem(&pid_followed, &key);

    /* A target is only known to the recorder once it can take any chain. */
    __u64 levels = space && is_recorded_through_pointer(space) ? PID_CHAIN_LENGTH : count;

    if (!covers(followed, programs, levels) && space && is_thread_here(space)) {
        uprobe_ask(space, REQUEST_TAIL_CALL, target, programs, levels);
        followed = bpf_map_lookup_elem(&pid_followed, &key);
    }
    return covers(followed, programs, count) ? followed->function : 0;
}

static __always_inline bool stays_inside(const struct workspace *space,
                                         const struct pid_exit_plan *plan, __u64 target)
{
    __s64 distance = target - saved_pc(space);

    return distance >= plan->inside_from && distance < plan->inside_to;
}

static __always_inline __u64 fire_early(const struct workspace *space)
{
    struct pid_control *shared = control();

    if (shared) {
        __sync_fetch_and_add(&shared->early_returns, 1);
        shared->early_probe_id = space->probe_id;
    }
    return 1;
}

/* Whether a probe on an alias of the function has just been here. */
static __always_inline bool has_just_grown(const struct chain *chain, const struct workspace *space,
                                           __u64 returns_to)
{
    if (!chain || chain->jump != (__u32)saved_pc(space) || chain->return_address != returns_to)
        return false;
    for (__u64 i = 0; i < PID_CHAIN_LENGTH; i++)
        if (i < chain->count && chain->links[i].probe_id == space->probe_id)
            return false;
    return true;
}

ROUTINE pid_join_chain(struct workspace *space, __u64 target)
{
    struct pid_exit_plan *plan = space ? plan_of(space) : NULL;
    struct chain chain = {0};
    struct chain *earlier;
    struct pid_place key;
    __u64 at;

    if (!plan)
        return 0;
    key = chain_key(space);

    bool is_call = !CONSTANT(REPLAYS) && plan->call_bytes;
    __u64 returns_to = is_call ? saved_pc(space) + plan->call_bytes : return_address(space);

    if (is_call)
        key.address = pid_saved_register(ARCH_DWARF_SP) - ARCH_ENTRY_CFA_OFFSET;
    earlier = bpf_map_lookup_elem(&pid_chains, &key);
    if ((!is_call && waits_for(earlier, plan, space)) || has_just_grown(earlier, space, returns_to))
        chain = *earlier;
    if (chain.count >= PID_CHAIN_LENGTH)
        return fire_early(space);
    for (at = 0; at < PID_CHAIN_LENGTH; at++) {
        if (at == chain.count) {
            chain.links[at].probe_id = space->probe_id;
            chain.links[at].offset = plan->offset;
            chain.links[at].program = plan->program;
            chain.links[at].stack_offset =
                is_call ? space->arguments[PID_STACK_ARGUMENT] - key.address : 0;
        }
        __asm__ volatile("" ::: "memory"); /* a variable index into the stack is refused */
    }
    chain.count++;
    chain.return_address = returns_to;
    chain.jump = saved_pc(space);
    chain.function = pid_follow(space, target, programs_of(&chain), chain.count);
    if (chain.function == 0 || bpf_map_update_elem(&pid_chains, &key, &chain, BPF_ANY) != 0)
        return fire_early(space);
    return 0;
}

/* Turns this firing into one of the newest probe in the chain, if that runs this program. */
static __always_inline bool take_newest(struct workspace *space, struct chain *chain,
                                        const struct pid_exit_plan *plan)
{
    __u64 at = at_most(chain->count - 1, PID_CHAIN_LENGTH - 1);

    if (chain->links[at].program != plan->program)
        return false;
    space->probe_id = chain->links[at].probe_id;
    space->arguments[0] = chain->links[at].offset;
    space->arguments[PID_STACK_ARGUMENT] += chain->links[at].stack_offset;
    chain->count = at;
    return true;
}

static __always_inline bool pass_on(struct workspace *space, struct chain *chain,
                                    const struct pid_exit_plan *plan)
{
    __u64 target = evaluate(space, &plan->value);
    __u32 function;

    if (stays_inside(space, plan, target))
        return true;
    function = pid_follow(space, target, programs_of(chain), chain->count);
    if (function != 0) {
        chain->function = function;
        chain->jump = 0;
    }
    return function != 0;
}

/* They are all that is left to run at this exit, and would find no chain. */
static __always_inline __u64 skip_later_turns(const struct workspace *space)
{
    struct replay_work *work = CONSTANT(REPLAYS) ? replay_work_of(space) : NULL;

    if (work)
        work->next_step = 0;
    return 0;
}

static __always_inline bool is_return(const struct pid_exit_plan *plan)
{
    return plan->action == PID_RETURN || plan->action == PID_RETURN_CHAIN;
}

ROUTINE pid_serve_chain(struct workspace *space)
{
    struct pid_exit_plan *plan = space ? plan_of(space) : NULL;
    struct pid_control *shared = control();
    struct chain *chain;
    struct pid_place key;
    bool fires;

    if (!plan || !shared)
        return 0;
    key = chain_key(space);
    chain = bpf_map_lookup_elem(&pid_chains, &key);
    if (!waits_for(chain, plan, space) || (!is_return(plan) && pass_on(space, chain, plan)))
        return skip_later_turns(space);
    fires = take_newest(space, chain, plan);
    if (is_return(plan))
        space->arguments[1] = evaluate(space, &plan->value);
    else if (fires)
        fire_early(space);
    if (plan->is_last)
        __sync_fetch_and_add(&shared->missed_returns, chain->count);
    if (plan->is_last || chain->count == 0) {
        bpf_map_delete_elem(&pid_chains, &key);
        skip_later_turns(space);
    } else {
        space->fires_again = fires;
    }
    return fires;
}

static __always_inline __u64 stack_at_entry(const struct workspace *space,
                                            const struct pid_exit_plan *plan)
{
    if (!CONSTANT(REPLAYS))
        return pid_saved_register(plan->stack_base) + plan->stack_offset;

    struct replay_work *work = replay_work_of(space);

    return work ? work->hit.stack : 0;
}

/* The site's exit plan, if the function is about to leave by it. */
static __always_inline struct pid_exit_plan *begin_exit(struct workspace *space)
{
    struct pid_exit_plan *plan = space ? plan_of(space) : NULL;

    if (!plan || (plan->condition != CONDITION_ALWAYS &&
                  !condition_holds(plan->condition, saved_flags(space))))
        return NULL;
    space->arguments[0] = plan->offset;
    space->arguments[1] = 0;
    space->arguments[PID_STACK_ARGUMENT] = stack_at_entry(space, plan);
    return plan;
}

/* For functions without a tail call, whose programs are spared the chains. */
ROUTINE pid_return(struct workspace *space)
{
    struct pid_exit_plan *plan = begin_exit(space);

    if (!plan || !is_first(space))
        return 0;
    space->arguments[1] = evaluate(space, &plan->value);
    return 1;
}

static __always_inline bool has_chain(struct workspace *space)
{
    struct pid_place key = chain_key(space);

    return bpf_map_lookup_elem(&pid_chains, &key) != NULL;
}

ROUTINE pid_leave(struct workspace *space)
{
    struct pid_exit_plan *plan = begin_exit(space);

    if (!plan)
        return 0;

    bool is_repeat = space->fires_again;

    space->fires_again = false;
    if (is_repeat || plan->action == PID_RETURN_CHAIN || plan->action == PID_PASS_CHAIN)
        return pid_serve_chain(space);
    if (!is_first(space))
        return 0;

    __u64 value = evaluate(space, &plan->value);

    if (plan->action == PID_RETURN)
        space->arguments[1] = value;
    else if (stays_inside(space, plan, value) || !pid_join_chain(space, value))
        return 0;
    space->fires_again = plan->serves_chains && has_chain(space);
    return 1;
}

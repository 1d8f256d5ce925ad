/*
 * arch/continuation.h for x86-64. The code is at the end of the stub, in thread.c. From low
 * addresses to high, the stack holds the steps, the frame, the data and the caller's red zone.
 */
#include "arch/continuation.h"

#include <assert.h>
#include <string.h>
#include <sys/syscall.h>

#include "arch/x86_64/stub.h"

struct frame {
    struct continuation state;
    uint64_t rdi, rsi, rdx, r10, r8, r9, rbx, rip, eflags, rsp;
};

static_assert(offsetof(struct frame, state.added_at_timeout) == 8 &&
                  offsetof(struct frame, state.awaited) == 16 &&
                  offsetof(struct frame, state.timeout_ms) == 24 &&
                  offsetof(struct frame, state.final_events) == 28 &&
                  offsetof(struct frame, rdi) == 48 && sizeof(struct continuation_step) == 72,
              "the stub knows these");

enum {
    STEP_BYTES = sizeof(struct continuation_step),
    RECOGNIZED_BYTES = 24,
};

/* Unlike /proc/PID/mem, these do not reach into a guard page. */
static bool read_memory(pid_t tid, uint64_t address, void *out, size_t size)
{
    return process_vm_readv(tid, &(struct iovec){out, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

static bool write_memory(pid_t tid, uint64_t address, const void *bytes, size_t size)
{
    return process_vm_writev(tid, &(struct iovec){(void *)bytes, size}, 1,
                             &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

static void set_arguments(struct user_regs_struct *values, const uint64_t *arguments)
{
    values->rdi = arguments[0];
    values->rsi = arguments[1];
    values->rdx = arguments[2];
    values->r10 = arguments[3];
    values->r8 = arguments[4];
    values->r9 = arguments[5];
}

bool continuation_find(pid_t tid, const struct thread_registers *registers,
                       struct continuation_progress *out)
{
    const struct user_regs_struct *now = &registers->values;
    struct user_regs_struct *caller = &out->caller.values;
    char code[RECOGNIZED_BYTES];
    struct frame frame;

    if (now->rbx - now->rsp > CONTINUATION_STEPS * sizeof(out->step) ||
        !read_memory(tid, now->rip, code, sizeof(code)) ||
        memcmp(code, stub_after_step, sizeof(code)) != 0 ||
        !read_memory(tid, now->rbx, &frame, sizeof(frame)) ||
        !read_memory(tid, now->rsp - sizeof(out->step.call), &out->step, sizeof(out->step)))
        return false;
    out->result_address = now->rbx;
    out->state = frame.state;
    *caller = *now;
    set_arguments(caller,
                  (uint64_t[]){frame.rdi, frame.rsi, frame.rdx, frame.r10, frame.r8, frame.r9});
    caller->orig_rax = frame.state.number;
    caller->rax = frame.state.result;
    caller->rbx = frame.rbx;
    caller->rip = caller->rcx = frame.rip;
    caller->eflags = frame.eflags;
    caller->rsp = frame.rsp;
    return true;
}

struct continuation_plan continuation_begin(const struct thread_registers *caller)
{
    struct continuation_plan plan = {
        .state = {(int64_t)caller->values.rax, .awaited.fd = -1, .timeout_ms = -1,
                  .number = (int64_t)caller->values.orig_rax},
        .data_address =
            (caller->values.rsp & ~7ULL) - THREAD_RED_ZONE_BYTES - sizeof(union continuation_data),
    };

    plan.frame = plan.result_address = plan.data_address - sizeof(struct frame);
    return plan;
}

bool continuation_start(pid_t tid, const struct thread_registers *caller,
                        const struct continuation_plan *plan, uint64_t stub)
{
    const struct user_regs_struct *r = &caller->values;
    const struct frame frame = {
        plan->state, r->rdi, r->rsi, r->rdx,    r->r10, r->r8,
        r->r9,       r->rbx, r->rip, r->eflags, r->rsp,
    };
    struct thread_registers registers = *caller;
    struct user_regs_struct *values = &registers.values;
    struct system_call first = plan->steps[0].call;
    const char *label = stub_after_step;
    uint64_t steps = plan->frame - plan->step_count * STEP_BYTES;

    values->rsp = steps + sizeof(first);
    if (plan->state.awaited.fd >= 0) {
        first = (struct system_call){
            SYS_poll,
            {plan->frame + offsetof(struct continuation, awaited), 1, plan->state.timeout_ms}};
        label = stub_after_poll;
        values->rsp = steps;
    }

    /* As if that call had been interrupted, so that a signal which is pending by now ends it. */
    set_arguments(values, first.arguments);
    values->orig_rax = first.number;
    values->rax = -RESTART_WITHOUT_HANDLER;
    values->rip = values->rcx = stub + stub_offset(label);
    values->rbx = plan->frame;
    return write_memory(tid, steps, plan->steps, plan->step_count * STEP_BYTES) &&
           write_memory(tid, plan->frame, &frame, sizeof(frame)) &&
           write_memory(tid, plan->data_address, &plan->data, sizeof(plan->data)) &&
           thread_set_registers(tid, &registers);
}

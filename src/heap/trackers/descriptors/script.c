/* The D script that has openings.bpf.c hear of each system call that makes a descriptor. */
#include "arch/system_calls.h"
#include "engine/session.h"
#include "heap/trackers/trackers.h"

#include <stdio.h>
#include <string.h>

/* In D, arg0 is the result of the call, and a0 and so on are its arguments. */
static const struct source {
    const char *calls; /* each between spaces */
    const char *condition;
    const char *routine; /* up to its last argument, the stack */
} sources[] = {
    {" open openat openat2 creat open_by_handle_at socket accept accept4 dup dup3 epoll_create "
     "epoll_create1 eventfd eventfd2 timerfd_create inotify_init inotify_init1 fanotify_init "
     "memfd_create memfd_secret userfaultfd perf_event_open pidfd_open pidfd_getfd io_uring_setup "
     "mq_open open_tree open_tree_attr fsopen fsmount fspick ",
     "1", "descriptor_opened(arg0, 0"},
    {" dup2 ", "(int)a0 != arg0", "descriptor_opened(arg0, 0"},
    {" fcntl ", "((int)a1 == 0 /* F_DUPFD */ || (int)a1 == 1030 /* F_DUPFD_CLOEXEC */)",
     "descriptor_opened(arg0, 0"},
    {" signalfd signalfd4 ", "(int)a0 == -1", "descriptor_opened(arg0, 0"},
    {" ioctl bpf seccomp landlock_create_ruleset ", "arg0 > 2", "descriptor_opened(arg0, 1"},
    {" pipe pipe2 ", "1", "descriptors_in_array(a0, 2"},
    {" socketpair ", "1", "descriptors_in_array(a3, 2"},
    {" clone ", "arg0 > 0 && (a0 & WITH_PIDFD)", "descriptors_in_array(a2, 1"},
    {" clone3 ", "arg0 > 0 && (*(uint64_t *)copyin(a0, 8) & WITH_PIDFD)",
     "descriptors_in_array(*(uint64_t *)copyin(a0 + 8, 8), 1"},
    {" recvmsg ", "1", "descriptors_in_messages(a1, 1"},
    {" recvmmsg ", "1", "descriptors_in_messages(a1, arg0"},
    {" close ", "1", "descriptor_closed(a0"},
};

static const struct extra_subroutine subroutines[] = {
    {"selected_current", 0}, {"descriptor_opened", 3},    {"descriptor_closed", 2},
    {"stack_user", 1},       {"descriptors_in_array", 3}, {"descriptors_in_messages", 3},
};

/* False if this processor has none of its calls. */
static bool write_test(const struct source *source, struct text *probes, struct text *out)
{
    size_t count = 0;

    for (const struct system_call *call = system_calls; call->name; call++) {
        char word[64];

        snprintf(word, sizeof(word), " %s ", call->name);
        if (call->numbers[ABI_NATIVE] == SYSTEM_CALL_ABSENT || !strstr(source->calls, word))
            continue;
        text_printf(out, "%sthis->call == %d", count++ ? " || " : "", call->numbers[ABI_NATIVE]);
        if (probes)
            text_printf(probes, "%ssyscall::%s:return", probes->length ? ", " : "", call->name);
    }
    return count > 0;
}

static void write_choice(const char *stack, struct text *probes, struct text *out)
{
    for (const struct source *source = sources; source < sources + COUNT_OF(sources); source++)
        if (write_test(source, probes, out))
            text_printf(out, " ? %s && %s, %s) :\n", source->condition, source->routine, stack);
    text_append_string(out, "0");
}

/* It is one clause, as each would be a program that every system call on the machine passes. */
static void write_clause(const char *is_followed, struct text *out)
{
    struct text probes = {0};
    struct text asking = {0};

    write_choice("-1", &probes, &asking);
    text_printf(out, "%s\n/arg0 >= 0 && (%s) && (this->call = (int)uregs[%zu], %s)/\n",
                probes.bytes, is_followed, system_call_convention.number / sizeof(uint64_t),
                asking.bytes);
    text_append_string(out, "{ this->stack = stack_user(0); this->found = ");
    write_choice("this->stack", NULL, out);
    text_append_string(out, "; }\n");
    text_close(&probes);
    text_close(&asking);
}

bool descriptor_tracker_compile(struct session *session, struct error *error)
{
    struct host *host = session_host(session);
    const char *is_followed = "selected_current() == pid";
    struct text text = {0};

    /* A child may run a program before sonde has heard of it. */
    if (!host->selection)
        is_followed = arena_format(host->arena, "%s || progenyof($target)", is_followed);
    text_append_string(&text, "#pragma D option quiet\n"
                              "inline int WITH_PIDFD = 0x1000;\n");
    for (unsigned i = 0; i < SYSTEM_CALL_ARGUMENTS; i++)
        text_printf(&text, "inline uint64_t a%u = uregs[%zu];\n", i,
                    system_call_convention.arguments[ABI_NATIVE][i] / sizeof(uint64_t));
    write_clause(is_followed, &text);

    struct session_source source = {.text = arena_string(host->arena, text.bytes)};

    text_close(&text);
    return session_compile(session,
                           &(struct session_script){&source, 1, .subroutines = subroutines,
                                                    .subroutine_count = COUNT_OF(subroutines)},
                           error);
}

/* Generating a program and handing it to the kernel. */
#include "engine/engine.h"

#include <errno.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/file.h"
#include "base/kernel_features.h"
#include "base/memory.h"
#include "base/thread.h"
#include "providers/dtrace.h"
#include "providers/uprobe/listener.h"

enum {
    LOG_BYTES = 16 << 20,
};

/* A program on its way into the kernel. */
struct loading {
    const struct firing *firing;
    struct program_code code;
    bool is_generated;
    struct error error; /* if not */
    struct job job;
    int btf_fd;
    int fd;
    int error_number;
};

static int load(const struct firing *firing, const struct program_code *code, int btf_fd, char *log)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = firing->attach_type,
                .attach_btf_id = firing->attach_btf_id, .attach_btf_obj_fd = firing->attach_btf_fd,
                .prog_flags = code->is_sleepable ? BPF_F_SLEEPABLE : 0, .prog_btf_fd = btf_fd,
                .func_info = code->functions.items, .func_info_cnt = code->functions.count,
                .func_info_rec_size = sizeof(struct bpf_func_info), .log_buf = log,
                .log_size = log ? LOG_BYTES : 0, .log_level = log ? 1 : 0);

    return bpf_prog_load(firing->program_type, "sonde", "GPL", code->instructions.items,
                         code->instructions.count, &options);
}

static bool is_refused_write(const char *log)
{
    return strstr(log, "unknown func bpf_probe_write_user") ||
           strstr(log, "cannot use helper bpf_probe_write_user");
}

/* The kernel says nothing about a program that it turned away unread. */
static bool explain(struct session *session, const struct firing *firing,
                    const struct program_code *code, int btf_fd, struct error *error)
{
    int number = errno;
    char *log = memory_alloc(LOG_BYTES);
    int fd = load(firing, code, btf_fd, log);
    bool was_verified = log[0] && !strstr(log, "processed 0 insns");

    file_close(&fd);
    errno = number;
    error_set_errno(error, "the kernel refused a generated program");
    if (session->options.shows_verifier_log)
        notice(&session->notifier, "the verifier said:\n%s", log);
    if (is_refused_write(log)) {
        error_set(error, "this kernel does not allow copyout() or copyoutstr()");
        error_fix(error, "They need bpf_probe_write_user, which takes CAP_SYS_ADMIN and a kernel "
                         "that is not locked down.");
    } else if (was_verified) {
        error_fix(error, "That is a bug in sonde. Please report it, with the script and what "
                         "-x verifierlog prints.");
    } else {
        kernel_explain_refusal(error);
    }
    free(log);
    return false;
}

static bool walks_user_stacks(const struct session *session, const struct program_code *code)
{
    const struct map *map = maps_find(&session->maps, STACKS_USER_MAP_NAME);

    vector_for_each(insn, &code->instructions)
        if (map && insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg != 0 &&
            insn->src_reg != BPF_PSEUDO_FUNC && insn->imm == map->fd)
            return true;
    return false;
}

static void *verify(void *context)
{
    struct loading *loading = context;
    uint32_t size = 0;
    const void *types = btf__raw_data(loading->code.btf, &size);

    loading->btf_fd = bpf_btf_load(types, size, NULL);
    if (loading->btf_fd >= 0)
        loading->fd = load(loading->firing, &loading->code, loading->btf_fd, NULL);
    loading->error_number = errno;
    return NULL;
}

static bool take_verdict(struct session *session, struct program *program, struct error *error)
{
    struct loading *loading = program->loading;

    if (!loading->is_generated) {
        *error = loading->error;
        return false;
    }
    job_finish(&loading->job);
    errno = loading->error_number;
    if (loading->btf_fd < 0) {
        error_set_errno(error, "the kernel refused the description of a generated program");
        return kernel_explain_refusal(error);
    }
    if (loading->fd < 0)
        return explain(session, program->firing, &loading->code, loading->btf_fd, error);
    /* A sampler would see the wait for a new library's tables, and count it. */
    if (program->firing->program_type != BPF_PROG_TYPE_PERF_EVENT)
        session->host.wants_whole_stacks |= walks_user_stacks(session, &loading->code);
    program->uses_probe_names = loading->code.uses_probe_names;
    program->fd = loading->fd;
    loading->fd = -1;
    return true;
}

static bool generate(struct session *session, struct program *program, uint64_t cookie)
{
    const struct firing *firing = program->firing;
    struct program_request request = {
        .firing = firing,
        .clauses = program->clauses,
        .error_clauses = matching_enabling(session, DTRACE_ERROR)->clauses,
        .error_probe_id = DTRACE_ERROR,
        .kernel_can_sleep = firing->can_sleep && kernel_has(FEATURE_SLEEPABLE_UPROBES),
        .cookie = cookie,
        .selector_map_fd = program->selectors ? program->selectors->fd : -1,
        .parts = program->parts.items,
        .part_count = program->parts.count,
    };
    struct loading *loading = program->loading = memory_alloc(sizeof(*loading));

    *loading = (struct loading){firing, .btf_fd = -1, .fd = -1};
    loading->is_generated =
        codegen_program(session->generator, &request, &loading->code, &loading->error);
    return loading->is_generated;
}

void loader_start(struct session *session, struct program *program)
{
    if (program->fd < 0 && !program->loading && generate(session, program, 0))
        job_start(&program->loading->job, verify, program->loading);
}

void loader_close(struct program *program)
{
    struct loading *loading = program->loading;

    if (!loading)
        return;
    job_finish(&loading->job);
    file_close(&loading->fd);
    file_close(&loading->btf_fd);
    program_code_close(&loading->code);
    free(loading);
    program->loading = NULL;
}

bool loader_load(struct session *session, struct program *program, uint64_t cookie,
                 struct error *error)
{
    if (!program->loading && generate(session, program, cookie))
        verify(program->loading);

    bool loaded = take_verdict(session, program, error);

    loader_close(program);
    if (loaded && !program->firing->in_user_code && !session->options.is_tracing)
        maps_warm(&session->maps);
    if (loaded && !session->is_listening && listener_is_needed(&session->host)) {
        session->is_listening = true;
        listener_start(&session->host);
    }
    return loaded && hosting_start_stacks(session, error);
}

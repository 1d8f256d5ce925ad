/* Links each routine of the BPF library into a program, and has this kernel verify it. */
#include "tests/unit/unit.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "codegen/generator.h"

struct fixture {
    struct table map_fds; /* plus 1 */
    struct btf *kernel_btf;
};

static int create_map(void *context, const char *name, const struct map_definition *map,
                      struct error *error)
{
    void **slot = table_put_string(&((struct fixture *)context)->map_fds, name);
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = map->flags);
    /* The verifier does not care how many entries a hash table may hold. */
    uint32_t entries = map->type == BPF_MAP_TYPE_HASH ? 16 : map->max_entries;

    if (!*slot)
        *slot = (void *)(intptr_t)(1 + MAX(bpf_map_create(map->type, NULL, map->key_size,
                                                          map->value_size, entries, &options),
                                           -1));
    if (!*slot)
        error_set_errno(error, "failed to create %s", name);
    return (int)(intptr_t)*slot - 1;
}

/* Every switch is on, so that all code is linked. */
static bool constant(void *context, const char *name, uint64_t *value)
{
    (void)context;
    *value = 1;
    return !strstr(name, "__");
}

static const void *kernel_btf(void *context, struct error *error)
{
    (void)error;
    return btf__raw_data(((struct fixture *)context)->kernel_btf, &(uint32_t){0});
}

static bool verifies(const struct program_code *code, const struct firing *firing, const char *name)
{
    static char log[1 << 24];
    uint32_t size;
    const void *types = btf__raw_data(code->btf, &size);
    LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_btf_fd = bpf_btf_load(types, size, NULL),
                .func_info = code->functions.items, .func_info_cnt = code->functions.count,
                .func_info_rec_size = sizeof(struct bpf_func_info),
                .prog_flags = code->is_sleepable ? BPF_F_SLEEPABLE : 0, .log_buf = log,
                .log_size = sizeof(log));
    int fd = bpf_prog_load(firing->program_type, NULL, "GPL", code->instructions.items,
                           code->instructions.count, &options);

    close((int)options.prog_btf_fd);
    if (fd < 0)
        fprintf(stderr, "%s was refused:\n%s\n", name, log + strlen(log) - MIN(strlen(log), 1500));
    else
        close(fd);
    return fd >= 0;
}

/* Routines that take further pointers are reached through those that call them. */
static bool can_be_guard(const struct library_function *routine)
{
    struct signature signature = library_signature(routine);

    for (unsigned i = 1; i < signature.count; i++)
        if (signature.parameters[i] != SIGNATURE_INTEGER)
            return false;
    /* Kernels in lockdown refuse bpf_probe_write_user. */
    return signature.count > 0 && signature.parameters[0] == SIGNATURE_WORKSPACE &&
           !string_starts_with(routine->name, "user_copy_");
}

static bool routine_verifies(struct generator *generator, const char *name, bool can_sleep)
{
    struct arena *arena = &generator->arena;
    const struct location *any = location_context(arena, 0);
    const struct firing firing = {BPF_PROG_TYPE_KPROBE, .can_sleep = can_sleep,
                                  .guard = location_routine(arena, name, any, any, any, any, NULL)};
    struct program_code code;
    struct error error;
    bool ok = codegen_program(
        generator, &(struct program_request){&firing, .kernel_can_sleep = true}, &code, &error);

    if (!ok)
        fprintf(stderr, "%s was not linked: %s\n", name, error.message);
    ok = ok && verifies(&code, &firing, name);
    program_code_close(&code);
    return ok;
}

static void every_routine_passes_the_verifier(void **state)
{
    struct fixture fixture = {.kernel_btf = btf__load_vmlinux_btf()};
    const struct codegen_host host = {&fixture, create_map, constant, kernel_btf};
    const struct codegen_options options = {
        257, 256, 20, 100, 4096, .speculation_count = 1, .cpu_count = 2, .only_cpu = -1};
    const struct script script = {0};
    struct error error;
    struct generator *generator = codegen_open(&script, &options, &host, &error);
    unsigned tried = 0;
    unsigned refused = 0;

    (void)state;
    assert_non_null(generator);
    generator->uses_scratch = true;
    table_for_each(entry, &generator->library.functions) {
        if (can_be_guard(entry->value))
            refused += !routine_verifies(generator, entry->key, tried++ % 2);
    }
    codegen_close(generator);
    table_close(&fixture.map_fds);
    btf__free(fixture.kernel_btf);
    assert_true(tried > 50);
    assert_int_equal(refused, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_routine_passes_the_verifier)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

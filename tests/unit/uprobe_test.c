/* Attaching to this very program, and keeping more links than there are descriptors. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "providers/uprobe/descriptors.h"
#include "providers/uprobe/hazards.h"
#include "providers/uprobe/uprobe.h"
#include "unit.h"

static void remember(void *context, const char *message)
{
    text_printf(context, "%s\n", message);
}

static void close_links(struct links *links)
{
    vector_for_each(link, links)
        descriptors_close(link);
    vector_close(links);
}

static void a_refused_place_is_named_and_the_rest_are_attached(void **state)
{
    static const uint8_t code[64] = {0x90, 0x90, 0xf0, 0xff, 0x07, 0x90}; /* a lock at 2 */
    static const struct bpf_insn nothing[] = {{BPF_ALU64 | BPF_MOV}, {BPF_JMP | BPF_EXIT}};
    struct probe locked = {"pid1", "module", "locked", "entry"};
    struct uprobe_place places[] = {{0}, {1}, {2, .probe = &locked}, {5}};
    struct firing firing = uprobe_firing();
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = firing.attach_type);
    int program = bpf_prog_load(firing.program_type, NULL, "GPL", nothing, 2, &options);
    int fd = memfd_create("code", 0);
    struct text said = {0};
    struct text path = {0};
    struct links links = {0};
    struct error error;
    const volatile uint8_t *mapped;

    (void)state;
    assert_true(file_write_all(fd, code, sizeof(code)));
    mapped = mmap(NULL, sizeof(code), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    text_printf(&path, "/proc/self/fd/%d", fd);
    assert_true(uprobe_attach(&(struct uprobe_target){path.bytes, getpid()},
                              &(struct uprobe_places){places, COUNT_OF(places)}, program,
                              &(struct notifier){remember, &said}, &links, &error));
    assert_string_equal(text_string(&said), "skipping pid1:module:locked:entry: the kernel can't "
                                            "probe that kind of instruction\n");
    for (size_t i = 0; i < COUNT_OF(places); i++)
        assert_int_equal(mapped[places[i].offset], places[i].probe ? 0xf0 : 0xcc);
    close_links(&links);
    text_close(&said);
    text_close(&path);
}

#define FUNCTION(name, code) \
    ".type " name ", @function\n" name ": .cfi_startproc\n" code "\n.cfi_endproc\n"

__asm__(".text\n" FUNCTION("calls_nothing", "nop; nop; ret")
            FUNCTION("calls_another", "nop; nop; call calls_nothing; ret")
                FUNCTION("calls_and_stores_below",
                         "nop; nop; mov %rax, -8(%rsp); call calls_nothing; ret"));

static void the_red_zone_is_free_at_an_entry_and_around_calls(void **state)
{
    struct error error;
    struct elf_file *elf = elf_open_path("/proc/self/exe", &error);
    uint64_t leaf = elf_find_symbol(elf, "calls_nothing")->address;

    (void)state;
    assert_false(hazard_may_use_red_zone(elf, leaf));
    assert_true(hazard_may_use_red_zone(elf, leaf + 1));
    assert_false(hazard_may_use_red_zone(elf, elf_find_symbol(elf, "calls_another")->address + 1));
    assert_true(
        hazard_may_use_red_zone(elf, elf_find_symbol(elf, "calls_and_stores_below")->address + 1));
    elf_close(elf);
}

static bool has_writer(int reader)
{
    return poll(&(struct pollfd){.fd = reader}, 1, 0) == 0;
}

static void files_stay_open_beyond_the_limit(void **state)
{
    struct links links = {0};
    int first[2];

    (void)state;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){400, 400}), 0);
    assert_int_equal(pipe(first), 0);
    descriptors_keep(&links, (struct link){first[1]});
    for (int i = 0; i < 3000; i++) {
        int fd = open("/dev/null", O_RDONLY);

        assert_true(fd >= 0);
        descriptors_keep(&links, (struct link){fd});
    }
    assert_true(has_writer(first[0]));
    close_links(&links);
    assert_false(has_writer(first[0]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refused_place_is_named_and_the_rest_are_attached),
        cmocka_unit_test(the_red_zone_is_free_at_an_entry_and_around_calls),
        cmocka_unit_test(files_stay_open_beyond_the_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Reads this very process, whose dynamic linker knows the right answers. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "elf/demangle.h"
#include "process/mappings.h"
#include "process/process.h"
#include "stacks/kernel_symbols.h"
#include "unit.h"

static int open_self(void **state)
{
    struct error error;

    *state = processes_get(processes_open(), getpid(), &error);
    return *state ? 0 : -1;
}

static int close_self(void **state)
{
    processes_close(((struct process *)*state)->registry);
    return 0;
}

static void *in_libc(const char *name)
{
    void *library = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
    void *address = dlsym(library, name);

    dlclose(library);
    return address;
}

static void finds_modules_by_any_name(void **state)
{
    struct process *self = *state;
    struct module *libc = process_module_at(self, (uintptr_t)in_libc("getpid"));
    const char *names[] = {"libc", "libc.so", "libc.so.6", "libc.*", "c", libc->path};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ptr_equal(process_find_module(self, names[i]), libc);
    assert_false(module_matches(libc, "lib"));
    assert_false(module_matches(libc, "a.out"));
    assert_ptr_equal(process_find_module(self, "a.out"), self->executable);
    assert_ptr_equal(process_find_module(self, "process_test"), self->executable);
    assert_int_equal(process_find_module(self, "ld.so")->start, getauxval(AT_BASE));
    assert_int_equal(process_find_module(self, "[vdso]")->start, getauxval(AT_SYSINFO_EHDR));
}

static void symbols_lead_to_the_code_that_runs(void **state)
{
    struct process *self = *state;
    struct module *libc = process_find_module(self, "libc");
    struct module *program = self->executable;
    uint64_t own = (uintptr_t)open_self - program->bias;
    size_t available;

    assert_int_equal(module_find_symbol(libc, "getpid"), (uintptr_t)in_libc("getpid"));
    assert_int_equal(module_find_symbol(program, "open_self"), (uintptr_t)open_self);
    assert_string_equal(elf_symbol_at(program->elf, own + 1)->name, "open_self");
    assert_int_equal(elf_function_at(program->elf, own + 1)->start, own);
    assert_false(elf_function_at(program->elf, own)->is_fragment);
    assert_memory_equal(elf_bytes_at(program->elf, own, &available), (void *)open_self, 8);
    assert_string_equal(elf_symbol_at(libc->elf, (uintptr_t)in_libc("free") - libc->bias)->name,
                        "free");
}

static void versions_and_indirect_functions_are_resolved(void **state)
{
    struct module *libc = process_find_module(*state, "libc");
    const struct symbol *old = elf_find_symbol(libc->elf, "memcpy@GLIBC_2.2.5");
    const char *indirect[] = {"memcpy", "strlen", "wcsnlen", "rawmemchr"};

    assert_true(old->is_old_version);
    assert_string_equal(elf_find_symbol(libc->elf, "memcpy")->version, "GLIBC_2.14");
    for (size_t i = 0; i < COUNT_OF(indirect); i++) {
        const struct symbol *symbol = elf_find_symbol(libc->elf, indirect[i]);

        assert_int_equal(symbol->kind, SYMBOL_INDIRECT_FUNCTION);
        assert_int_equal(libc->bias + module_resolve_indirect(libc, symbol),
                         (uintptr_t)in_libc(indirect[i]));
    }
}

static void refresh_follows_dlopen_and_dlclose(void **state)
{
    struct process *self = *state;
    unsigned generation = self->generation;
    struct error error;

    assert_true(process_refresh(self, &error));
    assert_int_equal(self->generation, generation);

    void *library = dlopen("libresolv.so.2", RTLD_NOW);

    assert_true(process_refresh(self, &error));

    struct module *module = process_find_module(self, "libresolv");

    assert_true(module->is_mapped);
    dlclose(library);
    assert_true(process_refresh(self, &error));
    assert_int_equal(self->generation, generation + 2);
    assert_false(module->is_mapped);
    assert_null(process_find_module(self, "libresolv"));
}

static void a_process_is_remembered_after_it_exits(void **state)
{
    struct process *self = *state;
    struct error error;
    siginfo_t ended;
    pid_t pid = fork();

    if (pid == 0)
        _exit(pause());

    struct process *child = processes_get(self->registry, pid, &error);

    kill(pid, SIGKILL);
    assert_ptr_equal(child->executable->elf, self->executable->elf);
    waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOWAIT);
    assert_false(process_is_alive(child));
    waitpid(pid, NULL, 0);
    assert_false(process_refresh(child, &error));
    assert_ptr_equal(processes_get(self->registry, pid, &error), child);
    assert_non_null(process_find_module(child, "libc"));
}

static void *wait_for_signal(void *unused)
{
    pause();
    return unused;
}

static void wait_for_first_thread_to_end(pid_t pid)
{
    struct text path = {0};
    struct text status = {0};
    struct error error;

    text_printf(&path, "/proc/%d/status", pid);
    while (!strstr(text_string(&status), "zombie")) {
        clock_sleep_ns(NS_PER_MS);
        text_truncate(&status, 0);
        assert_true(file_read(path.bytes, &status, &error));
    }
    text_close(&status);
    text_close(&path);
}

static void a_process_is_read_after_its_first_thread_ends(void **state)
{
    static const char planted[] = "still here";
    struct process *self = *state;
    char copy[sizeof(planted)];
    struct error error;
    pthread_t thread;
    pid_t pid = fork();

    if (pid == 0) {
        pthread_create(&thread, NULL, wait_for_signal, NULL);
        syscall(SYS_exit, 0);
    }
    wait_for_first_thread_to_end(pid);

    struct process *child = processes_get(self->registry, pid, &error);
    bool was_read = child && process_read(child, (uintptr_t)planted, copy, sizeof(copy));

    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    assert_true(was_read);
    assert_string_equal(copy, planted);
    assert_false(process_read(child, (uintptr_t)planted, copy, sizeof(copy)));
}

static void reads_a_string_that_ends_at_a_hole(void **state)
{
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char copy[64];

    munmap(pages + 4096, 4096);
    memcpy(pages + 4092, "end", 4);
    assert_true(process_read_string(*state, (uintptr_t)pages + 4092, copy, sizeof(copy)));
    assert_string_equal(copy, "end");
    assert_false(process_read(*state, (uintptr_t)pages + 4092, copy, sizeof(copy)));
    munmap(pages, 4096);
}

static void words_are_read_past_the_cache(void **state)
{
    static volatile uint64_t planted[2] __attribute__((aligned(16))) = {1, 2};
    static struct read_cache cache;
    uint64_t addresses[] = {(uintptr_t)&planted[1], (uintptr_t)&planted[0], 0};
    uint64_t words[3];

    process_cache_reads(*state, &cache);
    assert_true(process_read(*state, addresses[0], words, sizeof(*words)));
    planted[0] = 3;
    assert_true(process_read(*state, addresses[1], words, sizeof(*words)));
    assert_int_equal(words[0], 1);
    assert_true(process_read_words(*state, addresses, words, 2));
    assert_int_equal(words[0], 2);
    assert_int_equal(words[1], 3);
    assert_false(process_read_words(*state, addresses, words, 3));
    process_cache_reads(*state, NULL);
}

static const struct module *load_copy(struct process *self, const char *library, const char *path)
{
    struct text bytes = {0};
    struct error error;
    void *handle = dlopen(library, RTLD_NOW);
    struct link_map *original;
    int fd = open(path, O_WRONLY | O_TRUNC);

    dlinfo(handle, RTLD_DI_LINKMAP, (void *)&original);
    assert_true(file_read(original->l_name, &bytes, &error));
    assert_true(file_write_all(fd, bytes.bytes, bytes.length));
    close(fd);
    text_close(&bytes);
    dlclose(handle);
    handle = dlopen(path, RTLD_NOW);
    assert_non_null(handle);
    assert_true(process_refresh(self, &error));
    dlclose(handle);
    return process_find_module(self, path);
}

static void a_file_that_is_overwritten_in_place_is_another(void **state)
{
    char path[] = "/tmp/sonde-library-XXXXXX";

    close(mkstemp(path));
    assert_string_equal(elf_soname(load_copy(*state, "libresolv.so.2", path)->elf),
                        "libresolv.so.2");
    assert_string_equal(elf_soname(load_copy(*state, "libanl.so.1", path)->elf), "libanl.so.1");
    unlink(path);
}

static void odd_lines_of_maps_are_read_or_skipped(void **state)
{
    struct arena arena = {0};
    struct mappings found = {0};

    (void)state;
    mappings_parse("1000-2000 r-xp 00003000 fe:01 77    /a b (deleted)\nnonsense\n"
                   "1800-2800 r--p 00000000 00:00 0 \n3000-4000 rw-s 00000000 00:00 0",
                   &arena, &found);
    assert_int_equal(found.count, 2);
    assert_string_equal(found.items[0].path, "/a b");
    assert_true(found.items[0].is_deleted);
    assert_int_equal(found.items[0].offset, 0x3000);
    assert_true(found.items[1].is_shared);
    vector_close(&found);
    arena_close(&arena);
}

static void demangles_cpp_and_rust(void **state)
{
    struct text text = {0};

    (void)state;
    assert_true(demangle("_ZNK4shop4Cart3addEi", DEMANGLE_NAME, &text));
    text_append_char(&text, ' ');
    assert_true(demangle("_ZNK4shop4Cart3addEi", DEMANGLE_SIGNATURE, &text));
    text_append_char(&text, ' ');
    assert_true(demangle("_ZN4shop3add17h0123456789abcdefE", DEMANGLE_SIGNATURE, &text));
    text_append_char(&text, ' ');
    assert_true(demangle("_RNvCs1234_4shop3pay", DEMANGLE_NAME, &text));
    assert_false(demangle("_Znonsense", DEMANGLE_NAME, &text));
    assert_string_equal(text.bytes,
                        "shop::Cart::add shop::Cart::add(int) const shop::add shop::pay");
    text_close(&text);
}

/* Each parameter is a template of two of the one before, so the whole is gigabytes long. */
static void demangling_stops_at_its_limit(void **state)
{
    struct text symbol = {0};
    struct text text = {0};

    (void)state;
    text_append_string(&symbol, "_Z1f1A1BIS_S_E");
    for (const char *last = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
        text_printf(&symbol, "S0_IS%c_S%c_E", *last, *last);
    assert_true(demangle(symbol.bytes, DEMANGLE_SIGNATURE, &text));
    assert_true(string_starts_with(text.bytes, "f(A, B<A, A>, B<B<A, A>, B<A, A> >"));
    assert_int_equal(text.length, 16384);
    text_close(&symbol);
    text_close(&text);
}

static void kernel_symbols_are_found_both_ways(void **state)
{
    struct kernel_symbols *symbols = kernel_symbols_open();
    const struct kernel_symbol *found = kernel_symbols_find(symbols, "vmlinux", "vfs_read");

    (void)state;
    assert_string_equal(kernel_symbols_at(symbols, found->address + 5)->name, "vfs_read");
    assert_null(kernel_symbols_at(symbols, 4096));
    kernel_symbols_close(symbols);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_modules_by_any_name),
        cmocka_unit_test(symbols_lead_to_the_code_that_runs),
        cmocka_unit_test(versions_and_indirect_functions_are_resolved),
        cmocka_unit_test(refresh_follows_dlopen_and_dlclose),
        cmocka_unit_test(a_process_is_remembered_after_it_exits),
        cmocka_unit_test(a_process_is_read_after_its_first_thread_ends),
        cmocka_unit_test(reads_a_string_that_ends_at_a_hole),
        cmocka_unit_test(words_are_read_past_the_cache),
        cmocka_unit_test(a_file_that_is_overwritten_in_place_is_another),
        cmocka_unit_test(odd_lines_of_maps_are_read_or_skipped),
        cmocka_unit_test(demangles_cpp_and_rust),
        cmocka_unit_test(demangling_stops_at_its_limit),
        cmocka_unit_test(kernel_symbols_are_found_both_ways),
    };

    return cmocka_run_group_tests(tests, open_self, close_self);
}

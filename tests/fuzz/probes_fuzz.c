/* Any bytes, as a file's code and as its USDT notes, can be planned for like any others. */
#include <assert.h>
#include <elf.h>
#include <string.h>
#include <unistd.h>

#include "abi/arch/frames.h"
#include "providers/pid/anchors.h"
#include "providers/pid/callees.h"
#include "providers/pid/entrances.h"
#include "providers/pid/fast/windows.h"
#include "providers/usdt/notes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define SECTION_NAMES "\0.eh_frame\0.note.stapsdt"

struct unwind_entry {
    uint32_t length, distance_to_common;
    uint64_t start, size;
};

/* A file with two functions, which share the bytes between them. Addresses are offsets. */
struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[4];
    struct {
        uint8_t common[24];
        struct unwind_entry entries[2];
    } frames;
    char names[32];
    uint8_t bytes[2048];
};

static void build_image(struct image *image, const uint8_t *data, size_t size)
{
    const uint64_t start = offsetof(struct image, bytes);
    const uint64_t frames = offsetof(struct image, frames);
    const uint64_t split = size - size / 4;

    *image = (struct image){
        .header = {ELFMAG "\2\1\1", ET_DYN, ARCH_ELF_MACHINE, EV_CURRENT, 0,
                   offsetof(struct image, segment), offsetof(struct image, sections), 0,
                   sizeof(Elf64_Ehdr), sizeof(Elf64_Phdr), 1, sizeof(Elf64_Shdr), 4, 1},
        .segment = {PT_LOAD, PF_R | PF_X, .p_filesz = start + size, .p_memsz = start + size},
        .sections = {{0},
                     {0, SHT_STRTAB, 0, 0, offsetof(struct image, names), sizeof(SECTION_NAMES)},
                     {1, SHT_PROGBITS, SHF_ALLOC, frames, frames, sizeof(image->frames)},
                     {11, SHT_NOTE, 0, 0, start, size, .sh_addralign = 4}},
        .frames = {{20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1},
                   {{20, 28, start, split}, {20, 52, start + split, size - split}}},
        .names = SECTION_NAMES,
    };
    memcpy(image->bytes, data, size);
}

/* No jump may cover the start of another instruction that can run. */
static void check_anchor(const struct body *body, const struct anchor *anchor)
{
    uint32_t step = body_step_at(body, anchor->address);
    size_t size;
    struct process self = {.pid = getpid()};
    struct module module = {&self, .elf = body->elf};
    struct patcher patcher = {&module};
    struct window window;

    assert(step != STEP_NONE && body->steps.items[step].can_be_probed);
    module.bias = (uintptr_t)elf_bytes_at(body->elf, anchor->address, &size) - anchor->address;
    if (window_suits(body) &&
        window_find(&patcher, body, step, REGISTER_BIT(register_of_argument(0)), &window)) {
        assert(window.copies[0].address == anchor->address);
        for (const struct patch_jump *jump = window.jumps; jump < window.jumps + window.jump_count;
             jump++)
            vector_for_each(other, &body->steps)
                assert(!other->is_reachable || other->address == jump->address ||
                       other->address - (jump->hop ?: jump->address) >= TRAMPOLINE_JUMP_BYTES);
    }
    patcher_close(&patcher);
}

static void plan_function(struct elf_file *elf, struct code_range range,
                          struct entrances *entrances)
{
    const struct needs needs = {.registers = REGISTER_BIT(register_of_argument(0)), .result = true};
    struct body body;
    struct anchors anchors;

    body_read(&body, elf, range);
    entrances_add_foreign(entrances, &body);
    callees_mark_endless(&body);
    if (anchor_entry(&body, &needs, anchors.items))
        check_anchor(&body, anchors.items);
    anchor_entry_after_stack_check(&body, anchors.items);
    vector_for_each(exit, &body.exits)
        if (anchor_exit(&body, exit, &needs, &anchors))
            for (size_t i = 0; i < anchors.count; i++)
                check_anchor(&body, &anchors.items[i]);
    body_close(&body);
}

static void read_notes(struct elf_file *elf)
{
    struct arena arena = {0};
    struct usdt_notes notes = {0};
    bool is_local;

    usdt_read_notes(elf, &arena, &notes);
    vector_for_each(note, &notes) {
        assert(elf_is_code(elf, note->address));
        for (size_t i = 0; i < note->arguments.count; i++)
            usdt_locate_argument(elf, note, i, &arena, &is_local);
    }
    arena_close(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image;
    struct entrances entrances = {0};
    struct error error;
    struct elf_file *elf;
    struct elf_functions functions;

    if (size < 4 || size > sizeof(image.bytes))
        return 0;
    build_image(&image, data, size);
    elf = elf_open_image(&image, offsetof(struct image, bytes) + size, "fuzzed", &error);
    functions = elf_functions(elf);
    assert(functions.count == 2);
    for (size_t i = 0; i < functions.count; i++)
        plan_function(elf, (struct code_range){functions.items[i].start, functions.items[i].end},
                      &entrances);
    read_notes(elf);
    entrances_close(&entrances);
    elf_close(elf);
    return 0;
}

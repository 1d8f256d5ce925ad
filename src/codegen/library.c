/* Reads our own BPF objects in place. They come from the build, so their form is asserted. */
#include "codegen/library.h"

#include <assert.h>
#include <bpf/btf.h>

#include "base/blob.h"
#include "base/text.h"
#include "codegen/emitter.h"

extern const struct blob *const embedded_bpf_objects[];

struct library_object {
    const char *image;
    const Elf64_Shdr *text, *symbols, *relocations, *types;
    const char *names;
    VECTOR(struct library_function) functions;
    struct btf *btf; /* parsed on first use */
};

static const Elf64_Shdr *section_at(const char *image, size_t index)
{
    return (const Elf64_Shdr *)(image + ((const Elf64_Ehdr *)image)->e_shoff) + index;
}

static const Elf64_Shdr *find_section(const char *image, const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const char *names = image + section_at(image, header->e_shstrndx)->sh_offset;

    for (size_t i = 0; i < header->e_shnum; i++)
        if (string_equals(names + section_at(image, i)->sh_name, name))
            return section_at(image, i);
    return NULL;
}

static const void *contents(const struct library_object *object, const Elf64_Shdr *section,
                            size_t offset)
{
    return object->image + section->sh_offset + offset;
}

static void publish(struct table *table, const char *name, const void *value)
{
    void **slot = table_put_string(table, name);

    assert(!*slot && "two BPF files define one name");
    *slot = (void *)value;
}

static void add_object(struct library *library, const char *image)
{
    struct library_object *object = ARENA_NEW(&library->arena, struct library_object);
    const Elf64_Shdr *maps = find_section(image, "maps");

    *object =
        (struct library_object){image, find_section(image, ".text"), find_section(image, ".symtab"),
                                find_section(image, ".rel.text"), find_section(image, ".BTF")};
    assert(object->symbols);
    object->names = contents(object, section_at(image, object->symbols->sh_link), 0);
    for (size_t at = 0; at < object->symbols->sh_size; at += sizeof(Elf64_Sym)) {
        const Elf64_Sym *symbol = contents(object, object->symbols, at);
        const char *name = object->names + symbol->st_name;
        unsigned type = ELF64_ST_TYPE(symbol->st_info);

        if (type == STT_OBJECT && section_at(image, symbol->st_shndx) == maps)
            publish(&library->maps, name, contents(object, maps, symbol->st_value));
        if (type == STT_FUNC && section_at(image, symbol->st_shndx) == object->text)
            vector_push_in(
                &library->arena, &object->functions,
                (struct library_function){name, ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
                                          contents(object, object->text, symbol->st_value),
                                          symbol->st_size / sizeof(struct bpf_insn), object});
    }
    vector_for_each(function, &object->functions)
        if (function->is_global)
            publish(&library->functions, function->name, function);
    vector_push_in(&library->arena, &library->objects, object);
}

void library_open(struct library *library)
{
    *library = (struct library){0};
    for (const struct blob *const *blob = embedded_bpf_objects; *blob; blob++)
        add_object(library, (*blob)->data);
}

void library_close(struct library *library)
{
    vector_for_each(object, &library->objects)
        btf__free((*object)->btf);
    table_close(&library->functions);
    table_close(&library->maps);
    arena_close(&library->arena);
}

static const Elf64_Sym *relocation_symbol(const struct library_object *object,
                                          const struct bpf_insn *instruction)
{
    size_t offset = (const char *)instruction - (const char *)contents(object, object->text, 0);
    size_t size = object->relocations ? object->relocations->sh_size : 0;

    for (size_t at = 0; at < size; at += sizeof(Elf64_Rel)) {
        const Elf64_Rel *relocation = contents(object, object->relocations, at);

        if (relocation->r_offset == offset)
            return contents(object, object->symbols,
                            ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym));
    }
    return NULL;
}

static const struct library_function *function_at(const struct library_object *object,
                                                  const struct bpf_insn *start)
{
    vector_for_each(function, &object->functions)
        if (function->code == start)
            return function;
    return NULL;
}

bool library_target(const struct library_function *function, size_t index,
                    struct library_target *out)
{
    const struct library_object *object = function->object;
    const struct bpf_insn *instruction = &function->code[index];
    bool is_call =
        instruction->code == (BPF_JMP | BPF_CALL) && instruction->src_reg == BPF_PSEUDO_CALL;

    if (!is_call && instruction->code != LOAD_WIDE)
        return false;

    const Elf64_Sym *symbol = relocation_symbol(object, instruction);

    if (!symbol && !is_call)
        return false;
    if (!symbol) {
        *out = (struct library_target){function_at(object, instruction + instruction->imm + 1), ""};
        return true;
    }
    *out = (struct library_target){NULL, object->names + symbol->st_name};
    if (section_at(object->image, symbol->st_shndx) == object->text) {
        /* A call's addend counts instructions from the next one; an address's counts bytes. */
        const struct bpf_insn *base = contents(object, object->text, symbol->st_value);

        out->function =
            function_at(object, base + (is_call ? instruction->imm + 1 : instruction->imm / 8));
    }
    return true;
}

static int64_t parameter_kind(const struct btf *btf, uint32_t type_id)
{
    const struct btf_type *type = btf__type_by_id(btf, btf__resolve_type(btf, type_id));

    if (!btf_is_ptr(type))
        return SIGNATURE_INTEGER;

    const struct btf_type *target = btf__type_by_id(btf, btf__resolve_type(btf, type->type));

    assert(target && "a routine takes a pointer to void");
    if (string_equals(btf__name_by_offset(btf, target->name_off), "workspace"))
        return SIGNATURE_WORKSPACE;
    return btf__resolve_size(btf, type->type);
}

struct signature library_signature(const struct library_function *function)
{
    struct library_object *object = function->object;

    if (!object->btf)
        object->btf = btf__new(contents(object, object->types, 0), object->types->sh_size);
    assert(object->btf);

    int id = btf__find_by_name_kind(object->btf, function->name, BTF_KIND_FUNC);

    assert(id > 0);

    const struct btf_type *prototype =
        btf__type_by_id(object->btf, btf__type_by_id(object->btf, id)->type);
    struct signature signature = {btf_vlen(prototype)};

    assert(signature.count <= COUNT_OF(signature.parameters));
    for (unsigned i = 0; i < signature.count; i++)
        signature.parameters[i] = parameter_kind(object->btf, btf_params(prototype)[i].type);
    return signature;
}

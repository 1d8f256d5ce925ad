/*
 * libjvm exports tables that describe its own structures, for debuggers. Fields are looked up there
 * by name, so that no offset is written down here.
 */
#include "languages/java/hotspot/hotspot.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

enum {
    MOST_ROWS = 8192,
    LARGEST_ROW = 128,
    LARGEST_OFFSET = 4096,
    NAME_BYTES = 256,
    LIVE_PHASE = 4,

    /* JDK 8 does not describe its lists of classes, but it does their neighbours. */
    FIRST_CLASS_BEFORE_NEXT_LOADER = 32,
    NEXT_CLASS_AFTER_SIBLING = 8,
};

/* An offset in struct java_layout, and the names that it has had. "" means that none is needed. */
static const struct layout_field {
    size_t place;
    const char *names[4];
} layout_fields[] = {
#define AT(member) offsetof(struct java_layout, member)
    {AT(loader_next), {"ClassLoaderData::_next"}},
    {AT(loader_classes), {"ClassLoaderData::_klasses", "ClassLoaderData::_next"}},
    {AT(class_next), {"Klass::_next_link", "Klass::_next_sibling"}},
    {AT(class_name), {"Klass::_name"}},
    {AT(class_super), {"Klass::_super"}},
    {AT(class_access), {"Klass::_access_flags"}},
    {AT(class_shape), {"Klass::_layout_helper"}},
    {AT(class_state), {"InstanceKlass::_init_state"}},
    {AT(class_methods), {"InstanceKlass::_methods"}},
    {AT(class_interfaces), {"InstanceKlass::_transitive_interfaces"}},
    {AT(class_source_file), {"InstanceKlass::_source_file_name_index", ""}},
    {AT(method_constants), {"Method::_constMethod"}},
    {AT(method_access), {"Method::_access_flags"}},
    {AT(method_intrinsic), {"Method::_intrinsic_id"}},
    {AT(method_counters), {"Method::_method_counters"}},
    {AT(method_profile), {"Method::_method_data"}},
    {AT(profile_discards), {"MethodData::_nof_decompiles", ""}},
    {AT(method_interpreter_entry), {"Method::_i2i_entry"}},
    {AT(method_entry_from_interpreter), {"Method::_from_interpreted_entry"}},
    {AT(method_bytes), {"Method"}},
    {AT(constants_pool), {"ConstMethod::_constants"}},
    {AT(constants_flags), {"ConstMethod::_flags._flags", "ConstMethod::_flags"}},
    {AT(constants_name), {"ConstMethod::_name_index"}},
    {AT(constants_signature), {"ConstMethod::_signature_index"}},
    {AT(constants_code_size), {"ConstMethod::_code_size"}},
    {AT(constants_parameter_words), {"ConstMethod::_size_of_parameters"}},
    {AT(constants_bytes), {"ConstMethod"}},
    {AT(pool_holder), {"ConstantPool::_pool_holder"}},
    {AT(pool_source_file), {"ConstantPool::_source_file_name_index", ""}},
    {AT(pool_bytes), {"ConstantPool"}},
    {AT(pool_tags), {"ConstantPool::_tags"}},
    {AT(pool_length), {"ConstantPool::_length"}},
    {AT(pool_cache), {"ConstantPool::_cache"}},
    {AT(cache_bytes), {"ConstantPoolCache", ""}},
    {AT(cache_entry_bytes), {"ConstantPoolCacheEntry", ""}},
    {AT(symbol_length), {"Symbol::_length"}},
    {AT(symbol_text), {"Symbol::_body"}},
    {AT(thread_pending_exception), {"ThreadShadow::_pending_exception"}},
    {AT(thread_platform_object), {"JavaThread::_threadObj"}},
    {AT(thread_virtual_object), {"JavaThread::_vthread", ""}},
    {AT(compiler_metadata), {"ciMetadata::_metadata", ""}},
    {AT(blob_name), {"CodeBlob::_name"}},
    {AT(blob_frame_words), {"CodeBlob::_frame_size"}},
    {AT(blob_frame_complete), {"CodeBlob::_frame_complete_offset"}},
    {AT(compiled_method), {"nmethod::_method", "CompiledMethod::_method"}},
    {AT(compiled_level), {"nmethod::_comp_level"}},
    {AT(blob_size), {"CodeBlob::_size"}},
    {AT(compiled_id), {"nmethod::_compile_id"}},
    {AT(compiled_state), {"nmethod::_state"}},
    /* JDK 11 has it first among the fields that follow a CodeBlob's. */
    {AT(compiled_mark), {"nmethod::_marked_for_deoptimization", "CodeBlob"}},
    {AT(compiled_original_pc), {"nmethod::_orig_pc_offset"}},
};

/* The base and distance of each section: up to JDK 22, after its data moved out of line, and in
 * JDK 8. */
static const struct layout_section {
    size_t place;
    const char *names[3][2];
} layout_sections[] = {
    {AT(code),
     {{"CodeBlob::_code_begin", ""},
      {"", "CodeBlob::_code_offset"},
      {"", "CodeBlob::_code_offset"}}},
    {AT(metadata),
     {{"", "nmethod::_metadata_offset"},
      {"CodeBlob::_mutable_data", "CodeBlob::_relocation_size"},
      {"", "nmethod::_metadata_offset"}}},
    {AT(metadata_end),
     {{"CompiledMethod::_scopes_data_begin", ""},
      {"CodeBlob::_mutable_data", "CodeBlob::_mutable_data_size"},
      {"", "nmethod::_scopes_data_offset"}}},
    {AT(positions),
     {{"", "nmethod::_scopes_pcs_offset"},
      {"nmethod::_immutable_data", "nmethod::_scopes_pcs_offset"},
      {"", "nmethod::_scopes_pcs_offset"}}},
    {AT(positions_end),
     {{"", "nmethod::_dependencies_offset"},
      {"nmethod::_immutable_data", "nmethod::_scopes_data_offset"},
      {"", "nmethod::_dependencies_offset"}}},
    {AT(scopes),
     {{"CompiledMethod::_scopes_data_begin", ""},
      {"nmethod::_immutable_data", "nmethod::_scopes_data_offset"},
      {"", "nmethod::_scopes_data_offset"}}},
    {AT(deoptimizer),
     {{"CompiledMethod::_deopt_handler_begin", ""},
      {"", "nmethod::_deopt_handler_offset"},
      {"", "nmethod::_deoptimize_offset"}}},
    {AT(method_handle_deoptimizer),
     {{"CompiledMethod::_deopt_mh_handler_begin", ""},
      {"", "nmethod::_deopt_mh_handler_offset"},
      {"", "nmethod::_deoptimize_mh_offset"}}},
#undef AT
};

/* One of the two exported tables, and where the columns of its rows are. */
struct exported_table {
    const struct hotspot *vm;
    const char *prefix;
    uint8_t row[LARGEST_ROW];
};

struct module *hotspot_find_library(const struct process *process)
{
    vector_for_each(module, &process->modules)
        if (string_equals((*module)->name, "libjvm.so"))
            return *module;
    return NULL;
}

uint64_t hotspot_number(const struct hotspot *vm, uint64_t address, size_t size)
{
    uint64_t value = 0;

    return process_read(vm->process, address, &value, size) ? value : 0;
}

static uint64_t read_export(const struct hotspot *vm, const char *prefix, const char *suffix)
{
    char name[NAME_BYTES];

    snprintf(name, sizeof(name), "%s%s", prefix, suffix);

    const struct symbol *symbol = elf_find_export(vm->library->elf, name);

    return symbol ? hotspot_pointer(vm, vm->library->bias + symbol->address) : 0;
}

static size_t find_column(const struct exported_table *table, const char *name)
{
    return MIN(read_export(table->vm, table->prefix, name), LARGEST_ROW - sizeof(uint64_t));
}

static uint64_t cell(const struct exported_table *table, size_t column)
{
    uint64_t value;

    memcpy(&value, table->row + column, sizeof(value));
    return value;
}

/* The names are constants of the library, so they are read from its file. */
static void append_name(const struct exported_table *table, size_t column, struct text *out)
{
    const struct module *library = table->vm->library;
    size_t available = 0;
    const uint8_t *name =
        elf_bytes_at(library->elf, cell(table, column) - library->bias, &available);

    if (name)
        text_append(out, name, strnlen((const char *)name, MIN(available, NAME_BYTES)));
}

/* Types have no field column, and statics have an address where others have an offset. */
static void read_table(struct hotspot *vm, const char *start, const char *prefix, bool has_fields)
{
    struct exported_table table = {vm, prefix};
    uint64_t address = read_export(vm, start, "");
    uint64_t stride = read_export(vm, prefix, "ArrayStride");
    size_t type = find_column(&table, "TypeNameOffset");
    size_t field = find_column(&table, "FieldNameOffset");
    size_t value = find_column(&table, has_fields ? "OffsetOffset" : "SizeOffset");
    size_t static_address = find_column(&table, "AddressOffset");
    struct text name = {0};

    for (size_t i = 0; i < MOST_ROWS && stride > 0 && stride <= LARGEST_ROW; i++) {
        if (!process_read(vm->process, address + i * stride, table.row, stride) ||
            cell(&table, type) == 0)
            break;

        uint64_t found = cell(&table, value);

        text_truncate(&name, 0);
        append_name(&table, type, &name);
        if (has_fields) {
            text_append_string(&name, "::");
            append_name(&table, field, &name);
            found |= cell(&table, static_address);
        }
        *table_put_string(&vm->fields, text_string(&name)) =
            arena_copy(&vm->arena, &found, sizeof(found));
    }
    text_close(&name);
}

bool hotspot_field(const struct hotspot *vm, const char *name, uint64_t *value)
{
    const uint64_t *found = table_get_string(&vm->fields, name);

    *value = found ? *found : 0;
    return found != NULL;
}

uint64_t hotspot_read_field(const struct hotspot *vm, uint64_t object, const char *name,
                            size_t size)
{
    uint64_t place;

    return hotspot_field(vm, name, &place) ? hotspot_number(vm, object + place, size) : 0;
}

static bool find_offset(const struct hotspot *vm, const char *name, uint16_t *out)
{
    uint64_t offset = JAVA_ABSENT;

    if (name[0] != '\0' && !(hotspot_field(vm, name, &offset) && offset < LARGEST_OFFSET))
        return false;
    *out = offset;
    return true;
}

/* The name of a field that is missing, or NULL. */
static const char *fill_layout(struct hotspot *vm)
{
    uint64_t ignored;
    size_t form = vm->release == JAVA_FIRST_RELEASE
                      ? 2
                      : hotspot_field(vm, "nmethod::_immutable_data", &ignored);

    for (size_t i = 0; i < COUNT_OF(layout_fields); i++) {
        const struct layout_field *field = &layout_fields[i];
        const char *const *name = field->names;

        while (*name && !find_offset(vm, *name, (uint16_t *)((char *)&vm->layout + field->place)))
            name++;
        if (!*name)
            return field->names[0];
    }
    for (size_t i = 0; i < COUNT_OF(layout_sections); i++) {
        const char *const *names = layout_sections[i].names[form];
        struct java_section *section = (void *)((char *)&vm->layout + layout_sections[i].place);

        if (!find_offset(vm, names[0], &section->base))
            return names[0];
        if (!find_offset(vm, names[1], &section->distance))
            return names[1];
    }
    if (vm->release == JAVA_FIRST_RELEASE) {
        vm->layout.loader_classes -= FIRST_CLASS_BEFORE_NEXT_LOADER;
        vm->layout.class_next += NEXT_CLASS_AFTER_SIBLING;
    }
    return NULL;
}

/* "17.0.15+6", from the first moment on. JDK 8 and older counted HotSpot's own versions. */
static unsigned read_release(const struct hotspot *vm)
{
    uint64_t ignored;
    char version[NAME_BYTES] = "";

    if (!hotspot_field(vm, "CodeCache::_heaps", &ignored))
        return JAVA_FIRST_RELEASE;
    process_read_string(vm->process,
                        hotspot_read_field(vm, 0, "Abstract_VM_Version::_s_vm_release", 8), version,
                        sizeof(version));
    return strtoul(version, NULL, 10);
}

bool hotspot_open(struct hotspot *vm, struct process *process, struct error *error)
{
    *vm = (struct hotspot){.process = process, .library = hotspot_find_library(process)};
    if (!vm->library)
        return error_set(error, "process %d is not a JVM: it has not loaded libjvm.so",
                         process->pid);
    if (!elf_is_native(vm->library->elf) || !elf_find_export(vm->library->elf, "gHotSpotVMStructs"))
        return error_set(error, "the JVM of process %d is not a 64-bit HotSpot", process->pid);

    struct read_cache cache;

    process_cache_reads(process, &cache);
    read_table(vm, "gHotSpotVMStructs", "gHotSpotVMStructEntry", true);
    read_table(vm, "gHotSpotVMTypes", "gHotSpotVMTypeEntry", false);
    process_cache_reads(process, NULL);
    if (vm->fields.count == 0)
        return error_set_errno(error, "cannot read the JVM of process %d", process->pid);
    vm->release = read_release(vm);

    const char *missing = fill_layout(vm);

    if (missing)
        return error_set(error, "process %d runs JDK %u, which does not describe %s", process->pid,
                         vm->release, missing);
    return true;
}

void hotspot_close(struct hotspot *vm)
{
    table_close(&vm->fields);
    arena_close(&vm->arena);
    *vm = (struct hotspot){0};
}

bool hotspot_read_symbol(const struct hotspot *vm, uint64_t symbol, struct text *out)
{
    size_t length = hotspot_number(vm, symbol + vm->layout.symbol_length, sizeof(uint16_t));

    text_truncate(out, 0);
    text_repeat(out, '\0', length);
    return length > 0 &&
           process_read(vm->process, symbol + vm->layout.symbol_text, out->bytes, length);
}

bool hotspot_read_pool_symbol(const struct hotspot *vm, uint64_t pool, unsigned index,
                              struct text *out)
{
    uint64_t entry = pool + vm->layout.pool_bytes + index * sizeof(uint64_t);

    return hotspot_read_symbol(vm, hotspot_pointer(vm, entry), out);
}

uint64_t hotspot_symbol(const struct hotspot *vm, const char *name)
{
    return module_find_symbol(vm->library, name);
}

bool hotspot_flag(const struct hotspot *vm, const char *name, bool otherwise)
{
    uint64_t address = hotspot_symbol(vm, name);

    return address ? hotspot_number(vm, address, sizeof(bool)) != 0 : otherwise;
}

unsigned hotspot_entry_kinds(const struct hotspot *vm)
{
    return vm->release > JAVA_LAST_OLD_RELEASE ||
                   hotspot_flag(vm, "UseFastAccessorMethods", false) ||
                   hotspot_flag(vm, "UseFastEmptyMethods", false)
               ? JAVA_ENTRY_EMPTY
               : JAVA_ENTRY_KINDS;
}

void hotspot_code_bounds(const struct hotspot *vm, uint64_t *start, uint64_t *end)
{
    uint64_t heap = hotspot_read_field(vm, 0, "CodeCache::_heap", sizeof(heap));
    uint64_t memory;

    hotspot_field(vm, "CodeHeap::_memory", &memory);
    *start = heap ? hotspot_read_field(vm, heap + memory, "VirtualSpace::_low_boundary", 8)
                  : hotspot_read_field(vm, 0, "CodeCache::_low_bound", 8);
    *end = heap ? hotspot_read_field(vm, heap + memory, "VirtualSpace::_high_boundary", 8)
                : hotspot_read_field(vm, 0, "CodeCache::_high_bound", 8);
}

bool hotspot_is_running(const struct hotspot *vm)
{
    uint64_t phase = hotspot_symbol(vm, HOTSPOT_PHASE_SYMBOL);

    return hotspot_number(vm, phase, sizeof(int)) == LIVE_PHASE;
}

/* Each part is a symbol, or a field that the JVM describes, under one of the names it has had. */
#include "languages/java/attach/value_plan.h"

#include <stddef.h>
#include <string.h>

static const struct row {
    size_t place;
    const char *names[4]; /* "" means that none is needed */
    bool is_after_jdk_8;
} rows[] = {
#define AT(member) offsetof(struct java_value_plan, member)
    {AT(load_reference), {"_ZNK7oopDesc17obj_field_acquireEi"}, true},
    {AT(resolve_handle), {"_ZN10JNIHandles22resolve_external_guardEP8_jobject"}, true},
    {AT(handle_kind), {"jni_GetObjectRefType"}, true},
    {AT(uses_plain_collector[0]), {"UseSerialGC", ""}},
    {AT(uses_plain_collector[1]), {"UseParallelGC", ""}},
    {AT(uses_plain_collector[2]), {"UseG1GC", ""}},
    {AT(narrows_references), {"UseCompressedOops"}},
    {AT(reference_base),
     {"CompressedOops::_base", "CompressedOops::_narrow_oop._base", "Universe::_narrow_oop._base"}},
    {AT(reference_shift),
     {"CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",
      "Universe::_narrow_oop._shift"}},
    {AT(narrows_classes), {"UseCompressedClassPointers"}},
    {AT(has_compact_headers), {"UseCompactObjectHeaders", ""}},
    {AT(class_base),
     {"CompressedKlassPointers::_base", "CompressedKlassPointers::_narrow_klass._base",
      "Universe::_narrow_klass._base"}},
    {AT(class_shift),
     {"CompressedKlassPointers::_shift", "CompressedKlassPointers::_narrow_klass._shift",
      "Universe::_narrow_klass._shift"}},
    {AT(class_pool), {"InstanceKlass::_constants"}},
    {AT(class_fields), {"InstanceKlass::_fieldinfo_stream", "InstanceKlass::_fields"}},
    {AT(class_field_count), {"InstanceKlass::_java_fields_count", ""}},
    {AT(emit_move), {"_ZN9Assembler5mov64E8Registerl", "_ZN9Assembler5mov64EP12RegisterImpll"}},
    {AT(emit_call), {"_ZN9Assembler4callE8Register", "_ZN9Assembler4callEP12RegisterImpl"}},
    {AT(new_types), {"_ZN9TypeTuple6fieldsEj"}},
    {AT(tuple_type), {"_ZN9TypeTuple4makeEjPPK4Type"}},
    {AT(function_type), {"_ZN8TypeFunc4makeEPK9TypeTupleS2_"}},
    {AT(int_node), {"_ZN11PhaseValues6intconEi", "_ZN14PhaseTransform6intconEi"}},
    {AT(constant_node),
     {"_ZN11PhaseValues7makeconEPK4Type", "_ZN14PhaseTransform7makeconEPK4Type"}},
    {AT(map_state), {"_ZNK13SafePointNode4jvmsEv"}},
    {AT(type_int),
     {"_ZN7TypeInt"
      "3INTE"}},
    {AT(type_long), {"_ZN8TypeLong4LONGE"}},
    {AT(type_float), {"_ZN4Type5FLOATE"}},
    {AT(type_double), {"_ZN4Type6DOUBLEE"}},
    {AT(type_half), {"_ZN4Type4HALFE"}},
    {AT(type_top), {"_ZN4Type3TOPE"}},
    {AT(type_object), {"_ZN11TypeInstPtr6BOTTOME"}},
#undef AT
};

static bool find(const struct hotspot *vm, const char *name, uint64_t *out)
{
    if (strstr(name, "::"))
        return hotspot_field(vm, name, out);
    *out = name[0] ? hotspot_symbol(vm, name) : 0;
    return *out || !name[0];
}

bool jvm_value_plan_make(const struct hotspot *vm, struct java_value_plan *plan)
{
    bool is_plain = vm->release == JAVA_FIRST_RELEASE;

    /* JDK 8 has no function that loads a reference, and only Shenandoah needs a barrier there. */
    if (is_plain && hotspot_flag(vm, "UseShenandoahGC", false))
        return false;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        const char *const *name = row->names;

        if (is_plain && row->is_after_jdk_8)
            continue;
        while (*name && !find(vm, *name, (uint64_t *)((char *)plan + row->place)))
            name++;
        if (!*name)
            return false;
    }
    return true;
}

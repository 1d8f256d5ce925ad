/*
 * Where HotSpot keeps what we read. sonde fills this in from the JVM's own gHotSpotVMStructs, and
 * the class reader, the BPF stack walker and the agent all use it.
 */
#pragma once

#include <stdint.h>

enum {
    JAVA_ABSENT = 0xffff, /* the offset of a field that this JVM lacks */

    /* A HotSpot Array<T *> is an int length, and then its elements. */
    JAVA_ARRAY_ELEMENTS = 8,
};

enum java_access {
    JAVA_ACCESS_PRIVATE = 0x2,
    JAVA_ACCESS_STATIC = 0x8,
    JAVA_ACCESS_BRIDGE = 0x40,
    JAVA_ACCESS_VARARGS = 0x80,
    JAVA_ACCESS_NATIVE = 0x100,
    JAVA_ACCESS_INTERFACE = 0x200,
    JAVA_ACCESS_ABSTRACT = 0x400, /* of an interface too */
};

/* The first rows of the interpreter's table of entry points, which build an ordinary frame. */
enum java_entry_kind {
    JAVA_ENTRY_PLAIN,
    JAVA_ENTRY_SYNCHRONIZED,
    JAVA_ENTRY_NATIVE,
    JAVA_ENTRY_NATIVE_SYNCHRONIZED,
    JAVA_ENTRY_EMPTY, /* these two only in some JVMs: see hotspot_entry_kinds */
    JAVA_ENTRY_GETTER,
    JAVA_ENTRY_KINDS,
};

enum {
    JAVA_FIRST_RELEASE = 8,
    JAVA_LAST_OLD_RELEASE = 11,
};

/* Of the 16 bits at method_intrinsic. */
static inline unsigned java_intrinsic_mask(unsigned release)
{
    return release == JAVA_FIRST_RELEASE ? 0xff : 0xffff;
}

/*
 * A part of a compiled method. Its address is the pointer at `base`, or else the method's own,
 * plus the int at `distance`, if there is one.
 */
struct java_section {
    uint16_t base;
    uint16_t distance;
};

struct java_layout {
    uint16_t loader_next;
    uint16_t loader_classes;

    uint16_t class_next;
    uint16_t class_name;
    uint16_t class_super;
    uint16_t class_access;
    uint16_t class_shape; /* an int, positive unless it is an array class */
    uint16_t class_state; /* a byte, 0 until it is loaded */
    uint16_t class_methods;
    uint16_t class_interfaces; /* inherited ones too */
    uint16_t class_source_file;

    uint16_t method_constants;
    uint16_t method_access;
    uint16_t method_intrinsic;
    uint16_t method_counters; /* one of these is set once it has run */
    uint16_t method_profile;
    uint16_t profile_discards;
    uint16_t method_interpreter_entry;
    uint16_t method_entry_from_interpreter; /* the same, unless it is compiled */
    uint16_t method_bytes;                  /* a native method's function follows */

    uint16_t constants_pool;
    uint16_t constants_flags;
    uint16_t constants_name;
    uint16_t constants_signature;
    uint16_t constants_code_size;
    uint16_t constants_parameter_words;
    uint16_t constants_bytes; /* the bytecodes follow, and then the line numbers */

    uint16_t pool_holder;
    uint16_t pool_source_file;
    uint16_t pool_tags;
    uint16_t pool_length;
    uint16_t pool_cache;
    uint16_t pool_bytes;  /* the entries follow */
    uint16_t cache_bytes; /* the same */
    uint16_t cache_entry_bytes;

    uint16_t symbol_length;
    uint16_t symbol_text;

    uint16_t thread_pending_exception;
    uint16_t thread_platform_object;
    uint16_t thread_virtual_object;

    uint16_t compiler_metadata; /* the Method behind a ciMethod */

    uint16_t blob_name;
    uint16_t blob_size;
    uint16_t blob_frame_words;
    uint16_t blob_frame_complete;
    uint16_t compiled_method;
    uint16_t compiled_level;
    uint16_t compiled_id;
    uint16_t compiled_state; /* a signed byte, 0 while it is in use */
    uint16_t compiled_mark;  /* up to JDK 11: that it is to be discarded */
    uint16_t compiled_original_pc;
    struct java_section code;
    struct java_section metadata;
    struct java_section metadata_end;
    struct java_section positions; /* the PcDescs */
    struct java_section positions_end;
    struct java_section scopes;
    struct java_section deoptimizer;
    struct java_section method_handle_deoptimizer;
};

/* The second argument of a site: where a walk of the Java stack starts. */
struct java_caller {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    uint64_t method;   /* the traced method, if the frame at pc is its caller's; else 0 */
    uint64_t bytecode; /* the address of that method's current bytecode, or 0 at its entry */

    /*
     * At an exit from compiled code, the pc of the call's entry probe, or 0. C2 records what is
     * inlined there, but often loses that for the exit probe.
     */
    uint64_t entry_pc;
    uint64_t probed; /* the traced method, if it runs in the frame at pc; it may be inlined there */
};

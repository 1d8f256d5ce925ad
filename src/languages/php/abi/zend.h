/*
 * PHP's data, as the agent, the BPF stack walker and sonde itself read it. What is the same in
 * every supported version is a struct or a constant here, and the rest is in a struct php_layout.
 */
#pragma once

#include <stdint.h>

/* Values of ZEND_MODULE_API_NO. */
enum {
    PHP_API_7_4 = 20190902,
    PHP_API_8_0 = 20200930,
    PHP_API_8_1 = 20210902,
    PHP_API_8_2 = 20220829,
    PHP_API_8_4 = 20240924,
    PHP_API_8_5 = 20250925,
};

/* Offsets in bytes, which zend/layout.c learns from the binary. One that a version lacks is 0. */
struct php_layout {
    uint32_t api; /* ZEND_MODULE_API_NO */
    uint16_t last_opcode;
    uint16_t has_plain_file_names; /* file handles and errors use char *, not zend_string * */
    uint32_t closure_flag;         /* the next bit marks a fake one, as strlen(...) makes */
    uint16_t indirect_type;        /* this and the next go on from enum zend_type */
    uint16_t pointer_type;         /* in a table of functions or classes; an alias has another */

    /* executor_globals */
    uint16_t current_execute_data;
    uint16_t vm_interrupt;
    uint16_t ini_directives;
    uint16_t objects_store;
    uint16_t exception;
    uint16_t opline_before_exception;
    uint16_t exception_op;
    uint16_t active;
    uint16_t active_fiber;

    /* compiler_globals */
    uint16_t map_ptr_base;

    /* zend_op_array */
    uint16_t temporaries;
    uint16_t last_var;
    uint16_t last;
    uint16_t opcodes;
    uint16_t static_variables_ptr;
    uint16_t vars;
    uint16_t last_live_range;
    uint16_t last_try_catch;
    uint16_t live_range;
    uint16_t try_catch_array;
    uint16_t filename;
    uint16_t line_start;
    uint16_t num_dynamic_func_defs;
    uint16_t dynamic_func_defs;
    uint16_t function_bytes; /* its size */

    /* zend_internal_function */
    uint16_t handler;
    uint16_t frameless_function_infos;

    /* zend_property_info */
    uint16_t hooks;

    /* zend_class_entry, in versions whose constant expressions can hold closures */
    uint16_t class_attributes;
};

/* The addresses of one thread's globals. */
struct php_globals {
    uint64_t executor;
    uint64_t compiler;
    uint64_t sapi;
    uint64_t thread; /* its pthread_t, or 0 if PHP is not thread-safe */
};

/*
 * A thread-safe PHP has a block of globals for each thread, in a hash table by pthread_t. There
 * `globals` are the addresses of the words that hold their offsets in a block, once PHP has
 * started.
 */
struct php_places {
    struct php_globals globals;
    uint64_t thread_table; /* the address of the pointer to it, or 0 if PHP is not thread-safe */
    uint64_t thread_table_size;
};

/* Offsets that no supported version moves. */
enum {
    ZEND_EXECUTOR_SYMBOL_TABLE = 304,
    ZEND_COMPILER_FUNCTION_TABLE = 56,
    ZEND_COMPILER_CLASS_TABLE = 64,
    ZEND_FILE_HANDLE_FILENAME = 40,
    ZEND_FILE_HANDLE_OPENED_PATH = 48,
    ZEND_INI_ENTRY_VALUE = 40,
    ZEND_CLOSURE_FUNCTION = 56,
    ZEND_CLOSURE_HANDLER = 24,     /* a built-in's own, after that function */
    ZEND_FUNCTION_ATTRIBUTES = 48, /* this and the next, where a layout has class_attributes */
    ZEND_MEMBER_ATTRIBUTES = 24,   /* of a property or a class's constant */
    ZEND_FUNCTION_MAX_BYTES = 208, /* covers every member that a layout names */
    THREAD_BLOCK_ID = 16,
    THREAD_BLOCK_NEXT = 24,
    SAPI_SERVER_CONTEXT = 0,
    SAPI_REQUEST_METHOD = 8,
    SAPI_PATH_TRANSLATED = 40,
    SAPI_REQUEST_URI = 48,
    SAPI_STARTED = 436,
    SAPI_REQUEST_TIME = 440,
    SAPI_MODULE_ACTIVATE = 32,
    SAPI_MODULE_DEACTIVATE = 40,
};

/* In words: from the start of opcache's shared memory, and then from that of its globals. */
enum {
    OPCACHE_SEGMENTS_POINTER = 0, /* to pointers to segments, which each start with their size */
    OPCACHE_GLOBALS_POINTER = 7,
    OPCACHE_HEAD_WORDS = 40, /* covers both */

    OPCACHE_RESTART_COUNTS = 3, /* one for each of three reasons */
    OPCACHE_START_TIME = 11,    /* or the next, in later versions */
    OPCACHE_GLOBALS_WORDS = 13,
};

enum zend_type {
    ZEND_TYPE_UNDEFINED = 0,
    ZEND_TYPE_NULL = 1,
    ZEND_TYPE_FALSE = 2,
    ZEND_TYPE_TRUE = 3,
    ZEND_TYPE_LONG = 4,
    ZEND_TYPE_DOUBLE = 5,
    ZEND_TYPE_STRING = 6,
    ZEND_TYPE_ARRAY = 7,
    ZEND_TYPE_OBJECT = 8,
    ZEND_TYPE_RESOURCE = 9,
    ZEND_TYPE_REFERENCE = 10,
    ZEND_TYPE_EXPRESSION = 11, /* a constant one, not yet evaluated */
};

// clang-format off
#define FOR_EACH_OPCODE(row) \
    row(INIT_FCALL_BY_NAME, 59) \
    row(DO_FCALL, 60) \
    row(INIT_FCALL, 61) \
    row(RETURN, 62) \
    row(RECV, 63) \
    row(RECV_INIT, 64) \
    row(NEW, 68) \
    row(INIT_NS_FCALL_BY_NAME, 69) \
    row(FREE, 70) \
    row(CATCH, 107) \
    row(RETURN_BY_REF, 111) \
    row(INIT_METHOD_CALL, 112) \
    row(INIT_STATIC_METHOD_CALL, 113) \
    row(FE_FREE, 127) \
    row(INIT_DYNAMIC_CALL, 128) \
    row(DO_ICALL, 129) \
    row(DO_UCALL, 130) \
    row(DO_FCALL_BY_NAME, 131) \
    row(GENERATOR_CREATE, 139) \
    row(HANDLE_EXCEPTION, 149) \
    row(USER_OPCODE, 150) \
    row(YIELD, 160) \
    row(GENERATOR_RETURN, 161) \
    row(FAST_RET, 163) \
    row(RECV_VARIADIC, 164) \
    row(YIELD_FROM, 166)
// clang-format on

#define DECLARE_OPCODE(name, number) OPCODE_##name = (number),

enum zend_opcode {
    FOR_EACH_OPCODE(DECLARE_OPCODE)
};

enum {
    OPCODE_EXIT = 79,              /* until 8.3 */
    OPCODE_CALLABLE_CONVERT = 202, /* from 8.1 */
};

enum {
    OPERAND_UNUSED = 0,
    OPERAND_CONSTANT = 1,
    FETCH_CLASS_SELF = 1, /* in an unused operand */
    FETCH_CLASS_MASK = 0xf,
    FREE_ON_RETURN = 1, /* in a FREE's extended_value */

    FUNCTION_BUILT_IN = 1, /* a type; the others have oplines */
    FUNCTION_IN_PHP = 2,   /* but not the code of an eval */
    FUNCTION_IS_PRIVATE = 1 << 2,
    FUNCTION_IS_FINAL = 1 << 5,
    FUNCTION_IS_TRAMPOLINE = 1 << 18,
    FUNCTION_IS_NEVER_CACHED = 1 << 19,
    FUNCTION_IS_GENERATOR = 1 << 24,
    TABLE_IS_PACKED = 1 << 2,
    TREE_CLOSURE = 66,     /* a kind of node, whose one child is a zend_function */
    TREE_IS_LIST = 1 << 7, /* its first child is the count of the others */
    TREE_COUNT_SHIFT = 8,
    CLASS_BUILT_IN = 1,
    CLASS_IS_TRAIT = 1 << 1,
    CLASS_IS_FINAL = 1 << 5,
    CLASS_IS_ENUM = 1 << 28, /* from 8.1. A case's first property is its name */
    PROPERTY_IS_STATIC = 1 << 4,
    ZEND_HASH_SEED = 5381,
    ZEND_HASH_FACTOR = 33,
    FRAME_IS_CODE = 1 << 16, /* of a file or an eval */
    FRAME_IS_TOP = 1 << 17,  /* its return ends a call of execute_ex */
    FRAME_HAS_EXTRA_ARGUMENTS = 1 << 19,
    FRAME_HAS_SYMBOL_TABLE = 1 << 20, /* in rest[0] */
    FRAME_IS_CLOSURE = 1 << 22,
    FRAME_IS_GENERATOR = 1 << 24,
    LIVE_SILENCE = 2, /* this and the next are kinds of live range that have no value */
    LIVE_ROPE = 3,
    LIVE_KIND_MASK = 7,
};

/* Of `counts`: the count of references, a type, flags, and then the collector's bits. */
#define HEADER_TYPE(counts) ((uint32_t)((counts) >> 32) & 0xf)
#define HEADER_IS_INTERNED (UINT64_C(1) << 38)
#define HEADER_COLLECTOR_SHIFT 42

struct zend_string {
    uint64_t counts;
    uint64_t hash; /* 0 until PHP has needed it */
    uint64_t length;
    char text[];
};

struct zend_value {
    union {
        int64_t integer;
        double real;
        void *pointer;
    };
    uint32_t type_info; /* the low byte is an enum zend_type */
    uint32_t extra;
};

struct zend_bucket {
    struct zend_value value;
    uint64_t hash;
    struct zend_string *key;
};

struct zend_table {
    uint64_t counts;
    uint32_t flags;
    uint32_t mask;
    struct zend_bucket *buckets;
    uint32_t used; /* buckets, with holes */
    uint32_t count;
    uint64_t rest[3];
};

/* The start of a zend_class_entry. */
struct zend_class {
    uint8_t type;
    struct zend_string *name;
    struct zend_class *parent;
    uint32_t references;
    uint32_t flags;
    uint32_t default_count;
    uint32_t static_default_count;
    struct zend_value *defaults;
    struct zend_value *static_defaults;
    void *statics;
    struct zend_table functions;
    struct zend_table properties;
    struct zend_table constants;
};

/* A zend_ast. This and the next are read only where a layout has class_attributes. */
struct zend_tree {
    uint16_t kind;
    void *children[];
};

struct zend_attribute {
    uint32_t rest[9];
    uint32_t argument_count;
    struct {
        struct zend_string *name;
        struct zend_value value;
    } arguments[];
};

struct zend_object {
    uint64_t counts;
    uint64_t handle;
    struct zend_class *class;
    const void *handlers;
    struct zend_table *properties; /* NULL until it has an undeclared one, or all were listed */
    struct zend_value slots[];
};

/* The start of a zend_property_info. */
struct zend_property {
    uint32_t offset; /* in an object */
    uint32_t flags;
};

struct zend_object_store {
    struct zend_object **objects; /* a free slot is odd */
    uint32_t top;
};

/* The start of a zend_function. */
struct zend_function {
    uint8_t type;
    uint32_t flags;
    struct zend_string *name; /* NULL for the code of a file */
    struct zend_class *scope;
    struct zend_function *prototype;
    uint32_t parameter_count;
};

struct zend_opline {
    const void *handler;
    int32_t operand1;
    int32_t operand2;
    int32_t result;
    uint32_t extended_value;
    uint32_t line;
    uint8_t opcode;
    uint8_t operand1_type;
    uint8_t operand2_type;
    uint8_t result_type;
};

/* Oplines by number; 0 where the statement has no such part. */
struct zend_try_block {
    uint32_t start;
    uint32_t catch_start;
    uint32_t finally_start;
    uint32_t finally_end;
};

/* The oplines across which a temporary has a value. */
struct zend_live_range {
    uint32_t slot; /* its offset in the frame, plus its kind */
    uint32_t start;
    uint32_t end;
};

/* A zend_execute_data. Its arguments, variables and temporaries follow it. */
struct zend_frame {
    struct zend_opline *opline;
    struct zend_frame *pending_call;
    struct zend_value *return_value;
    struct zend_function *function; /* NULL in a placeholder */
    void *object;
    uint32_t flags;
    uint32_t argument_count;
    struct zend_frame *previous;
    uint64_t rest[3];
};

#define ZEND_MEMBER(type, base, offset) (*(__typeof__(type) *)((char *)(base) + (offset)))

/* What the BPF walker of Java frames shares with user space. Compiled for both. */
#pragma once

#include "abi/stacks.h"
#include "languages/java/abi/layout.h"
#include "languages/java/abi/objects.h"

#define JAVA_PROCESSES_MAP "java_processes"
#define JAVA_SAMPLED_CODE_MAP "java_sampled"

/* That map's key. Its value counts the samples that interrupted this compilation's code. */
struct java_sampled_code {
    uint32_t pid;
    int32_t compilation;
};

enum {
    JAVA_MOST_CODE_HEAPS = 4,
};

/*
 * In a stack_entry, `address` is the Method, `extra` the bytecode's index, and `detail` a mark that
 * tells the method from others that have had or will have its address.
 */
enum java_mark {
    JAVA_MARK_STUB,     /* `address` is instead that of a stub's name */
    JAVA_MARK_ARCHIVED, /* the method is never unloaded */

    /* `address` is a Klass, and `extra` its role. Above the mark is the id of a lock's owner. */
    JAVA_MARK_CLASS = 4,
    JAVA_MARK_OWNER_SHIFT = 3,
};

enum java_class_role {
    JAVA_CLASS_ALLOCATED,
    JAVA_CLASS_OF_MONITOR,
    JAVA_CLASS_OF_BLOCKER,
};

#define JAVA_NO_BYTECODE 0xffffU

/*
 * `symbol` is the first word of the class's name. A random hash follows its count of references,
 * which up to JDK 11 comes after the length. `indexes` are those of the method's name and
 * signature.
 */
static inline __attribute__((always_inline)) uint32_t
java_method_mark(const struct java_layout *layout, uint64_t name, uint64_t symbol, uint64_t indexes)
{
    return (uint32_t)stack_mix(stack_mix(name, symbol >> (layout->symbol_length ? 16 : 32)),
                               indexes) |
           2;
}

struct java_range {
    uint64_t start;
    uint64_t end;
};

/* Code is in blocks of segments. A segment's byte in the map says how far back to look next. */
struct java_code_heap {
    struct java_range range;
    uint64_t segment_map;
    uint64_t segment_bits;
};

/* How to reach a virtual thread's frames in the heap. */
struct java_chunks {
    /* The addresses of variables, which are set when the first virtual thread runs. */
    uint64_t entry_blob; /* of Continuation.enterSpecial; 0 if this is not known */
    uint64_t entry_pc;

    /* Offsets: the first in a Continuation, and the rest in a StackChunk. */
    uint32_t tail;
    uint32_t parent;
    uint32_t top;
    uint32_t bottom;
    uint32_t stack;
};

/* The values of the map, by pid. */
struct java_process {
    struct java_range code;
    struct java_range interpreter;
    struct java_range archive; /* of classes that are shared between JVMs */
    struct java_range sites;   /* the agent's, if it is loaded */
    struct java_code_heap heaps[JAVA_MOST_CODE_HEAPS];
    uint64_t block_header_bytes;
    uint64_t call_stub_return; /* where Java code returns to the VM code that called it */
    uint64_t return_barrier;   /* where a virtual thread returns to frames that are in the heap */
    uint64_t number_bias;
    int64_t bytecode_slot; /* in an interpreted frame */
    struct java_chunks chunks;
    struct java_objects objects;
    struct java_layout layout;
};

/*
 * One byte of a number in HotSpot's compressed streams: at most five, each adding six bits more
 * than the last, until one below 192.
 */
enum {
    JAVA_NUMBER_BYTES = 5,
    JAVA_NUMBER_STEP_BITS = 6,
    JAVA_NUMBER_GOES_ON = 192,
};

/* Decodes the number that starts in the low byte, and says how many bytes it took. */
static inline __attribute__((always_inline)) uint32_t
java_decode_number(uint64_t bytes, uint64_t bias, uint64_t *length)
{
    uint64_t goes_on = 1;
    uint32_t sum = 0;

    /* Without a branch, so that the verifier has one path to check. */
    *length = 0;
    for (unsigned i = 0; i < JAVA_NUMBER_BYTES; i++) {
        uint64_t byte = bytes >> 8 * i & 0xff;

        sum += (byte - bias) * goes_on << JAVA_NUMBER_STEP_BITS * i;
        *length += goes_on;
        goes_on &= (byte + 256 - JAVA_NUMBER_GOES_ON) >> 8;
    }
    return sum;
}

/* Reads the values that an agent has prepared (abi/values.h), and those kept in variables. */
#include "abi/values.h"
#include "bpf/string_work.h"

#define NULL_WORD 0x6c6c756eULL /* "null" */

ROUTINE number_format(struct workspace *space, __u64 result, __s64 value, __u64 base);
ROUTINE number_parse(struct workspace *space, __u64 text, __u64 base);
ROUTINE string_copy_in(struct workspace *space, __u64 result, __u64 address, __u64 limit);

static __always_inline bool load(struct workspace *space, __u64 values, __u64 path,
                                 struct runtime_value *out)
{
    if (user_read(out, sizeof(*out), values + path * sizeof(*out)) != 0 ||
        out->kind == RUNTIME_ABSENT)
        return raise_fault(space, FAULT_NO_VALUE, path);
    if (out->kind == RUNTIME_THROUGH_NULL)
        return raise_fault(space, FAULT_THROUGH_NULL, path);
    return true;
}

static __always_inline __u64 deliver_word(struct workspace *space, __u64 result, __u64 word)
{
    __builtin_memcpy(work_of(space)->bytes, &word, sizeof(word));
    return deliver_bytes(space, result, 0, sizeof(word));
}

ROUTINE value_text(struct workspace *space, __u64 result, __u64 values, __u64 path)
{
    struct runtime_value value;

    if (!space || !load(space, values, path, &value))
        return 0;
    if (value.kind == RUNTIME_INTEGER)
        return number_format(space, result, value.number, 10);
    if (value.kind == RUNTIME_NONE || value.kind == RUNTIME_NULL)
        return deliver_word(space, result, value.kind == RUNTIME_NULL ? NULL_WORD : 0);
    return string_copy_in(space, result, value.text, value.length);
}

ROUTINE value_number(struct workspace *space, __u64 values, __u64 path, __u64 use)
{
    struct runtime_value value;

    if (!space || !load(space, values, path, &value) || value.kind == RUNTIME_NONE)
        return 0;
    if (value.kind == RUNTIME_NULL || value.kind == RUNTIME_TEXT)
        return use == VALUE_AS_TRUTH ? value.kind == RUNTIME_TEXT
                                     : raise_fault(space, FAULT_NOT_A_NUMBER, path);
    if (use == VALUE_AS_TRUTH)
        return value.real_bits << 1 != 0;
    return use == VALUE_AS_REAL ? value.real_bits : (__u64)value.number;
}

/* A variable keeps a value as its text, which is NULL until it is set. */
ROUTINE value_kept_text(struct workspace *space, __u64 result, __u64 text)
{
    if (!space)
        return 0;
    return text ? deliver(space, result, text, ~0ULL) : deliver_word(space, result, 0);
}

ROUTINE value_kept_number(struct workspace *space, __u64 text, __u64 use)
{
    __u64 start = 0;

    if (!space || !text)
        return 0;
    bpf_probe_read_kernel_str(&start, sizeof(start), (const void *)text);
    if (use == VALUE_AS_TRUTH)
        return start != 0 && start != '0' && start != NULL_WORD;

    __u8 digit = (__u8)start == '-' ? start >> 8 : start;

    if (start != 0 && (digit < '0' || digit > '9'))
        return raise_fault(space, FAULT_NOT_A_NUMBER, VALUE_MAX_PATHS);
    return number_parse(space, text, 10);
}

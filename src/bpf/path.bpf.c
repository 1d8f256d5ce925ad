/* basename(), dirname() and cleanpath(), which look only at the text of a path. */
#include "bpf/string_work.h"

/* Moves `at` back over slashes if `detail` is 1, and over everything else if it is 0. */
static long back_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);

    (void)index;
    if (work->at == 0 || (*byte_at(*space, FIRST, work->at - 1) == '/') != work->detail)
        return LOOP_STOP;
    work->at--;
    return LOOP_ON;
}

ROUTINE path_move_back(struct workspace *space, __u64 from, __u64 over_slashes)
{
    if (!space)
        return 0;
    work_of(space)->at = from;
    work_of(space)->detail = over_slashes;
    FOR_STEPS(from, back_step, space);
    return work_of(space)->at;
}

/* What is left of a path that has nothing else: "/" if it starts there, and otherwise ".". */
static __always_inline __u64 deliver_root_or_dot(struct workspace *space, __u64 result)
{
    work_of(space)->bytes[0] = *byte_at(space, FIRST, 0) == '/' ? '/' : '.';
    return deliver_bytes(space, result, 0, 1);
}

ROUTINE path_basename(struct workspace *space, __u64 result, __u64 path)
{
    if (!space)
        return 0;

    __u64 end = path_move_back(space, load_string(space, FIRST, path), true);
    __u64 start = path_move_back(space, end, false);

    if (end == 0)
        return deliver_root_or_dot(space, result);
    return deliver(space, result, buffer_address(space, FIRST, start), end - start);
}

ROUTINE path_dirname(struct workspace *space, __u64 result, __u64 path)
{
    if (!space)
        return 0;

    __u64 end = path_move_back(space, load_string(space, FIRST, path), true);

    end = path_move_back(space, path_move_back(space, end, false), true);
    if (end == 0)
        return deliver_root_or_dot(space, result);
    return deliver(space, result, buffer_address(space, FIRST, 0), end);
}

/*
 * cleanpath() rewrites FIRST in place. `end` is the length written, `first_length` where the
 * current name starts in it, and `second_length` how much no ".." can take back.
 */
static __always_inline void finish_name(struct workspace *space, struct string_work *work)
{
    __u64 start = work->first_length;
    __u64 length = work->end - start;
    bool is_dots = *byte_at(space, FIRST, start) == '.' &&
                   *byte_at(space, FIRST, work->end - 1) == '.' && length <= 2;

    if (length == 0)
        return;
    if (!is_dots) {
        *byte_at(space, FIRST, work->end++) = '/';
    } else if (length == 2 && start > work->second_length) {
        work->end = path_move_back(space, start - 1, false);
    } else if (length == 2 && *byte_at(space, FIRST, 0) != '/') {
        *byte_at(space, FIRST, work->end++) = '/';
        work->second_length = work->end;
    } else {
        work->end = start;
    }
    work->first_length = work->end;
}

static long clean_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u8 next = *byte_at(*space, FIRST, index);

    if (next == '/' && index == 0)
        work->end = work->first_length = work->second_length = 1;
    else if (next == '/' || next == 0)
        finish_name(*space, work);
    else
        *byte_at(*space, FIRST, work->end++) = next;
    return LOOP_ON;
}

ROUTINE path_clean(struct workspace *space, __u64 result, __u64 path)
{
    if (!space)
        return 0;

    struct string_work *work = work_of(space);
    __u64 length = load_string(space, FIRST, path);

    work->end = work->first_length = work->second_length = 0;
    FOR_STEPS(length + 1, clean_step, space);
    if (length > 0 && work->end <= 1)
        return deliver_root_or_dot(space, result);
    return deliver(space, result, buffer_address(space, FIRST, 0), length ? work->end - 1 : 0);
}

/*
 * D's php_uri and php_param: the path that the client asked for. Behind a front controller PHP's
 * own copy says /index.php, so this looks where the server put the real one.
 */
#include "bpf/string_work.h"
#include "languages/php/frames/view.h"

/* Private to main/fastcgi.c, and the same in every version. The variable's name confirms them. */
enum {
    FASTCGI_VARIABLES = 8296, /* a hash table in the fcgi_request */
    FASTCGI_URI_SLOT = (('U' << 2) + ('R' << 4) + ('I' << 2) + sizeof("REQUEST_URI") - 1) % 128,
    FASTCGI_CHAIN_LIMIT = 8,
};

struct fastcgi_variable {
    __u32 hash;
    __u32 name_length;
    __u64 name;
    __u64 value_length;
    __u64 value;
    __u64 next;
};

#define REQUEST_ 0x5f54534555514552ULL /* the eight letters as a word */
#define EST_URI 0x004952555f545345ULL

enum {
    APACHE_CONTEXT_REQUEST = 8,
    APACHE_REQUEST_LINE = 48, /* "GET /path?query HTTP/1.1", which rewriting leaves alone */
    LONGEST_METHOD = 24,
};

struct uri_buffer {
    volatile __u64 address;
    char text[1024];
};

DEFINE_MAP(php_uri_buffers, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct uri_buffer), .max_entries = ONE_FOR_EACH_WORKSPACE);

/* As long as a request's line can be in nginx and Apache, unless they are told otherwise. */
struct query_buffer {
    volatile __u64 address;
    char text[8192];
};

DEFINE_MAP(php_query_buffers, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct query_buffer), .max_entries = ONE_FOR_EACH_WORKSPACE);

static __always_inline __u64 find_fastcgi_uri(__u64 request)
{
    __u64 next = php_word(request + FASTCGI_VARIABLES + FASTCGI_URI_SLOT * sizeof(__u64));
    struct fastcgi_variable variable;

    for (int i = 0; i < FASTCGI_CHAIN_LIMIT && user_read(&variable, sizeof(variable), next) == 0;
         i++) {
        if (php_word(variable.name) == REQUEST_ && php_word(variable.name + 4) == EST_URI)
            return variable.value;
        next = variable.next;
    }
    return 0;
}

static __always_inline __u64 find_apache_uri(__u64 context)
{
    __u64 line = php_word(php_word(context + APACHE_CONTEXT_REQUEST) + APACHE_REQUEST_LINE);
    char letter;

    for (int i = 0; i < LONGEST_METHOD && user_read(&letter, 1, line + i) == 0; i++)
        if (letter == ' ')
            return line + i + 1;
    return 0;
}

/* The user address of the URI, or 0 outside a request. */
ROUTINE php_uri_address(void)
{
    struct process_image image;

    current_image(&image);

    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &image);

    if (!view)
        return 0;

    __u64 sapi = php_current_globals(view, view->places.globals.sapi);
    __u64 executor = php_current_globals(view, view->places.globals.executor);

    if (!(__u8)php_word(sapi + SAPI_STARTED) && !(__u8)php_word(executor + view->layout.active))
        return 0;

    __u64 context = php_word(sapi + SAPI_SERVER_CONTEXT);
    __u64 uri = view->is_apache ? find_apache_uri(context) : find_fastcgi_uri(context);

    return uri ? uri : php_word(sapi + SAPI_REQUEST_URI);
}

static long cut_step(__u64 index, struct uri_buffer **buffer)
{
    char *letter = &(*buffer)->text[index % sizeof((*buffer)->text)];

    if (*letter == '?' || *letter == ' ')
        *letter = '\0';
    return *letter == '\0';
}

/* The kernel address of the string. */
ROUTINE php_request_uri(struct workspace *space)
{
    if (!space)
        return 0;

    __u32 slot = space->slot;
    struct uri_buffer *buffer = bpf_map_lookup_elem(&php_uri_buffers, &slot);

    if (!buffer)
        return 0;

    /* On failure the helper leaves an empty string. */
    bpf_probe_read_user_str(buffer->text, sizeof(buffer->text), (void *)php_uri_address());
    bpf_loop(sizeof(buffer->text), cut_step, &buffer, 0);

    /* Through memory, so that the verifier takes the pointer for a number. */
    buffer->address = (__u64)buffer->text;
    return buffer->address;
}

/*
 * `at` is where the name that is being read began, and `detail` tells whether it has been the one
 * in FIRST so far. The value that has been found goes from `result` to `end`.
 */
enum {
    IN_PATH,
    IN_WANTED_NAME,
    IN_WANTED_VALUE,
    IN_OTHER,
};

static long parameter_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u32 slot = (*space)->slot;
    struct query_buffer *buffer = bpf_map_lookup_elem(&php_query_buffers, &slot);

    if (!buffer)
        return LOOP_STOP;

    __u8 letter = buffer->text[index % sizeof(buffer->text)];

    if (letter == '\0' || letter == ' ')
        return LOOP_STOP;
    if (letter == (work->detail == IN_PATH ? '?' : '&')) {
        work->at = index + 1;
        work->detail = IN_WANTED_NAME;
    } else if (work->detail == IN_WANTED_VALUE) {
        work->end = index + 1;
    } else if (work->detail == IN_WANTED_NAME) {
        __u8 wanted = *byte_at(*space, FIRST, index - work->at);

        if (letter == '=' && wanted == '\0') {
            work->result = work->end = index + 1;
            work->detail = IN_WANTED_VALUE;
        } else if (letter != wanted) {
            work->detail = IN_OTHER;
        }
    }
    return LOOP_ON;
}

/* The last of that name, as in $_GET. */
ROUTINE php_request_parameter(struct workspace *space, __u64 result, __u64 name)
{
    if (!space)
        return 0;

    __u32 slot = space->slot;
    struct query_buffer *buffer = bpf_map_lookup_elem(&php_query_buffers, &slot);
    struct string_work *work = work_of(space);

    if (!buffer)
        return 0;
    load_string(space, FIRST, name);
    bpf_probe_read_user_str(buffer->text, sizeof(buffer->text), (void *)php_uri_address());
    work->result = work->end = 0;
    work->detail = IN_PATH;
    FOR_STEPS(sizeof(buffer->text), parameter_step, space);
    buffer->address = (__u64)buffer->text;
    return deliver(space, result, buffer->address + work->result, work->end - work->result);
}

/* PHP reads the clock when opcache starts the request, or else when $_SERVER is first filled. */
ROUTINE php_request_start(struct workspace *space)
{
    struct process_image image;

    (void)space;
    current_image(&image);

    const struct php_view *view = bpf_map_lookup_elem(&php_processes, &image);

    return view ? php_word(php_current_globals(view, view->places.globals.sapi) + SAPI_REQUEST_TIME)
                : 0;
}

/*
 * D's php_uri: the path that the client asked for. Behind a front controller PHP's own copy says
 * /index.php, so this looks where the server put the real one.
 */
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

/* The path that the client of the current PHP request asked for; empty outside a request. */

extern char *php_request_uri();

inline string php_uri = stringof(php_request_uri());

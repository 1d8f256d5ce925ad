/* The path that the client of the current PHP request asked for; empty outside a request. */

extern char *php_request_uri();

inline string php_uri = stringof(php_request_uri());

/* A parameter in its query string, as the client wrote it; empty if there is none. */

extern string php_request_parameter(string);

inline string php_param[string name] = php_request_parameter(name);

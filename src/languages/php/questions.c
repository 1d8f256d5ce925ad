/*
 * Only PDO keeps a statement's SQL where PHP code could read it. For mysqli, pgsql and curl, notes
 * remember what each handle was given, so that nothing depends on an extension's private layout.
 */
#include "languages/php/questions.h"

#include <stdio.h>
#include <string.h>

#include "languages/php/abi/glob.h"

#define RECALL(table, key, otherwise) \
    table "[tid, " key "] != \"\" ? " table "[tid, " key "] : " otherwise
#define ID(handle) handle "[\"#id\"]"
#define STATEMENT(handle) RECALL("php_statements", ID(handle), "\"(prepared earlier)\"")

/* The connection is optional, and comes first. */
#define AFTER_CONNECTION(with, without) \
    "(args[0][\"#type\"] == \"string\" ? textof(" without ") : textof(" with "))"
#define PGSQL_TEXT AFTER_CONNECTION("args[1]", "args[0]")

#define CURLOPT_URL "10002"
#define CONNECTING(address) "strjoin(" address ", \" (connecting)\")"
#define HOST_AND_PORT "arg1 > 0 ? strjoin(strjoin(args[0], \":\"), args[1]) : textof(args[0])"

/* A wrapper that is not known to be local may be one such as S3's. */
#define IS_REMOTE                                                                          \
    "args[0][\"#type\"] == \"string\" && (this->scheme = index(args[0], \"://\")) > 0 && " \
    "index(\" php file phar glob data zip compress.zlib compress.bzip2 \", "               \
    "strjoin(strjoin(\" \", tolower(substr(args[0], 0, this->scheme))), \" \")) < 0"

/* No function goes by a glob, which would take in a program's own wrappers. */
const struct question_row php_questions[] = {
    {QUESTION_REQUESTS, "php::" PHP_WHOLE_REQUEST, "php_uri"},

    {QUESTION_QUERIES, "php:PDO:query", "args[0]"},
    {QUESTION_QUERIES, "php:PDO:exec", "args[0]"},
    {QUESTION_QUERIES, "php:PDOStatement:execute", "receiver->queryString"},
    {QUESTION_QUERIES, "php:PDO:beginTransaction", "\"BEGIN\""},
    {QUESTION_QUERIES, "php:PDO:commit", "\"COMMIT\""},
    {QUESTION_QUERIES, "php:PDO:rollBack", "\"ROLLBACK\""},

    {QUESTION_QUERIES, "php:mysqli:*query", "args[0]", "arg0"},
    {QUESTION_QUERIES, "php:mysqli_stmt:execute", STATEMENT("receiver")},
    {QUESTION_QUERIES, "php:mysqli:begin_transaction", "\"BEGIN\""},
    {QUESTION_QUERIES, "php:mysqli:commit", "\"COMMIT\""},
    {QUESTION_QUERIES, "php:mysqli:rollback", "\"ROLLBACK\""},
    {QUESTION_QUERIES, "php:mysqli:set_charset", "strjoin(\"SET NAMES \", args[0])"},
    {QUESTION_QUERIES, "php::\\mysqli_query", "args[1]"},
    {QUESTION_QUERIES, "php::\\mysqli_real_query", "args[1]"},
    {QUESTION_QUERIES, "php::\\mysqli_multi_query", "args[1]"},
    {QUESTION_QUERIES, "php::\\mysqli_execute_query", "args[1]"},
    {QUESTION_QUERIES, "php::\\mysqli_stmt_execute", STATEMENT("args[0]")},
    {QUESTION_QUERIES, "php::\\mysqli_execute", STATEMENT("args[0]")},
    {QUESTION_QUERIES, "php::\\mysqli_begin_transaction", "\"BEGIN\""},
    {QUESTION_QUERIES, "php::\\mysqli_commit", "\"COMMIT\""},
    {QUESTION_QUERIES, "php::\\mysqli_rollback", "\"ROLLBACK\""},
    {QUESTION_QUERIES, "php::\\mysqli_set_charset", "strjoin(\"SET NAMES \", args[1])"},

    {QUESTION_QUERIES, "php::\\pg_query", PGSQL_TEXT},
    {QUESTION_QUERIES, "php::\\pg_query_params", PGSQL_TEXT},
    {QUESTION_QUERIES, "php::\\pg_exec", PGSQL_TEXT},
    {QUESTION_QUERIES, "php::\\pg_execute",
     RECALL("php_named_statements", PGSQL_TEXT, "strjoin(\"EXECUTE \", " PGSQL_TEXT ")")},

    {QUESTION_OUTGOING, "php::\\curl_exec", RECALL("php_urls", ID("args[0]"), "\"(set earlier)\"")},
    {QUESTION_OUTGOING, "php::\\curl_multi_select", "\"(waiting in curl_multi_select)\""},
    {QUESTION_OUTGOING, "php::\\file_get_contents", "args[0]", IS_REMOTE},
    {QUESTION_OUTGOING, "php::\\fopen", "args[0]", IS_REMOTE},
    {QUESTION_OUTGOING, "php::\\file", "args[0]", IS_REMOTE},
    {QUESTION_OUTGOING, "php::\\readfile", "args[0]", IS_REMOTE},
    {QUESTION_OUTGOING, "php::\\copy", "args[0]", IS_REMOTE},
    {QUESTION_OUTGOING, "php::\\get_headers", "args[0]"},
    {QUESTION_OUTGOING, "php::\\stream_socket_client", CONNECTING("args[0]")},
    {QUESTION_OUTGOING, "php::\\fsockopen", CONNECTING(HOST_AND_PORT)},
    {QUESTION_OUTGOING, "php::\\pfsockopen", CONNECTING(HOST_AND_PORT)},
    {0},
};

/* PHP numbers objects afresh in each request, so the tables stay as small as one request's. */
const struct question_note php_question_notes[] = {
    {QUESTION_QUERIES, "string php_statements[int, long];\n"
                       "string php_named_statements[int, string];\n"
                       "php$target:mysqli:prepare:entry { self->php_sql = textof(args[0]); }"},
    {QUESTION_QUERIES, "php$target::\\mysqli_prepare:entry { self->php_sql = textof(args[1]); }"},
    {QUESTION_QUERIES, "php$target:mysqli:prepare:return, php$target::\\mysqli_prepare:return\n"
                       "{ if (retval) php_statements[tid, retval[\"#id\"]] = self->php_sql;\n"
                       "  self->php_sql = NULL; }"},
    {QUESTION_QUERIES, "php$target:mysqli_stmt:prepare:entry\n"
                       "{ php_statements[tid, " ID("receiver") "] = args[0]; }"},
    {QUESTION_QUERIES, "php$target:mysqli_stmt:__construct:entry /arg1/\n"
                       "{ php_statements[tid, " ID("receiver") "] = args[1]; }"},
    {QUESTION_QUERIES, "php$target::\\mysqli_stmt_prepare:entry\n"
                       "{ php_statements[tid, " ID("args[0]") "] = args[1]; }"},
    {QUESTION_QUERIES,
     "php$target::\\pg_prepare:entry\n"
     "{ php_named_statements[tid, " PGSQL_TEXT "] = " AFTER_CONNECTION("args[2]", "args[1]") "; }"},

    {QUESTION_OUTGOING, "string php_urls[int, long];\n"
                        "php$target::\\curl_init:entry\n"
                        "{ self->php_url = arg0 ? textof(args[0]) : \"\"; }"},
    {QUESTION_OUTGOING, "php$target::\\curl_copy_handle:entry\n"
                        "{ self->php_url = " RECALL("php_urls", ID("args[0]"), "\"\"") "; }"},
    {QUESTION_OUTGOING, "php$target::\\curl_init:return, php$target::\\curl_copy_handle:return\n"
                        "{ if (retval) php_urls[tid, retval[\"#id\"]] = self->php_url;\n"
                        "  self->php_url = NULL; }"},
    {QUESTION_OUTGOING, "php$target::\\curl_setopt:entry /arg1 == " CURLOPT_URL "/\n"
                        "{ php_urls[tid, " ID("args[0]") "] = args[2]; }"},
    {QUESTION_OUTGOING, "php$target::\\curl_setopt_array:entry\n"
                        "/args[1][" CURLOPT_URL "][\"#type\"] != \"\"/\n"
                        "{ php_urls[tid, " ID("args[0]") "] = args[1][" CURLOPT_URL "]; }"},
    {0},
};

bool php_questions_name(const struct php_name *pattern)
{
    bool is_function = strcmp(pattern->class, PHP_NO_CLASS) == 0;
    char name[sizeof(*pattern) + sizeof("php::\\")];
    int length = snprintf(name, sizeof(name), "php:%s:%s%s", is_function ? "" : pattern->class,
                          is_function ? "\\" : "", pattern->function);

    for (const struct question_row *row = php_questions; row->functions; row++)
        if (strcmp(row->functions, name) == 0)
            return true;
    snprintf(name + length, sizeof(name) - length, ":");
    for (const struct question_note *note = php_question_notes; note->clause; note++)
        if (strstr(note->clause, name + strlen("php")))
            return true;
    return false;
}

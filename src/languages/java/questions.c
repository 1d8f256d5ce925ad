/* Where servers and drivers keep the path and the SQL, as fields: no getter can be called. */
#include "languages/question.h"

#define TOMCAT_PATH "args[0]->coyoteRequest->decodedUriMB->byteC"

const struct question_row java_questions[] = {
    {QUESTION_REQUESTS, "java:org.apache.catalina.core.StandardEngineValve:invoke",
     "substr(" TOMCAT_PATH "->buff->text, 0, " TOMCAT_PATH "->end)"},
    {QUESTION_REQUESTS, "java:org.eclipse.jetty.server.Server:handle(HttpChannel)",
     "args[0]->_request->_metaData->_uri->_path"},
    {QUESTION_REQUESTS, "java:org.eclipse.jetty.server.Server:handle(Request,Response,Callback)",
     "args[1]->_request->_metaData->_uri->_path"}, /* the request may be wrapped */
    {QUESTION_REQUESTS,
     "java:io.undertow.servlet.handlers.ServletInitialHandler:handleFirstRequest",
     "args[0]->requestPath"},
    {QUESTION_REQUESTS, "java:sun.net.httpserver.AuthFilter:doFilter", "args[0]->impl->uri->path"},

    {QUESTION_QUERIES, "java:java.sql.Statement:execute*(String,*)", "args[0]"},
    {QUESTION_QUERIES, "java:org.h2.jdbc.JdbcStatement:execute*Batch()", "\"(batch)\""},
    {QUESTION_QUERIES, "java:org.h2.jdbc.JdbcPreparedStatement:execute*()",
     "receiver->command->sql"},
    {QUESTION_QUERIES, "java:org.postgresql.jdbc.PgStatement:execute*Batch()", "\"(batch)\""},
    {QUESTION_QUERIES, "java:org.postgresql.jdbc.PgPreparedStatement:execute*()",
     "receiver->preparedQuery->query->nativeQuery->nativeSql"},
    {QUESTION_QUERIES, "java:org.mariadb.jdbc.MariaDbStatement:execute*Batch()", "\"(batch)\""},
    {QUESTION_QUERIES, "java:org.mariadb.jdbc.ClientSidePreparedStatement:execute*",
     "receiver->sqlQuery"},
    {QUESTION_QUERIES, "java:org.mariadb.jdbc.ServerSidePreparedStatement:execute*",
     "receiver->sql"},
    {QUESTION_QUERIES, "java:org.mariadb.jdbc.Statement:execute*Batch()", "\"(batch)\""},
    {QUESTION_QUERIES, "java:org.mariadb.jdbc.BasePreparedStatement:execute*()", "receiver->sql"},
    {QUESTION_QUERIES, "java:com.mysql.cj.jdbc.StatementImpl:executeBatchInternal", "\"(batch)\""},
    {QUESTION_QUERIES, "java:com.mysql.cj.jdbc.ClientPreparedStatement:execute*()",
     "receiver->query->originalSql"},
    {QUESTION_QUERIES, "java:java.sql.PreparedStatement:executeQuery()"},
    {0},
};

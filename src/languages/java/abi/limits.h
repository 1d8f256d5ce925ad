/* The sizes that the agent's C and its assembly share. */
#pragma once

#define JAVA_MAX_SESSIONS 8
#define JAVA_SITE_KINDS 5
#define JAVA_SITE_BYTES 16

#define JAVA_ENTRY_STUBS 8
#define JAVA_RETURN_STUBS 60 /* six return bytecodes, in each state of the top of the stack */
#define JAVA_INTERPRETER_STUB_BYTES 64

#define JAVA_NATIVE_STUBS 4096
#define JAVA_NATIVE_STUB_BYTES 16
#define JAVA_NATIVE_CALL_BYTES 96

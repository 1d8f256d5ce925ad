/* Finds the tracing JIT's table of traces, to which PHP exports no way. */
#pragma once

#include "languages/php/abi/traces.h"
#include "languages/php/zend/runtime.h"

/* Zeros if nothing is compiled yet, or if this PHP's traces can't safely be told apart. */
struct php_traces php_traces_find(const struct php_runtime *runtime);

/* Has the processes that are in the middle of a request look at sonde's wishes without delay. */
#pragma once

#include "inject/agent.h"
#include "languages/php/zend/runtime.h"

bool php_prompt_pool(const struct php_runtime *target, const struct agent *agent,
                     const struct notifier *notifier, struct error *error);

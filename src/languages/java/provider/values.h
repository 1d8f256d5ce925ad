/* sonde's end of a JVM's values (src/languages/java/abi/values.h). */
#pragma once

#include "languages/java/provider/jvm.h"

enum value_root jvm_values_root(const struct java_probe *probe, unsigned root, struct error *error);

/* Has the agent prepare what the probe's clauses use. The method must have its number. */
bool jvm_values_use(const struct java_probe *probe, struct error *error);

/* For the provider's time_by and next_key. The method must be timed. */
bool jvm_values_time_by(const struct java_probe *entry, const struct key_rule *key,
                        unsigned most_keys, struct error *error);
bool jvm_values_next_key(struct jvm *jvm, struct timed_key *out);

/* Says what the agent has not found. */
void jvm_values_report(struct jvm *jvm, bool is_last);

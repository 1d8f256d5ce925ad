/* What is behind a call or a jump that leaves a function. */
#pragma once

#include "process/process.h"
#include "providers/pid/body.h"

/* Marks the calls that are known not to return, where that changes what can lead to a step. */
void callees_mark_endless(struct body *body);

/*
 * A call through a PLT slot that is not bound yet goes to a stub that binds it. Given an address in
 * the process, this returns that of the function that the stub will find, or 0 if it is no stub.
 */
uint64_t callee_behind_stub(const struct module *module, uint64_t address);

/* Where a jump through the slot at this address in the file will go, or 0 if it is not known. */
uint64_t callee_in_slot(const struct module *module, uint64_t slot);

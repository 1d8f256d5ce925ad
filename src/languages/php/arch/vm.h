/* What PHP's virtual machine keeps in the processor's registers. */
#pragma once

/* The register that holds the running opline, which the VM saves to memory only now and then. */
int php_vm_opline_register(void);

/* The one that holds the running frame, in the JIT's code too. */
int php_vm_frame_register(void);

/* languages/php/arch/vm.h for x86-64. */
#include "languages/php/arch/vm.h"

#include "arch/x86_64/register_numbers.h"

int php_vm_opline_register(void)
{
    return X86_R15;
}

int php_vm_frame_register(void)
{
    return X86_R14;
}

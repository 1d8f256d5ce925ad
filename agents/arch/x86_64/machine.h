/* The instructions behind agents/common/agent.h. */
#pragma once

/* The kernel turns a uprobe on this 10-byte nop into a call, where it can, and never steps it. */
#define MACHINE_SITE_CODE ".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\nret"

/* The number, and then six arguments. */
static inline long machine_system_call(const long words[7])
{
    register long fourth __asm__("r10") = words[4];
    register long fifth __asm__("r8") = words[5];
    register long sixth __asm__("r9") = words[6];
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(words[0]), "D"(words[1]), "S"(words[2]), "d"(words[3]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return result;
}

/* The address that an instruction would load by its distance, if one began at these 8 bytes; or 0.
 */
static inline uint64_t machine_relative_address(uint64_t place, uint64_t bytes)
{
    bool is_lea = (bytes & 0xc7fffb) == 0x058d48;

    return is_lea ? place + 7 + (int32_t)(bytes >> 24) : 0;
}

static inline void machine_pause(void)
{
    __asm__ volatile("pause" : : : "memory");
}

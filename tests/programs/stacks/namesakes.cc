// Built twice, as first.cc and second.cc: functions that share a name, and assembly that has no
// size.
#include <cstdlib>

#define APART __attribute__((noipa))
static void *volatile kept;

extern "C" {
APART static void helper(int bytes)
{
    kept = malloc(bytes);
    kept = nullptr;
}
void typed(), bare();
}

#ifdef SECOND
void second()
{
    helper(2);
}
#else
void second();

namespace shop
{
APART void add(int)
{
    kept = malloc(3);
    kept = nullptr;
}
APART void add(double)
{
    kept = malloc(4);
    kept = nullptr;
}
APART void only(int)
{
    kept = malloc(5);
    kept = nullptr;
}
} // namespace shop

#define CALL_MALLOC(bytes) \
    "push %rbp; mov %rsp, %rbp; mov $" #bytes ", %edi; call malloc@PLT; pop %rbp; ret\n"
asm(".pushsection .text; .globl typed, bare; .type typed, @function\n"
    "typed: " CALL_MALLOC(6) "bare: " CALL_MALLOC(7) ".popsection");

int main()
{
    helper(1);
    second();
    shop::add(0);
    shop::add(0.0);
    shop::only(0);
    typed();
    bare();
    return 0;
}
#endif

/* Places 600 orders for three customers. Every tenth has no order at all. */
#include <stddef.h>

struct order {
    const char *customer;
    int items;
};

__attribute__((noipa)) int place(const struct order *order, int number)
{
    return order ? order->items - number % 2 : -1;
}

int main(void)
{
    static const struct order orders[] = {{"ann", 1}, {"bob", 2}, {"\033[2J", 3}};

    for (int i = 0; i < 600; i++)
        place(i % 10 == 9 ? NULL : &orders[i % 3], i);
    return 0;
}

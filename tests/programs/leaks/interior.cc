// Blocks that are held only by a pointer into their middle, in the usual ways and in others.
#define _GLIBCXX_USE_CXX11_ABI 0
// Only the layouts of these classes matter.
// NOLINTBEGIN(misc-non-private-*)
#include <cstdint>
#include <string>

#include "planted.h"

struct Element {
    char *owned = static_cast<char *>(calloc(1, 11));
    ~Element()
    {
        free(owned);
    }
};

struct First {
    virtual ~First() = default;
    long first = 0;
};

struct Second {
    virtual ~Second() = default;
    long second = 0;
};

struct Both : First, Second {
};

static void *volatile held[8];

static void *past_header(size_t size, uint64_t first_word, size_t offset)
{
    auto *block = static_cast<uint64_t *>(calloc(1, size));

    *block = first_word;
    return reinterpret_cast<char *>(block) + offset;
}

static SEPARATE void hold()
{
    held[0] = new Element[7];
    held[1] = new std::string(100, 'x');
    held[2] = static_cast<Second *>(new Both);
    held[3] = past_header(208, 200, 8);
    held[4] = past_header(208, 199, 8);
    held[5] = past_header(304, 0, 8);
    held[6] = past_header(400, 1, 24);
    held[7] = &(new Both)->second;
    LOSE(new Element[3]);
}

int main()
{
    hold();
    return 0;
}
// NOLINTEND(misc-non-private-*)

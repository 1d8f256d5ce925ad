// Each function is called as often as its comment says, so a count shows what a name has matched.
// Only the names matter.
// NOLINTBEGIN(misc-non-private-*,bugprone-macro-parentheses)
#include <string>

#define KEPT __attribute__((noipa))
#define TIMES(count, call)          \
    for (int i = 0; i < count; i++) \
    call

volatile long sink;

namespace depot
{
namespace
{
KEPT void hidden()
{
    sink = 1;
}
} // namespace
struct Named {
    virtual ~Named()
    {
        sink = 2;
    }
    long id;
};
struct Sized {
    virtual long size() = 0;
};
struct Crate : Named, Sized {
    KEPT Crate()
    {
        sink = 3;
    }
    __attribute__((noinline)) ~Crate() override
    {
        sink = 4;
    }
    __attribute__((noinline)) long size() override
    {
        return id;
    }
    KEPT std::string label() const
    {
        return "crate";
    }
    KEPT void put(int)
    {
        sink = 5;
    }
    KEPT void put(const char *)
    {
        sink = 6;
    }
    KEPT void put(char *)
    {
        sink = 7;
    }
    KEPT void put(const std::string &)
    {
        sink = 8;
    }
    KEPT int operator*()
    {
        return 1;
    }
    KEPT int operator*=(int)
    {
        return 2;
    }
    KEPT int operator[](int)
    {
        return 3;
    }
    KEPT int operator()(int)
    {
        return 4;
    }
    KEPT int operator<(int)
    {
        return 5;
    }
    KEPT int operator<<(int)
    {
        return 6;
    }
    KEPT explicit operator bool()
    {
        return true;
    }
};
template <class T> struct Shelf {
    KEPT void stock(T)
    {
        sink = 9;
    }
    template <class U> KEPT void swap(U)
    {
        sink = 10;
    }
};
} // namespace depot

KEPT std::string tagged()
{
    return "tagged";
}
KEPT depot::Sized *as_sized(depot::Crate *crate)
{
    return crate;
}
KEPT depot::Named *as_named(depot::Crate *crate)
{
    return crate;
}

int main()
{
    auto *crate = new depot::Crate;
    auto lambda = [](int) KEPT { sink = 11; };
    char text[] = "";

    TIMES(2, depot::hidden());
    TIMES(3, crate->label());
    TIMES(1, crate->put(1));
    TIMES(2, crate->put(""));
    TIMES(4, crate->put(text));
    TIMES(8, crate->put(std::string()));
    TIMES(1, **crate);
    TIMES(2, *crate *= 1);
    TIMES(3, (*crate)[1]);
    TIMES(4, (*crate)(1));
    TIMES(5, (void)(*crate < 1));
    TIMES(6, *crate << 1);
    TIMES(7, (void)bool(*crate));
    TIMES(1, depot::Shelf<int>().stock(1));
    TIMES(2, depot::Shelf<std::string>().stock(""));
    TIMES(5, depot::Shelf<int>().swap(1.0));
    TIMES(6, tagged());
    TIMES(7, lambda(1));
    TIMES(9, sink = as_sized(crate)->size());
    delete as_named(crate);
}
// NOLINTEND(misc-non-private-*,bugprone-macro-parentheses)

// Every function is given 42 as its last argument, after others that move it about.
// Passing by value is what is tested.
// NOLINTBEGIN(misc-non-private-*,performance-unnecessary-value-param)
#include <complex>
#include <memory>
#include <string>
#include <utility>

#define KEPT extern "C" __attribute__((noinline, used))

struct Empty {
};
struct Plain {
    int a;
    float b;
    Plain() = default;
    Plain(int)
    {
    }
    ~Plain() = default;
};
struct Floats {
    float a, b, c;
};
struct Mixed {
    double a;
    long b;
};
struct Large {
    long a[3];
};
struct alignas(16) Aligned {
    long a[4];
};
struct __attribute__((packed)) Packed {
    char a;
    long b;
};
struct Destroyed {
    double a;
    ~Destroyed()
    {
        asm("");
    }
};
struct Holder {
    Destroyed inner;
};
struct Heir : Destroyed {
};
struct Copied {
    long a, b;
    Copied()
    {
    }
    Copied(const Copied &)
    {
    }
};
struct Virtual {
    virtual void run()
    {
    }
    long a;
};
struct Bits {
    float a;
    int b : 3;
};
typedef float Vector __attribute__((vector_size(16)));

volatile long sink;
#define BODY         \
    {                \
        sink = last; \
    }

KEPT void empty(Empty, int last) BODY KEPT void plain(Plain, int last) BODY KEPT
    void floats(Floats, int last) BODY KEPT void mixed(Mixed, int last) BODY KEPT
    void large(Large, int last) BODY KEPT void packed(Packed, int last) BODY KEPT
    void holder(Holder, int last) BODY KEPT void heir(Heir, int last) BODY KEPT
    void copied(Copied, int last) BODY KEPT void dynamic(Virtual, int last) BODY KEPT
    void bits(Bits, int last) BODY KEPT void vector(Vector, int last) BODY KEPT
    void wide(__int128, int last) BODY KEPT void extended(long double, int last) BODY KEPT
    void complex(_Complex double, int last) BODY KEPT
    void member(void (Virtual::*)(), int last) BODY KEPT void text(std::string, int last) BODY KEPT
    void shared(std::shared_ptr<int>, int last) BODY KEPT
    void pair(std::pair<long, long>, int last) BODY KEPT Destroyed gives_class(long, int last)
{
    sink = last;
    return {};
}
KEPT Large gives_large(long, int last)
{
    sink = last;
    return {};
}
KEPT Mixed gives_mixed(long, int last)
{
    sink = last;
    return {};
}
KEPT _Complex long double gives_complex(long, int last)
{
    sink = last;
    return 0;
}
KEPT void spilled(long, long, long, long, long, long, long, Aligned, int last) BODY

    struct Object : virtual Empty {
    __attribute__((noinline)) Object(int last) BODY
        __attribute__((noinline)) std::unique_ptr<int> method(int last)
    {
        sink = last;
        return {};
    }
};
template <class... Rest> __attribute__((noinline)) void pack(Rest... rest)
{
    sink = (rest, ...);
}

int main()
{
    empty({}, 42), plain({}, 42), floats({}, 42), mixed({}, 42), large({}, 42), packed({}, 42);
    holder({}, 42), heir({}, 42), copied({}, 42), dynamic({}, 42), bits({}, 42),
        vector(Vector{}, 42);
    wide(1, 42), extended(1, 42), complex(1, 42), member(nullptr, 42), text("", 42), shared({}, 42);
    pair({}, 42), gives_class(1, 42), gives_large(1, 42), gives_mixed(1, 42), gives_complex(1, 42);
    spilled(1, 2, 3, 4, 5, 6, 7, {}, 42);
    Object(42).method(42);
    pack(1.0, 42);
}
// NOLINTEND(misc-non-private-*,performance-unnecessary-value-param)

// Each function is called a different number of times.
use std::hint::black_box;

trait Weigh {
    fn weigh(&self) -> u64;
}

struct Parcel<T>(T);

impl<T> Parcel<T> {
    fn open(&self) {}
}

impl Weigh for Parcel<u8> {
    fn weigh(&self) -> u64 {
        1
    }
}

fn wrap<T>(item: T) -> Parcel<T> {
    Parcel(item)
}

fn main() {
    let (small, large) = (wrap(1u8), wrap(1u64));
    let closure = || black_box(1);

    for _ in 0..3 {
        small.weigh();
    }
    for _ in 0..2 {
        small.open();
        large.open();
    }
    for _ in 0..5 {
        closure();
    }
}

//! Divides the seconds in its argument between a trait object's method and a generic function in a thread.

use std::hint::black_box;

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

fn cpu_seconds() -> f64 {
    const THREAD_CPU_CLOCK: i32 = 3;
    let mut time = [0; 2];
    // SAFETY: two words are a `timespec`.
    unsafe { clock_gettime(THREAD_CPU_CLOCK, &mut time) };
    time[0] as f64 + time[1] as f64 / 1e9
}

#[inline(always)]
fn burn(seconds: f64) -> f64 {
    let start = cpu_seconds();
    while cpu_seconds() - start < seconds {
        (0..200_000).for_each(|count| drop(black_box(count)));
    }
    cpu_seconds() - start
}

trait Task {
    fn run(&self, seconds: f64);
}

struct Import;

impl Task for Import {
    #[inline(never)]
    fn run(&self, seconds: f64) {
        println!("<shares::Import as shares::Task>::run {}", burn(seconds));
    }
}

#[inline(never)]
fn export(seconds: impl Into<f64>) {
    println!("shares::export {}", burn(seconds.into()));
}

fn main() {
    let seconds: f64 = std::env::args().last().unwrap().parse().unwrap();
    let thread = std::thread::spawn(move || export(0.35 * seconds));
    black_box::<&dyn Task>(&Import).run(0.65 * seconds);
    thread.join().unwrap();
}

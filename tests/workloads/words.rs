//! Counts and sorts made-up words on two threads, for as many seconds as its argument says.
use std::collections::HashMap;

extern "C" {
    /// The process's CPU time, in microseconds.
    fn clock() -> i64;
}

#[inline(never)]
fn count_words(seed: u64) -> usize {
    let mut counts: HashMap<String, u32> = HashMap::new();
    for i in 0..20_000u64 {
        *counts
            .entry(format!("word{}", (i * i + seed) % 5003))
            .or_default() += 1;
    }
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort();
    words.len()
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let work = move || {
        let mut total = 0;
        while (unsafe { clock() } as f64) < seconds * 1e6 {
            total += count_words(total as u64);
        }
        total
    };
    let other = std::thread::spawn(work);
    println!("{}", work() + other.join().unwrap());
}

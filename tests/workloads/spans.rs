//! spans SECONDS: serves two spans at random, through context.c. The first has 3/4 of the work.
use std::hint::black_box;
use std::time::{Duration, Instant};

#[repr(C)]
struct Record {
    trace_id: [u8; 16],
    span_id: [u8; 8],
    is_valid: u8,
    flags: u8,
    size: u16,
}

extern "C" {
    fn context_attach(record: *const Record);
}

#[inline(never)]
fn serve(rounds: u64) {
    for round in 0..rounds {
        black_box(round);
    }
}

fn main() {
    let seconds = std::env::args().nth(1).and_then(|text| text.parse().ok());
    let end = Instant::now() + Duration::from_secs_f64(seconds.unwrap_or(1.0));
    let mut turn = 1u32;
    while Instant::now() < end {
        turn = turn.wrapping_mul(1103515245).wrapping_add(12345);
        let (id, rounds) = if turn >> 31 == 0 { (0x10, 300_000) } else { (0x11, 100_000) };
        let record = Record { trace_id: [0xa0; 16], span_id: [id; 8], is_valid: 1, flags: 0, size: 0 };
        unsafe { context_attach(&record) };
        serve(black_box(rounds));
        unsafe { context_attach(std::ptr::null()) };
    }
}

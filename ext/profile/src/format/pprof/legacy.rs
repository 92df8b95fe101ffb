//! The forms that pprof had before protobuf. They hold addresses, which only the program's binary can name.

/// How Go's, gperftools' and Java's text starts, but for counts of goroutines and the like.
const HEADINGS: [&str; 6] =
    ["heap profile:", "--- threadz ", "--- heapz ", "--- contentionz ", "--- contention:", "--- mutex:"];

pub fn is_legacy(start: &[u8]) -> bool {
    is_text(start) || [4, 8].into_iter().any(|word_bytes| is_cpu_profile(start, word_bytes))
}

fn is_text(start: &[u8]) -> bool {
    const ENOUGH: usize = 256;
    let start = String::from_utf8_lossy(&start[..start.len().min(ENOUGH)]);
    let line = start.trim_start().lines().next().unwrap_or_default();
    let is_count = line
        .split_once(" profile: total ")
        .is_some_and(|(kind, total)| !kind.contains([' ', ';']) && total.parse::<u64>().is_ok());
    is_count || HEADINGS.iter().any(|heading| line.starts_with(heading))
}

/// gperftools starts with the words 0 and 3, in the machine's size and byte order.
fn is_cpu_profile(start: &[u8], word_bytes: usize) -> bool {
    let Some((first, second)) = start.get(..2 * word_bytes).map(|words| words.split_at(word_bytes)) else {
        return false;
    };
    let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    is_zero(first) && matches!(second, [3, rest @ ..] | [rest @ .., 3] if is_zero(rest))
}

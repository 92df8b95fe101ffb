//! What a profile says about its own limits.

use crate::sampler::capture::flags::KERNEL_TICK_NS;

pub const SIGNALS_OFF: &str = "A recording asked for no signals, so samples were taken at Ruby's interrupt checks. \
    Time in a C function is counted in its caller.";
pub const SIGNALS_TAKEN: &str = "The program handles the signals that the sampler could use, so samples were taken \
    at Ruby's interrupt checks. Set STACKPROF_RS_SIGNAL to a free signal.";
pub const PORTABLE: &str = "This is the portable build, which takes samples at Ruby's interrupt checks. Time in a C \
    function that keeps the GVL is counted in its caller.";
pub const NO_KERNEL_TIME: &str = "This kernel cannot safely signal a thread in a system call, so CPU time in the \
    kernel is spread over each thread's other samples.";
pub const NO_TIMER: &str = "The kernel refused a CPU timer for some threads (see `ulimit -i`), so their CPU time has \
    no stacks.";
pub const NO_WORKER: &str = "The sampler could not start its thread after a fork, so stacks may be missing.";
pub const PANICKED: &str =
    "The sampler met a bug of its own and stopped taking stacks. Totals still come from clocks. Please report it.";
pub const MAIN_THREAD_ONLY: &str = "RUBY_MN_THREADS is on, so only the main thread was sampled.";
pub const THREAD_NOT_SAMPLED: &str =
    "The thread that made this call could not be sampled, so only its length is known.";
pub const RACTORS: &str = "Other Ractors were running. Only the threads of the main Ractor were sampled.";
pub const UNGUARDED: &str = "Another SIGSEGV handler had replaced the sampler's, so samples were taken at Ruby's \
    interrupt checks. Time in a C function is counted in its caller.";
pub const ALLOCATIONS_UNSEEN: &str = "Ruby made objects that it did not report, which are under (unsampled). They are \
    those of other Ractors, or were made just after a Ractor was collected, which turns Ruby's hook off.";
pub const ALLOCATIONS_ENDED: &str = "Allocations have no stacks from the first Ractor on, because Ractors crash this \
    Ruby while its allocation hook is on. Ruby 3.1.4 fixes that.";
pub const HEAP_ENDED_BY_RACTOR: &str =
    "The live heap is left out: the program made a Ractor, and Ruby does not report every object from then on.";
pub const HEAP_ENDED_BY_SILENCE: &str =
    "The live heap is left out: Ruby stopped reporting objects for a while, as it does when it collects a Ractor.";
pub const HEAP_ENDED_BY_COMPACTION: &str = "The live heap is left out: Ruby compacted it, and finding where its objects \
    went takes the system call process_vm_readv, which was refused.";

pub fn no_perf(error: &std::io::Error) -> String {
    let hz = 1_000_000_000 / KERNEL_TICK_NS.get();
    format!("perf_event_open failed: {error}. Sampling was limited to the kernel's {hz} Hz; totals are not affected.")
}

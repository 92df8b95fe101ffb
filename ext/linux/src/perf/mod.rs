//! Sampling other processes through perf.

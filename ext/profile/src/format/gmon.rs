//! gprof's `gmon.out`.

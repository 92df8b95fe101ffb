//! The registers and stack of the code that a signal interrupted.

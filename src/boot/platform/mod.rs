//! The running system, and its own programs.

pub mod system;
pub mod tools;

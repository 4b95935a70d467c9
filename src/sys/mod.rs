//! Processes, signals, descriptors and durable files. The only unsafe code.

pub mod clock;
pub mod files;
pub mod helper;
pub mod mounts;
pub mod output;
pub mod panic;
pub mod process;
pub mod resolver;
pub mod service;
pub mod signals;
pub mod subprocess;
pub mod tree;
pub mod wait;

//! What is done about a verdict.

pub mod bls;
mod esp;
mod grub;
mod legacy;
mod reporting;
mod state;

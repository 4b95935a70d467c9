//! What is done about a verdict.

pub mod bls;
mod entries;
mod esp;
mod format_1;
mod grub;
mod held_back;
mod legacy;
mod reporting;
mod state;

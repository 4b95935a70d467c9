//! What is done about a verdict.

pub mod bls;
mod legacy;
mod reporting;
mod state;

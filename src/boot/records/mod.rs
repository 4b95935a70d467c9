//! What is kept from one boot to the next, and its format.

pub use crate::stored as format;

pub mod history;
pub mod report;
pub mod state;

//! What is kept from one boot to the next, and its format.

pub mod format;
pub mod history;
pub mod report;
pub mod state;

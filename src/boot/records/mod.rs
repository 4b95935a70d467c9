//! What is kept from one boot to the next, and its format.

pub mod directory;
pub mod history;
pub mod opensuse;
pub mod report;
pub mod state;

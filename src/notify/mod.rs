//! The sd_notify(3) protocol.

pub mod receive;
pub mod send;

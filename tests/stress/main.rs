//! The wrapper under stress. `cargo test` runs short versions, and `tests/stress/run` the long ones.

#[path = "../wrapper/harness.rs"]
mod harness;
#[path = "../puppet/mod.rs"]
mod puppet;
#[allow(dead_code)]
#[path = "../probe/servers/mod.rs"]
mod servers;
#[path = "../support/mod.rs"]
mod support;

mod races;
mod soak;

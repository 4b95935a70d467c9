//! `sd-healthcheck` against a stand-in for the manager. Needs neither root nor systemd.

#[path = "../puppet/mod.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

mod checks;
mod faults;
mod harness;
mod settings;
mod signals;
mod terminal;
mod transparency;

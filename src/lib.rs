//! The inside of the `healthbox` binary, as a library for its own tests. Not a stable API.
//!
//! Imports point down this list, never up; `docs/architecture.md` has the map.

pub mod applets;

pub mod boot;
pub mod manager;
pub mod supervise;
pub mod watch;

pub mod check;
pub mod health;
pub mod notify;

pub mod cli;
pub mod config;
pub mod logger;

#[allow(unsafe_code)]
pub mod sys;

pub mod duration;
pub mod prometheus;
pub mod stored;
pub mod text;

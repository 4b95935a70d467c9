//! `health-checker`. Imports point down this list, never up.

// What each command does, on the real machine.
pub mod commands;

// Everybody who hears of a verdict.
pub mod reporting;

// Running the checks.
pub mod checks;

// health-checker.conf(5).
pub mod config;

// A chooser and a deployment, joined into what recovery steers.
pub mod backend;

// Who owns the system: a snapshot tool, ostree, or nobody.
pub mod deployment;

// Who picks the entry.
pub mod chooser;

// State, history and reports.
pub mod records;

// The decision, and the order of its steps. It knows no loader.
pub mod recovery;

// The running system, and its own programs.
pub mod platform;

// What a system, a situation and an intent are.
pub mod model;

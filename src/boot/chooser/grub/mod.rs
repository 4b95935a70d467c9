//! GRUB, with a generated menu or with `blscfg`.
//!
//! GRUB has no boot counting of its own, and its settings are the admin's. So we add one script,
//! which `custom.cfg` sources. It overrides the default only while that is an update on trial, or
//! one that has failed. Its first line is our record of which that is.

mod blscfg;
mod config;
pub mod files;
mod kernel;
mod menu;
mod plan;
mod record;
pub mod script;
mod step;
mod survey;

pub use menu::{Entry, Menu};
pub use record::{Diversion, Record};
pub use step::{Step, set_last_line};
pub use survey::{obstacle_to_writing, survey};

//! One thin file an applet: arguments in, exit status out.

use std::ffi::OsString;

use crate::cli;

pub mod health_checker;
pub mod health_probe;
pub mod health_watch;
pub mod healthbox;
pub mod sd_healthcheck;
pub mod sd_notify_test;

pub struct Applet {
    pub name: &'static str,
    pub main: fn(&[OsString]) -> cli::Result,
}

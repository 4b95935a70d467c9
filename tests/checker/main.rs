//! `health-checker`, run whole, on machines made of fixture trees and stand-in tools.

#[path = "../puppet/mod.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod sandbox;

mod checks;
mod ostree;
mod recovery;

const REBOOT: &str = "systemctl start --no-block --job-mode=replace-irreversibly reboot.target";
const STOP: &str = "plugin stop";
const EMERGENCY: &str = "systemctl start --no-block emergency.target";

//! `health-checker`, run whole, on machines made of fixture trees and stand-in tools.

#[path = "../puppet/mod.rs"]
mod puppet;
#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod sandbox;

mod checks;
mod recovery;

const REBOOT: &str = "systemctl reboot --check-inhibitors=no kexec=1 soft=1";
const STOP: &str = "plugin stop";
const EMERGENCY: &str = "systemctl start --no-block emergency.target";

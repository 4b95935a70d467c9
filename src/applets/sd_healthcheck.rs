//! `sd-healthcheck [--] SERVICE [ARG...]`

use std::ffi::OsString;
use std::{env, process};

use argh::FromArgs;

use crate::cli::{self, Error};
use crate::supervise::{self, Config};
use crate::sys::service;

/// Runs a service, and turns a health check into systemd's READY=1 and WATCHDOG=1.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    usage = "[--] SERVICE [ARG...]",
    note = "Settings come from the environment; see sd-healthcheck(1).
SD_HEALTHCHECK_CMD            shell command that exits 0 when healthy
SD_HEALTHCHECK_PROBE          in place of it, the words of a health-probe call
SD_HEALTHCHECK_READY_CMD      a different check for start-up and reload
SD_HEALTHCHECK_READY_PROBE    the same, as a probe
SD_HEALTHCHECK_TIMEOUT        limit of one check (WatchdogSec/4, or 30s)
SD_HEALTHCHECK_INTERVAL       pause between checks (WatchdogSec/2)
SD_HEALTHCHECK_STOP           who gets stop signals: group (default) or main
SD_HEALTHCHECK_RELOAD_SIGNAL  the signal that starts a reload (HUP)
SD_HEALTHCHECK_SOCKETS        socket activation: refuse (default) or pass"
)]
struct Options {}

pub fn main(args: &[OsString]) -> cli::Result {
    let (options, command) = cli::split_command(args, &[]);
    let Options {} = cli::parse("sd-healthcheck", options)?;
    if command.is_empty() {
        return Err(Error::usage(
            "no service to run; write: sd-healthcheck SERVICE [ARG...]",
        ));
    }
    // First, as a misspelt name may be why the settings are refused.
    for warning in supervise::unknown_variables(env::vars_os().map(|(name, _)| name)) {
        log::warn!("{warning}");
    }
    let config = Config::read(&|name| env::var_os(name), process::id()).map_err(Error::usage)?;
    supervise::pid_file::refuse_if_harmful().map_err(Error::usage)?;
    for warning in &config.warnings {
        log::warn!("{warning}");
    }
    supervise::run(config, command).map_err(|message| Error::new(service::EXIT_EXEC, message))
}

//! Everybody who hears about a verdict. Nothing here can change it, or hold up recovery for long.

use std::time::{Duration, Instant};

use crate::boot::config::Boot as Settings;
use crate::boot::model::LastResort;
use crate::boot::records::history::History;
use crate::boot::records::report::Report;
use crate::boot::recovery::Decision;
use crate::sys::wait;

mod console;
pub mod dry_run;
mod hooks;
pub mod metrics;
pub mod motd;
mod protection;
pub mod status;
pub mod telemetry;

pub use console::Console;

/// The telemetry daemon sends in the background.
const TELEMETRY_DELIVERY: Duration = Duration::from_secs(2);

/// Returns when it is safe to reboot.
pub fn boot(report: &Report, history: &History, settings: &Settings, console: &Console) {
    console.conclude(report);
    if let Some(decision) = &report.action {
        log::error!("{}", announcement(decision));
    }
    motd::write(history.story(), report.held_back.as_ref());
    metrics::write(report, settings);
    let sent = telemetry::send(report).then(Instant::now);

    hooks::run(report, settings);
    if let (Some(sent), false) = (
        sent,
        matches!(report.action, None | Some(Decision::Report(_))),
    ) {
        wait::until(sent + TELEMETRY_DELIVERY);
    }
}

/// openSUSE's tests and its users' log filters match these words.
fn announcement(decision: &Decision<String>) -> String {
    let step = match decision {
        Decision::Report(because) => format!("leaving it up, as {because}"),
        Decision::Retry | Decision::FullReboot => "trying a reboot".to_owned(),
        Decision::Rollback { to } => format!("do a rollback to {to}"),
        Decision::LastResort {
            kind: LastResort::Stop,
        } => "stopping services".to_owned(),
        Decision::LastResort {
            kind: LastResort::Emergency,
        } => "starting emergency shell".to_owned(),
    };
    format!("Machine didn't come up correctly, {step}")
}

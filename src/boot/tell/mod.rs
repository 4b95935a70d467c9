//! Everybody who hears about a verdict. Nothing here can change it, or hold up recovery for long.

use std::time::{Duration, Instant};

use super::config::Boot as Settings;
use super::history::History;
use super::recovery::{Decision, LastResort};
use super::report::{Report, Verdict};
use super::{store, tools};
use crate::check::Command;
use crate::sys::wait;

mod console;
pub mod metrics;
pub mod motd;
pub mod telemetry;

pub use console::Console;

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);
/// The telemetry daemon sends in the background.
const TELEMETRY_DELIVERY: Duration = Duration::from_secs(2);

/// Returns when it is safe to reboot.
pub fn boot(report: &Report, history: &History, settings: &Settings, console: &Console) {
    console.conclude(report);
    if let Some(decision) = &report.action {
        log::error!("{}", announcement(decision));
    }
    motd::write(&history.story());
    metrics::write(report, settings);
    let sent = telemetry::send(report).then(Instant::now);

    let hook = match report.verdict {
        Verdict::Passed => settings
            .on_success
            .as_ref()
            .map(|script| ("OnSuccess=", script)),
        Verdict::Failed => settings
            .on_failure
            .as_ref()
            .map(|script| ("OnFailure=", script)),
        Verdict::None => None,
    };
    if let Some((name, script)) = hook {
        let command = Command::shell(script).with_input(store::encode(report));
        if let Err(error) = tools::run_within(name, &command, HOOK_TIMEOUT) {
            log::warn!("The hook {error}");
        }
    }
    if let (Some(sent), false) = (
        sent,
        matches!(report.action, None | Some(Decision::Report { .. })),
    ) {
        wait::until(sent + TELEMETRY_DELIVERY);
    }
}

/// openSUSE's tests and its users' log filters match these words.
fn announcement(decision: &Decision) -> String {
    let step = match decision {
        Decision::Report { because } => format!("leaving it up, as {because}"),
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

//! The admin's commands for a verdict.

use std::time::Duration;

use crate::boot::config::Boot as Settings;
use crate::boot::platform::tools;
use crate::boot::records::format;
use crate::boot::records::report::{Report, Verdict};
use crate::check::Command;

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

pub fn run(report: &Report, settings: &Settings) {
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
        let command = Command::shell(script).with_input(format::encode(report));
        if let Err(error) = tools::run_within(name, &command, HOOK_TIMEOUT) {
            log::warn!("The hook {error}");
        }
    }
}

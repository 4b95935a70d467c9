//! The admin's commands for a verdict.

use std::time::Duration;

use crate::boot::config::{Boot as Settings, greenboot};
use crate::boot::platform::tools;
use crate::boot::records::report::{Report, Verdict};
use crate::check::Command;
use crate::stored;

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

pub fn run(report: &Report, settings: &Settings) {
    let (key, lines, greenboot_folder) = match report.verdict {
        Verdict::Passed => ("OnSuccess=", &settings.on_success, "green.d"),
        Verdict::Failed => ("OnFailure=", &settings.on_failure, "red.d"),
        Verdict::None => return,
    };
    for line in lines {
        run_one(
            key,
            &Command::shell(&line.text).with_input(stored::encode(report)),
        );
    }

    let mut mistakes = Vec::new();
    let scripts = greenboot::scripts(greenboot_folder, &mut mistakes);
    mistakes.iter().for_each(|mistake| log::warn!("{mistake}"));
    // Otherwise greenboot runs them itself.
    if !scripts.is_empty() && !greenboot::is_enabled() {
        for (path, command) in scripts {
            run_one(&path.to_string_lossy(), &command);
        }
    }
}

fn run_one(name: &str, command: &Command) {
    if let Err(error) = tools::run_within(name, command, HOOK_TIMEOUT) {
        log::warn!("The hook {error}");
    }
}

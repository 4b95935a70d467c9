//! `MetricsFile=`, in Prometheus's text format, for node_exporter's textfile collector.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::boot::config::Boot as Settings;
use crate::boot::records::report::{CheckReport, Grade, Report, Verdict};
use crate::prometheus::{gauge, labels};
use crate::sys::files::{self, PUBLIC};
use crate::sys::subprocess;
use crate::text;

/// The file may be on a mount that hangs.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn write(report: &Report, settings: &Settings) {
    let Some(path) = &settings.metrics_file else {
        return;
    };
    let write = || files::replace(path, render(report).as_bytes(), PUBLIC);
    if let Err(error) = subprocess::perform(Instant::now() + WRITE_TIMEOUT, write) {
        log::warn!(
            "Cannot write {}: {}",
            path.display(),
            text::os_error(&error)
        );
    }
}

fn render(report: &Report) -> String {
    let flag = |is_set: bool| u8::from(is_set).to_string();
    let verdicts = [Verdict::Passed, Verdict::Failed, Verdict::None].map(|verdict| {
        (
            labels(&[("verdict", &word(verdict))]),
            flag(report.verdict == verdict),
        )
    });
    let judged = || {
        report
            .checks
            .iter()
            .filter(|check| matches!(check.result, Grade::Passed | Grade::Failed))
    };
    let seconds = |check: &CheckReport| {
        format!(
            "{}.{:03}",
            check.milliseconds / 1000,
            check.milliseconds % 1000
        )
    };
    let causes = report.rollback.iter().flat_map(|rollback| {
        let unknown = rollback.failed.is_empty().then_some("");
        let checks = rollback
            .failed
            .iter()
            .map(|check| check.name.as_str())
            .chain(unknown);
        checks.map(|check| {
            (
                labels(&[
                    ("from", &rollback.from),
                    ("to", &rollback.to),
                    ("check", check),
                ]),
                flag(true),
            )
        })
    });
    [
        gauge(
            "health_checker_verdict",
            "The verdict of the last run.",
            verdicts,
        ),
        gauge(
            "health_checker_last_run_timestamp_seconds",
            "When the last run ended.",
            [(String::new(), report.time.to_string())],
        ),
        gauge(
            "health_checker_check_passed",
            "Whether a check passed.",
            judged().map(|check| (of(check), flag(check.result == Grade::Passed))),
        ),
        gauge(
            "health_checker_check_duration_seconds",
            "How long a check took, with its retries.",
            judged().map(|check| (of(check), seconds(check))),
        ),
        gauge(
            "health_checker_rolled_back",
            "Whether this boot makes or follows a rollback.",
            [(String::new(), flag(report.rollback.is_some()))],
        ),
        gauge(
            "health_checker_rollback_cause",
            "A check whose failure led to the rollback.",
            causes,
        ),
        gauge(
            "health_checker_held_back",
            "Whether an update has failed, and has not been replaced yet.",
            [(String::new(), flag(report.held_back.is_some()))],
        ),
        gauge(
            "health_checker_held_back_rollbacks",
            "How often the update that is held back has been rolled back.",
            report.held_back.iter().map(|held| {
                (
                    labels(&[("entry", &held.entry)]),
                    held.rollbacks.to_string(),
                )
            }),
        ),
    ]
    .concat()
}

fn of(check: &CheckReport) -> String {
    labels(&[
        ("check", &check.name),
        ("source", &word(check.source)),
        ("required", if check.required { "yes" } else { "no" }),
    ])
}

/// As the JSON report has it.
fn word(value: impl Serialize) -> String {
    serde_json::to_string(&value)
        .unwrap_or_default()
        .replace('"', "")
}

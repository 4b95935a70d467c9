//! A record for telem-record-gen(1), where it is installed.

use std::time::Duration;

use crate::boot::platform::tools;
use crate::boot::records::report::{Report, Verdict};
use crate::boot::recovery::Decision;
use crate::check::Command;

const PROGRAM: &str = "telem-record-gen";
const CLASS: &str = "org.opensuse/health/boot";
const LONGEST_PAYLOAD: usize = 8191;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Returns whether a record went out.
pub fn send(report: &Report) -> bool {
    if !tools::is_installed(PROGRAM) {
        return false;
    }
    let severity = match (report.verdict, &report.action) {
        (Verdict::Passed, _) => "1",
        (Verdict::None, _) => "2",
        (Verdict::Failed, Some(Decision::LastResort { .. })) => "4",
        (Verdict::Failed, _) => "3",
    };
    let command = Command::new(PROGRAM, ["-s", severity, "-c", CLASS]).with_input(payload(report));
    let sent = tools::run_within(PROGRAM, &command, TIMEOUT);
    sent.inspect_err(|error| log::warn!("No telemetry: {error}"))
        .is_ok()
}

/// One byte that is not printable ASCII gets the whole record refused. The gist goes first, as
/// the end may be cut.
fn payload(report: &Report) -> Vec<u8> {
    let failures = (report.failed_checks()).map(|check| {
        format!(
            "{} failed: {}",
            check.name,
            check.reason.as_deref().unwrap_or_default()
        )
    });
    let lines = [report.verdict.headline().to_owned()]
        .into_iter()
        .chain(report.action.as_ref().map(super::announcement))
        .chain(failures);
    let printable = |c: char| {
        if c.is_ascii_graphic() || c == ' ' {
            c as u8
        } else {
            b'?'
        }
    };
    let bytes = lines.flat_map(|line| {
        line.chars()
            .map(printable)
            .chain([b'\n'])
            .collect::<Vec<_>>()
    });
    bytes.take(LONGEST_PAYLOAD).collect()
}

//! What a run says while it goes: to the terminal or journal, to syslog, and as the unit's status.

use std::env;
use std::sync::Mutex;
use std::time::Duration;

use log::Level;

use crate::boot::checks::Progress;
use crate::boot::model::Mode;
use crate::boot::records::report::{CheckReport, Grade, Report, Verdict};
use crate::boot::reporting::status;
use crate::logger;
use crate::notify::send::{self, Message, Notifier};
use crate::stored;
use crate::sys::{output, service};

/// A stalled journal must not stall recovery.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Console {
    json: bool,
    /// With the status that was sent last.
    manager: Option<Mutex<(Notifier, String)>>,
}

impl Console {
    /// Call before starting any thread.
    pub fn new(mode: Mode, json: bool) -> Self {
        if mode != Mode::DryRun {
            logger::use_syslog();
        }
        if mode.judges_boot() {
            output::set_write_timeout(WRITE_TIMEOUT);
        }
        let address = env::var_os("NOTIFY_SOCKET").filter(|_| mode.judges_boot());
        let notifier =
            address.and_then(|address| send::parse_address(&address).and_then(Notifier::new).ok());
        // systemctl and friends would report to it too, and be scolded in the journal.
        service::hide_variables(|name| name == "NOTIFY_SOCKET");
        Self {
            json,
            manager: notifier.map(|notifier| Mutex::new((notifier, String::new()))),
        }
    }

    pub fn print(&self, text: &str) {
        if !self.json {
            output::print(text);
        }
    }

    pub fn conclude(&self, report: &Report) {
        let failed: Vec<_> = report
            .failed_checks()
            .map(|check| check.name.as_str())
            .collect();
        let (level, line) = match report.verdict {
            Verdict::Passed => (Level::Info, report.verdict.headline().to_owned()),
            Verdict::None => (Level::Warn, report.verdict.headline().to_owned()),
            Verdict::Failed => (
                Level::Error,
                format!("{}: {}", report.verdict.headline(), failed.join(", ")),
            ),
        };
        if self.json {
            log::log!(level, "{line}");
            output::print(&stored::encode(report));
        } else {
            log::log!(target: logger::RESULT, level, "{line}");
        }
        self.set_status(line);
    }

    fn set_status(&self, status: String) {
        if let Some(Ok(mut manager)) = self.manager.as_ref().map(Mutex::lock) {
            if manager.1 != status {
                manager.1.clone_from(&status);
                let _ = manager.0.send(Message::status(status));
            }
        }
    }
}

impl Progress for Console {
    fn finished(&self, label: &str, check: &CheckReport) {
        self.print(&status::check_line(check, false));
        let reason = check.reason.as_deref().unwrap_or_default();
        match check.result {
            Grade::Passed | Grade::Skipped => {}
            Grade::Failed if check.required => log::error!("ERROR: {label} failed: {reason}"),
            Grade::Failed => log::warn!("{label} failed, but is not required: {reason}"),
            Grade::Unknown => log::warn!("{label} has no result: {reason}"),
        }
    }

    fn waiting(&self, names: &[&str]) {
        if !names.is_empty() {
            self.set_status(format!("Waiting for {}", names.join(", ")));
        }
    }
}

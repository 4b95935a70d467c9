//! The `log` back end: standard error, and syslog for the applet that asks for it.

use std::os::unix::net::UnixDatagram;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use log::{Level, LevelFilter, Log, Metadata, Record};
use syslog::{Facility, Formatter3164, LogFormat, Severity};

use crate::sys::output;
use crate::{cli, text};

/// The log target for a line that is the program's result, and so belongs on standard output.
pub const RESULT: &str = "healthbox result";

const LONGEST_LINE: usize = 2000;
const SYSLOG_TIMEOUT: Duration = Duration::from_millis(500);

struct Logger {
    name: OnceLock<&'static str>,
    syslog: Mutex<Option<UnixDatagram>>,
}

static LOGGER: Logger = Logger {
    name: OnceLock::new(),
    syslog: Mutex::new(None),
};

pub fn init() {
    let _ = log::set_logger(&LOGGER);
    log::set_max_level(LevelFilter::Info);
}

pub fn set_name(applet: &'static str) {
    let _ = LOGGER.name.set(applet);
}

/// Sends lines to syslog too, if the machine has one.
///
/// The socket is our own because the syslog crate's blocks, and falls back to the network.
pub fn use_syslog() {
    let connected = UnixDatagram::unbound().and_then(|socket| {
        socket.set_write_timeout(Some(SYSLOG_TIMEOUT))?;
        socket.connect("/dev/log")?;
        Ok(socket)
    });
    *LOGGER.syslog.lock().unwrap_or_else(PoisonError::into_inner) = connected.ok();
}

impl Logger {
    fn send_to_syslog(&self, name: &str, level: Level, line: &str) -> bool {
        let mut syslog = self.syslog.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(socket) = syslog.as_ref() else {
            return false;
        };
        let formatter = Formatter3164 {
            facility: Facility::LOG_USER,
            hostname: None,
            process: name.to_owned(),
            pid: std::process::id(),
        };
        let severity = match level {
            Level::Error => Severity::LOG_CRIT,
            Level::Warn => Severity::LOG_WARNING,
            _ => Severity::LOG_INFO,
        };
        let mut datagram = Vec::new();
        let sent = formatter.format(&mut datagram, severity, line).is_ok()
            && socket.send(&datagram).is_ok();
        if !sent {
            // A stalled daemon costs one wait, not one a line.
            *syslog = None;
        }
        sent
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(cli::PROGRAM)
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let name = self.name.get().unwrap_or(&cli::PROGRAM);
        let line = text::one_line(&record.args().to_string(), LONGEST_LINE);
        let is_journal = output::stderr_is_journal();
        // As sd-daemon(3) describes.
        let priority = match record.level() {
            Level::Error if is_journal => "<3>",
            Level::Warn if is_journal => "<4>",
            _ => "",
        };
        // Under systemd both ways end in the journal.
        if !(self.send_to_syslog(name, record.level(), &line) && is_journal) {
            match record.target() {
                RESULT => output::print(&format!("{line}\n")),
                _ => output::eprint(&format!("{priority}{name}: {line}\n")),
            }
        }
    }

    fn flush(&self) {}
}

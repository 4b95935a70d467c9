//! What `sd-notify-test` prints: a line an event, for people or as JSON.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use serde::Serialize;

use super::unit::Unit;
use crate::notify::receive::DATAGRAM_MAX;
use crate::sys::process::Exit;
use crate::sys::signals;
use crate::text;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Entry {
    Started {
        pid: i32,
    },
    Message {
        pid: i32,
        lines: Vec<String>,
    },
    /// The message before this has no effect at all.
    Dropped {
        reason: String,
    },
    Ignored {
        line: String,
        reason: &'static str,
    },
    Note {
        text: &'static str,
    },
    State {
        state: &'static str,
    },
    Signal {
        pid: i32,
        signal: String,
    },
    Exit {
        pid: i32,
        how: String,
    },
    Result {
        result: &'static str,
        /// As `$EXIT_CODE` and `$EXIT_STATUS` in systemd.exec(5).
        exit_code: Option<&'static str>,
        exit_status: Option<String>,
        ready_after: Option<f64>,
        status: String,
    },
}

impl Entry {
    pub fn result(unit: &Unit) -> Self {
        let exit = unit.exit.map(|status| match Exit::from(status) {
            Exit::Code(code) => ("exited", code.to_string()),
            Exit::Signal(number) => (
                if status.core_dumped() {
                    "dumped"
                } else {
                    "killed"
                },
                signals::name(number).replacen("SIG", "", 1),
            ),
        });
        let (exit_code, exit_status) = exit.unzip();
        Self::Result {
            result: unit.outcome.name(),
            exit_code,
            exit_status,
            ready_after: unit.ready_at.map(|time| time.as_secs_f64()),
            status: unit.status.clone(),
        }
    }

    fn for_people(&self, time: f64) -> String {
        let (label, detail) = match self {
            Self::Started { pid } => ("started", format!("main process {pid}")),
            Self::Message { lines, .. } => ("message", lines.join("  ")),
            Self::Dropped { reason } => ("dropped", reason.clone()),
            Self::Ignored { line, reason } => ("ignored", format!("\"{line}\": {reason}")),
            Self::Note { text } => ("note", (*text).to_owned()),
            Self::State { state } => ("state", (*state).to_owned()),
            Self::Signal { pid, signal } => ("signal", format!("{signal} to {pid}")),
            Self::Exit { pid, how } => ("exit", format!("main process {pid} {how}")),
            Self::Result { result, .. } => return format!("Result={result}"),
        };
        format!(
            "{time:8.3}  {label:7}  {}",
            text::one_line(&detail, 2 * DATAGRAM_MAX)
        )
    }
}

pub struct Timeline {
    pub began: Instant,
    json: bool,
    /// Nobody reads any more, as after `| head`.
    pub is_closed: bool,
}

impl Timeline {
    pub fn begin(json: bool) -> Self {
        Self {
            began: Instant::now(),
            json,
            is_closed: false,
        }
    }

    pub fn add(&mut self, entry: Entry) {
        #[derive(Serialize)]
        struct Timed {
            time: f64,
            #[serde(flatten)]
            entry: Entry,
        }
        let time = self.began.elapsed().as_secs_f64();
        let line = if self.json {
            serde_json::to_string(&Timed { time, entry }).unwrap_or_default()
        } else {
            entry.for_people(time)
        };
        self.is_closed |= io::stdout().write_all((line + "\n").as_bytes()).is_err();
    }
}

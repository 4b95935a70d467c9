//! Why a check did not pass.

use std::time::Duration;
use std::{fmt, io};

use crate::sys::process::Exit;
use crate::{duration, text};

/// Any local user may read this, so it holds no output and no secret.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Failure {
    Ended(Exit),
    Unhealthy(String),
    /// The subject says that it is on its way up, which a restart would only set back.
    Starting(String),
    /// A file, program, unit or password that the check needs is not there, or is of no use.
    Missing(String),
    /// The check is written wrongly, so it can never pass.
    Invalid(String),
    /// Unhealthy, with nothing under way that could change it, so waiting is pointless.
    Final(String),
    TimedOut,
    /// So many earlier attempts still hang in the kernel that no new one was made.
    Stuck,
    /// Our own trouble, such as a failed fork, which says nothing about the subject.
    Trouble(String),
    /// We were told to stop.
    Interrupted,
}

impl Failure {
    /// An I/O error, after a word on what was being done.
    pub fn doing(what: impl fmt::Display, error: io::Error) -> Self {
        Self::from(error).within(what)
    }

    /// The same kind of failure, after a word on where it happened.
    pub fn within(mut self, what: impl fmt::Display) -> Self {
        if let Self::Unhealthy(cause)
        | Self::Starting(cause)
        | Self::Missing(cause)
        | Self::Invalid(cause)
        | Self::Final(cause)
        | Self::Trouble(cause) = &mut self
        {
            *cause = format!("{what}: {cause}");
        }
        self
    }

    /// Whether the check lacks something that it names, and so never got to look at its subject.
    /// 126 and 127 are how a shell says that of a program.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Ended(Exit::Code(126 | 127)))
    }

    /// A whole sentence, for a check whose `timeout` comes from `setting`.
    pub fn explain(self, timeout: Duration, setting: &str) -> String {
        match self {
            Self::Unhealthy(reason)
            | Self::Starting(reason)
            | Self::Missing(reason)
            | Self::Invalid(reason)
            | Self::Final(reason) => reason,
            Self::TimedOut => {
                let timeout = duration::format(timeout);
                format!("the check timed out after {timeout} ({setting} sets the limit)")
            }
            other => format!("the check {other}"),
        }
    }

    pub fn trouble(error: impl Into<io::Error>) -> Self {
        Self::Trouble(text::os_error(&error.into()))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE) => Self::trouble(error),
            _ => Self::Unhealthy(text::os_error(&error)),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ended(exit @ Exit::Code(126)) => write!(f, "{exit} (command not executable)"),
            Self::Ended(exit @ Exit::Code(127)) => write!(f, "{exit} (command not found)"),
            Self::Ended(exit) => exit.fmt(f),
            Self::Unhealthy(reason)
            | Self::Starting(reason)
            | Self::Missing(reason)
            | Self::Invalid(reason)
            | Self::Final(reason) => f.write_str(reason),
            Self::TimedOut => f.write_str("timed out"),
            Self::Stuck => f.write_str("timed out, as earlier attempts still hang"),
            Self::Trouble(cause) => write!(f, "could not be run: {cause}"),
            Self::Interrupted => f.write_str("was interrupted"),
        }
    }
}

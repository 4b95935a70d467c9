//! A unit's states and results, under systemd's names.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Starting,
    Running,
    Reloading,
    Stopping,
    Aborting,
    Killing,
    /// Whatever is left of the unit is to be killed.
    Dead,
}

impl State {
    /// As `SubState=`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "start",
            Self::Running => "running",
            Self::Reloading => "reload",
            Self::Stopping => "stop-sigterm",
            Self::Aborting => "stop-watchdog",
            Self::Killing => "stop-sigkill",
            Self::Dead => "dead",
        }
    }
}

/// systemd's `Result=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Protocol,
    Timeout,
    ExitCode,
    Signal,
    CoreDump,
    Watchdog,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Protocol => "protocol",
            Self::Timeout => "timeout",
            Self::ExitCode => "exit-code",
            Self::Signal => "signal",
            Self::CoreDump => "core-dump",
            Self::Watchdog => "watchdog",
        }
    }

    /// What the end of a main process means.
    pub fn of(status: ExitStatus) -> Self {
        match status.signal() {
            None if status.success() => Self::Success,
            None => Self::ExitCode,
            Some(_) if status.core_dumped() => Self::CoreDump,
            Some(libc::SIGHUP | libc::SIGINT | libc::SIGTERM | libc::SIGPIPE) => Self::Success,
            Some(_) => Self::Signal,
        }
    }
}

//! The wrapper's settings, read from the environment before anything is started.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::net::SocketAddr;
use std::time::Duration;

use libc::c_int;

use super::forward::{Forwarder, STOP_SIGNALS};
use crate::check::Definition;
use crate::check::probe::Probe;
use crate::health::{Pace, Role, Rules};
use crate::sys::signals;
use crate::{duration, notify};

const PREFIX: &str = "SD_HEALTHCHECK_";
const SETTINGS: [&str; 9] = [
    "CMD",
    "PROBE",
    "READY_CMD",
    "READY_PROBE",
    "TIMEOUT",
    "INTERVAL",
    "STOP",
    "RELOAD_SIGNAL",
    "SOCKETS",
];
const SHORTEST_WATCHDOG: Duration = Duration::from_millis(100);
const TIMEOUT_WITHOUT_WATCHDOG: Duration = Duration::from_secs(30);

pub struct Config {
    pub manager: SocketAddr,
    pub ordinary: TimedCheck,
    pub ready: Option<TimedCheck>,
    pub pace: Option<Pace>,
    pub forwarder: Forwarder,
    /// How many descriptors socket activation passed in for the service.
    pub sockets: u16,
    /// Variables that name our process, and must name the service's.
    pub pid_variables: Vec<&'static CStr>,
    /// One for each setting that has no effect.
    pub warnings: Vec<String>,
}

pub struct TimedCheck {
    variable: String,
    pub definition: Definition,
    pub timeout: Duration,
    /// The setting that the time-out comes from.
    pub timeout_setting: &'static str,
}

/// Whether a variable is the wrapper's own business.
pub fn is_private(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
        || ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"]
            .iter()
            .any(|private| name == *private)
}

/// A warning for each name that looks like one of our settings, and is none.
pub fn unknown_variables(names: impl Iterator<Item = OsString>) -> impl Iterator<Item = String> {
    let letters = |name: &str| name.replace(['_', '-'], "").to_ascii_uppercase();
    let is_setting =
        |name: &str| (name.strip_prefix(PREFIX)).is_some_and(|it| SETTINGS.contains(&it));
    names
        .map(|name| name.to_string_lossy().into_owned())
        .filter(move |name| letters(name).starts_with(&letters(PREFIX)) && !is_setting(name))
        .map(|name| format!("{name} is not a setting, and is ignored; see sd-healthcheck --help"))
}

impl Config {
    pub fn read(lookup: &dyn Fn(&str) -> Option<OsString>, pid: u32) -> Result<Self, String> {
        let env = Environment { lookup, pid };
        let (timeout, pace) = env.timing()?;
        let ordinary = env.check("", timeout)?.ok_or(
            "set SD_HEALTHCHECK_CMD or SD_HEALTHCHECK_PROBE; if the unit does, systemd has dropped it: \
             in Environment=, write % as %%, double all backslashes, and put quotes around the whole assignment",
        )?;
        let manager = env.get("NOTIFY_SOCKET").ok_or(
            "NOTIFY_SOCKET is not set; give the unit Type=notify, or try the command under sd-notify-test",
        )?;
        let ready = env.check("READY_", timeout)?;
        let sockets = env.sockets()?;
        let names_us = |name: &&CStr| {
            env.get(&name.to_string_lossy()).is_some() && env.is_for_us(&name.to_string_lossy())
        };
        Ok(Self {
            manager: notify::send::parse_address(&manager).map_err(|error| {
                format!("NOTIFY_SOCKET={manager:?} is no socket address: {error}")
            })?,
            warnings: ineffective(&env, [Some(&ordinary), ready.as_ref()], pace.is_some()),
            ordinary,
            ready,
            pace,
            forwarder: Forwarder::new(
                env.is_first_of("SD_HEALTHCHECK_STOP", "group", "main")?,
                env.parse("SD_HEALTHCHECK_RELOAD_SIGNAL", reload_signal)?
                    .unwrap_or(libc::SIGHUP),
            ),
            sockets,
            pid_variables: [c"LISTEN_PID", c"SYSTEMD_EXEC_PID"]
                .into_iter()
                .filter(names_us)
                .collect(),
        })
    }

    pub fn rules(&self) -> Rules {
        Rules {
            pace: self.pace,
            gate: if self.ready.is_some() {
                Role::Ready
            } else {
                Role::Ordinary
            },
            // WatchdogSec= and TimeoutStartSec= are the only thresholds.
            retries: 1,
            start_period: None,
        }
    }
}

struct Environment<'a> {
    lookup: &'a dyn Fn(&str) -> Option<OsString>,
    pid: u32,
}

impl Environment<'_> {
    /// A blank variable counts as unset: an empty command would always pass.
    fn get(&self, name: &str) -> Option<OsString> {
        (self.lookup)(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
    }

    fn parse<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let parse = |value: OsString| parse(value.to_str().ok_or("it is not UTF-8")?.trim());
        self.get(name)
            .map(parse)
            .transpose()
            .map_err(|problem| format!("{name}: {problem}"))
    }

    /// A choice of two words, of which the first is the default.
    fn is_first_of(&self, name: &str, first: &str, second: &str) -> Result<bool, String> {
        let choice = self.parse(name, |word| match word.to_ascii_lowercase() {
            word if word == first || word == second => Ok(word == first),
            _ => Err(format!(
                "{word:?} is not a choice; write {first} or {second}"
            )),
        })?;
        Ok(choice.unwrap_or(true))
    }

    /// Under `PrivatePIDs=` we are PID 1, and systemd 257 gives our ID as seen from outside.
    fn is_for_us(&self, pid_variable: &str) -> bool {
        self.pid == 1
            || self
                .get(pid_variable)
                .is_none_or(|pid| pid == *self.pid.to_string())
    }

    fn watchdog(&self) -> Result<Option<Duration>, String> {
        if !self.is_for_us("WATCHDOG_PID") {
            return Ok(None);
        }
        let watchdog = self.parse("WATCHDOG_USEC", |text| {
            match text.parse().map(Duration::from_micros) {
                Err(_) => Err(format!(
                    "{text:?} is not a number of microseconds; set WatchdogSec= in the unit"
                )),
                Ok(span) if !span.is_zero() && span < SHORTEST_WATCHDOG => Err(format!(
                    "{} is too short; set WatchdogSec= to 100ms or more",
                    duration::format(span)
                )),
                Ok(span) => Ok(span.min(duration::FOREVER)),
            }
        })?;
        Ok(watchdog.filter(|span| !span.is_zero()))
    }

    fn timing(&self) -> Result<(Duration, Option<Pace>), String> {
        let timeout = self.parse("SD_HEALTHCHECK_TIMEOUT", duration::parse_positive)?;
        let interval = self.parse("SD_HEALTHCHECK_INTERVAL", duration::parse_positive)?;
        let Some(watchdog) = self.watchdog()? else {
            return Ok((timeout.unwrap_or(TIMEOUT_WITHOUT_WATCHDOG), None));
        };
        let timeout = timeout.unwrap_or(watchdog / 4);
        let interval = interval.unwrap_or(watchdog / 2);
        if timeout + interval >= watchdog {
            let [timeout, interval, watchdog] = [timeout, interval, watchdog].map(duration::format);
            return Err(format!(
                "SD_HEALTHCHECK_TIMEOUT ({timeout}) and SD_HEALTHCHECK_INTERVAL ({interval}) must add up to \
                 less than WatchdogSec= ({watchdog}); lower one of them, or raise WatchdogSec="
            ));
        }
        let retry = interval.min(watchdog / 10);
        Ok((timeout, Some(Pace { interval, retry })))
    }

    fn check(&self, kind: &str, limit: Duration) -> Result<Option<TimedCheck>, String> {
        let [command, probe] = ["CMD", "PROBE"].map(|form| format!("{PREFIX}{kind}{form}"));
        let (variable, definition) = match (self.get(&command), self.parse(&probe, Probe::parse)?) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(format!("{command} and {probe} are both set; keep one"));
            }
            (Some(script), None) => (command, Definition::command(script)),
            (None, Some(parsed)) => (probe, Definition::probe(parsed)),
        };
        let (timeout, timeout_setting) = match definition.attempt_timeout(limit) {
            Some(timeout) if timeout < limit => (timeout, "--timeout"),
            _ => (limit, "SD_HEALTHCHECK_TIMEOUT"),
        };
        Ok(Some(TimedCheck {
            variable,
            definition,
            timeout,
            timeout_setting,
        }))
    }

    fn sockets(&self) -> Result<u16, String> {
        let refuse = self.is_first_of("SD_HEALTHCHECK_SOCKETS", "refuse", "pass")?;
        if !self.is_for_us("LISTEN_PID") {
            return Ok(0);
        }
        let count = self.parse("LISTEN_FDS", |text| {
            text.parse()
                .map_err(|_| format!("{text:?} is not a number of descriptors; unset it"))
        })?;
        match count.unwrap_or(0) {
            1.. if refuse => Err(
                "the service is socket-activated (LISTEN_FDS); use its native systemd \
                watchdog support, or set SD_HEALTHCHECK_SOCKETS=pass"
                    .to_owned(),
            ),
            count => Ok(count),
        }
    }
}

fn ineffective(
    env: &Environment,
    checks: [Option<&TimedCheck>; 2],
    has_watchdog: bool,
) -> Vec<String> {
    const INTERVAL: &str = "SD_HEALTHCHECK_INTERVAL";
    let [ordinary, ready] = checks;
    let for_watchdog = [
        env.get(INTERVAL).map(|_| INTERVAL),
        ready.and(ordinary).map(|check| check.variable.as_str()),
    ];
    let mut warnings: Vec<_> = (for_watchdog.into_iter().flatten())
        .filter(|_| !has_watchdog)
        .map(|name| {
            format!("{name} has no effect without a watchdog; set WatchdogSec= in the unit")
        })
        .collect();
    for TimedCheck {
        variable,
        definition,
        timeout,
        ..
    } in checks.into_iter().flatten()
    {
        if definition.wait().is_some() {
            warnings.push(format!(
                "--wait has no effect in {variable}; TimeoutStartSec= sets the wait"
            ));
        }
        if definition.attempt_timeout(*timeout) > Some(*timeout) {
            let limit = duration::format(*timeout);
            warnings.push(format!(
                "--timeout has no effect in {variable}, as a check may take only {limit}; set {PREFIX}TIMEOUT"
            ));
        }
    }
    warnings
}

fn reload_signal(text: &str) -> Result<c_int, String> {
    const NOT_FOR_RELOADS: [c_int; 3] = [libc::SIGKILL, libc::SIGSTOP, libc::SIGCONT];
    signals::parse(text)
        .filter(|number| !STOP_SIGNALS.contains(number) && !NOT_FOR_RELOADS.contains(number))
        .ok_or_else(|| {
            format!("{text:?} cannot be a reload signal; write HUP, USR1, USR2 or the like")
        })
}

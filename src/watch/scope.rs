//! The system's units or a user's: where their files are, and how their manager is asked.

use std::env;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::check::systemctl::{self, Properties};
use crate::check::{Command, Failure};

const WATCHER_PREFIX: &str = "health-watch@";
const OTHER_TYPES: [&str; 4] = [".socket", ".timer", ".path", ".target"];
/// Long enough for the daemon-reload of `systemctl enable` on a loaded machine.
pub(super) const MANAGER_TIMEOUT: Duration = Duration::from_secs(60);

/// A service's name without `.service`. It is safe in a path, and is no pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    pub fn parse(unit: &str) -> Result<Self, String> {
        let name = unit.strip_suffix(".service").unwrap_or(unit);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || r":-_.\@".contains(c);
        if name.is_empty() || name.starts_with(['.', '@']) || !name.chars().all(is_allowed) {
            // Not quoted: it may be a URL with a password, typed in the unit's place.
            Err(
                "that is no unit's name; name the service first, as in: health-watch add nginx URL"
                    .into(),
            )
        } else if OTHER_TYPES.iter().any(|suffix| unit.ends_with(suffix)) {
            Err(format!(
                "only a service can be watched; name the one that {unit} starts"
            ))
        } else if name.ends_with('@') {
            Err(format!("{unit} is a template; name one of its instances"))
        } else if name.starts_with(WATCHER_PREFIX) {
            Err(format!("{unit} is a watcher; name the service itself"))
        } else {
            Ok(Self(name.to_owned()))
        }
    }

    pub(super) fn watched_by(watcher: &str) -> Option<Self> {
        Self::parse(watcher.strip_prefix(WATCHER_PREFIX)?).ok()
    }

    pub(super) fn service(&self) -> String {
        format!("{self}.service")
    }

    pub(super) fn watcher(&self) -> String {
        format!("{WATCHER_PREFIX}{self}.service")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Scope {
    pub(super) is_user: bool,
    /// The admin's files.
    pub(super) config: PathBuf,
    /// Those that packages ship.
    pub(super) shipped: PathBuf,
    pub(super) runtime: PathBuf,
    pub(super) state: PathBuf,
}

impl Scope {
    pub fn system() -> Self {
        Self {
            is_user: false,
            config: "/etc/health-watch".into(),
            shipped: "/usr/lib/health-watch".into(),
            runtime: "/run/health-watch".into(),
            state: "/var/lib/health-watch".into(),
        }
    }

    pub fn user() -> Result<Self, String> {
        let path = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .filter(|it| it.is_absolute())
        };
        let unset = |name| format!("${name} is not set; --user needs a login session");
        let home = path("HOME").ok_or_else(|| unset("HOME"))?;
        let runtime = path("XDG_RUNTIME_DIR").ok_or_else(|| unset("XDG_RUNTIME_DIR"))?;
        let ours = |name, default| {
            path(name)
                .unwrap_or(home.join(default))
                .join("health-watch")
        };
        Ok(Self {
            is_user: true,
            config: ours("XDG_CONFIG_HOME", ".config"),
            shipped: "/usr/lib/health-watch/user".into(),
            runtime: runtime.join("health-watch"),
            state: ours("XDG_STATE_HOME", ".local/state"),
        })
    }

    /// For a command that we suggest.
    pub(super) fn flag(&self) -> &'static str {
        if self.is_user { " --user" } else { "" }
    }

    fn arguments<'a>(&self, args: &[&'a str]) -> Vec<&'a str> {
        let user = self.is_user.then_some("--user");
        user.into_iter().chain(args.iter().copied()).collect()
    }

    pub(super) fn ask(&self, args: &[&str]) -> Result<String, String> {
        let deadline = Instant::now() + MANAGER_TIMEOUT;
        systemctl::ask(&self.arguments(args), deadline).map_err(|failure| {
            let cause = match failure {
                Failure::Trouble(cause) => cause,
                other => format!("systemctl {other}"),
            };
            format!(
                "cannot ask systemd: {cause}; try systemctl{} status",
                self.flag()
            )
        })
    }

    /// Of each unit, in order. `keys` is separated by commas.
    pub(super) fn show_all(&self, units: &[&str], keys: &str) -> Result<Vec<Properties>, String> {
        let property = format!("--property={keys}");
        let args = [&["show", "--timestamp=unix", &property, "--"], units].concat();
        Ok(Properties::list(&self.ask(&args)?))
    }

    pub(super) fn show(&self, unit: &str, keys: &str) -> Result<Properties, String> {
        (self.show_all(&[unit], keys)?.pop()).ok_or_else(|| "systemd gave no answer".to_owned())
    }

    /// Runs `systemctl VERB... UNIT`. The error has systemctl's own words.
    pub(super) fn order(&self, verb: &[&str], unit: &str) -> Result<(), String> {
        let args = self.arguments(&[verb, &["--no-ask-password", "--", unit]].concat());
        let finished = Command::new("systemctl", args).run(Instant::now() + MANAGER_TIMEOUT);
        finished.outcome.map_err(|failure| {
            let said = finished.output.lines().next().unwrap_or_default();
            format!("systemctl {} {failure}: {said}", verb[0])
        })
    }
}

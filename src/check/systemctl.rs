//! Questions to the service manager.

use std::time::Instant;

use super::{Command, Failure};

/// The `Key=value` lines of `systemctl show`.
#[derive(Default)]
pub struct Properties(String);

impl Properties {
    /// One for each unit in what `systemctl show` printed.
    pub fn list(shown: &str) -> Vec<Self> {
        let units = shown.split("\n\n");
        units.map(|lines| Self(lines.to_owned())).collect()
    }

    /// Empty if this version of systemd does not have the property.
    pub fn get(&self, key: &str) -> &str {
        let mut lines = self.0.lines().filter_map(|line| line.split_once('='));
        lines
            .find(|(name, _)| *name == key)
            .map_or("", |(_, value)| value)
    }

    /// Needs `Job`.
    pub fn has_job(&self) -> bool {
        !matches!(self.get("Job"), "" | "0")
    }

    /// Needs `SubState`.
    pub fn awaits_restart(&self) -> bool {
        self.get("SubState").contains("auto-restart")
    }

    /// The unit has failed, and systemd is not about to start it again. Needs `ActiveState`,
    /// `SubState` and `Job`.
    pub fn has_failed_for_good(&self) -> bool {
        self.get("ActiveState") == "failed" && !self.has_job() && !self.awaits_restart()
    }

    /// A failure for that reason, which is final if the unit's is.
    pub fn failure(&self, reason: String) -> Failure {
        match self.has_failed_for_good() {
            true => Failure::Final(reason),
            false => Failure::Unhealthy(reason),
        }
    }
}

/// Properties of a unit, or of the manager itself. `keys` is separated by commas.
pub fn show(unit: Option<&str>, keys: &str, deadline: Instant) -> Result<Properties, Failure> {
    let property = format!("--property={keys}");
    let args: Vec<_> = ["show", &property, "--"].into_iter().chain(unit).collect();
    ask(&args, deadline).map(Properties)
}

/// The same of two units, in one call.
pub fn show_both(
    units: [&str; 2],
    keys: &str,
    deadline: Instant,
) -> Result<[Properties; 2], Failure> {
    let property = format!("--property={keys}");
    let answer = ask(&["show", &property, "--", units[0], units[1]], deadline)?;
    let mut shown = Properties::list(&answer).into_iter();
    Ok(units.map(|_| shown.next().unwrap_or_default()))
}

/// A manager that cannot be asked is our trouble, not a fault of the unit in question.
pub fn ask(args: &[&str], deadline: Instant) -> Result<String, Failure> {
    let finished = Command::new("systemctl", args).ask(deadline);
    match finished.outcome {
        Ok(()) => Ok(finished.output),
        Err(Failure::Missing(cause)) => Err(Failure::Trouble(cause)),
        Err(Failure::Ended(exit)) => Err(Failure::Trouble(format!("systemctl {exit}"))),
        Err(other) => Err(other),
    }
}

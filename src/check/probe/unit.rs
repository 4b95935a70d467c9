//! `unit:NAME`.

use std::time::{Duration, Instant};

use super::{Failure, Outcome, just_before, unhealthy};
use crate::check::systemctl::{self, Properties};
use crate::sys::wait;

pub const NO_SUCH_UNIT: &str = "there is no such unit";

/// Each look costs a run of systemctl.
const PAUSE: Duration = Duration::from_millis(200);

enum State {
    Settled(Outcome),
    /// On its way up, and what to say if it does not get there in time.
    Rising(&'static str),
}

pub fn parse_name(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || r":-_.\@".contains(c);
    if name.is_empty() || !name.chars().all(allowed) {
        return Err("the target must name one unit, as in unit:nginx.service".into());
    }
    // systemctl adds the suffix too, but would take a bare number for a job.
    Ok(if name.contains('.') {
        name.to_owned()
    } else {
        format!("{name}.service")
    })
}

pub fn examine(name: &str, deadline: Instant) -> Outcome {
    let deadline = just_before(deadline);
    let mut at_deadline = Failure::TimedOut;
    while Instant::now() < deadline {
        match systemctl::show(Some(name), "LoadState,ActiveState,SubState,Job", deadline) {
            Ok(unit) => match state(&unit) {
                State::Settled(outcome) => return outcome,
                State::Rising(reason) => at_deadline = unhealthy(reason),
            },
            Err(Failure::TimedOut) => break,
            Err(failure) => return Err(failure),
        }
        wait::until(deadline.min(Instant::now() + PAUSE));
    }
    Err(at_deadline)
}

fn state(unit: &Properties) -> State {
    let has_job = !matches!(unit.get("Job"), "" | "0");
    let reason = match (unit.get("ActiveState"), unit.get("LoadState")) {
        ("active" | "reloading" | "refreshing", _) => return State::Settled(Ok(())),
        ("activating", _) if unit.get("SubState").starts_with("auto-restart") => {
            return State::Rising("the unit has ended, and waits to be restarted");
        }
        ("activating", _) => return State::Rising("the unit is still starting"),
        // Queued behind other units, or half way through a restart.
        ("inactive" | "failed" | "deactivating", _) if has_job => {
            return State::Rising("the unit is not active, and its job is still waiting");
        }
        ("", _) => return State::Settled(Err(Failure::Trouble("systemd gave no answer".into()))),
        ("failed", _) => "the unit has failed".into(),
        (_, "not-found") => NO_SUCH_UNIT.into(),
        (_, "masked") => "the unit is masked".into(),
        (state, _) => format!("the unit is {state}"),
    };
    State::Settled(Err(unhealthy(reason)))
}

//! `unit:NAME`.

use std::time::{Duration, Instant};

use nix::time::ClockId;

use super::{Failure, Outcome, just_before, unhealthy};
use crate::check::systemctl::{self, Properties};
use crate::sys::wait;

const PROPERTIES: &str =
    "Id,LoadState,ActiveState,SubState,Job,StatusText,ActiveEnterTimestampMonotonic";
const LONGEST_NAME: usize = 255;
/// Each look costs a run of systemctl.
const PAUSE: Duration = Duration::from_millis(200);

enum State {
    Settled(Outcome),
    /// On its way up, and what to say if it does not get there in time.
    Rising(Failure),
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

/// A service in a crash loop is active now and then, but never for `uptime`.
pub fn examine(name: &str, uptime: Duration, deadline: Instant) -> Outcome {
    let deadline = just_before(deadline);
    // A short time-out must not fail a service merely for being new.
    let uptime = uptime.min(deadline.saturating_duration_since(Instant::now()) / 3 * 2);
    let mut at_deadline = Failure::TimedOut;
    while Instant::now() < deadline {
        let [unit, watch] = match show_with_watch(name, deadline) {
            Err(Failure::TimedOut) => break,
            answer => answer?,
        };
        let pause = match (
            state(&unit, &watch),
            uptime.saturating_sub(running_for(&unit)),
        ) {
            (State::Settled(Ok(())), left) if !left.is_zero() => {
                at_deadline = unhealthy("the unit has not stayed up");
                left
            }
            (State::Settled(outcome), _) => return outcome,
            (State::Rising(failure), _) => {
                at_deadline = failure;
                PAUSE
            }
        };
        wait::until(deadline.min(Instant::now() + pause));
    }
    Err(at_deadline)
}

/// The unit, and its health-watch@.service, which has no properties if there can be none.
fn show_with_watch(name: &str, deadline: Instant) -> Result<[Properties; 2], Failure> {
    let show = |name: &str| {
        let watch = format!("health-watch@{name}");
        match name.ends_with(".service") && watch.len() <= LONGEST_NAME {
            true => systemctl::show_both([name, &watch], PROPERTIES, deadline),
            false => systemctl::show(Some(name), PROPERTIES, deadline)
                .map(|unit| [unit, Properties::default()]),
        }
    };
    let [unit, watch] = show(name)?;
    match unit.get("Id") {
        // A watch goes by the real name, not by an alias.
        id if id != name && !id.is_empty() => show(id),
        _ => Ok([unit, watch]),
    }
}

/// The longest time there is for a unit without a process, which cannot crash.
fn running_for(unit: &Properties) -> Duration {
    let since = unit.get("ActiveEnterTimestampMonotonic").parse();
    match (unit.get("SubState"), since, ClockId::CLOCK_MONOTONIC.now()) {
        ("running", Ok(since), Ok(now)) => {
            Duration::from(now).saturating_sub(Duration::from_micros(since))
        }
        _ => Duration::MAX,
    }
}

fn state(unit: &Properties, watch: &Properties) -> State {
    let failure = match (unit.get("ActiveState"), unit.get("LoadState")) {
        ("active" | "reloading" | "refreshing", _) => return health(unit, watch),
        _ if unit.awaits_restart() => {
            return State::Rising(unhealthy("the unit has ended, and waits to be restarted"));
        }
        ("activating", _) => return State::Rising(unhealthy("the unit is still starting")),
        // Queued behind other units, or half way through a restart.
        ("inactive" | "failed" | "deactivating", _) if unit.has_job() => {
            return State::Rising(unhealthy(
                "the unit is not active, and its job is still waiting",
            ));
        }
        ("", _) => Failure::Trouble("systemd gave no answer".into()),
        ("failed", _) => Failure::Final("the unit has failed".into()),
        (_, "not-found") => Failure::Missing("there is no such unit".into()),
        (_, "masked") => Failure::Final("the unit is masked".into()),
        (_, "bad-setting" | "error") => Failure::Final("the unit's file cannot be loaded".into()),
        // Somebody may yet start it.
        (state, _) => unhealthy(format!("the unit is {state}")),
    };
    State::Settled(Err(failure))
}

/// What the wrapper or the watch of an active unit says in its status line.
fn health(unit: &Properties, watch: &Properties) -> State {
    const UNHEALTHY: &str = "Unhealthy since ";
    let verdict = |whose: &str, status: &str| {
        State::Settled(Err(unhealthy(format!("its {whose} says: {status}"))))
    };
    let (own, watched) = (unit.get("StatusText"), watch.get("StatusText"));
    match watch.get("ActiveState") {
        _ if own.starts_with(UNHEALTHY) => verdict("wrapper", own),
        _ if own.starts_with("Reloading; failing since ") => State::Rising(unhealthy(
            "the unit has not passed its check since it was reloaded",
        )),
        "active" if watched.starts_with("Healthy") => State::Settled(Ok(())),
        "active" if watched.starts_with(UNHEALTHY) => verdict("watch", watched),
        state if ["active", "activating"].contains(&state) || watch.has_job() => State::Rising(
            Failure::Starting("the unit has not passed its watch's check yet".into()),
        ),
        _ => State::Settled(Ok(())),
    }
}

//! `health-probe TARGET [OPTION...]`

use std::ffi::OsString;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::check::probe::Probe;
use crate::check::{Check, Examine, Failure, Outcome, Runner};
use crate::cli::{self, Error};
use crate::duration;
use crate::sys::process::Exit;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// Under `--wait`, the pause between attempts doubles from one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub fn main(args: &[OsString]) -> cli::Result {
    let probe: Probe = Probe::new(cli::parse("health-probe", args)?).map_err(Error::usage)?;
    let timeout: Duration = probe.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let patience: Duration = probe.wait.unwrap_or_default();
    // A thread is a good part of the cost of one run, so only a probe that needs it gets one.
    let outcome: Outcome = if probe.can_get_stuck() {
        let mut runner: Runner = Runner::new(Check::BuiltIn(Arc::new(probe)));
        retry(patience, || runner.run(Instant::now() + timeout).outcome)
    } else {
        retry(patience, || probe.examine(Instant::now() + timeout))
    };
    let reason: String = match outcome {
        Ok(()) => return Ok(Exit::SUCCESS),
        Err(Failure::TimedOut | Failure::Stuck) => {
            format!(
                "timed out after {} (--timeout sets the limit)",
                duration::format(timeout)
            )
        }
        Err(Failure::Unhealthy(reason)) => reason,
        Err(other) => format!("the check {other}"),
    };
    Err(Error::new(1, reason))
}

fn retry(patience: Duration, mut attempt: impl FnMut() -> Outcome) -> Outcome {
    let give_up: Instant = Instant::now() + patience;
    let mut pause: Duration = FIRST_PAUSE;
    loop {
        let outcome: Outcome = attempt();
        let left: Duration = give_up.saturating_duration_since(Instant::now());
        if outcome.is_ok() || left.is_zero() {
            return outcome;
        }
        thread::sleep(pause.min(left));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

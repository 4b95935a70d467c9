//! `health-probe TARGET [OPTION...]`

use std::ffi::OsString;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::check::probe::Probe;
use crate::check::{Check, Examine, Outcome, Runner};
use crate::cli::{self, Error};
use crate::sys::process::Exit;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// Under `--wait`, the pause between attempts doubles from one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub fn main(args: &[OsString]) -> cli::Result {
    let probe = Probe::new(cli::parse("health-probe", args)?).map_err(Error::usage)?;
    let timeout = probe.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let patience = probe.wait.unwrap_or_default();
    // A thread is a good part of the cost of one run, so only a probe that needs it gets one.
    let outcome = if probe.can_get_stuck() {
        let mut runner = Runner::new(Check::BuiltIn(Arc::new(probe)));
        retry(patience, || runner.run(Instant::now() + timeout).outcome)
    } else {
        retry(patience, || probe.examine(Instant::now() + timeout))
    };
    outcome.map_err(|failure| Error::new(1, failure.explain(timeout, "--timeout")))?;
    Ok(Exit::SUCCESS)
}

fn retry(patience: Duration, mut attempt: impl FnMut() -> Outcome) -> Outcome {
    let give_up = Instant::now() + patience;
    let mut pause = FIRST_PAUSE;
    loop {
        let outcome = attempt();
        let left = give_up.saturating_duration_since(Instant::now());
        if outcome.is_ok() || left.is_zero() {
            return outcome;
        }
        thread::sleep(pause.min(left));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

//! `health-probe TARGET [OPTION...]`

use std::ffi::OsString;
use std::thread;
use std::time::{Duration, Instant};

use crate::check::probe::Probe;
use crate::check::{Definition, Outcome, Runner};
use crate::cli::{self, Error};
use crate::sys::process::Exit;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// Under `--wait`, the pause between attempts doubles from one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub fn main(args: &[OsString]) -> cli::Result {
    let probe = Probe::new(cli::parse("health-probe", args)?).map_err(Error::usage)?;
    let timeout = probe.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let wait = probe.wait.unwrap_or_default();
    // A unit is the subject, so its absence is a verdict. Any other absence is an option's file.
    let is_unit = probe.unit().is_some();
    let mut runner = Runner::new(Definition::probe(probe).check());
    retry(wait, || runner.run(Instant::now() + timeout).outcome).map_err(|failure| {
        let code = if failure.is_missing() && !is_unit {
            2
        } else {
            1
        };
        Error::new(code, failure.explain(timeout, "--timeout"))
    })?;
    Ok(Exit::SUCCESS)
}

fn retry(wait: Duration, mut attempt: impl FnMut() -> Outcome) -> Outcome {
    let give_up = Instant::now() + wait;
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

//! One check, with its retries and its time-out.

use std::time::{Duration, Instant};

use super::clock::{Clock, Timer};
use super::item::{Item, Withheld};
use crate::boot::records::report::{CheckReport, Grade};
use crate::check::{Check, Failure, Finished, Outcome, Runner};
use crate::duration;
use crate::sys::{signals, wait};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const BOOT_HAS_FAILED: &str = "another check has failed the boot";

/// Why no further attempt was made.
enum End {
    Settled,
    BootHasFailed,
}

impl Item {
    pub fn run(&self, clock: &Clock) -> CheckReport {
        let check = match &self.check {
            Ok(check) => check,
            Err(Withheld::NeedsRoot) => return self.report(Grade::Skipped, "needs root".into()),
            Err(Withheld::BadSettings) => {
                return self.report(Grade::Unknown, "its settings have a mistake".into());
            }
        };
        let timer = clock.start(self);
        if self.needs_other_units_started() {
            timer.wait_for_other_units();
        }
        let (Finished { outcome, output }, end) = self.retry(check, clock, &timer);
        let elapsed = timer.began.elapsed().as_millis() as u64;
        let (grade, reason) = match (outcome, end) {
            (Ok(()), _) => (Grade::Passed, String::new()),
            (Err(Failure::TimedOut), End::BootHasFailed) => {
                (Grade::Unknown, format!("cut short, as {BOOT_HAS_FAILED}"))
            }
            (Err(failure), End::BootHasFailed) => (
                Grade::Unknown,
                format!("{failure}; not tried again, as {BOOT_HAS_FAILED}"),
            ),
            (Err(Failure::TimedOut), _) if timer.had_too_little() => (
                Grade::Unknown,
                "earlier plugins used up the unit's TimeoutStartSec=".to_owned(),
            ),
            (Err(Failure::TimedOut), _) => {
                let tenths = duration::format(Duration::from_millis(elapsed / 100 * 100));
                self.grade(&Failure::Unhealthy(format!("timed out after {tenths}")))
            }
            (Err(failure), _) => self.grade(&failure),
        };
        CheckReport {
            milliseconds: elapsed,
            output,
            ..self.report(grade, reason)
        }
    }

    pub fn skip(&self) -> CheckReport {
        self.report(Grade::Skipped, BOOT_HAS_FAILED.into())
    }

    fn report(&self, grade: Grade, reason: String) -> CheckReport {
        CheckReport {
            name: self.name.clone(),
            source: self.source(),
            required: self.required,
            result: grade,
            reason: (grade != Grade::Passed).then_some(reason),
            milliseconds: 0,
            output: String::new(),
        }
    }

    fn retry(&self, check: &Check, clock: &Clock, timer: &Timer) -> (Finished, End) {
        let mut runner = Runner::new(check.clone());
        let mut last = Finished::from(Err(Failure::TimedOut));
        let mut pause = FIRST_PAUSE;
        while !timer.is_up() {
            let mut finished = match check {
                Check::Command(command) => command.run_until(&|| timer.next_look()),
                _ => self.examine(&mut runner, timer).into(),
            };
            if finished.outcome == Err(Failure::TimedOut) && timer.is_up() {
                // The attempt that the deadline cut short says less than the one before it.
                if pause == FIRST_PAUSE {
                    last = finished;
                }
                break;
            }
            finished.outcome = finished.outcome.map_err(|failure| self.classify(failure));
            if matches!(finished.outcome, Err(Failure::Starting(_))) {
                timer.subject_is_starting();
            }
            let may_help = |failure: &Failure| {
                !matches!(
                    failure,
                    Failure::Final(_) | Failure::Invalid(_) | Failure::Interrupted
                )
            };
            if !finished.outcome.as_ref().is_err_and(may_help) || !timer.may_retry() {
                return (finished, End::Settled);
            }
            last = finished;
            if !timer.sleep(pause) {
                break;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        let ran_out_of_own_time = timer.is_up() && !timer.is_cut_short();
        match clock.boot_has_failed() && !ran_out_of_own_time {
            true => (last, End::BootHasFailed),
            false => (last, End::Settled),
        }
    }

    /// One attempt at a built-in check.
    fn examine(&self, runner: &mut Runner, timer: &Timer) -> Outcome {
        let limit = self.attempt_timeout.into_iter().chain(self.timeout).min();
        let deadline = Instant::now() + limit.unwrap_or(duration::FOREVER);
        runner.start(deadline)?;
        let failure = loop {
            let next_look = runner.deadline().unwrap_or(deadline).min(timer.next_look());
            wait::readable(runner.fd(), Some(next_look));
            if let Some(outcome) = runner.poll(Instant::now()) {
                return outcome;
            }
            if signals::told_to_stop() {
                break Failure::Interrupted;
            }
            if timer.is_up() {
                break Failure::TimedOut;
            }
        };
        runner.cancel();
        Err(failure)
    }
}

//! One check, with its retries and its time-out.

use std::time::{Duration, Instant};

use super::{Clock, Item, Origin, Withheld};
use crate::boot::records::report::{CheckReport, Grade};
use crate::check::{Check, Failure, Finished, Runner};
use crate::duration;
use crate::sys::wait;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Item {
    pub(super) fn run(&self, clock: &Clock) -> CheckReport {
        let began = Instant::now();
        let (grade, reason, output) = match &self.check {
            Err(Withheld::NeedsRoot) => {
                (Grade::Skipped, Some("needs root".to_owned()), String::new())
            }
            Err(Withheld::BadSettings) => (
                Grade::Unknown,
                Some("its settings have a mistake".to_owned()),
                String::new(),
            ),
            Ok(check) => {
                let Finished { outcome, output } = self.attempt_until_settled(check, clock, began);
                let (grade, reason) = outcome
                    .err()
                    .map(|failure| self.grade(failure, clock, began))
                    .unzip();
                (grade.unwrap_or(Grade::Passed), reason, output)
            }
        };
        CheckReport {
            name: self.name.clone(),
            source: self.source(),
            required: self.required,
            result: grade,
            reason,
            milliseconds: began.elapsed().as_millis() as u64,
            output,
        }
    }

    fn attempt_until_settled(&self, check: &Check, clock: &Clock, began: Instant) -> Finished {
        let mut runner = Runner::new(check.clone());
        // A healthy stock check is over at once, and need not ask systemd for the time-out.
        let mut deadline = match (self.timeout, self.attempt_timeout) {
            (None, Some(brief)) if matches!(self.origin, Origin::Stock) => began + brief,
            _ => clock.deadline(self, began),
        };
        if deadline <= began {
            return Err(Failure::TimedOut).into();
        }
        let mut pause = FIRST_PAUSE;
        let mut earlier: Option<Finished> = None;
        loop {
            let limit = self
                .attempt_timeout
                .map_or(deadline, |brief| deadline.min(Instant::now() + brief));
            let finished = runner.run(limit);
            match &finished.outcome {
                Ok(()) | Err(Failure::Interrupted) => return finished,
                // The attempt that the deadline cut short says less than the one before it.
                Err(Failure::TimedOut) if limit == deadline && earlier.is_some() => {
                    return earlier.unwrap_or(finished);
                }
                Err(failure) if self.lasting_slip(failure).is_some() => return finished,
                Err(_) => {}
            }
            deadline = clock.deadline(self, began);
            if Instant::now() + pause >= deadline || !clock.may_retry(self, began) {
                return finished;
            }
            wait::until(Instant::now() + pause);
            pause = LONGEST_PAUSE.min(pause * 2);
            earlier = Some(finished);
        }
    }

    fn grade(&self, failure: Failure, clock: &Clock, began: Instant) -> (Grade, String) {
        match (
            self.lasting_slip(&failure).or_else(|| self.typo(&failure)),
            failure,
        ) {
            (Some(slip), _) => (Grade::Unknown, slip),
            (None, failure @ (Failure::Trouble(_) | Failure::Interrupted)) => {
                (Grade::Unknown, failure.to_string())
            }
            (None, Failure::TimedOut) if clock.left_too_little(self, began) => (
                Grade::Unknown,
                "earlier plugins used up the unit's TimeoutStartSec=".to_owned(),
            ),
            (None, Failure::TimedOut) => {
                let tenths = began.elapsed().as_millis() as u64 / 100;
                (
                    Grade::Failed,
                    format!(
                        "timed out after {}",
                        duration::format(Duration::from_millis(tenths * 100))
                    ),
                )
            }
            (None, failure) => (Grade::Failed, failure.to_string()),
        }
    }
}

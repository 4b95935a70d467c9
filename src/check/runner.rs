//! Attempts at one check, one at a time, each to a deadline.
//!
//! No attempt can hold up the caller or the next attempt. A command is a process. A built-in check
//! is a task if it never blocks, and otherwise runs in a helper process.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Instant;

use nix::unistd::Pid;

use super::{Check, Failure, Finished, Outcome, Task, judge};
use crate::sys::helper::Helper;
use crate::sys::process::{Child, Exit};
use crate::sys::{panic, signals, wait};

/// Use either [`Self::run`], which blocks, or [`Self::start`] from an event loop.
pub struct Runner {
    check: Check,
    helper: Option<Helper<Outcome>>,
    attempt: Option<(Attempt, Instant)>,
}

enum Attempt {
    Process(Child),
    Task(Task<'static>),
    InHelper,
    /// It ended as soon as it began.
    Ended(Outcome),
}

impl Runner {
    pub fn new(check: Check) -> Self {
        Self {
            check,
            helper: None,
            attempt: None,
        }
    }

    /// Makes one attempt, and keeps a command's output.
    pub fn run(&mut self, deadline: Instant) -> Finished {
        if let Check::Command(command) = &self.check {
            return command.run(deadline);
        }
        if let Err(failure) = self.start(deadline) {
            return Err(failure).into();
        }
        loop {
            wait::readable(self.fd(), self.deadline());
            if let Some(outcome) = self.poll(Instant::now()) {
                return outcome.into();
            }
            if signals::told_to_stop() {
                self.cancel();
                return Err(Failure::Interrupted).into();
            }
        }
    }

    /// Begins an attempt; a command writes to our own output. The loop then waits for
    /// [`Self::fd`], [`Self::deadline`] and its children, and calls `reaped` and `poll`.
    pub fn start(&mut self, deadline: Instant) -> Result<(), Failure> {
        let attempt = match &self.check {
            Check::Command(command) => Attempt::Process(command.spawn()?),
            Check::BuiltIn(check) => match Arc::clone(check).task(deadline) {
                Some(mut task) => advance(&mut task).map_or(Attempt::Task(task), Attempt::Ended),
                None => {
                    let helper = self.helper.get_or_insert_with(|| {
                        let check = Arc::clone(check);
                        Helper::new(move |deadline| check.examine(deadline))
                    });
                    if helper.is_at_limit() {
                        return Err(Failure::Stuck);
                    }
                    helper.start(deadline).map_err(Failure::trouble)?;
                    Attempt::InHelper
                }
            },
        };
        self.attempt = Some((attempt, deadline));
        Ok(())
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.attempt.as_ref()?.0 {
            Attempt::Task(task) => task.fd(),
            Attempt::InHelper => self.helper.as_ref()?.fd(),
            Attempt::Process(_) | Attempt::Ended(_) => None,
        }
    }

    /// When [`Self::poll`] is due at the latest.
    pub fn deadline(&self) -> Option<Instant> {
        let (attempt, deadline) = self.attempt.as_ref()?;
        Some(match attempt {
            Attempt::Task(task) => task.until(*deadline),
            Attempt::Ended(_) => Instant::now(),
            Attempt::Process(_) | Attempt::InHelper => *deadline,
        })
    }

    /// The outcome, if that child was this attempt.
    pub fn reaped(&mut self, pid: Pid, exit: Exit) -> Option<Outcome> {
        self.attempt.take_if(
            |(attempt, _)| matches!(attempt, Attempt::Process(child) if child.pid() == pid),
        )?;
        Some(judge(exit))
    }

    /// The outcome, if a built-in check has one or time is up.
    pub fn poll(&mut self, now: Instant) -> Option<Outcome> {
        let (attempt, deadline) = self.attempt.as_mut()?;
        let outcome = match attempt {
            Attempt::Process(_) => None,
            Attempt::Task(task) => advance(task),
            Attempt::InHelper => (self.helper.as_mut()?.take_result())
                .map(|result| result.unwrap_or_else(|error| Err(Failure::trouble(error)))),
            Attempt::Ended(outcome) => Some(outcome.clone()),
        };
        let outcome = outcome.or((now >= *deadline).then_some(Err(Failure::TimedOut)))?;
        self.cancel();
        Some(outcome)
    }

    /// Gives up the attempt, and kills its processes.
    pub fn cancel(&mut self) {
        match (self.attempt.take(), &mut self.helper) {
            (Some((Attempt::Process(child), _)), _) => child.kill(),
            (Some((Attempt::InHelper, _)), Some(helper)) => helper.cancel(),
            _ => {}
        }
    }
}

fn advance(task: &mut Task) -> Option<Outcome> {
    panic::catch(|| task.advance()).unwrap_or_else(|reason| Some(Err(Failure::Trouble(reason))))
}

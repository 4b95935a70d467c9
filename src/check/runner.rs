//! Attempts at one check, one at a time, each to a deadline.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

use nix::unistd::Pid;

use super::worker::Worker;
use super::{Check, Failure, Finished, Outcome, judge};
use crate::sys::process::{Child, Exit};
use crate::sys::{signals, wait};

/// Use either [`Self::run`], which blocks, or [`Self::start`] from an event loop.
pub struct Runner {
    check: Check,
    worker: Option<Worker>,
    attempt: Option<(Attempt, Instant)>,
}

enum Attempt {
    Process(Child),
    OnWorker,
    /// The worker is still at an attempt that was given up.
    Queued,
}

impl Runner {
    pub fn new(check: Check) -> Self {
        Self {
            check,
            worker: None,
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
            wait::readable(self.fd(), Some(deadline));
            if let Some(outcome) = self.poll(Instant::now()) {
                return outcome.into();
            }
            if signals::told_to_stop() {
                return Err(Failure::Interrupted).into();
            }
        }
    }

    /// Begins an attempt; a command writes to our own output. The loop then waits for
    /// [`Self::fd`], [`Self::deadline`] and its children, and calls `reaped` and `poll`.
    pub fn start(&mut self, deadline: Instant) -> Result<(), Failure> {
        let attempt = match &self.check {
            Check::Command(command) => Attempt::Process(command.spawn()?),
            Check::BuiltIn(check) => {
                let worker = match &mut self.worker {
                    Some(worker) => worker,
                    none => {
                        none.insert(Worker::start(Arc::clone(check)).map_err(Failure::trouble)?)
                    }
                };
                if worker.order(deadline) {
                    Attempt::OnWorker
                } else {
                    Attempt::Queued
                }
            }
        };
        self.attempt = Some((attempt, deadline));
        Ok(())
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.attempt
            .as_ref()
            .and(self.worker.as_ref())
            .map(AsFd::as_fd)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.attempt.as_ref().map(|(_, deadline)| *deadline)
    }

    /// The outcome, if that child was this attempt.
    pub fn reaped(&mut self, pid: Pid, exit: Exit) -> Option<Outcome> {
        self.attempt.take_if(
            |(attempt, _)| matches!(attempt, Attempt::Process(child) if child.pid() == pid),
        )?;
        Some(judge(exit))
    }

    /// The outcome, if the worker has one or time is up.
    pub fn poll(&mut self, now: Instant) -> Option<Outcome> {
        let (attempt, deadline) = self.attempt.as_mut()?;
        let outcome = match (
            &attempt,
            self.worker.as_mut().and_then(Worker::take_outcome),
        ) {
            (Attempt::OnWorker, Some(outcome)) => outcome,
            (Attempt::Queued, Some(_too_late)) => {
                let deadline = *deadline;
                return self.start(deadline).err().map(Err);
            }
            _ if now < *deadline => return None,
            (Attempt::Queued, None) => Err(Failure::Stuck),
            _ => Err(Failure::TimedOut),
        };
        self.cancel();
        Some(outcome)
    }

    /// Gives up the attempt, and kills its processes.
    pub fn cancel(&mut self) {
        if let Some((Attempt::Process(child), _)) = self.attempt.take() {
            child.kill();
        }
    }
}

//! What a check is, and running one to a deadline. All applets use this.

use std::sync::Arc;
use std::time::Instant;

use crate::sys::process::Exit;

mod command;
pub mod definition;
mod failure;
pub mod probe;
mod runner;
pub mod systemctl;
mod task;

pub use command::{Command, Finished};
pub use definition::Definition;
pub use failure::Failure;
pub use runner::Runner;
pub use task::Task;

#[derive(Clone)]
pub enum Check {
    Command(Command),
    BuiltIn(Arc<dyn Examine>),
}

/// A check that needs no other program of the user's.
pub trait Examine: Send + Sync {
    /// One attempt, which may block. It runs in a helper process that is killed at the deadline,
    /// so it cannot log, and shares no memory with the caller.
    fn examine(&self, deadline: Instant) -> Outcome;

    /// The same attempt without that process, if it can be made without blocking.
    fn task(self: Arc<Self>, _deadline: Instant) -> Option<Task<'static>> {
        None
    }
}

pub type Outcome = Result<(), Failure>;

fn judge(exit: Exit) -> Outcome {
    match exit {
        Exit::SUCCESS => Ok(()),
        _ => Err(Failure::Ended(exit)),
    }
}

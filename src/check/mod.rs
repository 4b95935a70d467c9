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
mod worker;

pub use command::{Command, Finished};
pub use definition::Definition;
pub use failure::Failure;
pub use runner::Runner;

#[derive(Clone)]
pub enum Check {
    Command(Command),
    BuiltIn(Arc<dyn Examine>),
}

/// A check that runs inside this process.
pub trait Examine: Send + Sync {
    /// One attempt, which may block. It should end by the deadline; nobody waits longer for it.
    fn examine(&self, deadline: Instant) -> Outcome;
}

pub type Outcome = Result<(), Failure>;

fn judge(exit: Exit) -> Outcome {
    match exit {
        Exit::SUCCESS => Ok(()),
        _ => Err(Failure::Ended(exit)),
    }
}

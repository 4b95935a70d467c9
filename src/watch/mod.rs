//! `health-watch`: checks a unit from beside it, as `health-watch@NAME.service`.
//!
//! systemd stops the watcher before its service, and starts it after. So a watcher sees one run of
//! the service, and what must last longer is in the [`record`].

pub mod admin;
mod machine;
mod network;
mod record;
pub mod scope;
mod settings;
pub mod status;
pub mod watcher;

use std::time::Instant;

use crate::check::{Failure, Runner};
use machine::Blame;
use settings::Settings;

/// The result of one attempt.
struct Attempt {
    /// Any local user may read it.
    failure: Option<String>,
    blame: Blame,
    /// A command's. It may hold secrets.
    output: String,
}

fn attempt(runner: &mut Runner, settings: &Settings) -> Attempt {
    let timeout = (settings.check.attempt_timeout(settings.timeout)).unwrap_or(settings.timeout);
    let finished = runner.run(Instant::now() + timeout);
    let failure = finished.outcome.err();
    Attempt {
        blame: match &failure {
            Some(Failure::Starting(_)) => Blame::Recovery,
            Some(Failure::Invalid(_) | Failure::Trouble(_) | Failure::Interrupted) => Blame::Check,
            Some(failure) if failure.is_missing() => Blame::Check,
            _ => Blame::Service,
        },
        failure: failure.map(|failure| failure.explain(timeout, "Timeout= or --timeout")),
        output: finished.output,
    }
}

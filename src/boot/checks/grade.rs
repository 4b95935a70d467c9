//! Whose fault a failure is: the system's, the check's, or ours.

use std::time::{Duration, Instant};

use super::item::{Item, Origin};
use super::plugins;
use crate::boot::records::report::{CheckReport, Grade};
use crate::check::{Command, Failure, definition};
use crate::config;
use crate::sys::process::Exit;

const SYNTAX_ERROR: Failure = Failure::Ended(Exit::Code(2));
const SYNTAX_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// A check that has never passed at a boot may itself be what is wrong. So it cannot condemn a
/// known-good system, and it has no result at all while something that it names is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Proven,
    New,
    NewOnKnownGood,
}

impl Item {
    pub fn grade(&self, failure: &Failure) -> (Grade, String) {
        const NEVER_PASSED: &str = "the check has never passed at boot";
        match (failure, self.standing) {
            (Failure::Trouble(_) | Failure::Interrupted | Failure::Invalid(_), _) => {
                (Grade::Unknown, failure.to_string())
            }
            (Failure::Missing(_), Standing::New | Standing::NewOnKnownGood) => {
                let reason = format!("{failure}, and {NEVER_PASSED}; is it mistyped?");
                (Grade::Unknown, self.with_origin(reason))
            }
            (_, Standing::NewOnKnownGood) if self.required => {
                (Grade::Failed, format!("{failure}; {NEVER_PASSED}"))
            }
            _ => (Grade::Failed, failure.to_string()),
        }
    }

    pub fn calls_for_recovery(&self, report: &CheckReport) -> bool {
        self.required && report.result == Grade::Failed && self.standing != Standing::NewOnKnownGood
    }

    /// Gives a script's failure its type, of which an exit status says little.
    pub fn classify(&self, failure: Failure) -> Failure {
        match (&self.origin, failure) {
            (_, failure @ (Failure::Trouble(_) | Failure::Interrupted)) => failure,
            _ if self.is_dangling_link() => Failure::Missing(config::DANGLING_LINK.into()),
            (Origin::Plugin(path) | Origin::Greenboot(path), failure) => {
                match (plugins::encoding_problem(path), failure) {
                    (Some(problem), _) => Failure::Invalid(problem),
                    // The script was found, so nobody has mistyped its name.
                    (None, Failure::Missing(reason)) => {
                        Failure::Unhealthy(format!("{reason}; is its interpreter installed?"))
                    }
                    (None, failure) => failure,
                }
            }
            (Origin::Declared(Some(declared)), SYNTAX_ERROR)
                if !is_valid_shell(definition::script(&declared.lines)) =>
            {
                Failure::Invalid(self.with_origin("Command= is not valid shell".into()))
            }
            (_, failure) if failure.is_missing() => Failure::Missing(failure.to_string()),
            (_, failure) => failure,
        }
    }

    fn with_origin(&self, reason: String) -> String {
        match self.definition().and_then(|it| it.lines.first()) {
            Some(line) => format!("{}: {reason}", line.origin),
            None => reason,
        }
    }
}

fn is_valid_shell(script: String) -> bool {
    let parse = Command::new("/bin/sh", ["-n"]).with_input(script);
    parse.run(Instant::now() + SYNTAX_CHECK_TIMEOUT).outcome != Err(SYNTAX_ERROR)
}

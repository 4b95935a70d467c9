//! What one run found and did. This is the JSON of `--json`, of the hooks and of `status`.

use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::boot::model::Verdict;
use crate::boot::model::{LastResort, Protection};
use crate::boot::records::history::Rollback;
use crate::boot::recovery::{self, Decision, Facts};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// Seconds since 1970.
    pub time: i64,
    pub entry: String,
    pub checks: Vec<CheckReport>,
    pub mistakes: Vec<String>,
    /// After a failure; in a dry run, what a failure would lead to.
    pub action: Option<Decision<String>>,
    /// The rollback that this boot makes, or that led to it.
    pub rollback: Option<Rollback>,
    pub held_back: Option<HeldBack>,
    pub protection: Option<Protection>,
}

/// An update that failed, and that nothing has replaced yet.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct HeldBack {
    pub entry: String,
    /// More than one if an updater keeps applying it.
    pub rollbacks: u32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CheckReport {
    pub name: String,
    pub source: Source,
    pub required: bool,
    pub result: Grade,
    /// Public: never holds output.
    pub reason: Option<String>,
    pub milliseconds: u64,
    /// For root and the journal alone.
    pub output: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Plugin,
    Stock,
    Declared,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grade {
    Passed,
    Failed,
    Skipped,
    /// The check could not tell, through no fault of its subject.
    Unknown,
}

impl Verdict {
    pub fn of(checks: &[CheckReport], mistakes: &[String]) -> Self {
        let any = |grade| {
            checks
                .iter()
                .any(|check| check.required && check.result == grade)
        };
        if any(Grade::Failed) {
            Self::Failed
        } else if any(Grade::Unknown) || !mistakes.is_empty() {
            Self::None
        } else {
            Self::Passed
        }
    }

    /// 78 is `EX_CONFIG`.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::None => 78,
        }
    }

    pub fn headline(self) -> &'static str {
        match self {
            Self::Passed => "Health check passed",
            Self::Failed => "Health check failed",
            Self::None => "Health check gave no verdict",
        }
    }
}

impl From<&recovery::HeldBack> for HeldBack {
    fn from(held: &recovery::HeldBack) -> Self {
        Self {
            entry: held.system.name.clone(),
            rollbacks: held.rollbacks,
        }
    }
}

impl HeldBack {
    pub fn notice(&self) -> Vec<String> {
        let Self { entry, rollbacks } = self;
        let again = format!(
            "Something keeps installing it again: it has been rolled back {rollbacks} times."
        );
        let lines = [
            Some(format!(
                "The update {entry} is held back, because it failed."
            )),
            (*rollbacks > 1).then_some(again),
            Some("Install a newer one, or run \"health-checker retry\" and reboot.".to_owned()),
        ];
        lines.into_iter().flatten().collect()
    }
}

impl Report {
    pub fn describe_machine(&mut self, facts: &Facts) {
        self.held_back = facts.held_back().as_ref().map(Into::into);
        self.protection = Some(facts.protection());
    }

    pub fn failed_checks(&self) -> impl Iterator<Item = &CheckReport> {
        self.checks
            .iter()
            .filter(|check| check.required && check.result == Grade::Failed)
    }

    pub fn without_output(&self) -> Self {
        let mut report = self.clone();
        report
            .checks
            .iter_mut()
            .for_each(|check| check.output.clear());
        report
    }
}

impl Grade {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for Decision<String> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Report(because) => write!(f, "report only, as {because}"),
            Self::Retry => write!(f, "reboot to try again"),
            Self::FullReboot => write!(f, "reboot in full, after kexec or a soft-reboot"),
            Self::Rollback { to } => write!(f, "roll back to {to}"),
            Self::LastResort {
                kind: LastResort::Stop,
            } => write!(f, "stop the services"),
            Self::LastResort {
                kind: LastResort::Emergency,
            } => write!(f, "stop the services and start the emergency shell"),
        }
    }
}

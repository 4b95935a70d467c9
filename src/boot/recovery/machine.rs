//! All that recovery sees of the outside. `tests/simulation` supplies these too.

use super::decision::{Decision, Facts};
use super::memory::Memory;
use crate::boot::model::{Context, Intent, LastResort, Plan, Situation, Step, System};

/// One survey of the loader and the deployment.
pub trait Backend {
    fn situation(&self) -> Situation;
    fn plan(&self, intent: &Intent, context: &Context) -> Plan;
}

/// A method that returns `false` has already said what went wrong.
pub trait Machine {
    fn survey(&mut self) -> Box<dyn Backend>;
    fn perform(&mut self, step: &dyn Step) -> bool;
    fn load(&mut self) -> Stored;
    /// Returns whether the next boot will find it.
    fn save(&mut self, memory: &Memory) -> bool;
}

/// A machine whose boot is being judged.
pub trait Host: Machine {
    fn run_checks(&mut self, is_known_good: bool) -> Outcome;
    /// Saves the memory, and this boot in the history.
    fn record(&mut self, record: &Record) -> bool;
    /// Whether the machine is still starting up, and we have not been told to stop.
    fn may_act(&mut self) -> bool;
    /// Log, login message, metrics, telemetry and hooks.
    fn announce(&mut self, record: &Record);
    fn reboot(&mut self);
    fn last_resort(&mut self, kind: LastResort);
}

pub struct Stored {
    pub memory: Memory,
    pub is_writable: bool,
    /// Names the last healthy boot.
    pub last_pass: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    Failed,
    /// Only checks that have never passed have failed, on a known-good system.
    FailedUnproven,
    /// Something was not understood that may have been meant to forbid a reboot.
    FailedWithUnclearSettings,
    NoVerdict,
    /// The machine is going down, or this boot is not one to judge. Nothing is recorded.
    Skipped,
}

/// What became of this boot.
pub struct Record<'a> {
    pub facts: Facts<'a>,
    pub decision: Option<&'a Decision>,
    /// An update that ran out of tries before this boot, without our seeing it fail.
    pub dropped: Option<&'a System>,
    /// The fallback has failed too, so the next boot is the update's again.
    pub update_is_restored: bool,
}

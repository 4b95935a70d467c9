//! The answer to a failed boot. Pure; `docs/recovery.md` has it as a table.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::memory::{HeldBack, Memory};
use crate::boot::model::{ChosenBy, LastResort, Mark, Situation, System};

/// A known-good system gets one retry, and so does one with nothing to fall back to.
const TRIES_OF_KNOWN_GOOD: u32 = 2;
/// Reboots held back for fallbacks. One for each of a dozen old snapshots would leave no retries.
const MOST_RESERVED: usize = 2;

/// The records keep only the name of the system to roll back to.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Decision<To = System> {
    /// Leave the machine up.
    Report(Veto),
    Retry,
    /// Go through the loader, which this boot bypassed.
    FullReboot,
    Rollback {
        to: To,
    },
    LastResort {
        kind: LastResort,
    },
}

impl Decision {
    pub fn reboots(&self) -> bool {
        matches!(self, Self::Retry | Self::FullReboot | Self::Rollback { .. })
    }

    pub fn by_name(&self) -> Decision<String> {
        match self.clone() {
            Self::Report(veto) => Decision::Report(veto),
            Self::Retry => Decision::Retry,
            Self::FullReboot => Decision::FullReboot,
            Self::Rollback { to } => Decision::Rollback { to: to.name },
            Self::LastResort { kind } => Decision::LastResort { kind },
        }
    }
}

/// Why a failure is only reported.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Veto {
    pub because: Spared,
    /// More exact words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// An older healthbox could not read a record with a new variant. Use [`Veto::detail`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spared {
    NotStartingUp,
    Container,
    Disabled,
    BadSettings,
    AdminsChoice,
    NoPassOnRecord,
    NoState,
}

impl Spared {
    pub fn with(self, detail: impl Into<String>) -> Veto {
        Veto {
            because: self,
            detail: Some(detail.into()),
        }
    }
}

impl From<Spared> for Veto {
    fn from(because: Spared) -> Self {
        Self {
            because,
            detail: None,
        }
    }
}

impl fmt::Display for Veto {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.detail.as_deref().unwrap_or(match self.because {
            Spared::NotStartingUp => "the machine is not starting up",
            Spared::Container => "this is a container",
            Spared::Disabled => "MaxReboots=0 or health-checker-reboot=disabled is set",
            Spared::BadSettings => "the settings have a mistake",
            Spared::AdminsChoice => "the admin chose this entry",
            Spared::NoPassOnRecord => "no healthy boot is on record",
            Spared::NoState => "reboots cannot be counted on disk",
        }))
    }
}

/// The admin's wishes.
#[derive(Clone, Debug)]
pub struct Policy {
    pub max_reboots: u32,
    /// A limit on the tries of an update, in place of the loader's.
    pub tries: Option<u32>,
    pub last_resort: Option<LastResort>,
    /// A reason to spare the machine that has nothing to do with the loader.
    pub veto: Option<Veto>,
    /// The kernel command line is the only such reason, and the next boot may have another.
    pub veto_is_for_this_boot: bool,
    pub unit_is_enabled: bool,
}

impl Policy {
    pub fn forbids_reboots(&self) -> Option<Veto> {
        (self.veto.clone()).or((self.max_reboots == 0).then(|| Spared::Disabled.into()))
    }
}

/// How far the memory can be trusted to be there after a reboot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Unusable,
    /// Writes succeed, but none has been seen to survive.
    Unproven,
    Proven,
}

/// All that a decision rests on.
pub struct Facts<'a> {
    pub boot: &'a Situation,
    pub memory: &'a Memory,
    pub storage: Storage,
    pub policy: &'a Policy,
    /// Our pin held an update back at this boot, and the next boot goes there.
    pub update_is_next: bool,
}

impl Facts<'_> {
    pub fn decide(&self) -> Decision {
        if let Some(veto) = self.veto() {
            return Decision::Report(veto);
        }
        if self.boot.bypassed_loader {
            return match self.memory.episode.reboots {
                0 => Decision::FullReboot,
                _ => self.last_resort(),
            };
        }
        let reboots_left = self.reboots_left() as usize;
        if self.update_is_next && reboots_left > 0 {
            return Decision::Retry;
        }
        let fallbacks = self.fallbacks();
        if self.has_tries_left(!fallbacks.is_empty())
            && reboots_left > fallbacks.len().min(MOST_RESERVED)
        {
            return Decision::Retry;
        }
        match fallbacks.first() {
            Some(&to) if reboots_left > 0 => Decision::Rollback { to: to.clone() },
            _ => self.last_resort(),
        }
    }

    pub fn last_resort(&self) -> Decision {
        Decision::LastResort {
            kind: self.policy.last_resort.unwrap_or(self.boot.last_resort),
        }
    }

    fn veto(&self) -> Option<Veto> {
        let Self { boot, memory, .. } = self;
        if let Some(veto) = self.policy.forbids_reboots() {
            Some(veto)
        } else if let Some(unknown) = &boot.unknown {
            Some(Spared::NoState.with(unknown))
        } else if !boot.bypassed_loader && (self.is_admins_choice() || self.may_be_admins_choice())
        {
            Some(Spared::AdminsChoice.into())
        } else if boot.loader_counts() {
            None
        } else if self.storage == Storage::Unusable {
            Some(Spared::NoState.into())
        } else if memory.passed.is_empty() {
            Some(Spared::NoPassOnRecord.into())
        } else if boot.mark == Mark::Impossible {
            Some(Spared::NoState.with("there is no place outside /var to count reboots"))
        } else {
            None
        }
    }

    /// The update that is held back, for as long as it is installed.
    pub fn held_back(&self) -> Option<HeldBack> {
        self.failed_update().filter(|_| self.released().is_none())
    }

    /// An update that has failed, and that boots next because the unit is disabled.
    pub fn released(&self) -> Option<System> {
        let is_default = |update: &System| self.boot.default.iter().any(|it| it.is(update));
        let update = self.failed_update()?.system;
        (!self.policy.unit_is_enabled && is_default(&update)).then_some(update)
    }

    fn failed_update(&self) -> Option<HeldBack> {
        let Self { boot, memory, .. } = self;
        let is_installed = |system: &System| boot.other(system).is_some() || boot.booted.is(system);
        // Before the fallback has passed, only the episode knows of it.
        let just_failed = (memory.episode.abandoned.first())
            .filter(|update| !update.is(&boot.booted) && !memory.is_held_back(update))
            .map(|update| HeldBack {
                system: update.clone(),
                rollbacks: 1,
            });
        (just_failed.or(memory.held_back.clone()))
            .filter(|held| boot.unknown.is_some() || is_installed(&held.system))
    }

    pub fn is_admins_choice(&self) -> bool {
        self.boot.chosen_by == ChosenBy::Admin
            && !self.memory.episode.was_sent_to(&self.boot.booted)
    }

    /// Under `@saved`, only a counter or the last pass tells a default from a visit to the menu.
    fn may_be_admins_choice(&self) -> bool {
        let is_expected =
            self.is_known_good() || self.memory.episode.was_sent_to(&self.boot.booted);
        self.boot.chosen_by == ChosenBy::LoaderOrAdmin
            && self.boot.counter.is_none()
            && !is_expected
    }

    fn is_known_good(&self) -> bool {
        (self.memory.known_good()).is_some_and(|good| good.is(&self.boot.booted))
    }

    fn reboots_left(&self) -> u32 {
        let left = (self.policy.max_reboots).saturating_sub(self.memory.episode.reboots);
        match self.storage {
            Storage::Proven => left,
            Storage::Unproven | Storage::Unusable => left.min(self.reboots_left_by_loader()),
        }
    }

    /// Without a count of ours to rely on, the loader's tells how often this system has booted.
    pub fn reboots_left_by_loader(&self) -> u32 {
        let most = self.policy.max_reboots;
        match self.boot.counter {
            None => most,
            // Crashes and power cuts count there too, and must not use up the fallback's reboot.
            Some(counter) if counter.done <= most.saturating_add(self.boot.tries) => {
                most - counter.done.min(most).saturating_sub(1)
            }
            Some(_) => 0,
        }
    }

    fn has_tries_left(&self, has_fallback: bool) -> bool {
        let Self { boot, memory, .. } = self;
        // An update that comes back after a rollback has had its tries.
        let limit = (memory.is_held_back(&boot.booted).then_some(1)).or(self.policy.tries);
        let tries = match boot.booted.is_among(&memory.passed) {
            false if has_fallback => limit.unwrap_or(boot.tries),
            false => limit.unwrap_or(boot.tries).max(TRIES_OF_KNOWN_GOOD),
            true => TRIES_OF_KNOWN_GOOD,
        };
        !boot.booted.is_among(&memory.episode.abandoned)
            && match boot.counter {
                Some(counter) => counter.left > 0 && (limit.is_none() || counter.done < tries),
                None => memory.episode.retries_of(&boot.booted).saturating_add(1) < tries,
            }
    }

    /// Where the machine could go, best first: what passed here, then blessed, then untried.
    pub fn fallbacks(&self) -> Vec<&System> {
        let Self { boot, memory, .. } = self;
        let an_update_failed = boot.counter.is_some()
            || !self.is_known_good()
            || !memory.episode.abandoned.is_empty()
            || boot
                .exhausted()
                .any(|system| !system.is_among(&memory.exhausted));
        // When nothing has changed, an older system is no cure.
        if !an_update_failed {
            return Vec::new();
        }
        let mut others: Vec<_> = (memory.usable_others(boot))
            .filter(|other| {
                !memory.episode.rules_out(&other.system) && !memory.is_held_back(&other.system)
            })
            .collect();
        others.sort_by_key(|other| {
            let recency = memory
                .passed
                .iter()
                .position(|passed| passed.is(&other.system));
            (recency.unwrap_or(usize::MAX), other.is_counted)
        });
        others.iter().map(|other| &other.system).collect()
    }

    /// Whether the system that we leave must not boot again. One that we only fell back to is
    /// not to blame: were the fault outside the machine, we would use up every system.
    pub fn is_to_blame(&self) -> bool {
        let Self { boot, memory, .. } = self;
        let is_first_to_fail =
            (memory.episode.abandoned.first()).is_none_or(|first| first.is(&boot.booted));
        boot.counter.is_some() || (is_first_to_fail && !boot.booted.is_among(&memory.passed))
    }
}

//! Breaking recovery on purpose, by bending what it goes by. This shows that the rules bite.

use healthbox::boot::backend::Backend;
use healthbox::boot::model::{ChosenBy, Context, Intent, Mark, Plan, RebootCount, Situation};
use healthbox::boot::recovery::{self, Memory};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Sabotage {
    ForgetsTheCount,
    TakesEveryBootForTheDefault,
    TrustsEveryEntry,
    SpendsTheLastTry,
    KnowsSystemsByName,
    KeepsItsPin,
    BlamesAnInnocentUpdate,
    BelievesItsTools,
    ForgetsTheHeldBackUpdate,
}

/// Each, with the rule that must catch it.
pub const SABOTAGES: [(Sabotage, &str); 9] = [
    (
        Sabotage::ForgetsTheCount,
        "rule 1: more reboots in a row than MaxReboots=",
    ),
    (
        Sabotage::TakesEveryBootForTheDefault,
        "rule 2: acted on a machine that must be spared",
    ),
    (
        Sabotage::TrustsEveryEntry,
        "rule 3: rebooted into a foreign system",
    ),
    (
        Sabotage::SpendsTheLastTry,
        "rule 2: gave up a system that had no verdict",
    ),
    (
        Sabotage::KnowsSystemsByName,
        "rule 3: gave up although a system works",
    ),
    (Sabotage::KeepsItsPin, "rule 3: a good update does not boot"),
    (
        Sabotage::BlamesAnInnocentUpdate,
        "rule 3: an update that was not the cause is held back",
    ),
    (
        Sabotage::BelievesItsTools,
        "rule 5: claimed a rollback that will not happen",
    ),
    (
        Sabotage::ForgetsTheHeldBackUpdate,
        "rule 5: silent about an update that is held back",
    ),
];

impl Sabotage {
    pub fn bend(self, backend: Backend) -> Box<dyn recovery::Backend> {
        Box::new(Bent(self, backend))
    }

    pub fn bend_memory(self, memory: &mut Memory, mark: &mut Option<RebootCount>) {
        match self {
            Self::ForgetsTheCount => {
                (memory.episode.reboots, memory.episode.retries, *mark) = Default::default()
            }
            Self::KnowsSystemsByName => memory
                .passed
                .iter_mut()
                .for_each(|system| system.fingerprint = None),
            Self::ForgetsTheHeldBackUpdate => memory.held_back = None,
            _ => {}
        }
    }
}

struct Bent(Sabotage, Backend);

impl recovery::Backend for Bent {
    fn situation(&self) -> Situation {
        let mut situation = self.1.situation();
        match self.0 {
            Sabotage::TakesEveryBootForTheDefault => situation.chosen_by = ChosenBy::Loader,
            Sabotage::TrustsEveryEntry => situation
                .others
                .iter_mut()
                .for_each(|other| other.is_ours = true),
            Sabotage::BelievesItsTools
                if situation.next_boot.as_ref() == Some(&situation.booted) =>
            {
                let fallback = situation
                    .others
                    .iter()
                    .find(|other| other.is_ours && !other.is_exhausted);
                situation.next_boot = fallback
                    .map(|other| other.system.clone())
                    .or(situation.next_boot);
            }
            _ => {}
        }
        situation
    }

    fn plan(&self, intent: &Intent, context: &Context) -> Plan {
        match (self.0, intent) {
            (Sabotage::KeepsItsPin, Intent::UpdateInstalled) if !context.abandoned.is_empty() => {
                Plan::new()
            }
            (Sabotage::SpendsTheLastTry, Intent::NoVerdict) => Plan::new(),
            (Sabotage::BlamesAnInnocentUpdate, Intent::Restore(_))
                if self.1.situation().mark != Mark::Absent =>
            {
                Plan::new()
            }
            _ => self.1.plan(intent, context),
        }
    }
}

//! Facts, then a decision, then its steps, in an order that a power cut cannot break.
//!
//! Everything outside goes through [`Host`], so `tests/simulation` runs this very code.

use super::loader::{Loader, Situation, Step};

mod decision;
mod memory;

pub use decision::{Decision, LastResort, Policy, Spared, Storage};
pub use memory::{Episode, Memory};

/// The machine. A method that returns `false` has already said what went wrong.
pub trait Host {
    fn survey(&mut self) -> Loader;
    fn perform(&mut self, step: &Step) -> bool;
    /// Puts the memory, and what is being done about this boot, safely on disk.
    fn save(&mut self, memory: &Memory, decision: Option<&Decision>) -> bool;
    /// Whether the machine is still starting up, and we have not been told to stop.
    fn may_act(&mut self) -> bool;
    /// Log, telemetry, hooks and the rest.
    fn tell(&mut self, decision: Option<&Decision>);
    fn reboot(&mut self);
    fn last_resort(&mut self, kind: LastResort);
}

/// One boot's dealings with the loader and the memory.
pub struct Recovery {
    loader: Loader,
    /// As it was before we changed anything.
    pub boot: Situation,
    pub memory: Memory,
    storage: Storage,
}

impl Recovery {
    pub fn new(loader: Loader, mut memory: Memory, writable: bool) -> Self {
        let storage = match (writable, memory == Memory::default()) {
            (false, _) => Storage::Unusable,
            (true, true) => Storage::Unproven,
            (true, false) => Storage::Proven,
        };
        let boot = loader.situation();
        loader.recall(&mut memory);
        memory.begin_boot(&boot);
        Self {
            loader,
            boot,
            memory,
            storage,
        }
    }

    pub fn is_admins_choice(&self) -> bool {
        decision::is_admins_choice(&self.boot, &self.memory)
    }

    /// What a failure would lead to.
    pub fn decide(&self, policy: &Policy) -> Decision {
        decision::decide(&self.boot, &self.memory, self.storage, policy)
    }

    /// An update that ran out of tries without our seeing it fail, if this boot is the way back.
    pub fn dropped_by_loader(&self) -> Option<&String> {
        let unexplained = |entry: &&String| {
            !self.memory.exhausted.contains(entry) && !self.memory.episode.has_given_up(entry)
        };
        let is_way_back = self.memory.has_passed(&self.boot.entry) && !self.boot.stale;
        self.boot
            .exhausted
            .iter()
            .find(unexplained)
            .filter(|_| is_way_back)
    }

    /// Lets an update through that was installed after a rollback.
    pub fn release_pin(&mut self, host: &mut impl Host) {
        let update = self
            .loader
            .waiting_update()
            .filter(|update| *update != self.boot.entry);
        self.apply(host, Loader::release_pin);
        self.boot.update_is_next = update.is_some() && update == self.loader.next_boot();
    }

    /// Records the entry as known-good, and sees to it that the machine stays there.
    pub fn pass(mut self, host: &mut impl Host) {
        if !self.boot.stale && !self.is_admins_choice() {
            let given_up = self.memory.episode.given_up.clone();
            // The loader first: until it is settled, the memory of the episode is still needed.
            if !given_up.is_empty() || self.dropped_by_loader().is_some() {
                let entry = self.boot.entry.clone();
                self.apply(host, |loader| loader.hand_over(&entry));
            }
            self.apply(host, |loader| loader.stay(&given_up));
            self.apply(host, Loader::clear_retry_notes);
            self.memory
                .record_pass(&self.boot.entry, self.boot.exhausted.clone());
        }
        host.save(&self.memory, None);
        host.tell(None);
    }

    /// Answers a failed boot.
    pub fn fail(mut self, host: &mut impl Host, policy: &Policy) {
        let mut policy = *policy;
        if !host.may_act() {
            policy.veto = policy.veto.or(Some(Spared::NotStartingUp));
        }
        let intended = self.commit_to_decision(host, &policy);
        let steered = self.steer(host, intended, &policy);
        let decision = self.count_reboot(host, steered, &policy);
        host.tell(Some(&decision));

        // Telling takes time, in which somebody may have asked for a power-off.
        match decision {
            Decision::Report { .. } => {}
            _ if !host.may_act() => {
                host.save(
                    &self.memory,
                    Some(&Decision::Report {
                        because: Spared::NotStartingUp,
                    }),
                );
            }
            Decision::LastResort { kind } => host.last_resort(kind),
            Decision::Retry | Decision::FullReboot | Decision::Rollback { .. } => host.reboot(),
        }
    }

    /// Saves the intent before the loader is touched, which also shows whether saving works.
    fn commit_to_decision(&mut self, host: &mut impl Host, policy: &Policy) -> Decision {
        let decision = self.decide(policy);
        let mut memory = self.memory.clone();
        memory.record_failure(&self.boot, &decision);
        let saved = host.save(&memory, Some(&decision))
            && (decision != Decision::Retry || self.apply(host, Loader::note_retry_for_opensuse));
        if !saved && self.storage != Storage::Unusable {
            self.storage = Storage::Unusable;
            return self.commit_to_decision(host, policy);
        }
        self.memory = memory;
        decision
    }

    /// Tells the loader what to boot next. Returns what is left of the decision if it won't.
    fn steer(&mut self, host: &mut impl Host, decision: Decision, policy: &Policy) -> Decision {
        let entry = self.boot.entry.clone();
        let decision = match decision {
            Decision::Retry => {
                self.apply(host, Loader::note_retry_on_esp);
                if !self.boot.update_is_next {
                    self.apply(host, Loader::boot_again);
                }
                decision
            }
            Decision::Rollback { to } => {
                if decision::is_to_blame(&self.boot, &self.memory) {
                    let tries_made = self.memory.episode.retries_of(&entry).saturating_add(1);
                    self.apply(host, |loader| loader.mark_bad(tries_made));
                    self.apply(host, |loader| loader.hand_over(&to));
                    self.apply(host, |loader| loader.make_default(&to));
                }
                self.apply(host, |loader| loader.boot_next(&to));
                self.confirm_rollback().unwrap_or_else(|| {
                    let last_resort = decision::last_resort(&self.boot, policy);
                    self.memory.record_failure(&self.boot, &last_resort);
                    last_resort
                })
            }
            Decision::Report { .. } | Decision::FullReboot | Decision::LastResort { .. } => {
                decision
            }
        };
        // Nothing older helped, so do not leave the machine on the oldest.
        if let (Decision::LastResort { .. }, Some(home)) = (&decision, self.memory.known_good()) {
            if self.memory.episode.has_given_up(home) {
                let home = home.to_owned();
                self.apply(host, |loader| loader.return_to(&home));
            }
        }
        decision
    }

    /// Goes by what the loader now says, not by what the tools claimed.
    fn confirm_rollback(&mut self) -> Option<Decision> {
        let next = self.loader.next_boot()?;
        let is_usable = self.boot.others.iter().any(|other| other.entry == next);
        (is_usable && !self.memory.episode.has_given_up(&next)).then(|| {
            self.memory.episode.sent_to = Some(next.clone());
            Decision::Rollback { to: next }
        })
    }

    /// No reboot without a bound on disk: our count, or else the loader's.
    fn count_reboot(
        &mut self,
        host: &mut impl Host,
        decision: Decision,
        policy: &Policy,
    ) -> Decision {
        let reboots = match decision {
            Decision::Report { .. } => return decision,
            Decision::LastResort { .. } => false,
            Decision::Retry | Decision::FullReboot | Decision::Rollback { .. } => true,
        };
        self.memory.episode.reboots = self.memory.episode.reboots.saturating_add(reboots.into());
        let saved = host.save(&self.memory, Some(&decision));
        let loader_counts = self.boot.loader_counts()
            && decision::reboots_left(&self.boot, &self.memory, Storage::Unusable, policy) > 0;
        if !reboots || saved || loader_counts {
            decision
        } else {
            Decision::Report {
                because: Spared::NoState,
            }
        }
    }

    /// Takes steps up to the first that fails, then looks at the loader anew.
    fn apply(&mut self, host: &mut impl Host, plan: impl Fn(&Loader) -> Vec<Step>) -> bool {
        let steps = plan(&self.loader);
        let done = steps.iter().all(|step| host.perform(step));
        if !steps.is_empty() {
            self.loader = host.survey();
        }
        done
    }
}

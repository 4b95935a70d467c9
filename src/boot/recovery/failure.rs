//! The order of a failed boot: save the intent, act, look again, count, announce, reboot.

use super::Recovery;
use super::decision::{Decision, Spared, Storage};
use super::machine::{Host, Outcome};
use crate::boot::model::{Intent, Mark, RebootCount, System};

const UNPROVEN: &str = "this system is known-good, and what failed has never passed at a boot";

impl Recovery {
    pub(super) fn fail(&mut self, host: &mut impl Host, outcome: Outcome) {
        let update = self
            .boot
            .waiting_update
            .clone()
            .filter(|update| !update.is(&self.boot.booted));
        self.apply(host, &Intent::UpdateInstalled);
        self.update_is_next = update.is_some_and(|update| self.boots_next(&update));

        let may_act = host.may_act();
        let may_recover = may_act && !matches!(self.facts().decide(), Decision::Report(_));
        let intended = match self.facts().decide() {
            _ if !may_act => Decision::Report(
                self.policy
                    .veto
                    .clone()
                    .unwrap_or(Spared::NotStartingUp.into()),
            ),
            _ if may_recover && outcome == Outcome::FailedUnproven => {
                Decision::Report(Spared::BadSettings.with(UNPROVEN))
            }
            _ => self.save_intent(host),
        };
        let steered = self.steer(host, intended);
        // A check that has never passed says nothing of the update's innocence.
        if may_recover && outcome == Outcome::Failed && !steered.reboots() {
            self.end_episode(host);
        }
        let decision = self.count_reboot(host, steered);
        host.announce(&self.record(Some(&decision)));

        // Announcing takes time, in which somebody may have asked for a power-off.
        match decision {
            Decision::Report(_) => {}
            _ if !host.may_act() => {
                self.save(host, Some(&Decision::Report(Spared::NotStartingUp.into())));
            }
            Decision::LastResort { kind } => host.last_resort(kind),
            Decision::Retry | Decision::FullReboot | Decision::Rollback { .. } => host.reboot(),
        }
    }

    /// Comes before the loader is touched, and shows whether saving works.
    fn save_intent(&mut self, host: &mut impl Host) -> Decision {
        let decision = self.facts().decide();
        let before = self.memory.clone();
        match &decision {
            Decision::Report(_) | Decision::LastResort { .. } | Decision::FullReboot => {
                return decision;
            }
            Decision::Retry => self.memory.record_retry(&self.boot.booted),
            Decision::Rollback { to } => {
                // It began all this, and the loader may forget it once the default has moved.
                self.memory.episode.abandoned.extend(self.dropped.clone());
                self.memory.record_rollback(&self.boot, to);
            }
        }
        if self.save(host, Some(&decision)) || self.storage == Storage::Unusable {
            return decision;
        }
        (self.memory, self.storage) = (before, Storage::Unusable);
        self.save_intent(host)
    }

    /// Has the loader boot what was decided. Returns what is left of the decision if it won't.
    fn steer(&mut self, host: &mut impl Host, decision: Decision) -> Decision {
        let steered = match decision {
            Decision::Retry if !self.update_is_next => {
                self.apply(host, &Intent::Retry);
                self.confirm_retry()
            }
            Decision::Rollback { to } => {
                let tries_made = self
                    .memory
                    .episode
                    .retries_of(&self.boot.booted)
                    .saturating_add(1);
                let failed_tries = self.facts().is_to_blame().then_some(tries_made);
                self.apply(host, &Intent::Abandon { to, failed_tries });
                self.confirm_rollback()
            }
            decision => Some(decision),
        };
        let decision = steered.unwrap_or_else(|| match &self.now.unknown {
            Some(unknown) => Decision::Report(Spared::NoState.with(unknown)),
            None => self.facts().last_resort(),
        });
        if matches!(decision, Decision::LastResort { .. }) {
            self.memory.record_last_resort(&self.boot);
        }
        decision
    }

    /// A retry that the loader will not take must at least not end in a foreign system.
    fn confirm_retry(&self) -> Option<Decision> {
        let next = self.now.next_boot.clone()?;
        let is_listed = self.boot.other(&next).is_some();
        (!is_listed || next.is_among(&self.memory.usable_systems(&self.boot)))
            .then_some(Decision::Retry)
    }

    /// Goes by what the loader now says, not by what the tools claimed.
    fn confirm_rollback(&mut self) -> Option<Decision> {
        let to = self.now.next_boot.clone()?;
        let is_fallback = self
            .facts()
            .fallbacks()
            .iter()
            .any(|fallback| fallback.is(&to));
        is_fallback.then(|| {
            self.memory.episode.sent_to = Some(to.clone());
            self.memory.episode.fallbacks_taken.push(to.clone());
            Decision::Rollback { to }
        })
    }

    /// Nothing more will be tried. If an older system has failed too, the update was not the cause.
    fn end_episode(&mut self, host: &mut impl Host) {
        let abandoned = &self.memory.episode.abandoned;
        let update = abandoned
            .first()
            .filter(|first| !first.is(&self.boot.booted));
        if let Some(update) = update.cloned() {
            self.update_is_restored = self.restore(host, &update);
        }
    }

    /// No reboot without a bound on disk: the loader's count, or ours both in and outside `/var`.
    fn count_reboot(&mut self, host: &mut impl Host, decision: Decision) -> Decision {
        if !decision.reboots() {
            self.save(host, Some(&decision));
            return decision;
        }
        self.memory.episode.reboots = self.memory.episode.reboots.saturating_add(1);
        let is_saved = self.save(host, Some(&decision));
        let count = RebootCount {
            reboots: self.memory.episode.reboots,
            since: Some(self.memory.episode.name(&self.last_pass)),
        };
        self.apply(host, &Intent::Mark(Some(count.clone())));
        let is_marked = self.now.mark == Mark::Present(count);
        let loader_counts = self.boot.loader_counts() && self.facts().reboots_left_by_loader() > 0;
        if (is_saved && is_marked) || loader_counts {
            return decision;
        }
        let report = Decision::Report(Spared::NoState.into());
        self.save(host, Some(&report));
        report
    }

    pub(super) fn boots_next(&self, system: &System) -> bool {
        self.now
            .next_boot
            .as_ref()
            .is_some_and(|next| next.is(system))
    }
}

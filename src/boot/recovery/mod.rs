//! Facts, then a decision, then its steps, in an order that a power cut cannot break.

use crate::boot::model::{ChosenBy, Context, Intent, Mark, RebootCount, Situation, System};

mod decision;
mod failure;
mod machine;
mod memory;
mod protection;
mod updates;

pub use decision::{Decision, Facts, Policy, Spared, Storage, Veto};
pub use machine::{Backend, Host, Machine, Outcome, Record, Stored};
pub use memory::{Episode, HeldBack, Memory};

/// No plan is nearly this long. It only keeps a faulty one from running for ever.
const MOST_STEPS: usize = 32;

/// One run's dealings with the loader and the memory.
pub struct Recovery {
    backend: Box<dyn Backend>,
    /// As of the latest survey.
    now: Situation,
    /// The checks have run since the survey, and an update may have been installed meanwhile.
    survey_is_old: bool,
    /// As it was before we changed anything.
    boot: Situation,
    memory: Memory,
    storage: Storage,
    last_pass: String,
    policy: Policy,
    /// See [`Record::dropped`].
    dropped: Option<System>,
    update_is_next: bool,
    update_is_restored: bool,
}

impl Recovery {
    pub fn new(machine: &mut impl Machine, policy: Policy) -> Self {
        let Stored {
            mut memory,
            is_writable,
            last_pass,
        } = machine.load();
        let storage = match (is_writable, memory == Memory::default()) {
            (false, _) => Storage::Unusable,
            (true, true) => Storage::Unproven,
            (true, false) => Storage::Proven,
        };
        let backend = machine.survey();
        let boot = backend.situation();
        memory.begin_boot(&boot);
        let episode = memory.episode.name(&last_pass);
        let marked = match &boot.mark {
            Mark::Present(RebootCount { reboots, since })
                if since.as_ref().is_none_or(|since| *since == episode) =>
            {
                *reboots
            }
            _ => 0,
        };
        memory.import(&boot, marked);
        Self {
            backend,
            now: boot.clone(),
            survey_is_old: false,
            dropped: dropped_by_loader(&boot, &memory).cloned(),
            boot,
            memory,
            storage,
            last_pass,
            policy,
            update_is_next: false,
            update_is_restored: false,
        }
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts {
            boot: &self.boot,
            memory: &self.memory,
            storage: self.storage,
            policy: &self.policy,
            update_is_next: self.update_is_next,
        }
    }

    /// The system has passed before, and is not on trial.
    pub fn is_known_good(&self) -> bool {
        self.boot.booted.is_among(&self.memory.passed) && self.boot.counter.is_none()
    }

    /// Runs the checks, and acts on their verdict.
    pub fn judge_boot(mut self, host: &mut impl Host) {
        self.apply(host, &Intent::Arrived);
        let outcome = host.run_checks(self.is_known_good());
        self.survey_is_old = true;
        self.apply(host, &Intent::Survived);
        if outcome != Outcome::Passed {
            self.survey(host);
            self.boot = self.now.clone();
        }
        match outcome {
            Outcome::Passed => self.pass(host),
            Outcome::Failed | Outcome::FailedUnproven => self.fail(host, outcome),
            Outcome::FailedWithUnclearSettings => {
                self.policy.veto.get_or_insert(Spared::BadSettings.into());
                self.fail(host, outcome);
            }
            Outcome::Skipped => self.keep_last_try(host),
            Outcome::NoVerdict => {
                self.keep_last_try(host);
                self.apply(host, &Intent::UpdateInstalled);
                self.save(host, None);
                host.announce(&self.record(None));
            }
        }
    }

    /// Records the system as known-good, and sees to it that the machine stays there.
    fn pass(&mut self, host: &mut impl Host) {
        self.apply(host, &Intent::UpdateInstalled);
        if self.was_chosen_for_us() {
            let failed_update = self.failed_update();
            if self.dropped.is_some() {
                // Once the default has moved, the loader may no longer show what it dropped.
                let mut memory = self.memory.clone();
                memory.episode.abandoned.extend(self.dropped.clone());
                memory.episode.passed_over = memory.usable_systems(&self.boot);
                host.save(&memory);
            }
            let came_by_one_shot = self.boot.chosen_by == ChosenBy::Admin;
            let mut context = self.context();
            context
                .abandoned
                .retain(|system| !system.is(&self.boot.booted));
            if self.memory.episode.abandoned.is_empty() {
                let mut others = self.memory.usable_systems(&self.boot);
                others.retain(|other| Some(other) != self.boot.waiting_update.as_ref());
                context.passed_over.extend(others);
            }
            let is_fallback = failed_update.is_some() || came_by_one_shot;
            self.memory.record_pass(&self.boot, failed_update);
            context.passed.clone_from(&self.memory.passed);
            // The loader first: until it is settled, the episode on disk is still needed.
            self.apply_in(host, &Intent::Passed { is_fallback }, &context);
            self.apply(host, &Intent::Mark(None));
            // If a system's count was cleared just now, its running out again is news.
            let now = &self.now;
            (self.memory.exhausted).retain(|system| {
                now.unknown.is_some() || now.exhausted().any(|out| out.is(system))
            });
        }
        self.admit_in_place_update(host);
        self.save(host, None);
        host.announce(&self.record(None));
    }

    /// The update that this boot is the way back from.
    fn failed_update(&self) -> Option<System> {
        let (booted, episode) = (&self.boot.booted, &self.memory.episode);
        let is_older = booted.is_among(&self.memory.passed)
            || booted.is_among(&episode.passed_over)
            || episode.was_sent_to(booted);
        let abandoned = episode
            .abandoned
            .first()
            .filter(|first| is_older && !first.is(booted));
        self.dropped.as_ref().or(abandoned).cloned()
    }

    /// A boot that we could not judge must not be the one that makes the loader give a system up.
    fn keep_last_try(&mut self, host: &mut impl Host) {
        let booted = &self.boot.booted;
        let has_failed =
            booted.is_among(&self.context().abandoned) || booted.is_among(&self.memory.exhausted);
        if self.was_chosen_for_us() && !has_failed {
            self.apply(host, &Intent::NoVerdict);
        }
    }

    /// By the loader, and at this very boot.
    fn was_chosen_for_us(&self) -> bool {
        !self.boot.bypassed_loader && !self.facts().is_admins_choice()
    }

    fn record<'a>(&'a self, decision: Option<&'a Decision>) -> Record<'a> {
        Record {
            facts: self.facts(),
            decision,
            dropped: self.dropped.as_ref(),
            update_is_restored: self.update_is_restored,
        }
    }

    fn save(&self, host: &mut impl Host, decision: Option<&Decision>) -> bool {
        host.record(&self.record(decision))
    }

    fn context(&self) -> Context {
        let Memory {
            passed,
            held_back,
            episode,
            ..
        } = &self.memory;
        let held_back = held_back.iter().map(|held| &held.system);
        let abandoned: Vec<_> = episode.abandoned.iter().chain(held_back).cloned().collect();
        Context {
            passed: passed.clone(),
            passed_over: [&abandoned[..], &episode.passed_over].concat(),
            abandoned,
            may_reboot: self.policy.unit_is_enabled && self.policy.forbids_reboots().is_none(),
            may_reboot_later: self.policy.unit_is_enabled
                && self.policy.max_reboots > 0
                && (self.policy.veto.is_none() || self.policy.veto_is_for_this_boot),
            tries: self.policy.tries,
        }
    }

    fn survey(&mut self, machine: &mut impl Machine) {
        self.backend = machine.survey();
        self.now = self.backend.situation();
        self.survey_is_old = false;
    }

    /// Returns whether every step succeeded. Only a survey can say whether the intent is met.
    fn apply(&mut self, machine: &mut impl Machine, intent: &Intent) -> bool {
        self.apply_in(machine, intent, &self.context())
    }

    fn apply_in(&mut self, machine: &mut impl Machine, intent: &Intent, context: &Context) -> bool {
        let (mut tried, mut all_succeeded) = (Vec::new(), true);
        while tried.len() < MOST_STEPS {
            if self.now.unknown.is_some() && !matches!(intent, Intent::Mark(_) | Intent::Withdraw) {
                return false;
            }
            let plan = self.backend.plan(intent, context);
            let Some(step) = plan.iter().find(|step| !tried.contains(&step.to_string())) else {
                break;
            };
            if !self.survey_is_old {
                tried.push(step.to_string());
                all_succeeded &= machine.perform(step.as_ref());
            }
            self.survey(machine);
        }
        all_succeeded
    }
}

/// An update that ran out of tries without our seeing it fail, if this boot is the way back.
fn dropped_by_loader<'a>(boot: &'a Situation, memory: &Memory) -> Option<&'a System> {
    let is_way_back = boot.booted.is_among(&memory.passed)
        || (boot.counter.is_none() && !memory.passed.is_empty());
    let explained = [&memory.exhausted, &memory.episode.abandoned, &memory.passed];
    (boot.exhausted())
        .filter(|system| Some(*system) != memory.rebuilt_update(boot))
        .find(|system| !explained.iter().any(|known| system.is_among(known)))
        .filter(|update| (is_way_back || update.is_among(&boot.newer)) && !boot.bypassed_loader)
}

//! What recovery remembers from one boot to the next.

use serde::{Deserialize, Serialize};

use crate::boot::model::{Alternative, Situation, System};

const REMEMBERED_PASSES: usize = 16;

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Memory {
    /// Systems that passed here, the latest first.
    pub passed: Vec<System>,
    /// Systems that were out of tries at the last pass. Any other is a newly failed update.
    pub exhausted: Vec<System>,
    pub held_back: Option<HeldBack>,
    pub episode: Episode,
}

/// An update that failed, and that nothing has replaced yet.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct HeldBack {
    pub system: System,
    /// More than once if an updater keeps applying it.
    pub rollbacks: u32,
}

/// What has been tried since the last pass.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Episode {
    /// How many came before it since the last pass.
    pub number: u32,
    /// Automatic reboots in a row.
    pub reboots: u32,
    pub retries: Vec<(System, u32)>,
    /// The first is the update, or whatever else began it all.
    pub abandoned: Vec<System>,
    /// The other usable systems at the time of a rollback. Any further one is an update.
    pub passed_over: Vec<System>,
    /// Once for each rollback. One that is taken again and again never gets as far as the checker.
    pub fallbacks_taken: Vec<System>,
    /// The system that we asked the loader for.
    pub sent_to: Option<System>,
    /// Once the last resort has run: the systems that there were. Any other starts a new episode.
    pub ended_with: Option<Vec<System>>,
}

impl Memory {
    pub fn known_good(&self) -> Option<&System> {
        self.passed.first()
    }

    pub fn is_held_back(&self, system: &System) -> bool {
        self.held_back.iter().any(|held| held.system.is(system))
    }

    /// The other systems that something vouches for, and that have tries left.
    pub fn usable_others<'a>(&self, boot: &'a Situation) -> impl Iterator<Item = &'a Alternative> {
        let holds_admins_work = self.holds_admins_work(boot);
        (boot.others.iter()).filter(move |other| {
            !other.is_exhausted
                && (other.is_ours || other.system.is_among(&self.passed))
                && (!holds_admins_work || other.subvolume == boot.subvolume)
        })
    }

    /// A writable root that has been in use. To leave it would discard what was done there.
    fn holds_admins_work(&self, boot: &Situation) -> bool {
        let ran_on_this_root = |passed: &System| match boot.other(passed) {
            Some(other) => other.subvolume == boot.subvolume,
            None => passed.name == boot.booted.name,
        };
        boot.subvolume_is_writable && self.passed.iter().any(ran_on_this_root)
    }

    pub fn usable_systems(&self, boot: &Situation) -> Vec<System> {
        let others = self.usable_others(boot);
        others.map(|other| other.system.clone()).collect()
    }

    /// An entry that we marked bad, but that has had a new kernel or initrd put behind it since.
    pub fn rebuilt_update<'a>(&self, boot: &'a Situation) -> Option<&'a System> {
        let held = &self.held_back.as_ref()?.system;
        let has_failed = |system: &System| {
            system.is_among(&self.exhausted) || system.is_among(&self.episode.abandoned)
        };
        boot.exhausted()
            .find(|system| system.name == held.name && !system.is(held) && !has_failed(system))
    }

    /// `failed_update` is the one that this boot fell back from.
    pub fn record_pass(&mut self, boot: &Situation, failed_update: Option<System>) {
        let rebuilt = self.rebuilt_update(boot);
        self.exhausted = boot
            .exhausted()
            .filter(|system| Some(*system) != rebuilt)
            .cloned()
            .collect();
        self.held_back = match failed_update {
            Some(system) => {
                let earlier = self.held_back.take().filter(|held| held.system.is(&system));
                let rollbacks = earlier.map_or(1, |held| held.rollbacks.saturating_add(1));
                Some(HeldBack { system, rollbacks })
            }
            None => (self.held_back.clone()).filter(|held| !self.replaces(&boot.booted, held)),
        };
        let episode = std::mem::take(&mut self.episode);
        self.passed
            .retain(|passed| !passed.is(&boot.booted) && !passed.is_among(&episode.abandoned));
        self.passed.insert(0, boot.booted.clone());
        self.passed.truncate(REMEMBERED_PASSES);
    }

    /// The old kernel with a rebuilt initrd is a new system too, but is not the awaited update.
    fn replaces(&self, passing: &System, held: &HeldBack) -> bool {
        let has_old_name = self.passed.iter().any(|old| old.name == passing.name);
        passing.is(&held.system)
            || (!passing.is_among(&self.passed)
                && (passing.name == held.system.name || !has_old_name))
    }

    pub fn record_retry(&mut self, system: &System) {
        let retries = self.episode.retries_of(system).saturating_add(1);
        self.episode.set_retries(system, retries);
        self.episode.sent_to = Some(system.clone());
    }

    pub fn record_rollback(&mut self, boot: &Situation, to: &System) {
        if !boot.booted.is_among(&self.episode.abandoned) {
            self.episode.abandoned.push(boot.booted.clone());
        }
        self.episode.passed_over = self.usable_systems(boot);
        self.episode.sent_to = Some(to.clone());
    }

    pub fn record_last_resort(&mut self, boot: &Situation) {
        let mut systems = self.usable_systems(boot);
        systems.push(boot.booted.clone());
        self.episode.ended_with = Some(systems);
        self.episode.sent_to = None;
    }

    /// The system has its tries back. The count of reboots goes on, or else a watchdog that resets
    /// the machine after each last resort would start it all over for ever.
    pub fn record_restore(&mut self, system: &System) {
        self.held_back
            .take_if(|held| held.system.name == system.name || held.system.is(system));
        self.exhausted.retain(|exhausted| !exhausted.is(system));
        let episode = &mut self.episode;
        episode
            .ended_with
            .iter_mut()
            .for_each(|systems| systems.push(system.clone()));
        (
            episode.retries,
            episode.abandoned,
            episode.passed_over,
            episode.fallbacks_taken,
        ) = Default::default();
        episode.sent_to = Some(system.clone());
    }

    /// Gives an update the full count of reboots, although an earlier one has used them up.
    pub fn begin_boot(&mut self, boot: &Situation) {
        let ended_with = self.episode.ended_with.as_ref();
        let is_new = ended_with.is_some_and(|systems| !boot.booted.is_among(systems));
        if is_new && boot.counter.is_none_or(|counter| counter.left > 0) {
            self.episode = self.episode.next();
        }
    }

    /// Adds what is on record outside our state. `marked` is the count of the mark outside `/var`.
    pub fn import(&mut self, boot: &Situation, marked: u32) {
        if let Some(system) = &boot.imported.known_good {
            let is_news = boot.imported.is_current && !system.is_among(&self.passed);
            if is_news || self.passed.is_empty() {
                self.passed.insert(0, system.clone());
            }
        }
        let retried_by_another = boot.imported.has_retried && self.episode == Episode::default();
        if retried_by_another || marked > self.episode.reboots {
            // Which system those reboots went to is lost, so take it that it was this one.
            self.episode
                .set_retries(&boot.booted, boot.tries.max(marked));
            self.episode.reboots = marked;
        }
    }
}

impl Episode {
    pub fn next(&self) -> Self {
        Self {
            number: self.number.wrapping_add(1),
            ..Self::default()
        }
    }

    /// For the mark outside `/var`, which may be left over from an earlier one.
    pub fn name(&self, last_pass: &str) -> String {
        format!("{last_pass}/{}", self.number)
    }

    /// It has failed, or has twice been lost on the way. Once may have been a power cut.
    pub fn rules_out(&self, system: &System) -> bool {
        let taken = self.fallbacks_taken.iter().filter(|taken| taken.is(system));
        system.is_among(&self.abandoned) || taken.count() >= 2
    }

    pub fn was_sent_to(&self, system: &System) -> bool {
        self.sent_to.iter().any(|sent_to| sent_to.is(system))
    }

    pub fn retries_of(&self, system: &System) -> u32 {
        let retried = self.retries.iter().find(|(retried, _)| retried.is(system));
        retried.map_or(0, |(_, retries)| *retries)
    }

    fn set_retries(&mut self, system: &System, retries: u32) {
        self.retries.retain(|(retried, _)| !retried.is(system));
        self.retries.push((system.clone(), retries));
    }
}

//! The chooser's verbs. Pure.

use std::path::PathBuf;

use super::entry::Entry;
use super::{Menu, Step, pin};
use crate::boot::chooser::Chooser;
use crate::boot::model::{
    self, Alternative, ChosenBy, Context, Counter, Cover, Intent, LastResort, Plan, Protection,
    Scope, Situation, System,
};

impl Chooser for Menu {
    fn describe(&self) -> String {
        match self.partition {
            Some(_) => self.loader.clone(),
            None => format!(
                "{}, whose partition is not mounted or needs root",
                self.loader
            ),
        }
    }

    fn situation(&self) -> Situation {
        let running = self.running();
        let subvolume = |entry: &Entry| entry.payload.subvolume().map(str::to_owned);
        let alternative = |entry: &Entry| Alternative {
            system: entry.system(),
            is_ours: self.is_ours(entry),
            is_counted: entry.counter.is_some(),
            is_exhausted: entry.is_exhausted(),
            subvolume: subvolume(entry),
        };
        // An entry that has appeared since the boot is an update, not a way back.
        let others = (self.entries.iter())
            .filter(|entry| !entry.is_gone && !self.is_running(entry))
            .filter(|entry| entry.listed_as.is_some() || entry.is_exhausted())
            .filter(|entry| {
                !entry.is_exhausted()
                    || self
                        .entry_of(&entry.system())
                        .is_some_and(Entry::is_exhausted)
            });
        Situation {
            subvolume: subvolume(running),
            chosen_by: match (
                self.booted_by_default() || pin::is_on_trial(self),
                self.choices.is_saved,
            ) {
                (false, _) => ChosenBy::Admin,
                (true, true) => ChosenBy::LoaderOrAdmin,
                (true, false) => ChosenBy::Loader,
            },
            unknown: self.unknown.clone(),
            counter: running.counter.filter(|_| self.counted),
            tries: self.tries,
            newer: (others
                .clone()
                .filter(|entry| entry.compare_versions(running).is_gt()))
            .map(Entry::system)
            .collect(),
            others: others.map(alternative).collect(),
            default: self.default_entry().map(Entry::system),
            next_boot: self.next_boot().map(Entry::system),
            waiting_update: pin::waiting_update(self).map(Entry::system),
            last_resort: LastResort::Emergency,
            protection: self.protection(),
            ..Situation::with_no_alternative(running.system(), "")
        }
    }

    fn plan(&self, intent: &Intent, context: &Context) -> Plan {
        let running = self.running();
        let mut steps = match intent {
            Intent::Survived | Intent::Mark(_) => return Plan::new(),
            Intent::Arrived => Vec::new(),
            Intent::Passed { is_fallback } => pin::stay(&self.blessed(), *is_fallback, context),
            Intent::NoVerdict => {
                let last_try = running
                    .counter
                    .filter(|counter| self.counted && counter.left == 0);
                Vec::from_iter(
                    last_try.and_then(|Counter { done, .. }| self.recount(running, 1, done)),
                )
            }
            Intent::Retry => self.boot_next(running),
            Intent::Abandon { to, failed_tries } => self.abandon(to, *failed_tries, context),
            Intent::Restore(system) => self.restore(system, context),
            Intent::UpdateInstalled => self
                .count_update(context)
                .into_iter()
                .chain(pin::release(self))
                .collect(),
            Intent::Withdraw => [
                pin::withdraw(self),
                self.unmark_entries_updated_in_place(context),
            ]
            .concat(),
        };
        steps.extend(self.settle_try_options((*intent != Intent::Withdraw).then_some(context)));
        model::plan(steps)
    }

    fn mark_file(&self) -> Option<PathBuf> {
        Some(
            self.partition
                .as_ref()?
                .join("loader/health-checker.retried"),
        )
    }
}

impl Menu {
    pub(super) fn is_ours(&self, entry: &Entry) -> bool {
        entry.fingerprint.is_some()
            && entry.profile.is_empty()
            && entry.payload.can_stand_in_for(&self.running().payload)
    }

    fn protection(&self) -> Protection {
        let is_spare =
            |entry: &Entry| !self.is_running(entry) && !entry.is_exhausted() && self.is_ours(entry);
        if self.running().is_updated_in_place() && !self.entries.iter().any(is_spare) {
            return Protection::none(
                "an update would replace the only kernel; install a second one",
            );
        }
        let cover = self.early_cover();
        Protection {
            goes_back: Scope::Kernel,
            failed_check: Cover::Covered,
            panic: cover.clone(),
            broken_initrd: cover,
        }
    }

    fn boot_next(&self, entry: &Entry) -> Vec<Step> {
        let is_next = self
            .next_boot()
            .is_some_and(|next| next.system().is(&entry.system()));
        Vec::from_iter((!is_next).then(|| Step::SetOneShot(self.name_of(entry))))
    }

    fn abandon(&self, to: &System, failed_tries: Option<u32>, context: &Context) -> Vec<Step> {
        let (running, Some(fallback)) = (self.running(), self.entry_of(to)) else {
            return Vec::new();
        };
        let mut steps = Vec::new();
        if let Some(tries) = failed_tries {
            let done = running.counter.map_or(tries, |counter| counter.done);
            steps.extend(
                self.recount(running, 0, done)
                    .filter(|_| !running.is_exhausted()),
            );
            steps.extend(pin::keep_on(self, fallback, &context.passed_over, context));
        }
        // Even if it is the default, in case the loader reads its settings otherwise than we do.
        if self.one_shot().is_none_or(|next| !next.system().is(to)) {
            steps.push(Step::SetOneShot(self.name_of(fallback)));
        }
        steps
    }

    fn restore(&self, system: &System, context: &Context) -> Vec<Step> {
        match self.entry_of(system) {
            None => Vec::new(),
            Some(entry) if entry.is_exhausted() => {
                Vec::from_iter(self.recount(entry, context.tries.unwrap_or(self.tries), 0))
            }
            Some(entry) => [pin::give_way(self, entry), self.boot_next(entry)].concat(),
        }
    }

    /// Installers count an entry's tries only if `/etc/kernel/tries` exists. We ship no such file,
    /// as it upsets machines whose loader does not count.
    fn count_update(&self, context: &Context) -> Option<Step> {
        let update = pin::waiting_update(self).or(self.default_entry())?;
        let is_uncounted_update = update.listed_as.is_none()
            && update.counter.is_none()
            && update.payload.is_same_installation(&self.running().payload)
            && !update.system().is_among(&context.passed);
        // With a counter in its name, it might no longer match what makes it the default.
        let patterns = [
            &self.choices.variable,
            &self.choices.file,
            &self.choices.preferred,
            &self.choices.one_shot,
        ];
        let is_named = |pattern: &&Option<String>| {
            pattern
                .as_ref()
                .is_some_and(|name| Entry::named(name).id == update.id)
        };
        let would_be_lost = self.names_have_counters && patterns.iter().any(is_named);
        let has_twin = self
            .entries
            .iter()
            .filter(|entry| entry.id == update.id)
            .count()
            > 1;
        self.recount(update, context.tries.unwrap_or(self.tries), 0)
            .filter(|_| context.may_reboot && is_uncounted_update && !would_be_lost && !has_twin)
    }

    /// A twin may have the very name that this would give, so the tries done are raised past it.
    fn recount(&self, entry: &Entry, left: u32, done: u32) -> Option<Step> {
        let mut counters = (done..=u32::MAX)
            .take(self.entries.len() + 1)
            .map(|done| Some(Counter { left, done }));
        counters.find_map(|counter| self.rename(entry, counter))
    }

    /// `None` if the name is taken.
    fn rename(&self, entry: &Entry, counter: Option<Counter>) -> Option<Step> {
        let (directory, name) = (entry.directory.as_ref()?, entry.name_with(counter));
        let is_taken = self
            .entries
            .iter()
            .any(|other| other.file_name() == name && !other.is_gone);
        (!is_taken).then(|| Step::Rename {
            from: directory.join(entry.file_name()),
            to: directory.join(name),
        })
    }

    /// Without us, nothing would let the next kernel behind such a name boot.
    fn unmark_entries_updated_in_place(&self, context: &Context) -> Vec<Step> {
        let is_marked = |entry: &&Entry| {
            entry.is_exhausted()
                && entry.is_updated_in_place()
                && context
                    .abandoned
                    .iter()
                    .any(|bad| bad.name == entry.system().name)
        };
        self.entries
            .iter()
            .filter(is_marked)
            .filter_map(|entry| self.rename(entry, None))
            .collect()
    }
}

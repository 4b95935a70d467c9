//! systemd-boot and grub2-bls: which entry they pick, and how to have them pick another.

use super::entry::{Counter, Entry};
use super::pin::Note;
use super::{Alternative, Situation, Step};
use crate::boot::recovery::LastResort;
use crate::sys::files;

#[derive(Clone, Debug, Default)]
pub struct Menu {
    /// The ID of the entry that is running.
    pub booted: String,
    /// The loader took a try off that entry's counter.
    pub counted: bool,
    /// In the loader's order, after any that have appeared since.
    pub entries: Vec<Entry>,
    /// Before 257.10, in 258.0 and in some grub2-bls, a name without its counter matches nothing.
    pub names_have_counters: bool,
    pub choices: Choices,
    pub note: Option<Note>,
    /// An uncounted entry has been retried since the last pass.
    pub retried: bool,
    /// From `/etc/kernel/tries`.
    pub tries: u32,
    pub has_sdbootutil: bool,
}

/// The patterns that override the menu's order, strongest first.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub one_shot: Option<String>,
    /// The only one that skips an exhausted entry; the others boot it regardless.
    pub preferred: Option<String>,
    /// `LoaderEntryDefault`.
    pub variable: Option<String>,
    /// `default` in `loader.conf` or `grubenv`.
    pub file: Option<String>,
    /// The default is `@saved`, and so names whatever booted last.
    pub is_saved: bool,
}

impl Menu {
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == id)
    }

    pub fn entry_of_subvolume(&self, path: &str) -> Option<&str> {
        let mut entries = self
            .entries
            .iter()
            .filter(|entry| entry.contents.subvolume.as_deref() == Some(path));
        let booted = entries.clone().find(|entry| entry.id == self.booted);
        booted.or(entries.next()).map(|entry| entry.id.as_str())
    }

    /// What the loader calls an entry at its next start.
    pub fn name_of(&self, entry: &Entry) -> String {
        let name = if self.names_have_counters {
            entry.file_name().to_owned()
        } else {
            entry.name_with(None)
        };
        name.to_ascii_lowercase()
    }

    /// What the loader boots when nobody interferes.
    pub fn default_entry(&self) -> Option<&Entry> {
        self.pick(|pattern, entry| self.matches(pattern, entry))
    }

    pub fn next_boot(&self) -> Option<&Entry> {
        let one_shot = self.choices.one_shot.as_ref();
        let chosen = one_shot.and_then(|pattern| {
            self.entries
                .iter()
                .find(|entry| self.matches(pattern, entry))
        });
        chosen.or_else(|| self.default_entry())
    }

    fn matches(&self, pattern: &str, entry: &Entry) -> bool {
        files::glob_matches(&pattern.to_ascii_lowercase(), &self.name_of(entry))
    }

    fn pick(&self, matches: impl Fn(&str, &Entry) -> bool) -> Option<&Entry> {
        let usable = || self.entries.iter().filter(|entry| !entry.is_exhausted());
        let exhausted_last =
            || usable().chain(self.entries.iter().filter(|entry| entry.is_exhausted()));
        let Choices {
            preferred,
            variable,
            file,
            ..
        } = &self.choices;
        (preferred
            .iter()
            .find_map(|pattern| usable().find(|entry| matches(pattern, entry))))
        .or_else(|| {
            variable
                .iter()
                .chain(file)
                .find_map(|pattern| exhausted_last().find(|entry| matches(pattern, entry)))
        })
        .or_else(|| exhausted_last().next())
    }

    /// Whether the loader can have come to the booted entry by itself.
    fn booted_by_default(&self) -> bool {
        // Give back this boot's try. Had there been none left, the loader listed the entry last.
        let mut menu = self.with_booted_counter(|counter| match counter {
            Counter { left, done } if self.counted => Some(Counter {
                left: left.saturating_add(1),
                done: done.saturating_sub(1),
            }),
            untouched => Some(untouched),
        });
        menu.entries
            .retain(|entry| entry.listed || entry.id == self.booted);

        // Loaders differ in how they match a name, and in whether they pass over exhausted entries.
        let exactly = |pattern: &str, entry: &Entry| menu.matches(pattern, entry);
        let loosely = |pattern: &str, entry: &Entry| {
            exactly(pattern, entry) || Entry::named(pattern).id == entry.id
        };
        let if_usable =
            |pattern: &str, entry: &Entry| loosely(pattern, entry) && !entry.is_exhausted();
        [menu.pick(exactly), menu.pick(loosely), menu.pick(if_usable)]
            .into_iter()
            .flatten()
            .any(|entry| entry.id == self.booted)
    }

    /// Whether the booted entry is the update that we had the loader try past our pin.
    pub fn booted_on_trial(&self) -> bool {
        self.note
            .as_ref()
            .is_some_and(|note| note.trying.as_ref() == Some(&self.booted))
    }

    /// As it will be once systemd-bless-boot has done its part.
    pub fn blessed(&self) -> Self {
        self.with_booted_counter(|counter| (!self.counted).then_some(counter))
    }

    fn with_booted_counter(&self, change: impl Fn(Counter) -> Option<Counter>) -> Self {
        let mut menu = self.clone();
        for entry in menu
            .entries
            .iter_mut()
            .filter(|entry| entry.id == self.booted)
        {
            entry.set_counter(entry.counter.and_then(&change));
        }
        menu
    }

    pub fn situation(&self) -> Situation {
        let booted = self.entry(&self.booted);
        let (exhausted, usable): (Vec<_>, Vec<_>) = self
            .entries
            .iter()
            .filter(|entry| entry.id != self.booted)
            .partition(|entry| entry.is_exhausted());
        let alternative = |entry: &Entry| Alternative {
            entry: entry.id.clone(),
            counted: entry.counter.is_some(),
            trusted: booted.is_some_and(|booted| entry.can_stand_in_for(booted)),
        };
        Situation {
            entry: self.booted.clone(),
            is_default: self.booted_by_default() || self.booted_on_trial(),
            default_follows_menu: self.choices.is_saved,
            update_is_next: false,
            stale: false,
            counter: booted
                .and_then(|entry| entry.counter)
                .filter(|_| self.counted),
            tries: self.tries,
            others: usable
                .into_iter()
                .filter(|entry| entry.listed)
                .map(alternative)
                .collect(),
            exhausted: exhausted.iter().map(|entry| entry.id.clone()).collect(),
            last_resort: LastResort::Emergency,
        }
    }

    pub fn boot_once(&self, id: &str) -> Vec<Step> {
        Vec::from_iter(
            self.entry(id)
                .map(|entry| Step::SetOneShot(self.name_of(entry))),
        )
    }

    pub fn boot_again(&self) -> Vec<Step> {
        match self.next_boot() {
            Some(next) if next.id == self.booted => Vec::new(),
            _ => self.boot_once(&self.booted),
        }
    }

    pub fn mark_bad(&self, tries_made: u32) -> Vec<Step> {
        let rename = |entry: &Entry| {
            let done = entry.counter.map_or(tries_made, |counter| counter.done);
            let directory = entry.directory.as_ref()?;
            Some(Step::Rename {
                from: directory.join(entry.file_name()),
                to: directory.join(entry.name_with(Some(Counter { left: 0, done }))),
            })
        };
        Vec::from_iter(
            self.entry(&self.booted)
                .filter(|entry| !entry.is_exhausted())
                .and_then(rename),
        )
    }

    /// sdbootutil pins the entry. So an untried one must pass first, and an update that has been
    /// made the default since this boot comes before any.
    pub fn hand_over(&self, id: &str) -> Vec<Step> {
        if self
            .default_entry()
            .is_some_and(|default| !default.listed && !default.is_exhausted())
        {
            return Vec::new();
        }
        let proven = self
            .entry(id)
            .filter(|entry| entry.counter.is_none() || entry.id == self.booted);
        let snapshot = proven
            .and_then(Entry::snapshot)
            .filter(|_| self.has_sdbootutil);
        Vec::from_iter(snapshot.map(Step::SetDefaultSnapshot))
    }

    pub fn how_to_retry(&self, id: &str) -> Option<String> {
        let entry = self.entry(id)?;
        let fresh = entry.name_with(Some(Counter {
            left: self.tries,
            done: 0,
        }));
        let directory = entry.directory.as_ref()?.display();
        let and = match entry.snapshot().filter(|_| self.has_sdbootutil) {
            Some(snapshot) => format!("sdbootutil set-default-snapshot {snapshot}"),
            None => "health-checker unpin".to_owned(),
        };
        Some(format!(
            "rename its file in {directory} to {fresh}, run \"{and}\", and reboot"
        ))
    }
}

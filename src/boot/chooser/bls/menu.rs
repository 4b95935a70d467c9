//! The loader's menu, and which entry it picks from it. Pure.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::pin::Note;
use crate::boot::model::{Counter, System};
use crate::sys::files;

/// How grub2-bls's name for itself begins.
pub const GRUB: &str = "GRUB";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Menu {
    /// As the loader calls itself.
    pub loader: String,
    /// In the loader's order, after any that have appeared since.
    pub entries: Vec<Entry>,
    /// Which of them is running.
    pub booted: usize,
    /// The loader took a try off that entry's counter.
    pub counted: bool,
    /// Before systemd-boot 257.10 and in 258.0, a name without its counter matches nothing.
    pub names_have_counters: bool,
    pub choices: Choices,
    pub note: Option<Note>,
    /// From `/etc/kernel/tries`.
    pub tries: u32,
    /// A TPM unlocks the disk only for the options that systemd-pcrlock has predicted.
    pub has_pcr_policy: bool,
    /// The partition for our own files, if it is mounted.
    pub partition: Option<PathBuf>,
    /// See [`crate::boot::model::Situation::unknown`].
    pub unknown: Option<String>,
}

/// The patterns that override the menu's order, strongest first.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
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
    pub fn running(&self) -> &Entry {
        &self.entries[self.booted]
    }

    pub fn is_running(&self, entry: &Entry) -> bool {
        entry.system().is(&self.running().system())
    }

    /// The best entry for a system: one with tries left, and then one of the same name.
    pub fn entry_of(&self, system: &System) -> Option<&Entry> {
        let entries = self
            .entries
            .iter()
            .filter(|entry| !entry.is_gone && entry.system().is(system));
        entries.min_by_key(|entry| (entry.is_exhausted(), entry.system().name != system.name))
    }

    /// What the loader calls an entry at its next start.
    pub fn name_of(&self, entry: &Entry) -> String {
        let listed = entry.listed_as.as_ref();
        if self.names_have_counters {
            let profile = listed
                .map(|name| Entry::named(name).profile)
                .unwrap_or_default();
            entry.file_name().to_ascii_lowercase() + &profile
        } else {
            listed
                .cloned()
                .unwrap_or_else(|| entry.name_with(None).to_ascii_lowercase())
        }
    }

    /// What the loader boots when nobody interferes.
    pub fn default_entry(&self) -> Option<&Entry> {
        self.default_with(&self.choices.variable)
    }

    pub fn default_with(&self, variable: &Option<String>) -> Option<&Entry> {
        self.pick(
            variable,
            |entry| !entry.is_gone,
            |pattern, entry| self.matches(pattern, entry),
        )
    }

    pub fn one_shot(&self) -> Option<&Entry> {
        let pattern = self.choices.one_shot.as_ref()?;
        self.in_order()
            .find(|entry| !entry.is_gone && self.matches(pattern, entry))
    }

    pub fn next_boot(&self) -> Option<&Entry> {
        // Without the partition, there is no telling what loader.conf says.
        let is_known = self.partition.is_some() || self.choices.variable.is_some();
        self.one_shot()
            .or_else(|| self.default_entry().filter(|_| is_known))
    }

    fn matches(&self, pattern: &str, entry: &Entry) -> bool {
        let (pattern, name) = (
            pattern.to_ascii_lowercase(),
            self.name_of(entry).to_ascii_lowercase(),
        );
        // GRUB takes a name with or without its suffix.
        let is_same = || pattern.trim_end_matches(".conf") == name.trim_end_matches(".conf");
        files::glob_matches(&pattern, &name) || (self.is_grub() && is_same())
    }

    pub fn is_grub(&self) -> bool {
        self.loader.starts_with(GRUB)
    }

    /// Exhausted entries come last, but before those that the loader makes up.
    fn in_order(&self) -> impl Iterator<Item = &Entry> + Clone {
        let rank = |entry: &Entry| {
            if entry.id.starts_with("auto-") {
                2
            } else {
                u8::from(entry.is_exhausted())
            }
        };
        (0..3).flat_map(move |wanted| {
            self.entries
                .iter()
                .filter(move |entry| rank(entry) == wanted)
        })
    }

    fn pick(
        &self,
        variable: &Option<String>,
        is_on_menu: impl Fn(&Entry) -> bool,
        matches: impl Fn(&str, &Entry) -> bool,
    ) -> Option<&Entry> {
        let entries = || self.in_order().filter(|entry| is_on_menu(entry));
        let preferred = |pattern: &String| {
            entries().find(|entry| !entry.is_exhausted() && matches(pattern, entry))
        };
        let named = |pattern: &String| entries().find(|entry| matches(pattern, entry));
        (self.choices.preferred.iter().find_map(preferred))
            .or_else(|| variable.iter().chain(&self.choices.file).find_map(named))
            .or_else(|| entries().next())
    }

    /// Whether the loader can have come to the booted entry by itself.
    pub fn booted_by_default(&self) -> bool {
        // Give back this boot's try. Had there been none left, the loader listed the entry last.
        let menu = self.with_booted_counter(|counter| match counter {
            Counter { left, done } if self.counted => Some(Counter {
                left: left.saturating_add(1),
                done: done.saturating_sub(1),
            }),
            untouched => Some(untouched),
        });
        // Loaders differ in how they match a name, and in whether they pass over exhausted entries.
        let exactly = |pattern: &str, entry: &Entry| menu.matches(pattern, entry);
        let loosely = |pattern: &str, entry: &Entry| {
            exactly(pattern, entry) || Entry::named(pattern).system().name == entry.system().name
        };
        let if_usable =
            |pattern: &str, entry: &Entry| loosely(pattern, entry) && !entry.is_exhausted();
        let (variable, was_listed) = (&self.choices.variable, |entry: &Entry| {
            entry.listed_as.is_some()
        });
        let picks = [
            menu.pick(variable, was_listed, exactly),
            menu.pick(variable, was_listed, loosely),
            menu.pick(variable, was_listed, if_usable),
        ];
        picks
            .into_iter()
            .flatten()
            .any(|entry| menu.is_running(entry))
    }

    /// As it will be once systemd-bless-boot has done its part.
    pub fn blessed(&self) -> Self {
        self.with_booted_counter(|counter| (!self.counted).then_some(counter))
    }

    fn with_booted_counter(&self, change: impl Fn(Counter) -> Option<Counter>) -> Self {
        let mut menu = self.clone();
        let running = self.running();
        // The profiles of an image share its file.
        for entry in menu
            .entries
            .iter_mut()
            .filter(|entry| entry.file_name() == running.file_name())
        {
            entry.set_counter(running.counter.and_then(&change));
        }
        menu
    }
}

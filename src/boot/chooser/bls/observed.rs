//! From what the loader's variables and partitions say, to its menu. Pure.

use std::path::PathBuf;

use super::entry::Entry;
use super::pin::Note;
use super::{Choices, Menu};
use crate::boot::model::System;

pub struct Observed {
    /// `LoaderInfo`
    pub loader: String,
    /// `LoaderEntrySelected`
    pub selected: String,
    /// `LoaderEntries`
    pub listed: Vec<String>,
    /// `LoaderBootCountPath`
    pub count_path: Option<String>,
    pub files: Vec<Entry>,
    /// The partition for our own files.
    pub partition: Option<PathBuf>,
    pub choices: Choices,
    /// Or why it cannot be read.
    pub note: Result<Option<Note>, String>,
    pub tries: u32,
}

impl Observed {
    /// `booted` is what an earlier survey of this boot found to be running.
    pub fn into_menu(self, booted: Option<&System>) -> Menu {
        let Self {
            loader,
            selected,
            mut listed,
            mut files,
            ..
        } = self;
        // grub2-bls 2.14 has a counter in the selected entry's name alone.
        let spellings = if listed.is_empty() {
            std::slice::from_ref(&selected)
        } else {
            &listed
        };
        let names_have_counters = spellings
            .iter()
            .any(|name| Entry::named(name).counter.is_some())
            || is_early_systemd_boot(&loader);
        let selected = Entry::named(&selected);
        let counted = self.count_path.map(|path| Entry::named(&path));
        let counted = counted.filter(|counted| counted.id == selected.id);

        let is_mounted = files.iter().any(|file| file.answers_to(&selected));
        if !is_mounted {
            // The update may have broken the very mounting of the partition. The variables still work.
            files = Vec::from_iter(counted.clone());
        }
        if !listed
            .iter()
            .any(|name| Entry::named(name).id == selected.id)
        {
            let is_listed = |file: &&Entry| file.id == selected.id || listed.is_empty();
            let names: Vec<_> = files
                .iter()
                .filter(is_listed)
                .map(|file| file.name_with(None))
                .collect();
            listed.extend(if names.is_empty() {
                vec![selected.file_name().to_owned()]
            } else {
                names
            });
        }
        let unknown = match &self.note {
            _ if !is_mounted && counted.is_none() => {
                Some("the loader's partition cannot be read".to_owned())
            }
            // The note says whose pin the variable is. Without that variable, it says nothing.
            Err(why) if self.choices.variable.is_some() => Some(why.clone()),
            _ => None,
        };
        let mut menu = Menu {
            loader,
            entries: arrange(files, &listed, is_mounted),
            booted: 0,
            counted: counted.is_some(),
            names_have_counters,
            choices: self.choices,
            note: self.note.unwrap_or_default(),
            tries: self.tries,
            has_pcr_policy: false,
            partition: self.partition.filter(|_| is_mounted),
            unknown,
        };
        find_booted(&mut menu, &selected, counted.as_ref(), booted);
        menu
    }
}

/// For a menu that shows no counter from which to tell.
fn is_early_systemd_boot(loader: &str) -> bool {
    loader.strip_prefix("systemd-boot ").is_some_and(|version| {
        let is_before =
            |other: &str| uapi_version::strverscmp(version.trim_start_matches('v'), other).is_lt();
        is_before("257.10") || (!is_before("258") && is_before("258.1"))
    })
}

/// Puts the files in the order that the loader has told us, and adds the entries that have none.
/// What the loader did not know goes first, the newest on top.
fn arrange(mut files: Vec<Entry>, listed: &[String], is_mounted: bool) -> Vec<Entry> {
    files.sort_by(|a, b| b.compare_versions(a));
    let mut entries: Vec<Entry> = Vec::new();
    for spelling in listed {
        let name = Entry::named(spelling);
        let namesakes = files
            .iter()
            .enumerate()
            .filter(|(_, file)| file.answers_to(&name));
        // Twins that the loader spells alike are listed with the exhausted one last.
        let best = namesakes.min_by_key(|(_, file)| {
            (
                name.counter.is_some() && file.counter != name.counter,
                file.counter.is_none() == name.counter.is_some(),
                file.is_exhausted(),
            )
        });
        let image = entries
            .iter()
            .rfind(|entry| entry.answers_to(&name) && !name.profile.is_empty());
        let entry = match (image, best.map(|(at, _)| at)) {
            (Some(image), _) => Entry {
                profile: name.profile,
                ..image.clone()
            },
            (None, Some(at)) => files.remove(at),
            (None, None) => {
                let is_gone = is_mounted && !name.id.starts_with("auto-");
                Entry {
                    is_gone,
                    profile: String::new(),
                    ..name
                }
            }
        };
        entries.push(Entry {
            listed_as: Some(spelling.clone()),
            ..entry
        });
    }
    files.extend(entries);
    files
}

/// The loader names the entry only by an ID, which twins share.
fn find_booted(menu: &mut Menu, selected: &Entry, counted: Option<&Entry>, known: Option<&System>) {
    let profile = |entry: &Entry| {
        entry
            .listed_as
            .as_ref()
            .map(|name| Entry::named(name).profile)
    };
    let done = |entry: &Entry| entry.counter.map(|counter| counter.done);
    let mismatch = |entry: &Entry| {
        (
            profile(entry).unwrap_or_default() != selected.profile,
            known.is_some_and(|booted| !entry.system().is(booted)),
            done(entry) != counted.and_then(done),
            entry.counter != counted.and_then(|file| file.counter),
        )
    };
    let mut namesakes: Vec<_> = (0..menu.entries.len())
        .filter(|at| menu.entries[*at].id == selected.id)
        .collect();
    namesakes.sort_by_key(|at| mismatch(&menu.entries[*at]));
    let (booted, first) = (
        namesakes[0],
        namesakes.iter().copied().min().unwrap_or_default(),
    );
    let is_tied = |rival: &usize| {
        let [booted, rival] = [booted, *rival].map(|at| &menu.entries[at]);
        mismatch(booted) == mismatch(rival)
            && !booted.system().is(&rival.system())
            && booted.suffix() == rival.suffix()
    };
    if namesakes.get(1).is_some_and(is_tied) {
        menu.unknown = Some(format!(
            "two entries are called {}, and either may have booted",
            selected.id
        ));
    }
    menu.booted = booted;
    // Of twins that it spells alike, the loader boots the one that it lists first.
    let spelling = |at: usize| menu.entries[at].listed_as.clone();
    if spelling(booted) == spelling(first) {
        menu.entries.swap(booted, first);
        menu.booted = first;
    }
    let running = &mut menu.entries[menu.booted];
    running
        .listed_as
        .get_or_insert_with(|| selected.name_with(None));
}

//! Our claim on `LoaderEntryDefault`: made only against a bad default, and given up for an update.

use serde::{Deserialize, Serialize};

use super::Step;
use super::bls::Menu;
use super::entry::Entry;

/// Tells our pin from the admin's. It lies beside the entries, as `/var` may be unwritable, and
/// is written before the variable and removed after it.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Note {
    /// The variable is ours while it names one of these: the new value, or the one before.
    pub pinned: Vec<String>,
    /// The entries that the pin keeps the loader away from, besides exhausted ones.
    pub bad: Vec<String>,
    /// The other usable entries at the time. Any further one is an update.
    pub known: Vec<String>,
}

/// Makes `target` the default, if the loader would otherwise pick a bad or exhausted entry.
pub fn keep_away(menu: &Menu, bad: &[String], target: &str) -> Vec<Step> {
    let is_bad =
        |entry: &Entry| entry.id != target && (entry.is_exhausted() || bad.contains(&entry.id));
    let (Some(target), true) = (menu.entry(target), menu.default_entry().is_some_and(is_bad))
    else {
        return Vec::new();
    };
    match default_without_variable(menu) {
        Some(default) if default.id == target.id => unpin(menu),
        _ => pin(menu, bad, target),
    }
}

/// Gives way to an update. Where a bad default still lurks beneath, the pin moves to the update.
pub fn release(menu: &Menu) -> Vec<Step> {
    let Some(note) = &menu.note else {
        return Vec::new();
    };
    let Some(pinned) = our_pin(menu) else {
        return vec![Step::SetNote(None)];
    };
    let is_update = |entry: &&Entry| {
        !entry.is_exhausted() && entry.id != pinned && !note.known.contains(&entry.id)
    };
    let is_bad = |entry: &Entry| {
        entry.is_exhausted() || (note.bad.contains(&entry.id) && !is_update(&entry))
    };
    match menu.entries.iter().find(is_update) {
        Some(update) if default_without_variable(menu).is_some_and(|default| is_bad(&default)) => {
            pin(menu, &note.bad, update)
        }
        Some(_) => unpin(menu),
        None if menu.entry(&pinned).is_none() => unpin(menu),
        None => Vec::new(),
    }
}

fn our_pin(menu: &Menu) -> Option<String> {
    let pinned = Entry::named(menu.choices.variable.as_ref()?).id;
    menu.note
        .as_ref()?
        .pinned
        .contains(&pinned)
        .then_some(pinned)
}

fn default_without_variable(menu: &Menu) -> Option<Entry> {
    let mut menu = menu.clone();
    menu.choices.variable = None;
    menu.default_entry().cloned()
}

fn pin(menu: &Menu, bad: &[String], target: &Entry) -> Vec<Step> {
    let usable = menu
        .entries
        .iter()
        .filter(|entry| !entry.is_exhausted() && entry.id != target.id);
    let note = Note {
        pinned: [target.id.clone()]
            .into_iter()
            .chain(our_pin(menu))
            .collect(),
        bad: bad.to_vec(),
        known: usable.map(|entry| entry.id.clone()).collect(),
    };
    vec![
        Step::SetNote(Some(note)),
        Step::SetDefault(Some(menu.name_of(target))),
    ]
}

fn unpin(menu: &Menu) -> Vec<Step> {
    let remove_note = menu.note.as_ref().map(|_| Step::SetNote(None));
    [Step::SetDefault(None)]
        .into_iter()
        .chain(remove_note)
        .collect()
}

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
    /// The update that we have the loader try, where the pin could not simply be dropped.
    pub trying: Option<String>,
}

/// Makes `target` the default, if the loader would otherwise pick a bad or exhausted entry.
pub fn keep_away(menu: &Menu, bad: &[String], target: &str) -> Vec<Step> {
    let is_bad =
        |entry: &Entry| entry.id != target && (entry.is_exhausted() || bad.contains(&entry.id));
    if menu.default_entry().is_some_and(is_bad) {
        pin_or_unpin(menu, bad, target)
    } else {
        Vec::new()
    }
}

/// After a pass: keeps the machine on the booted entry.
pub fn stay(menu: &Menu, given_up: &[String]) -> Vec<Step> {
    match our_pin(menu) {
        Some(pinned) if menu.booted_on_trial() && pinned != menu.booted => {
            pin_or_unpin(menu, &[], &menu.booted)
        }
        _ => keep_away(menu, given_up, &menu.booted),
    }
}

/// Gives way to an update. Where a bad default lurks beneath the pin, the update gets a one-shot
/// boot instead: pinned, an update that panics would be booted for ever.
pub fn release(menu: &Menu) -> Vec<Step> {
    let Some(note) = &menu.note else {
        return Vec::new();
    };
    let Some(pinned) = our_pin(menu) else {
        return vec![Step::SetNote(None)];
    };
    let is_bad = |entry: Entry| {
        entry.is_exhausted() || (note.bad.contains(&entry.id) && note.known.contains(&entry.id))
    };
    match waiting_update(menu) {
        None if menu.entry(&pinned).is_some() => Vec::new(),
        Some(update) if default_without_variable(menu).is_some_and(is_bad) => {
            if update.id == menu.booted || menu.choices.one_shot.is_some() {
                return Vec::new();
            }
            let note = Note {
                trying: Some(update.id.clone()),
                ..note.clone()
            };
            vec![
                Step::SetNote(Some(note)),
                Step::SetOneShot(menu.name_of(update)),
            ]
        }
        None | Some(_) => unpin(menu),
    }
}

/// The newest usable entry that has appeared since we pinned another.
pub fn waiting_update(menu: &Menu) -> Option<&Entry> {
    let (note, pinned) = (menu.note.as_ref()?, our_pin(menu)?);
    menu.entries.iter().find(|entry| {
        !entry.is_exhausted() && entry.id != pinned && !note.known.contains(&entry.id)
    })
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

fn pin_or_unpin(menu: &Menu, bad: &[String], target: &str) -> Vec<Step> {
    match menu.entry(target) {
        Some(_) if default_without_variable(menu).is_some_and(|default| default.id == target) => {
            unpin(menu)
        }
        // An untried entry may panic, and a loader boots a pinned one even when it is out of tries.
        Some(target) if target.counter.is_none() => pin(menu, bad, target),
        Some(_) | None => Vec::new(),
    }
}

fn pin(menu: &Menu, bad: &[String], target: &Entry) -> Vec<Step> {
    let earlier = menu.note.as_ref();
    let trying = earlier.and_then(|note| note.trying.clone());
    let is_bad =
        |id: &String| bad.contains(id) || earlier.is_some_and(|note| note.bad.contains(id));
    let is_known = |entry: &&Entry| {
        !entry.is_exhausted() && entry.id != target.id && Some(&entry.id) != trying.as_ref()
    };
    let note = Note {
        pinned: [target.id.clone()]
            .into_iter()
            .chain(our_pin(menu))
            .collect(),
        bad: menu
            .entries
            .iter()
            .map(|entry| entry.id.clone())
            .filter(is_bad)
            .collect(),
        known: menu
            .entries
            .iter()
            .filter(is_known)
            .map(|entry| entry.id.clone())
            .collect(),
        trying: trying.filter(|trying| *trying == target.id),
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

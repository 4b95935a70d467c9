//! Our claim on `LoaderEntryDefault`: made only to stay on a fallback, and given up for an update.

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::{Menu, Step};
use crate::boot::model::{Context, System};

pub const NOTE: &str = "loader/health-checker.pin";

/// Tells our pin from the admin's. It lies beside the entries, as `/var` may be unwritable, and
/// is written before the variable and removed after it. It knows entries by their IDs.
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

/// Makes `target` the default, unless the default is an update. `passed_over` are not.
pub fn keep_on(
    menu: &Menu,
    target: &Entry,
    passed_over: &[System],
    context: &Context,
) -> Vec<Step> {
    let is_wrong = |default: &Entry| {
        let is_foreign =
            default.listed_as.is_some() && !menu.is_ours(default) && !passed_over.is_empty();
        !default.system().is(&target.system())
            && (default.is_exhausted() || is_foreign || default.system().is_among(passed_over))
    };
    match menu.default_entry() {
        Some(default) if is_wrong(default) => make_default(menu, target, &context.abandoned),
        _ => Vec::new(),
    }
}

/// After a pass: keeps the machine on the booted entry.
pub fn stay(menu: &Menu, is_fallback: bool, context: &Context) -> Vec<Step> {
    let running = menu.running();
    match our_pin(menu) {
        Some(pinned) if is_on_trial(menu) && pinned != running.id => {
            make_default(menu, running, &[])
        }
        _ if is_fallback => keep_on(menu, running, &context.passed_over, context),
        _ => keep_on(menu, running, &context.abandoned, context),
    }
}

/// Gives way to an update, if there is one, and clears away a note that has lost its pin.
pub fn release(menu: &Menu) -> Vec<Step> {
    match (our_pin(menu), waiting_update(menu)) {
        (Some(_), Some(update)) => give_way(menu, update),
        (Some(pinned), None)
            if menu
                .entries
                .iter()
                .any(|entry| entry.id == pinned && !entry.is_gone) =>
        {
            Vec::new()
        }
        _ => withdraw(menu),
    }
}

/// Where a bad default lurks beneath the pin, the update gets a one-shot boot instead: pinned, an
/// update that panics would be booted for ever.
pub fn give_way(menu: &Menu, update: &Entry) -> Vec<Step> {
    let (Some(note), Some(_)) = (&menu.note, our_pin(menu)) else {
        return withdraw(menu);
    };
    let is_old = |entry: &Entry| {
        entry.id != update.id && (entry.is_exhausted() || note.known.contains(&entry.id))
    };
    if !menu.default_with(&None).is_some_and(is_old) {
        return withdraw(menu);
    }
    if note.trying.as_ref() != Some(&update.id) && !menu.is_running(update) {
        let mut note = note.clone();
        note.known.retain(|id| *id != update.id);
        note.trying = Some(update.id.clone());
        return Vec::from_iter(set_note(menu, Some(note)));
    }
    let is_due = !menu.is_running(update) && menu.choices.one_shot.is_none();
    Vec::from_iter(is_due.then(|| Step::SetOneShot(menu.name_of(update))))
}

pub fn withdraw(menu: &Menu) -> Vec<Step> {
    match our_pin(menu) {
        Some(_) => vec![Step::SetDefault(None)],
        None => Vec::from_iter(set_note(menu, None).filter(|_| menu.note.is_some())),
    }
}

/// The newest usable entry that has appeared since we pinned another.
pub fn waiting_update(menu: &Menu) -> Option<&Entry> {
    let (note, pinned) = (menu.note.as_ref()?, our_pin(menu)?);
    // An update may bring new options. Then it takes the installer's counter or default to show it.
    let default = menu.default_with(&None).map(Entry::file_name);
    let is_update = |entry: &Entry| {
        entry.payload.is_same_installation(&menu.running().payload)
            && (entry.counter.is_some()
                || menu.is_ours(entry)
                || default == Some(entry.file_name()))
    };
    let is_new = |entry: &Entry| {
        !entry.is_exhausted() && entry.id != pinned && !note.known.contains(&entry.id)
    };
    menu.entries
        .iter()
        .find(|entry| is_new(entry) && is_update(entry))
}

/// Whether the booted entry is the update that we had the loader try past our pin.
pub fn is_on_trial(menu: &Menu) -> bool {
    (menu.note.as_ref()).is_some_and(|note| note.trying.as_ref() == Some(&menu.running().id))
}

pub fn our_pin(menu: &Menu) -> Option<String> {
    let pinned = Entry::named(menu.choices.variable.as_ref()?).id;
    menu.note
        .as_ref()?
        .pinned
        .contains(&pinned)
        .then_some(pinned)
}

fn make_default(menu: &Menu, target: &Entry, bad: &[System]) -> Vec<Step> {
    if menu
        .default_with(&None)
        .is_some_and(|default| default.system().is(&target.system()))
    {
        return [Step::SetDefault(None)].into_iter().collect();
    }
    // An untried entry may panic, and a loader boots a pinned one even when it is out of tries.
    if target.counter.is_some() {
        return Vec::new();
    }
    let earlier = menu.note.as_ref();
    if earlier.is_some_and(|note| note.pinned.first() == Some(&target.id)) {
        return vec![Step::SetDefault(Some(menu.name_of(target)))];
    }
    let trying = earlier.and_then(|note| note.trying.clone());
    let ids = |wanted: &dyn Fn(&Entry) -> bool| {
        let entries = menu.entries.iter().filter(|entry| wanted(entry));
        entries.map(|entry| entry.id.clone()).collect()
    };
    let note = Note {
        pinned: [target.id.clone()]
            .into_iter()
            .chain(our_pin(menu))
            .collect(),
        bad: ids(&|entry| {
            entry.system().is_among(bad) || earlier.is_some_and(|note| note.bad.contains(&entry.id))
        }),
        known: ids(&|entry| {
            let is_update = entry.listed_as.is_none() || Some(&entry.id) == trying.as_ref();
            !entry.is_exhausted()
                && entry.id != target.id
                && (!is_update || entry.system().is_among(bad))
        }),
        trying: trying.clone().filter(|trying| *trying == target.id),
    };
    Vec::from_iter(set_note(menu, Some(note)))
}

fn set_note(menu: &Menu, note: Option<Note>) -> Option<Step> {
    Some(Step::SetNote(menu.partition.as_ref()?.join(NOTE), note))
}

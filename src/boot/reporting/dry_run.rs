//! `--dry-run`: the facts that a decision would rest on.

use std::fmt::Write;

use crate::boot::loader::{Kind, Loader};
use crate::boot::platform::system;
use crate::boot::records::state::Store;
use crate::boot::recovery::{Decision, Recovery};
use crate::text;

pub fn explain(
    loader: &Loader,
    recovery: &Recovery,
    store: &Store,
    on_failure: Option<&Decision>,
) -> String {
    let Recovery { boot, memory, .. } = recovery;
    let kind = match &loader.kind {
        Kind::Bls(menu) if menu.entries.iter().any(|entry| entry.directory.is_some()) => "BLS",
        Kind::Bls(_) if system::is_root() => "BLS, but its partition is not mounted",
        Kind::Bls(_) => "BLS, but only root can read its entries",
        Kind::Grub(snapshots) if snapshots.pinned => {
            "not BLS; the kernel command line names the subvolume, so there is no rollback"
        }
        Kind::Grub(_) if system::is_root() => "not BLS; the default btrfs subvolume boots",
        Kind::Grub(_) => "not BLS; only root can list the btrfs subvolumes",
        Kind::Plain => "not BLS, and no btrfs root: nothing to roll back to",
    };
    let how = match boot.counter {
        _ if boot.stale => "reached by kexec or a soft-reboot".to_owned(),
        _ if recovery.is_admins_choice() => "chosen by the admin".to_owned(),
        Some(counter) => format!("try {}, with {} left", counter.done, counter.left),
        None => "not counted by the loader".to_owned(),
    };
    let others: Vec<_> = memory
        .usable_others(boot)
        .map(|other| other.entry.as_str())
        .collect();
    let state = match (&store.unreadable, store.unreliable) {
        (Some(error), _) => format!("unusable: {}", text::os_error(error)),
        (None, Some(why)) => format!("unusable: {why}"),
        (None, None) => format!(
            "{} automatic reboots in a row so far",
            memory.episode.reboots
        ),
    };

    let mut explanation = String::from("\n");
    for (topic, fact) in [
        ("Loader", Some(kind.to_owned())),
        ("Booted", Some(format!("{}, {how}", boot.entry))),
        (
            "Known-good",
            Some(memory.known_good().unwrap_or("none on record").to_owned()),
        ),
        ("Fallbacks", (!others.is_empty()).then(|| others.join(", "))),
        (
            "Out of tries",
            (!boot.exhausted.is_empty()).then(|| boot.exhausted.join(", ")),
        ),
        (
            "State",
            Some(format!("{}, {state}", store.directory.display())),
        ),
        (
            "On failure",
            on_failure.map(|decision| format!("a start-up would {decision}")),
        ),
    ] {
        if let Some(fact) = fact {
            let _ = writeln!(explanation, "{topic:<13} {}", text::one_line(&fact, 1000));
        }
    }
    explanation + "\n"
}

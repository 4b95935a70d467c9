//! Reading a BLS loader's menu from its variables and partitions.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::efi;
use crate::boot::loader::bls::{Choices, Menu};
use crate::boot::loader::entry::{self, Contents, Entry};
use crate::boot::platform::tools;
use crate::stored;
use crate::sys::files;

/// Where the ESP or the XBOOTLDR partition can be.
const PARTITIONS: [&str; 3] = ["/efi", "/boot/efi", "/boot"];
const ENTRY_DIRECTORIES: [(&str, &str); 2] = [("loader/entries", ".conf"), ("EFI/Linux", ".efi")];
pub const NOTE: &str = "loader/health-checker.pin";
pub const RETRIED: &str = "loader/health-checker.retried";
const SAVED: &str = "@saved";
const DEFAULT_TRIES: u32 = 3;

pub fn menu(selected: &str) -> Menu {
    let selected = Entry::named(selected);
    let listed: Vec<_> = efi::list("LoaderEntries")
        .iter()
        .map(|name| Entry::named(name))
        .collect();
    let counted = efi::text("LoaderBootCountPath").map(|path| Entry::named(&path));
    let counted = counted.filter(|counted| counted.id == selected.id);
    let names_have_counters = listed
        .iter()
        .chain([&selected])
        .any(|entry| entry.counter.is_some());

    let mut entries = entry_files();
    // A partition may be mounted twice, and an image rebuilt beside its exhausted namesake.
    let is_booted_file = |entry: &Entry| {
        counted
            .as_ref()
            .is_some_and(|file| file.counter == entry.counter && file.id == entry.id)
    };
    entries.sort_by_key(|entry| (!is_booted_file(entry), entry.is_exhausted()));
    let mut seen = HashSet::new();
    entries.retain(|entry| seen.insert(entry.id.clone()));
    mark_archived(&mut entries, &selected.id);
    if !entries.iter().any(|entry| entry.id == selected.id) {
        // The update may have broken the very mounting of the partition. The variables still work.
        let files = listed
            .iter()
            .filter(|entry| !entry.suffix().is_empty() && entry.id != selected.id);
        entries = files
            .chain([counted.as_ref().unwrap_or(&selected)])
            .cloned()
            .collect();
    }
    sort_like_loader(&mut entries, &listed);

    Menu {
        booted: selected.id,
        counted: counted.is_some(),
        entries,
        names_have_counters,
        choices: choices(),
        note: find(NOTE).and_then(|path| stored::read(&path).ok()?),
        retried: find(RETRIED).is_some(),
        tries: tries(),
        has_sdbootutil: tools::is_installed("sdbootutil"),
    }
}

fn entry_files() -> Vec<Entry> {
    let mut entries = Vec::new();

    for (partition, (directory, suffix)) in PARTITIONS
        .iter()
        .flat_map(|p| ENTRY_DIRECTORIES.map(|d| (p, d)))
    {
        let directory = Path::new(partition).join(directory);
        for file in fs::read_dir(&directory).into_iter().flatten().flatten() {
            let mut entry = Entry::named(&file.file_name().to_string_lossy());
            if entry.suffix() != suffix || entry.id.starts_with('.') {
                continue;
            }
            if suffix == ".conf" {
                entry.contents =
                    Contents::parse(&files::read_text(file.path()).unwrap_or_default());
            }
            entry.directory = Some(directory.clone());
            entries.push(entry);
        }
    }
    entries
}

/// On a system that is not transactional, snapper's snapshots have entries too. They are there to
/// be looked into, not to be lived in.
fn mark_archived(entries: &mut [Entry], booted: &str) {
    let may_write = |entry: &Entry| {
        let path = format!("/.snapshots/{}/snapshot", entry.snapshot()?);
        Some(access(path.as_str(), AccessFlags::W_OK))
    };
    let ours = entries
        .iter()
        .find(|entry| entry.id == booted)
        .and_then(may_write);
    let Some(ours @ (Ok(()) | Err(Errno::EROFS))) = ours else {
        return;
    };
    for entry in entries {
        entry.is_archived = matches!(
            (may_write(entry), ours),
            (Some(Err(Errno::ENOENT)), _) | (Some(Err(Errno::EROFS)), Ok(()))
        );
    }
}

/// The loader has told us its order. What it did not know goes first, the newest on top.
fn sort_like_loader(entries: &mut [Entry], listed: &[Entry]) {
    let places: HashMap<_, _> = listed
        .iter()
        .enumerate()
        .rev()
        .map(|(place, entry)| (&entry.id, place))
        .collect();
    for entry in entries.iter_mut() {
        entry.listed = listed.is_empty() || places.contains_key(&entry.id);
    }
    entries.sort_by(|a, b| {
        (places.get(&a.id).cmp(&places.get(&b.id)))
            .then_with(|| uapi_version::strverscmp(b.version(), a.version()))
    });
}

fn choices() -> Choices {
    let is_grub =
        efi::text("LoaderInfo").is_some_and(|info| info.to_ascii_uppercase().starts_with("GRUB"));
    let resolve = |pattern: String| match pattern.as_str() {
        SAVED => efi::text("LoaderEntryLastBooted"),
        // GRUB takes a name with or without its suffix.
        _ if is_grub && Entry::named(&pattern).suffix().is_empty() => Some(pattern + ".conf"),
        _ => Some(pattern),
    };
    let variable = efi::text("LoaderEntryDefault");
    let file = is_grub
        .then(grubenv_default)
        .flatten()
        .or_else(|| loader_conf("default"));
    Choices {
        is_saved: variable
            .as_ref()
            .or(file.as_ref())
            .is_some_and(|default| default == SAVED),
        one_shot: efi::text("LoaderEntryOneShot").and_then(resolve),
        preferred: efi::text("LoaderEntryPreferred")
            .or_else(|| loader_conf("preferred"))
            .and_then(resolve),
        variable: variable.and_then(resolve),
        file: file.and_then(resolve),
    }
}

/// Reads a setting exactly as strictly as the loader does, since its reading is what boots.
fn loader_conf(name: &str) -> Option<String> {
    let path = find("loader/loader.conf")?;
    let bytes = files::read_up_to(&path, files::LARGEST_FILE).ok()?;
    let mut setting = None;
    for (key, value) in entry::settings(&String::from_utf8_lossy(&bytes)) {
        if key == name {
            setting = Some(value.to_owned());
        } else if key
            .trim_start_matches('\u{feff}')
            .eq_ignore_ascii_case(name)
        {
            let path = path.display();
            log::warn!(
                "{path}: the loader ignores {key:?}; write \"{name}\" in lower case, with no byte order mark"
            );
        }
    }
    setting
}

fn grubenv_default() -> Option<String> {
    let vendors = PARTITIONS
        .iter()
        .flat_map(|partition| fs::read_dir(Path::new(partition).join("EFI")));
    vendors.flatten().flatten().find_map(|vendor| {
        let variables = files::read_text(vendor.path().join("grubenv")).ok()?;
        variables
            .lines()
            .find_map(|line| line.strip_prefix("default="))
            .map(str::to_owned)
    })
}

fn tries() -> u32 {
    let Ok(text) = files::read_text("/etc/kernel/tries") else {
        return DEFAULT_TRIES;
    };
    text.trim()
        .parse()
        .ok()
        .filter(|tries| *tries > 0)
        .unwrap_or_else(|| {
            log::warn!("/etc/kernel/tries must hold a number above 0; taking {DEFAULT_TRIES}");
            DEFAULT_TRIES
        })
}

/// Where one of our files is, or should go.
pub fn own_file(name: &str) -> io::Result<PathBuf> {
    let beside_entries = || {
        let has_entries = |partition: &&Path| {
            ENTRY_DIRECTORIES
                .iter()
                .any(|(dir, _)| partition.join(dir).is_dir())
        };
        PARTITIONS
            .iter()
            .map(Path::new)
            .find(has_entries)
            .map(|partition| partition.join(name))
    };
    find(name)
        .or_else(beside_entries)
        .ok_or_else(|| io::Error::other("the loader's partition is not mounted"))
}

fn find(file: &str) -> Option<PathBuf> {
    PARTITIONS
        .iter()
        .map(|partition| Path::new(partition).join(file))
        .find(|path| path.exists())
}

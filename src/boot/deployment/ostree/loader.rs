//! Which loader reads ostree's entries, and whether it can be made to give up on one.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sysroot::read;
use crate::boot::chooser::bls::{efi, entry_file};
use crate::boot::chooser::grub::{self, script};

/// The entry that `LoaderEntryOneShot` names when the one-shot is ours.
pub const ONE_SHOT: &str = "health-checker-try.conf";
pub const GRUB_DIRECTORIES: [&str; 2] = ["/boot/grub2", "/boot/grub"];
const ESPS: [&str; 2] = ["/efi", "/boot/efi"];

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Loader {
    /// It counts the tries in a file. This is its `custom.cfg`.
    Grub(PathBuf),
    /// It cannot rename on ostree's `/boot`, which is never FAT. So each try is a one-shot.
    SystemdBoot,
    /// Why it cannot be made to fall back, and what would change that.
    Other(String),
}

impl Loader {
    pub fn detect() -> Result<Self, String> {
        if efi::text("LoaderInfo")?.is_some_and(|name| name.starts_with("systemd-boot")) {
            return Ok(obstacle_for_systemd_boot()?.map_or(Self::SystemdBoot, Self::Other));
        }
        for directory in GRUB_DIRECTORIES.map(Path::new) {
            let menu = read(directory.join("grub.cfg"))?;
            if menu.contains("/custom.cfg") {
                let grub = Self::Grub(directory.join("custom.cfg"));
                return Ok(obstacle_for_grub(directory, &menu)?.map_or(grub, Self::Other));
            }
        }
        Ok(Self::Other(
            "the loader counts no tries; boot with systemd-boot, or with a GRUB that reads custom.cfg".to_owned(),
        ))
    }
}

fn obstacle_for_systemd_boot() -> Result<Option<String>, String> {
    for esp in ESPS {
        let mut entries = fs::read_dir(format!("{esp}/loader/entries"))
            .into_iter()
            .flatten()
            .flatten();
        if entries.any(|file| file.file_name().to_string_lossy().starts_with("ostree-")) {
            return Ok(Some(
                "systemd-boot reads copies of ostree's entries; let it read /boot itself"
                    .to_owned(),
            ));
        }
        let path = format!("{esp}/loader/loader.conf");
        if entry_file::settings(&read(&path)?)
            .any(|(key, _)| ["default", "preferred"].contains(&key))
        {
            return Ok(Some(format!(
                "{path} names a default; remove it, as ostree orders the entries"
            )));
        }
    }
    for variable in [
        "LoaderEntryDefault",
        "LoaderEntryPreferred",
        "LoaderEntryOneShot",
    ] {
        if efi::text(variable)?.is_some_and(|name| name != ONE_SHOT) {
            return Ok(Some(format!(
                "{variable} names an entry; clear it with bootctl"
            )));
        }
    }
    Ok(None)
}

fn obstacle_for_grub(directory: &Path, menu: &str) -> Result<Option<String>, String> {
    let environment = read(directory.join("grubenv"))?;
    let saved =
        script::variable(&environment, "saved_entry").filter(|_| menu.contains("${saved_entry}"));
    if saved.is_some_and(|entry| !["", "0"].contains(&entry)) {
        return Ok(Some(
            "GRUB's saved_entry names an entry; unset it, as ostree orders the entries".to_owned(),
        ));
    }
    let advice = "move /boot to a plain ext4 or XFS partition";
    let obstacle = grub::obstacle_to_writing(directory, false);
    Ok(
        obstacle
            .map(|what| format!("GRUB cannot write to {what}, so it counts no tries; {advice}")),
    )
}

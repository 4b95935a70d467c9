//! Finding out what booted this machine. Reads, and changes nothing.

use std::path::Path;

use super::bls::Menu;
use super::entry::root_flag;
use super::grub::{self, Snapshots, Subvolume};
use super::opensuse::{self, REBOOTED_FILE, Records, STATE_FILE};
use super::{Kind, Loader};
use crate::boot::platform::system;
use crate::boot::platform::tools;
use crate::sys::files;
use crate::sys::mounts::Mounts;

pub mod efi;
pub mod esp;

/// What the boot's own surroundings say about the loader's variables.
#[derive(Clone, Default)]
pub struct Freshness {
    pub soft_rebooted: bool,
    /// [`efi::start_time`] as an earlier kernel saw it.
    pub earlier_start_time: Option<String>,
}

pub fn loader(freshness: &Freshness) -> Loader {
    let opensuse = Records {
        last_working: files::read_text(STATE_FILE)
            .ok()
            .and_then(|text| opensuse::parse_state(&text)),
        rebooted: Path::new(REBOOTED_FILE).exists(),
    };
    let kind = match menu() {
        Some(menu) => Kind::Bls(menu),
        None => snapshots(&opensuse).map_or(Kind::Plain, Kind::Grub),
    };
    let seen_before =
        freshness.earlier_start_time.is_some() && freshness.earlier_start_time == efi::start_time();
    let by_kexec = matches!(kind, Kind::Bls(_)) && (seen_before || kernel_says_kexec());
    Loader {
        kind,
        opensuse,
        stale: freshness.soft_rebooted || by_kexec,
    }
}

/// Only a BLS loader names the entry that it booted. An entries directory proves nothing:
/// Fedora's GRUB has one, and neither counts nor obeys.
pub fn selected_entry() -> Option<String> {
    efi::text("LoaderEntrySelected")
}

pub fn menu() -> Option<Menu> {
    selected_entry().map(|selected| esp::menu(&selected))
}

/// Only x86 has this: `type_of_loader`, in the kernel's boot protocol.
fn kernel_says_kexec() -> bool {
    const TYPE_OF_LOADER: usize = 0x210;
    const KEXEC: u8 = 0xd;
    let parameters = files::read_up_to("/sys/kernel/boot_params/data", files::LARGEST_FILE);
    parameters.is_ok_and(|bytes| {
        bytes
            .get(TYPE_OF_LOADER)
            .is_some_and(|byte| byte >> 4 == KEXEC)
    })
}

fn snapshots(opensuse: &Records) -> Option<Snapshots> {
    // The root, not /usr: after "transactional-update apply" that is from a newer snapshot.
    let mounts = Mounts::current().ok()?;
    let root = mounts.at("/").filter(|root| root.fs_type == "btrfs")?;
    let booted = Subvolume {
        id: root.option("subvolid")?.parse().ok()?,
        path: root.subvolume()?.to_owned(),
    };

    let btrfs =
        |args: &[&str]| tools::ask("btrfs", args).map(|listing| grub::parse_listing(&listing));
    let default = btrfs(&["subvolume", "get-default", "/"])
        .ok()
        .and_then(|mut default| default.pop());
    let command_line = system::kernel_command_line();
    let fstab = Mounts::configured().unwrap_or_default();
    let in_fstab = fstab.at("/").is_some_and(|line| {
        line.subvolume() == root.subvolume() || line.option("subvolid") == root.option("subvolid")
    });
    Some(Snapshots {
        default_id: default.map_or(booted.id, |default| default.id),
        pinned: ["subvol", "subvolid"]
            .iter()
            .any(|flag| root_flag(&command_line, flag).is_some()),
        in_fstab,
        existing: btrfs(&["subvolume", "list", "-a", "/"])
            .unwrap_or_else(|_| Vec::from_iter(opensuse.last_working.clone())),
        booted,
    })
}

//! Reads GRUB's menu and our files beside it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::sys::stat::{major, minor, stat};

use super::config::{self, Config, Item};
use super::files::{self as ours, Files};
use super::kernel::Kernel;
use super::{Entry, Menu, Record, blscfg, script};
use crate::boot::chooser::ordinary::last_value;
use crate::boot::chooser::{Survey, marks};
use crate::boot::model::System;
use crate::boot::platform::system;
use crate::sys::files;
use crate::sys::mounts::Mounts;
use crate::text;

const DIRECTORIES: [&str; 2] = ["/boot/grub2", "/boot/grub"];
const BLS_ENTRIES: &str = "/boot/loader/entries";
/// Room for thousands of entries.
const LARGEST_MENU: u64 = 8 << 20;

/// `None` unless GRUB boots this system from a menu in `/boot`.
pub fn survey(survey: &mut Survey) -> Result<Option<Menu>, String> {
    let command_line = system::kernel_command_line();
    let names_image = last_value(&command_line, "BOOT_IMAGE").is_some();
    let Some((directory, main)) = find_menu(names_image, survey)? else {
        return match marks::find(&command_line, marks::TRY) {
            Some(_) if names_image => Err("GRUB's menu cannot be read: /boot has none".to_owned()),
            _ => Ok(None),
        };
    };
    let environment = read(&directory.join("grubenv"))?.unwrap_or_default();
    let variable = |name: &str| script::variable(&environment, name);
    let outline = Config::parse(&main, &[]);
    let bls_files = if outline.uses_blscfg {
        read_bls_files()?
    } else {
        Vec::new()
    };
    let files = read_files(directory, outline.reads_custom, &bls_files)?;
    let custom = files.custom.as_deref().filter(|_| files.reads_custom);
    let text = format!("{main}\n{}", custom.unwrap_or_default());
    let config = Config::parse(&text, &blscfg::items(&bls_files, &main));

    let mut kernel_of =
        |item: &Item| Kernel::of_entry(&item.commands, variable, &mut survey.fingerprinter);
    let items = config::entries(&config.items);
    let good =
        (files.record.good_kernel_line.as_ref()).and_then(|line| entry_as_it_passed(&items, line));
    let items = (good.iter().map(|(path, item)| (path.clone(), item))).chain(items);
    let kernels =
        Vec::from_iter(items.filter_map(|(path, item)| Some((kernel_of(item)?, path, item))));
    let mut select = |value: &str| kernel_of(config.select(value)?);
    let default_value = config::expand(&config.default, |name| variable(name).or(Some("")));
    let (default, top) = (select(&default_value), select("0"));
    let one_shot = variable("next_entry").filter(|value| !value.is_empty());
    let one_shot =
        one_shot.map(|value| select(value).map_or(System::named(value), |kernel| kernel.system));
    // With blscfg it is each update that sets the default.
    let is_pinned = !config.uses_blscfg
        && config::resolve(&config.items, &default_value) != config::resolve(&config.items, "0")
        && default
            .as_ref()
            .is_some_and(|kernel| kernel.version.is_some());

    let running = Kernel::running(&command_line, kernels.iter().map(|(kernel, ..)| kernel));
    let booted = survey.booted.as_ref().unwrap_or(&running.system);
    // kexec drops the image's name, or passes on that of the kernel before.
    let release = files::read_text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let is_release = |kernel: &Kernel| kernel.version.as_deref() == Some(release.trim());
    let is_misnamed =
        !is_release(&running) && kernels.iter().any(|(kernel, ..)| is_release(kernel));

    // After a change of the options, the entry that updates go to shows what is ordinary now.
    let is_new_norm = |default: &&Kernel| {
        let is_top = top
            .as_ref()
            .is_some_and(|top| top.system.is(&default.system));
        (is_top || config.uses_blscfg) && default.root() == running.root()
    };
    let norms = [Some(&running), default.as_ref().filter(is_new_norm)];
    let entry = |(kernel, path, item): &(Kernel, String, &Item)| Entry {
        system: kernel.system.clone(),
        path: path.clone(),
        commands: item.commands.clone(),
        is_ours: (norms.iter().flatten())
            .any(|norm| kernel.payload.can_stand_in_for(&norm.payload)),
        version: kernel.version.clone(),
    };
    let counts_in_block = variable("env_block").is_some();
    Ok(Some(Menu {
        uses_blscfg: config.uses_blscfg,
        entries: kernels.iter().map(entry).collect(),
        default: default.as_ref().map(|kernel| kernel.system.clone()),
        default_value,
        is_pinned,
        one_shot,
        booted: booted.clone(),
        boot_id: system::boot_id(),
        is_bypassed: !names_image || is_misnamed,
        tries: system::kernel_tries(&mut survey.warnings),
        unwritable: obstacle_to_writing(directory, counts_in_block),
        counts_in_block,
        command_line,
        files,
    }))
}

/// The good kernel's entry with the options that it passed with, if the menu has changed them.
fn entry_as_it_passed(items: &[(String, &Item)], line: &str) -> Option<(String, Item)> {
    if (items.iter()).any(|(_, item)| item.commands.kernel_line() == Some(line)) {
        return None;
    }
    items.iter().find_map(|(path, item)| {
        let commands = item.commands.with_kernel_line(line)?;
        Some((
            path.clone(),
            Item {
                commands,
                ..(*item).clone()
            },
        ))
    })
}

/// Without `BOOT_IMAGE=`, only our script shows that the menu is in use.
fn find_menu(
    names_image: bool,
    survey: &Survey,
) -> Result<Option<(&'static Path, String)>, String> {
    match (survey.skips_boot_partitions, names_image) {
        (true, true) => return Err("GRUB's menu cannot be read: /boot does not answer".to_owned()),
        (true, false) => return Ok(None),
        (false, _) => {}
    }
    for directory in DIRECTORIES.map(Path::new) {
        if names_image || directory.join(ours::SCRIPT).exists() {
            if let Some(text) = read(&directory.join("grub.cfg"))? {
                return Ok(Some((directory, text)));
            }
        }
    }
    Ok(None)
}

fn read(path: &Path) -> Result<Option<String>, String> {
    let bytes = files::if_present(files::read_up_to(path, LARGEST_MENU));
    let bytes = bytes.map_err(|error| cannot_read(path, &error))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

fn cannot_read(path: &Path, error: &io::Error) -> String {
    format!(
        "{} cannot be read: {}",
        path.display(),
        text::os_error(error)
    )
}

fn read_bls_files() -> Result<Vec<(String, String)>, String> {
    let directory = Path::new(BLS_ENTRIES);
    let listing = files::if_present(fs::read_dir(directory));
    let listing = listing.map_err(|error| cannot_read(directory, &error))?;
    let mut found = Vec::new();
    for file in listing.into_iter().flatten().flatten() {
        if file
            .path()
            .extension()
            .is_some_and(|suffix| suffix == "conf")
        {
            let name = file.file_name().to_string_lossy().into_owned();
            found.extend(read(&file.path())?.map(|text| (name, text)));
        }
    }
    found.sort();
    Ok(found)
}

fn read_files(
    directory: &Path,
    reads_custom: bool,
    bls_files: &[(String, String)],
) -> Result<Files, String> {
    let mut sources = vec!["grub.cfg".to_owned()];
    if !bls_files.is_empty() {
        sources.push("../loader/entries".to_owned());
    }
    sources.extend(
        bls_files
            .iter()
            .map(|(name, _)| format!("../loader/entries/{name}")),
    );
    let marked = bls_files
        .iter()
        .filter(|(_, text)| marks::strip(text) != *text);
    let modified = |name: &str| fs::metadata(directory.join(name)).ok()?.modified().ok();
    let last_change = sources.iter().filter_map(|name| modified(name)).max();
    let script = read(&directory.join(ours::SCRIPT))?;
    let apt_settings = Path::new(ours::APT_SETTINGS);
    Ok(Files {
        directory: directory.to_owned(),
        reads_custom,
        custom: read(&directory.join(ours::CUSTOM))?,
        record: script
            .as_deref()
            .and_then(Record::parse)
            .unwrap_or_default(),
        script,
        counter: read(&directory.join(ours::COUNTER))?,
        changed_since: last_change.filter(|_| last_change > modified(ours::SCRIPT)),
        sources,
        has_apt: apt_settings.parent().is_some_and(Path::is_dir),
        apt_settings: read(apt_settings)?,
        marked_entries: marked
            .map(|(name, _)| Path::new(BLS_ENTRIES).join(name))
            .collect(),
    })
}

/// Only for telling the admin. What counts at boot is whether `save_env` succeeds.
pub fn obstacle_to_writing(directory: &Path, has_env_block: bool) -> Option<String> {
    let mounts = Mounts::current().ok()?;
    let mount = mounts.holding(directory)?;
    let device = stat(mount.source.as_str()).map_or(0, |file| file.st_rdev);
    let device = format!("/sys/dev/block/{}:{}", major(device), minor(device));
    let file_system = match mount.fs_type.as_str() {
        "btrfs" if has_env_block => None,
        kind @ ("btrfs" | "zfs") => Some(kind),
        _ => None,
    };
    volume_manager(device.into())
        .or(file_system)
        .map(str::to_owned)
}

/// Looks through encryption, which GRUB can write to, at the devices below.
fn volume_manager(device: PathBuf) -> Option<&'static str> {
    if files::read_text(device.join("dm/uuid")).is_ok_and(|id| id.starts_with("LVM-")) {
        Some("LVM")
    } else if device.join("md").exists() || device.join("../md").exists() {
        Some("RAID")
    } else {
        let mut below = fs::read_dir(device.join("slaves")).ok()?.flatten();
        below.find_map(|device| volume_manager(device.path()))
    }
}

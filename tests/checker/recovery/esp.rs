//! A boot partition, and the variables that systemd-boot leaves behind.

use std::fs;

use crate::sandbox::{Ran, Sandbox};

pub const ENTRIES: &str = "/efi/loader/entries";
/// Each of these entries names a snapshot, numbered from 1.
const SNAPSHOTS: &str = "old archive gone new older now spare other fix lts panics";

pub fn variable_path(name: &str) -> String {
    format!("/sys/firmware/efi/efivars/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f")
}

pub fn set_variable(machine: &Sandbox, name: &str, value: &str) {
    let units = value.encode_utf16().chain([0]).flat_map(u16::to_le_bytes);
    machine.write(
        &variable_path(name),
        [7, 0, 0, 0].into_iter().chain(units).collect::<Vec<_>>(),
    );
}

pub fn set_features(machine: &Sandbox, features: u64) {
    machine.write(
        &variable_path("LoaderFeatures"),
        [&[7, 0, 0, 0], &features.to_le_bytes()[..]].concat(),
    );
}

/// A PE file with the two sections that matter.
pub fn unified_image(kernel: &str, options: &str) -> Vec<u8> {
    let mut image = vec![0; 256];
    image[0x3c] = 64;
    image[64..66].copy_from_slice(b"PE");
    image[70] = 2;
    for (at, name, contents) in [(88, ".cmdline", options), (128, ".linux", kernel)] {
        let (size, offset) = (contents.len() as u32, image.len() as u32);
        image[at..at + name.len()].copy_from_slice(name.as_bytes());
        image[at + 8..at + 12].copy_from_slice(&size.to_le_bytes());
        image[at + 20..at + 24].copy_from_slice(&offset.to_le_bytes());
        image.extend(contents.bytes());
    }
    image
}

/// Writes an ordinary entry of this installation.
pub fn install(machine: &Sandbox, path: &str) {
    let [file, _, _, partition] = path.rsplitn(4, '/').collect::<Vec<_>>()[..] else {
        panic!("{path} is no entry");
    };
    let name = file.split(['+', '.']).next().unwrap();
    let snapshot = SNAPSHOTS
        .split(' ')
        .position(|known| known == name)
        .unwrap()
        + 1;
    let options = format!("root=UUID=1 rootflags=subvol=@/.snapshots/{snapshot}/snapshot");
    if file.ends_with(".efi") {
        machine.write(path, unified_image("kernel", &options));
    } else {
        machine.write(path, format!("linux /k\noptions {options}\n"));
        machine.write(&format!("{partition}/k"), "kernel");
    }
}

/// Sets the variables. `files` are the entries in menu order, the booted one marked with `*` and
/// already renamed.
pub fn run_loader(machine: &Sandbox, files: &[&str]) {
    let without_counter = |file: &str| match (file.split_once('+'), file.rsplit_once('.')) {
        (Some((stem, _)), Some((_, suffix))) => format!("{stem}.{suffix}"),
        _ => file.to_owned(),
    };
    let booted = files
        .iter()
        .find_map(|file| file.strip_prefix('*'))
        .unwrap();
    let counted = if booted.contains('+') {
        format!("\\dir\\{booted}")
    } else {
        String::new()
    };
    let menu: Vec<_> = files
        .iter()
        .map(|file| without_counter(file.trim_start_matches('*')))
        .collect();
    set_variable(machine, "LoaderEntrySelected", &without_counter(booted));
    set_variable(machine, "LoaderBootCountPath", &counted);
    set_variable(machine, "LoaderEntries", &menu.join("\0"));
    set_features(machine, 0x7ff);
    machine.remove(&variable_path("LoaderEntryOneShot"));
    machine.install("bootctl");
}

/// Boots a machine that has these entries and no others; see [`run_loader`].
pub fn boot_into(machine: &mut Sandbox, directory: &str, files: &[&str], is_healthy: bool) -> Ran {
    let _ = fs::remove_dir_all(machine.path(directory));
    for file in files {
        install(
            machine,
            &format!("{directory}/{}", file.trim_start_matches('*')),
        );
    }
    run_loader(machine, files);
    machine.boot(is_healthy)
}

pub fn boot(machine: &mut Sandbox, files: &[&str], is_healthy: bool) -> Ran {
    boot_into(machine, ENTRIES, files, is_healthy)
}

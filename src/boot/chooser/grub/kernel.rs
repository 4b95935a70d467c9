//! What a menu entry loads, and which entry the running kernel came from.

use std::path::{Path, PathBuf};

use super::config;
use super::script::Commands;
use crate::boot::chooser::fingerprint::Fingerprinter;
use crate::boot::chooser::marks;
use crate::boot::chooser::ordinary::{Payload, last_value};
use crate::boot::model::System;
use crate::boot::platform::system;

/// A kernel with its initrds and options.
#[derive(Clone)]
pub struct Kernel {
    pub system: System,
    pub version: Option<String>,
    pub payload: Payload,
    /// As GRUB names it, without the device.
    path: String,
    /// GRUB adds options that only it knows, or picks one of several sets.
    has_more_options: bool,
}

impl Kernel {
    /// `variable` looks into `grubenv`.
    pub fn of_entry<'a>(
        entry: &Commands,
        variable: impl Fn(&str) -> Option<&'a str>,
        fingerprinter: &mut Fingerprinter,
    ) -> Option<Self> {
        let words = shlex::split(&config::expand(entry.kernel_line()?, variable))?;
        let (path, options) = words.split_first()?;
        let mut kernel = Self::new(path, &entry.initrds(), options, fingerprinter);
        kernel.has_more_options |= entry.has_several_kernel_lines();
        Some(kernel)
    }

    /// The entry that gives this command line. One that the admin has edited is a system of its own.
    pub fn running<'a>(command_line: &str, entries: impl Iterator<Item = &'a Self>) -> Self {
        let path = last_value(command_line, "BOOT_IMAGE").unwrap_or_default();
        let words = shlex::split(command_line).unwrap_or_default();
        // What stands before that word is built into the kernel.
        let start = words
            .iter()
            .position(|word| word.starts_with("BOOT_IMAGE="));
        let options = &words[start.map_or(0, |at| at + 1)..];
        let mut actual = Self::new(path, &[], options, &mut Fingerprinter::default());

        let candidates = Vec::from_iter(entries.filter(|entry| entry.path == actual.path));
        let is_exact = |entry: &&&Self| entry.payload.options == actual.payload.options;
        let is_part = |entry: &&&Self| {
            let mut actual = actual.payload.options.split(' ');
            let mut wanted = entry.payload.options.split(' ');
            entry.has_more_options && wanted.all(|word| actual.any(|other| other == word))
        };
        let parts = candidates.iter().rev().filter(is_part);
        let longest_part = parts.max_by_key(|entry| entry.payload.options.len());
        if let Some(entry) = candidates.iter().find(is_exact).or(longest_part) {
            return (*entry).clone();
        }
        actual.payload.has_initrd = candidates.iter().any(|entry| entry.payload.has_initrd);
        actual
    }

    fn new(
        path: &str,
        initrds: &[String],
        options: &[String],
        fingerprinter: &mut Fingerprinter,
    ) -> Self {
        let is_literal = |word: &&String| !word.starts_with('$');
        let literal = Vec::from_iter(options.iter().filter(is_literal).map(String::as_str));
        let has_more_options = literal.len() < options.len();
        let options = marks::strip(&literal.join(" ")).trim().to_owned();
        let initrds = Vec::from_iter(initrds.iter().filter(is_literal).map(|path| locate(path)));
        let images = [vec![locate(path)], initrds.clone()].concat();
        let version = version_of(path);
        let file_name = path.rsplit('/').next().unwrap_or(path);
        Self {
            system: System {
                name: version.clone().unwrap_or(file_name.to_owned()),
                // A missing image is a fact about the entry, and must not make it equal to its namesake.
                fingerprint: (fingerprinter.of(&images, &options))
                    .or_else(|| fingerprinter.of(&[], &format!("{path} {options}"))),
            },
            path: without_device(path).to_owned(),
            payload: Payload {
                machine_id: None,
                options,
                has_kernel: images[0].exists(),
                has_initrd: !initrds.is_empty() && initrds.iter().all(|path| path.exists()),
                has_modules: version.as_deref().is_none_or(system::has_modules),
            },
            version,
            has_more_options,
        }
    }

    pub fn root(&self) -> (Option<&str>, Option<&str>) {
        (
            last_value(&self.payload.options, "root"),
            self.payload.subvolume(),
        )
    }
}

fn without_device(path: &str) -> &str {
    let after = path.strip_prefix('(').and_then(|path| path.split_once(')'));
    after.map_or(path, |(_, path)| path)
}

/// GRUB's paths start at the top of a file system, which is `/boot` or lies above it.
fn locate(path: &str) -> PathBuf {
    let path = without_device(path);
    let within = (path.match_indices('/')).map(|(at, _)| Path::new("/boot").join(&path[at + 1..]));
    let mut candidates = within.chain([PathBuf::from(path)]);
    candidates.find(|path| path.is_file()).unwrap_or_default()
}

/// From `vmlinuz-RELEASE`, or from kernel-install's `TOKEN/RELEASE/linux`.
fn version_of(path: &str) -> Option<String> {
    let mut parts = path.rsplit('/');
    let version = match parts.next()? {
        "linux" => parts.next()?,
        name => name.split_once('-')?.1,
    };
    (version.starts_with(|c: char| c.is_ascii_digit())).then(|| version.to_owned())
}

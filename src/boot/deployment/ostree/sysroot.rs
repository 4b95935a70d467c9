//! ostree's deployments, in the order in which the loader offers them.
//!
//! Entry names and the `ostree=` option are positions, which swap at a rollback. Only the checksum
//! says what a deployment is.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::boot::chooser::bls::entry_file::settings;
use crate::boot::chooser::fingerprint::Fingerprinter;
use crate::boot::chooser::ordinary::{self, Payload};
use crate::boot::model::System;
use crate::boot::platform::{system, tools};
use crate::sys::files;
use crate::text;

pub const LOADER: &str = "/boot/loader";
const SYSROOT: &str = "/sysroot";
const UNIT: &str = "health-checker.service";
/// A healthbox without it knows nothing of ostree, and would never end a trial.
const OSTREE_UNIT: &str = "usr/lib/systemd/system/health-checker-ostree.service";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Deployment {
    /// ostree's number for it, which counts a staged one too.
    pub index: usize,
    pub stateroot: String,
    /// `CHECKSUM.SERIAL`. An image that is applied again gets another serial.
    pub id: String,
    pub version: Option<String>,
    pub system: System,
    pub is_booted: bool,
    pub is_pinned: bool,
    /// Of the booted one's stateroot, and booted the ordinary way.
    pub is_ours: bool,
    /// bootc goes back to no other kind.
    pub is_container: bool,
    /// Without the checker it could never pass, so it must not run out of tries.
    pub has_checker: bool,
    /// Empty while it is staged.
    pub entry: Entry,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Sysroot {
    /// The default first.
    pub deployments: Vec<Deployment>,
    /// It becomes the default at shutdown, unless it is locked.
    pub staged: Option<Deployment>,
    pub staged_is_locked: bool,
}

/// The lines of an entry's file.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Entry(pub Vec<(String, String)>);

impl Entry {
    pub fn values(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let lines = self.0.iter().filter(move |(name, _)| name == key);
        lines.map(|(_, value)| value.as_str())
    }

    pub fn value(&self, key: &'static str) -> &str {
        self.values(key).next().unwrap_or_default()
    }

    /// The symbolic link, from the sysroot, by which the initrd finds the deployment.
    pub fn link(&self) -> &str {
        let mut words = self.value("options").split_whitespace();
        (words.find_map(|word| word.strip_prefix("ostree="))).unwrap_or_default()
    }

    pub fn forbids_reboots(&self) -> bool {
        ordinary::last_value(self.value("options"), "health-checker-reboot") == Some("disabled")
    }

    /// What a deployment may add to its commit: options, and further initrds.
    fn additions(&self) -> String {
        let options = self.value("options").split_whitespace();
        let overlays = self.values("initrd").skip(1);
        let words = (options.filter(|word| !word.starts_with("ostree=")))
            .chain(overlays.filter_map(|path| path.rsplit('/').next()));
        Vec::from_iter(words).join(" ")
    }
}

impl Sysroot {
    pub fn read() -> Result<Self, String> {
        // Verifying is slow, and fails on a damaged keyring. Before 2024.1 it cannot be skipped.
        let status = tools::ask("ostree", &["admin", "status", "--skip-signatures"])
            .or_else(|_| tools::ask("ostree", &["admin", "status"]))
            .map_err(|error| error.to_string())?;
        let mut sysroot = Self::parse(&status);
        let booted = (sysroot
            .deployments
            .iter()
            .position(|deployment| deployment.is_booted))
        .ok_or("ostree lists no booted deployment")?;
        let entries = read_entries()?;
        for deployment in &mut sysroot.deployments {
            deployment.complete(&entries)?;
        }
        let running = sysroot.deployments[booted].payload();
        for deployment in &mut sysroot.deployments {
            deployment.is_ours = deployment.payload().can_stand_in_for(&running);
        }
        Ok(sysroot)
    }

    /// Reads `ostree admin status`, which has no `--json` before 2025.3.
    fn parse(status: &str) -> Self {
        let mut all: Vec<(Deployment, &str)> = Vec::new();
        for line in status.lines() {
            match (line.strip_prefix("    "), all.last_mut()) {
                (Some("Pinned: yes"), Some((last, _))) => last.is_pinned = true,
                (Some(detail), Some((last, _))) => {
                    if let Some(version) = detail.strip_prefix("Version: ") {
                        last.version = Some(version.to_owned());
                        last.system.name = last.name();
                    }
                }
                _ => all.extend(Deployment::parse(line, all.len())),
            }
        }
        let mut sysroot = Self::default();
        for (deployment, remarks) in all {
            let is_locked = remarks.contains("(finalization locked)");
            if is_locked || remarks.contains("(staged)") {
                (sysroot.staged, sysroot.staged_is_locked) = (Some(deployment), is_locked);
            } else {
                sysroot.deployments.push(deployment);
            }
        }
        sysroot
    }
}

impl Deployment {
    /// From a line such as `* fedora CHECKSUM.0 (pending)`. Also returns what follows the ID.
    fn parse(line: &str, index: usize) -> Option<(Self, &str)> {
        let rest = line.strip_prefix("* ").or(line.strip_prefix("  "))?;
        let (stateroot, rest) = rest.split_once(' ')?;
        let (id, remarks) = rest.split_once(' ').unwrap_or((rest, ""));
        let (checksum, _) = id.split_once('.')?;
        if checksum.len() != 64 || !checksum.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        let mut deployment = Self {
            index,
            stateroot: stateroot.to_owned(),
            id: id.to_owned(),
            is_booted: line.starts_with('*'),
            ..Self::default()
        };
        deployment.system.name = deployment.name();
        Some((deployment, remarks))
    }

    fn name(&self) -> String {
        let version = self.version.as_ref().map(|version| format!(" {version}"));
        format!(
            "{}{} ({})",
            self.stateroot,
            version.unwrap_or_default(),
            self.short_checksum()
        )
    }

    /// Between such deployments ostree may swap its links, and leave the entries as they are.
    pub fn looks_like(&self, other: &Self) -> bool {
        self.version == other.version && self.entry.value("linux") == other.entry.value("linux")
    }

    pub fn short_checksum(&self) -> &str {
        self.id.get(..12).unwrap_or(&self.id)
    }

    /// A stateroot is an installation, as a machine ID is elsewhere.
    fn payload(&self) -> Payload {
        Payload {
            machine_id: Some(self.stateroot.clone()),
            options: self.entry.additions(),
            has_kernel: true,
            ..Payload::default()
        }
    }

    fn complete(&mut self, entries: &[Entry]) -> Result<(), String> {
        let path = PathBuf::from(format!(
            "ostree/deploy/{}/deploy/{}",
            self.stateroot, self.id
        ));
        let leads_here = |entry: &&Entry| {
            let target = fs::canonicalize(format!("{SYSROOT}{}", entry.link()));
            target.is_ok_and(|target| target.ends_with(&path))
        };
        let entry = entries.iter().find(leads_here);
        self.entry = (entry
            .ok_or_else(|| format!("{} has no entry in {LOADER}", self.system.name))?)
        .clone();

        let checksum = self.id.split('.').next().unwrap_or_default();
        let contents = format!("{} {checksum} {}", self.stateroot, self.entry.additions());
        self.system.fingerprint = Fingerprinter::default().of(&[], &contents);

        let root = Path::new(SYSROOT).join(path);
        let origin = read(format!("{}.origin", root.display()))?;
        self.is_container = origin
            .lines()
            .any(|line| line.starts_with("container-image-reference"));
        self.has_checker = system::is_enabled_in(&root, UNIT) && root.join(OSTREE_UNIT).exists();
        Ok(())
    }
}

/// A file that is absent reads as empty.
pub fn read(path: impl AsRef<Path>) -> Result<String, String> {
    let path = path.as_ref();
    let contents = files::if_present(files::read_text(path))
        .map_err(|error| text::file_error(path, &error))?;
    Ok(contents.unwrap_or_default())
}

fn read_entries() -> Result<Vec<Entry>, String> {
    let directory = Path::new(LOADER).join("entries");
    let mut entries = Vec::new();
    for file in fs::read_dir(&directory)
        .map_err(|error| text::file_error(&directory, &error))?
        .flatten()
    {
        if files::glob_matches("ostree-*.conf", &file.file_name().to_string_lossy()) {
            let text = read(file.path())?;
            let lines = settings(&text).map(|(key, value)| (key.to_owned(), value.to_owned()));
            entries.push(Entry(lines.collect()));
        }
    }
    Ok(entries)
}

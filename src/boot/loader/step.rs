//! Changes to the loader and its files.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::grub::Subvolume;
use super::opensuse::{self, REBOOTED_FILE, STATE_FILE};
use super::pin::Note;
use super::survey::esp;
use crate::boot::platform::tools;
use crate::stored;
use crate::sys::files::{self, PUBLIC};
use crate::sys::{clock, mounts::Mounts};
use crate::text;

/// Each is atomic: after a power cut it has happened or it has not.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    SetOneShot(String),
    SetDefault(Option<String>),
    SetNote(Option<Note>),
    /// With sdbootutil.
    SetDefaultSnapshot(u32),
    SetDefaultSubvolume(u64),
    RecordWorking(Subvolume),
    /// openSUSE's, in `/var`.
    SetRebootedMark(bool),
    /// Ours, on the ESP.
    SetRetriedMark(bool),
}

impl Step {
    pub fn perform(&self) -> io::Result<()> {
        match self {
            Self::Rename { from, to } => files::rename(from, to),
            Self::SetOneShot(name) => tools::run("bootctl", &["set-oneshot", name]),
            Self::SetDefault(name) => {
                tools::run("bootctl", &["set-default", name.as_deref().unwrap_or("")])
            }
            Self::SetNote(Some(note)) => stored::write(&esp::own_file(esp::NOTE)?, note, PUBLIC),
            Self::SetNote(None) => files::remove(&esp::own_file(esp::NOTE)?),
            Self::SetDefaultSnapshot(number) => {
                tools::run("sdbootutil", &["set-default-snapshot", &number.to_string()])
            }
            Self::SetDefaultSubvolume(id) => set_default_subvolume(*id),
            Self::RecordWorking(subvolume) => files::replace(
                Path::new(STATE_FILE),
                opensuse::format_state(subvolume).as_bytes(),
                PUBLIC,
            ),
            Self::SetRebootedMark(is_set) => set_mark(Path::new(REBOOTED_FILE), *is_set),
            Self::SetRetriedMark(is_set) => set_mark(&esp::own_file(esp::RETRIED)?, *is_set),
        }
    }
}

fn set_mark(path: &Path, is_set: bool) -> io::Result<()> {
    if !is_set {
        return files::remove(path);
    }
    files::replace(
        path,
        (text::timestamp(clock::unix_time()) + "\n").as_bytes(),
        PUBLIC,
    )
}

/// This needs a writable mount, which a transactional system's root is not.
fn set_default_subvolume(id: u64) -> io::Result<()> {
    let mounts = Mounts::current()?;
    let point = match mounts.at("/.snapshots") {
        Some(mount) => {
            if mount.has("ro") {
                tools::run("mount", &["-o", "remount,rw", "/.snapshots"])?;
            }
            "/.snapshots"
        }
        None => "/",
    };
    tools::run(
        "btrfs",
        &["subvolume", "set-default", &id.to_string(), point],
    )?;
    Ok(nix::unistd::syncfs(std::fs::File::open(point)?)?)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rename { to, .. } => write!(f, "mark the entry bad, as {}", to.display()),
            Self::SetOneShot(name) => write!(f, "have {name} booted next"),
            Self::SetDefault(Some(name)) => write!(f, "pin {name} as the default"),
            Self::SetDefault(None) => write!(f, "unpin the default entry"),
            Self::SetNote(Some(_)) => write!(f, "note the pin as ours"),
            Self::SetNote(None) => write!(f, "remove the note of our pin"),
            Self::SetDefaultSnapshot(number) => write!(f, "make snapshot {number} the default"),
            Self::SetDefaultSubvolume(id) => write!(f, "make subvolume {id} the default"),
            Self::RecordWorking(subvolume) => {
                write!(f, "record {} in {STATE_FILE}", subvolume.path)
            }
            Self::SetRebootedMark(true) => write!(f, "create {REBOOTED_FILE}"),
            Self::SetRebootedMark(false) => write!(f, "remove {REBOOTED_FILE}"),
            Self::SetRetriedMark(true) => write!(f, "create {} on the ESP", esp::RETRIED),
            Self::SetRetriedMark(false) => write!(f, "remove {} from the ESP", esp::RETRIED),
        }
    }
}

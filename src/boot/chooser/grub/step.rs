//! Changes to GRUB's files.

use std::any::Any;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, io};

use super::files::{APT_SETTINGS, SOURCE_LINE};
use super::{Record, script};
use crate::boot::chooser::marks;
use crate::boot::model;
use crate::boot::platform::tools;
use crate::sys::files::{self, PRIVATE, PUBLIC};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    WriteScript {
        path: PathBuf,
        text: String,
        record: Box<Record>,
        /// GRUB compares times, so the script must not seem older if the clock has gone back.
        not_before: Option<SystemTime>,
    },
    ResetCounter(PathBuf),
    /// Adds our line to `custom.cfg`, or takes it out.
    SetSourced(PathBuf, bool),
    SetAptSettings(Option<String>),
    /// Takes our options out of an entry file.
    Unmark(PathBuf),
    Remove(PathBuf),
}

impl Step {
    fn path(&self) -> &Path {
        match self {
            Self::SetAptSettings(_) => Path::new(APT_SETTINGS),
            Self::WriteScript { path, .. }
            | Self::ResetCounter(path)
            | Self::SetSourced(path, _)
            | Self::Unmark(path)
            | Self::Remove(path) => path,
        }
    }
}

impl model::Step for Step {
    fn perform(&self) -> io::Result<()> {
        let path = self.path();
        tools::make_writable(path)?;
        match self {
            Self::WriteScript {
                text, not_before, ..
            } => {
                // Like grub.cfg, it has the kernel's options, and those may be secret.
                files::overwrite(path, text.as_bytes(), PRIVATE)?;
                match not_before.filter(|time| *time > SystemTime::now()) {
                    Some(time) => File::open(path)?.set_modified(time),
                    None => Ok(()),
                }
            }
            Self::ResetCounter(_) => {
                files::overwrite(path, script::empty_counter().as_bytes(), PUBLIC)
            }
            Self::SetSourced(_, is_sourced) => set_last_line(path, SOURCE_LINE, *is_sourced),
            Self::SetAptSettings(Some(text)) => files::replace(path, text.as_bytes(), PUBLIC),
            Self::Unmark(_) => marks::set_in_entry(path, None),
            Self::SetAptSettings(None) | Self::Remove(_) => files::remove(path),
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_routine(&self) -> bool {
        !matches!(self, Self::WriteScript { record, .. } if record.diversion.is_some())
    }
}

/// Adds a line to the admin's `custom.cfg` or takes it out, and keeps every other byte. The line
/// goes last, so that it sees a default that the admin sets there.
pub fn set_last_line(path: &Path, line: &str, is_wanted: bool) -> io::Result<()> {
    let old = files::if_present(fs::read(path))?.unwrap_or_default();
    let lines = old.split_inclusive(|byte| *byte == b'\n');
    let admins = lines.filter(|other| other.trim_ascii() != line.as_bytes());
    let mut new = Vec::from_iter(admins.flatten().copied());
    if is_wanted {
        new.extend(
            new.last()
                .is_some_and(|last| *last != b'\n')
                .then_some(b'\n'),
        );
        new.extend(line.bytes().chain([b'\n']));
    }
    if new == old {
        Ok(())
    } else if new.is_empty() && !path.is_symlink() {
        files::remove(path)
    } else {
        files::edit(path, &new)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = self.path().display();
        match self {
            Self::WriteScript { record, .. } => {
                let Some(diversion) = &record.diversion else {
                    return write!(f, "leave GRUB's default alone");
                };
                let (update, fallback) = (&diversion.update.name, &diversion.fallback.name);
                match diversion.tries {
                    0 => write!(f, "have GRUB boot {fallback} in place of {update}"),
                    1 => write!(f, "have GRUB try {update} once, then {fallback}"),
                    tries => write!(f, "have GRUB try {update} {tries} times, then {fallback}"),
                }
            }
            Self::ResetCounter(_) | Self::SetAptSettings(Some(_)) => write!(f, "write {path}"),
            Self::SetSourced(_, true) => write!(f, "add our line to {path}"),
            Self::SetSourced(_, false) => write!(f, "take our line out of {path}"),
            Self::Unmark(_) => write!(f, "take our options out of {path}"),
            Self::SetAptSettings(None) | Self::Remove(_) => write!(f, "remove {path}"),
        }
    }
}

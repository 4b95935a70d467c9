//! Changes to the loader and its files.

use std::any::Any;
use std::path::PathBuf;
use std::{fmt, io};

use super::pin::Note;
use super::try_options::TOKEN;
use crate::boot::chooser::marks;
use crate::boot::model;
use crate::boot::platform::tools;
use crate::stored;
use crate::sys::files::{self, PUBLIC};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Changes an entry's counter.
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    SetOneShot(String),
    SetDefault(Option<String>),
    SetNote(PathBuf, Option<Note>),
    /// Adds the options of a try to an entry, or takes them out.
    SetTryOptions(PathBuf, bool),
}

impl model::Step for Step {
    fn perform(&self) -> io::Result<()> {
        match self {
            // Two systems may differ in nothing but the counter.
            Self::Rename { to, .. } if to.exists() => Err(io::ErrorKind::AlreadyExists.into()),
            Self::Rename { from, to } => files::rename(from, to),
            Self::SetOneShot(name) => tools::run("bootctl", &["set-oneshot", name]),
            Self::SetDefault(name) => {
                tools::run("bootctl", &["set-default", name.as_deref().unwrap_or("")])
            }
            Self::SetNote(path, Some(note)) => stored::write(path, note, PUBLIC),
            Self::SetNote(path, None) => files::remove(path),
            Self::SetTryOptions(path, is_set) => marks::set_in_entry(path, is_set.then_some(TOKEN)),
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_routine(&self) -> bool {
        matches!(self, Self::SetNote(..) | Self::SetTryOptions(..))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rename { from, to } => {
                let name = to.file_name().unwrap_or_default().to_string_lossy();
                write!(f, "rename {} to {name}", from.display())
            }
            Self::SetOneShot(name) => write!(f, "have {name} booted next"),
            Self::SetDefault(Some(name)) => write!(f, "pin {name} as the default"),
            Self::SetDefault(None) => write!(f, "unpin the default entry"),
            Self::SetNote(path, Some(_)) => write!(f, "note the pin as ours in {}", path.display()),
            Self::SetTryOptions(path, true) => write!(f, "add our options to {}", path.display()),
            Self::SetTryOptions(path, false) => {
                write!(f, "take our options out of {}", path.display())
            }
            Self::SetNote(path, None) => write!(f, "remove {}", path.display()),
        }
    }
}

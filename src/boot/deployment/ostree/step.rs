//! Changes to ostree's deployments, and to our files beside them.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::loader::Loader;
use super::sysroot::Entry;
use super::trial::{self, Trial};
use crate::boot::model;
use crate::boot::platform::tools;
use crate::check::Command;
use crate::sys::files::{self, PUBLIC};

/// Has the ID of the deployment that we pinned. ostree does not record whose a pin is.
pub const PIN_NOTE: &str = "/boot/health-checker.pinned";
/// A rollback ends with pruning the repository, which is slow on an SD card.
const TIMEOUT: Duration = Duration::from_secs(240);

/// The program that updates this machine.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Owner {
    Bootc,
    RpmOstree,
}

impl Owner {
    pub fn program(self) -> &'static str {
        match self {
            Self::Bootc => "bootc",
            Self::RpmOstree => "rpm-ostree",
        }
    }
}

/// A `String` is a system's name, for people.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// It takes no target, and toggles. It is planned only while it would lead to this system.
    Rollback(Owner, String),
    SetDefault {
        index: usize,
        name: String,
    },
    SetPinned {
        index: usize,
        name: String,
        is_pinned: bool,
    },
    NotePin(Option<String>),
    Arm {
        loader: Loader,
        trial: Box<Trial>,
        update: (String, Entry),
        fallback: (String, Entry),
    },
    Disarm,
    /// Takes our line out of this `custom.cfg`.
    Unsource(PathBuf),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rollback(owner, name) => {
                write!(f, "make {name} the default with {}", owner.program())
            }
            Self::SetDefault { name, .. } => write!(f, "make {name} the default with ostree"),
            Self::SetPinned {
                name,
                is_pinned: true,
                ..
            } => write!(f, "pin {name}, so that ostree keeps it"),
            Self::SetPinned { name, .. } => write!(f, "unpin {name}"),
            Self::NotePin(Some(_)) => write!(f, "note the pin as ours"),
            Self::NotePin(None) => write!(f, "remove the note of our pin"),
            Self::Arm {
                trial,
                update: (update, _),
                fallback: (fallback, _),
                ..
            } => match trial.tries {
                1 => write!(f, "have the loader try {update} once, then {fallback}"),
                tries => write!(
                    f,
                    "have the loader try {update} {tries} times, then {fallback}"
                ),
            },
            Self::Disarm => write!(f, "leave the loader's default to ostree"),
            Self::Unsource(path) => write!(f, "take our line out of {}", path.display()),
        }
    }
}

impl model::Step for Step {
    fn perform(&self) -> io::Result<()> {
        let run = |program, args: &[&str]| {
            tools::run_within(program, &Command::new(program, args), TIMEOUT)
        };
        match self {
            Self::Rollback(owner, _) => run(owner.program(), &["rollback"]),
            Self::SetDefault { index, .. } => {
                run("ostree", &["admin", "set-default", &index.to_string()])
            }
            Self::SetPinned {
                index,
                is_pinned: true,
                ..
            } => run("ostree", &["admin", "pin", &index.to_string()]),
            Self::SetPinned { index, .. } => {
                run("ostree", &["admin", "pin", "--unpin", &index.to_string()])
            }
            Self::NotePin(id) => {
                let path = Path::new(PIN_NOTE);
                tools::make_writable(path)?;
                match id {
                    Some(id) => files::replace(path, format!("{id}\n").as_bytes(), PUBLIC),
                    None => files::remove(path),
                }
            }
            Self::Arm {
                loader,
                trial,
                update,
                fallback,
            } => loader.arm(trial, &update.1, &fallback.1),
            Self::Disarm => trial::disarm(),
            Self::Unsource(path) => trial::set_sourced(path, false),
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_routine(&self) -> bool {
        matches!(self, Self::NotePin(_) | Self::Disarm | Self::Unsource(_))
    }
}

//! Where the memory, the history and the last report live, and how far that place can be trusted.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};

use crate::boot::records::report::Report;
use crate::boot::records::state::State;
use crate::stored;
use crate::sys::files::{self, PRIVATE, PUBLIC};
use crate::sys::mounts::{Mount, Mounts};
use crate::text;

const DIRECTORY: &str = "/var/lib/health-checker";
/// For machines whose `/var` is rolled back with the root.
const BESIDE_SNAPSHOTS: &str = "/.snapshots/health-checker";
pub const RUNTIME_DIRECTORY: &str = "/run/health-checker";

const STATE: &str = "state.json";
const REPORT: &str = "report.json";
const PRIVATE_REPORT: &str = "report-with-output.json";
const PRIVATE_FAILURE: &str = "last-failed-boot.json";

pub struct StateDirectory {
    pub path: PathBuf,
    /// Why what is written here cannot be counted on at the next boot.
    pub unreliable: Option<&'static str>,
    /// Why the state file could not be read. It is not overwritten then.
    pub unreadable: Option<io::Error>,
}

impl StateDirectory {
    pub fn open() -> (Self, State) {
        let (path, unreliable) = locate(&Mounts::current().unwrap_or_default());
        let mut directory = Self {
            path,
            unreliable,
            unreadable: None,
        };
        let path = directory.path.join(STATE);
        let state = stored::read(&path).unwrap_or_else(|error| {
            log::warn!(
                "Cannot use {}, and leaving it as it is: {}",
                path.display(),
                text::os_error(&error)
            );
            directory.unreadable = Some(error);
            None
        });
        (directory, state.unwrap_or_default())
    }

    pub fn is_reliable(&self) -> bool {
        self.unreliable.is_none() && self.unreadable.is_none()
    }

    /// Starts afresh, keeping the damaged file beside the new one. This forgets any count of
    /// reboots, so it is only for a boot that has passed.
    pub fn set_damage_aside(&mut self) {
        let is_damage = |error: &io::Error| {
            matches!(
                error.kind(),
                io::ErrorKind::InvalidData | io::ErrorKind::FileTooLarge
            )
        };
        if self.unreadable.as_ref().is_some_and(is_damage) {
            let mut names = (1..).map(|number| self.path.join(format!("{STATE}.damaged-{number}")));
            let aside = names.find(|name| !name.exists()).unwrap_or_default();
            if files::rename(&self.path.join(STATE), &aside).is_ok() {
                log::warn!("The damaged state is now {}", aside.display());
                self.unreadable = None;
            }
        }
    }

    /// Returns whether the next boot will find it.
    pub fn save(&self, state: &State) -> bool {
        let written =
            self.unreadable.is_none() && publish(&self.path.join(STATE), &stored::encode(state));
        written && self.is_reliable()
    }

    /// Goes to `/run` if the disk will not take it, so that `status` still has this boot.
    pub fn save_report(&self, report: &Report) {
        let write = |directory: &Path| {
            stored::write(&directory.join(PRIVATE_REPORT), report, PRIVATE)?;
            stored::write(&directory.join(REPORT), &report.without_output(), PUBLIC)
        };
        let runtime = Path::new(RUNTIME_DIRECTORY);
        if write(&self.path).is_ok() {
            [REPORT, PRIVATE_REPORT]
                .iter()
                .for_each(|name| drop(files::remove(&runtime.join(name))));
        } else if let Err(error) = write(runtime) {
            log::warn!(
                "Cannot keep the report for \"health-checker status\": {}",
                text::os_error(&error)
            );
        }
    }

    /// Keeps the checks' output beyond the next report, for the admin who comes after a rollback.
    pub fn save_failure(&self, report: &Report) {
        let _ = stored::write(&self.path.join(PRIVATE_FAILURE), report, PRIVATE);
    }

    /// With the checks' output, if we may read it.
    pub fn last_report(&self) -> Option<Report> {
        let directories = [Path::new(RUNTIME_DIRECTORY), &self.path];
        let mut paths = directories
            .into_iter()
            .flat_map(|dir| [dir.join(PRIVATE_REPORT), dir.join(REPORT)]);
        paths.find_map(|path| read_report(&path))
    }

    pub fn last_failure(&self) -> Option<Report> {
        read_report(&self.path.join(PRIVATE_FAILURE))
    }
}

/// Writes a file that anybody may read, or warns. Returns whether it was written.
pub fn publish(path: &Path, contents: &str) -> bool {
    let warn = |error: &io::Error| {
        log::warn!("Cannot write {}: {}", path.display(), text::os_error(error))
    };
    files::replace(path, contents.as_bytes(), PUBLIC)
        .inspect_err(warn)
        .is_ok()
}

fn read_report(path: &Path) -> Option<Report> {
    stored::read(path).unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            log::warn!("Cannot use {}: {}", path.display(), text::os_error(&error));
        }
        None
    })
}

fn locate(mounts: &Mounts) -> (PathBuf, Option<&'static str>) {
    let holder = |directory: &str| {
        let real = Path::new(directory)
            .ancestors()
            .find_map(|path| fs::canonicalize(path).ok())?;
        mounts.holding(real)
    };
    let is_root_snapshot = |mount: &Mount| {
        mount.point == Path::new("/")
            && mount
                .subvolume()
                .is_some_and(|path| path.contains("snapshot"))
    };
    let in_snapshot = holder(DIRECTORY).is_some_and(is_root_snapshot);
    let directory = if in_snapshot && mounts.at("/.snapshots").is_some() {
        BESIDE_SNAPSHOTS
    } else {
        DIRECTORY
    };
    let unreliable = match holder(directory) {
        Some(mount) if mount.is_volatile() => Some("it is in memory or on an overlay"),
        Some(mount) if mount.has("ro") => Some("it is read-only"),
        Some(mount) if is_root_snapshot(mount) => Some("it would be rolled back with the root"),
        _ => None,
    };
    (directory.into(), unreliable)
}

/// Held by the run that may change things. Only root can open the file, so nobody else can block it.
pub fn lock() -> io::Result<Flock<File>> {
    files::make_directory(Path::new(RUNTIME_DIRECTORY))?;
    let file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(PRIVATE)
        .open(Path::new(RUNTIME_DIRECTORY).join("lock"))?;
    Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|(_, errno)| errno.into())
}

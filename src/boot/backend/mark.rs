//! The count of reboots outside `/var`. Without it, a `/var` that is reset at each boot would
//! make every failed boot look like the first.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::boot::model::{self, Mark, Plan, RebootCount};
use crate::boot::platform::tools;
use crate::stored;
use crate::sys::files::{self, PUBLIC};
use crate::sys::mounts::Mounts;

const BESIDE_SNAPSHOTS: &str = "/.snapshots/health-checker.reboots";
const ON_ROOT: &str = "/.health-checker.reboots";

/// Each place for the mark, the best first, and what it holds.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Marks(pub Vec<(PathBuf, Option<RebootCount>)>);

impl Marks {
    /// There is no place at all if one cannot be read, as it may hold the highest count.
    pub fn survey(loaders_file: Option<PathBuf>) -> Self {
        let mounts = Mounts::current().unwrap_or_default();
        let root = mounts
            .at("/")
            .filter(|root| !root.is_volatile() && !root.has("ro"));
        let places = [
            loaders_file,
            mounts.at("/.snapshots").map(|_| BESIDE_SNAPSHOTS.into()),
            root.map(|_| ON_ROOT.into()),
        ];
        let marks = places
            .into_iter()
            .flatten()
            .map(|path| read(&path).map(|count| (path, count)));
        Self(marks.collect::<io::Result<_>>().unwrap_or_default())
    }

    pub fn mark(&self) -> Mark {
        let counts = self.0.iter().filter_map(|(_, count)| count.as_ref());
        match counts.max_by_key(|count| count.reboots) {
            Some(count) => Mark::Present(count.clone()),
            None if self.0.is_empty() => Mark::Impossible,
            None => Mark::Absent,
        }
    }

    /// Writes the first place that takes it, and only then clears the others.
    pub fn plan(&self, wanted: &Option<RebootCount>) -> Plan {
        let is_written = wanted.is_none() || self.0.iter().any(|(_, count)| count == wanted);
        model::plan(self.0.iter().filter_map(|(path, count)| match is_written {
            false => Some(SetMark(path.clone(), wanted.clone())),
            true => (count.is_some() && count != wanted).then(|| SetMark(path.clone(), None)),
        }))
    }
}

fn read(path: &Path) -> io::Result<Option<RebootCount>> {
    match stored::read(path) {
        // Format 1 has only the time of its one retry.
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(Some(RebootCount {
            reboots: 1,
            since: None,
        })),
        read => read,
    }
}

#[derive(Debug)]
pub struct SetMark(pub PathBuf, pub Option<RebootCount>);

impl model::Step for SetMark {
    fn perform(&self) -> io::Result<()> {
        tools::make_writable(&self.0)?;
        match &self.1 {
            Some(count) => stored::write(&self.0, count, PUBLIC),
            None => files::remove(&self.0),
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn is_routine(&self) -> bool {
        true
    }
}

impl fmt::Display for SetMark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.1 {
            Some(_) => write!(f, "count the reboot in {}", self.0.display()),
            None => write!(f, "remove {}", self.0.display()),
        }
    }
}

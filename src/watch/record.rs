//! What outlasts a watcher. Every local user can read these files, so they hold no secret.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::scope::{Name, Scope};
use crate::sys::files;
use crate::{stored, text};

pub const KEPT_RESTARTS: usize = 5;

/// Lives in `/run`, so that a full disk cannot undo the back-off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// `None` while a service starts that was not unhealthy before.
    pub is_healthy: Option<bool>,
    pub since: i64,
    /// The latest failure, until a check passes.
    pub reason: Option<String>,
    /// Why an unhealthy service is not being restarted.
    pub not_restarted: Option<String>,
    /// The `InvocationID` of the last run of the service that passed.
    pub passed_in: String,
    pub backoff: Option<Backoff>,
    pub history: History,
}

/// Restarts that brought no lasting health.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub restarts: u32,
    /// The last one's time on the monotonic clock.
    pub at: Duration,
}

/// The part that also outlasts a reboot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The revision of the settings whose check has passed.
    pub passed_with: Option<String>,
    pub restart_count: u64,
    /// The latest, oldest first.
    pub restarts: Vec<Restart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub time: i64,
    pub reason: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pause {
    /// Seconds since 1970. Without it the pause lasts until `resume`.
    pub until: Option<i64>,
}

/// The files of one watch.
pub struct Store {
    record: PathBuf,
    history: PathBuf,
    pause: PathBuf,
}

impl Store {
    pub fn new(scope: &Scope, name: &Name) -> Self {
        Self {
            record: scope.runtime.join(format!("{name}.json")),
            history: scope.state.join(format!("{name}.json")),
            pause: scope.state.join(format!("{name}.pause")),
        }
    }

    /// Without a record, the check has never passed, which restarts nothing.
    pub fn load(&self) -> Record {
        (stored::read(&self.record).ok().flatten()).unwrap_or_else(|| Record {
            history: stored::read(&self.history)
                .ok()
                .flatten()
                .unwrap_or_default(),
            ..Record::default()
        })
    }

    /// Writes what differs from `saved`. Only the history's failure is no error.
    pub fn save(&self, record: &Record, saved: Option<&Record>) -> Result<(), String> {
        write(&self.record, record)?;
        if saved.is_none_or(|saved| saved.history != record.history) {
            let is_newer = stored::read::<History>(&self.history)
                .is_err_and(|error| error.kind() == io::ErrorKind::Unsupported);
            if let Some(Err(problem)) = (!is_newer).then(|| write(&self.history, &record.history)) {
                log::warn!("The list of restarts will not outlast a reboot: {problem}");
            }
        }
        Ok(())
    }

    /// The pause in force. One that cannot be read still forbids restarts.
    pub fn pause(&self, unix_time: i64) -> Option<Pause> {
        let pause = stored::read(&self.pause).unwrap_or(Some(Pause { until: None }));
        pause.filter(|pause| pause.until.is_none_or(|until| unix_time < until))
    }

    pub fn set_pause(&self, pause: Option<Pause>) -> Result<(), String> {
        match pause {
            Some(pause) => write(&self.pause, &pause),
            None => remove(&self.pause),
        }
    }

    pub fn forget(&self) -> Result<(), String> {
        [&self.record, &self.history, &self.pause]
            .into_iter()
            .try_for_each(|path| remove(path))
    }
}

fn write(path: &Path, contents: &impl Serialize) -> Result<(), String> {
    stored::write(path, contents, files::PUBLIC).map_err(|error| text::file_error(path, &error))
}

pub fn remove(path: &Path) -> Result<(), String> {
    files::remove(path).map_err(|error| text::file_error(path, &error))
}

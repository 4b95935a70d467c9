//! What recovery remembers from one boot to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Decision;

const REMEMBERED_PASSES: usize = 16;

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Memory {
    /// Entries that passed here, the latest first.
    pub passed: Vec<String>,
    /// Entries that were out of tries at the last pass. Any other is a newly failed update.
    pub exhausted: Vec<String>,
    pub episode: Episode,
}

/// What has been tried since the last pass.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Episode {
    /// Automatic reboots in a row.
    pub reboots: u32,
    pub retries: BTreeMap<String, u32>,
    pub given_up: Vec<String>,
    /// The entry that we asked the loader for.
    pub sent_to: Option<String>,
    /// The last resort has run, so the next boot is somebody else's doing.
    pub ended: bool,
}

impl Memory {
    pub fn known_good(&self) -> Option<&str> {
        self.passed.first().map(String::as_str)
    }

    pub fn has_passed(&self, entry: &str) -> bool {
        self.passed.iter().any(|passed| passed == entry)
    }

    pub fn record_pass(&mut self, entry: &str, exhausted: Vec<String>) {
        let episode = std::mem::take(&mut self.episode);
        self.passed
            .retain(|passed| passed != entry && !episode.has_given_up(passed));
        self.passed.insert(0, entry.to_owned());
        self.passed.truncate(REMEMBERED_PASSES);
        self.exhausted = exhausted;
    }
}

impl Episode {
    pub fn has_given_up(&self, entry: &str) -> bool {
        self.given_up.iter().any(|given_up| given_up == entry)
    }

    pub fn retries_of(&self, entry: &str) -> u32 {
        self.retries.get(entry).copied().unwrap_or(0)
    }

    /// Notes what is about to be done about a failure of `entry`.
    pub fn record(&mut self, entry: &str, decision: &Decision) {
        match decision {
            Decision::Report { .. } | Decision::FullReboot => {}
            Decision::Retry => {
                self.retries
                    .insert(entry.to_owned(), self.retries_of(entry).saturating_add(1));
                self.sent_to = Some(entry.to_owned());
            }
            Decision::Rollback { to } => {
                self.give_up(entry);
                self.sent_to = Some(to.clone());
            }
            Decision::LastResort { .. } => {
                self.retries.entry(entry.to_owned()).or_default();
                (self.reboots, self.sent_to, self.ended) = (0, None, true);
            }
        }
    }

    fn give_up(&mut self, entry: &str) {
        if !self.has_given_up(entry) {
            self.given_up.push(entry.to_owned());
        }
    }
}

//! What recovery remembers from one boot to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Decision;
use crate::boot::loader::{Alternative, Situation};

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
    /// Once the last resort has run: the entries that there were. Any other starts a new episode.
    pub ended_with: Option<Vec<String>>,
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

    /// Notes what is about to be done about a failed boot.
    pub fn record_failure(&mut self, boot: &Situation, decision: &Decision) {
        let entry = boot.entry.clone();
        match decision {
            Decision::Report { .. } | Decision::FullReboot => {}
            Decision::Retry => {
                let retries = self.episode.retries.entry(entry.clone()).or_default();
                *retries = retries.saturating_add(1);
                self.episode.sent_to = Some(entry);
            }
            Decision::Rollback { to } => {
                if !self.episode.has_given_up(&entry) {
                    self.episode.given_up.push(entry);
                }
                self.episode.sent_to = Some(to.clone());
            }
            Decision::LastResort { .. } => {
                let others = self.usable_others(boot).map(|other| other.entry.clone());
                self.episode.ended_with = Some(others.chain([entry]).collect());
                self.episode.sent_to = None;
            }
        }
    }

    /// Gives an update the full count of reboots, although an earlier one has used them up.
    pub fn begin_boot(&mut self, boot: &Situation) {
        let is_new = self
            .episode
            .ended_with
            .as_ref()
            .is_some_and(|entries| !entries.contains(&boot.entry));
        if is_new && boot.counter.is_none_or(|counter| counter.left > 0) {
            self.episode = Episode::default();
        }
    }

    /// The other entries that something vouches for.
    pub fn usable_others<'a>(&self, boot: &'a Situation) -> impl Iterator<Item = &'a Alternative> {
        boot.others
            .iter()
            .filter(|other| other.trusted || self.has_passed(&other.entry))
    }
}

impl Episode {
    pub fn has_given_up(&self, entry: &str) -> bool {
        self.given_up.iter().any(|given_up| given_up == entry)
    }

    pub fn retries_of(&self, entry: &str) -> u32 {
        self.retries.get(entry).copied().unwrap_or(0)
    }
}

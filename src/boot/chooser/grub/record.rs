//! What our script does, as its first line says.

use serde::{Deserialize, Serialize};

use super::script;
use crate::boot::chooser::marks;
use crate::boot::model::System;

const PREFIX: &str = "# Written by health-checker(8): ";

#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Record {
    /// Goes up for each trial. It names the count, so nothing ever has to reset GRUB's counter.
    pub trial: u32,
    pub diversion: Option<Diversion>,
    /// The ID of the boot in which the trial took effect.
    #[serde(default)]
    pub since_boot: String,
    /// The kernel and the options that last passed. `update-grub` changes those of all entries.
    #[serde(default)]
    pub good_kernel_line: Option<String>,
}

/// The default boots until it has used its tries, and then the fallback does.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Diversion {
    pub update: System,
    /// A change of the default is the admin's word, and ends the diversion.
    pub default_value: String,
    /// Zero once it is held back.
    pub tries: u32,
    pub fallback: System,
}

impl Record {
    pub fn parse(script: &str) -> Option<Self> {
        serde_json::from_str(script.lines().next()?.strip_prefix(PREFIX)?).ok()
    }

    pub fn as_comment(&self) -> String {
        PREFIX.to_owned() + &serde_json::to_string(self).unwrap_or_default()
    }

    pub fn token(&self) -> String {
        // The trials start again at 1 if the script is lost, while GRUB's count may live on.
        let update = self.diversion.as_ref().map(|diversion| &diversion.update);
        let digest = update.and_then(|update| update.fingerprint.as_deref());
        let digest = digest.unwrap_or_default().chars();
        let digest = String::from_iter(digest.filter(char::is_ascii_alphanumeric).take(8));
        format!("{}-{digest}", self.trial)
    }

    /// Which try of this trial the command line is that of.
    pub fn try_in(&self, command_line: &str) -> Option<u32> {
        script::tries_in(marks::find(command_line, marks::TRY)?, &self.token())
    }
}

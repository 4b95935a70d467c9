//! Our files beside `grub.cfg`, and which of them need writing or removing.
//!
//! GRUB replays no journal, so after a power cut it may miss a new file or a new size. The script
//! and the counter are therefore made at the first pass, and from then on only overwritten.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Record, Step, script};

pub const SCRIPT: &str = "health-checker.cfg";
pub const COUNTER: &str = "health-checker.env";
pub const CUSTOM: &str = "custom.cfg";
pub const MARK: &str = "health-checker.reboots";
pub const APT_SETTINGS: &str = "/etc/apt/apt.conf.d/50health-checker";

pub const SOURCE_LINE: &str =
    "if [ -f $prefix/health-checker.cfg ]; then source $prefix/health-checker.cfg; fi";
const SCRIPT_SIZE: usize = 8192;

/// The texts are `None` where a file is absent.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Files {
    pub directory: PathBuf,
    /// `grub.cfg` sources `custom.cfg`.
    pub reads_custom: bool,
    pub custom: Option<String>,
    pub script: Option<String>,
    pub record: Record,
    pub counter: Option<String>,
    /// What the menu is made from, as paths from the directory.
    pub sources: Vec<String>,
    /// When the last of them changed, if that was after the script.
    pub changed_since: Option<SystemTime>,
    pub has_apt: bool,
    pub apt_settings: Option<String>,
    /// Entry files into which our options have been copied.
    pub marked_entries: Vec<PathBuf>,
}

impl Files {
    /// Whether GRUB runs the script.
    pub fn is_sourced(&self) -> bool {
        self.reads_custom && self.custom_lines().any(|line| line == SOURCE_LINE)
    }

    fn custom_lines(&self) -> impl Iterator<Item = &str> {
        let lines = self.custom.iter().flat_map(|text| text.lines());
        lines.map(str::trim).filter(|line| !line.is_empty())
    }

    fn unmarking(&self) -> Vec<Step> {
        Vec::from_iter(self.marked_entries.iter().cloned().map(Step::Unmark))
    }

    /// `good_kernel` is the release that apt must keep.
    pub(super) fn installation(
        &self,
        record: &Record,
        commands: &str,
        good_kernel: Option<&str>,
    ) -> Vec<Step> {
        let mut steps = self.unmarking();
        let empty = script::empty_counter();
        let is_sound = |text: &String| {
            text.len() == empty.len() && text.lines().next() == empty.lines().next()
        };
        if !self.counter.as_ref().is_some_and(is_sound) {
            steps.push(Step::ResetCounter(self.directory.join(COUNTER)));
        }

        let mut text = format!("{}\n{commands}", record.as_comment());
        let size = (text.len() + 1).next_multiple_of(SCRIPT_SIZE);
        text += &"#".repeat(size - text.len() - 1);
        text.push('\n');
        let is_stale = self.changed_since.is_some() && !commands.is_empty();
        if self.script.as_ref() != Some(&text) || is_stale {
            steps.push(Step::WriteScript {
                path: self.directory.join(SCRIPT),
                text,
                record: Box::new(record.clone()),
                not_before: self.changed_since,
            });
        }

        if self.custom_lines().last() != Some(SOURCE_LINE) {
            steps.push(Step::SetSourced(self.directory.join(CUSTOM), true));
        }

        let apt_settings = good_kernel.filter(|_| self.has_apt).map(never_autoremove);
        if apt_settings != self.apt_settings {
            steps.push(Step::SetAptSettings(apt_settings));
        }
        steps
    }

    pub(super) fn removal(&self) -> Vec<Step> {
        let mut steps = self.unmarking();
        let remove = |text: &Option<String>, name| {
            (text.as_ref()).map(|_| Step::Remove(self.directory.join(name)))
        };
        if self.custom_lines().any(|line| line == SOURCE_LINE) {
            steps.push(Step::SetSourced(self.directory.join(CUSTOM), false));
        }
        steps.extend(remove(&self.counter, COUNTER));
        steps.extend(
            self.apt_settings
                .is_some()
                .then_some(Step::SetAptSettings(None)),
        );
        // While it is there, health-checker-disarm.service finishes the job.
        steps.extend(remove(&self.script, SCRIPT));
        steps
    }
}

/// apt spares the running kernel and the newest, and the good one may be neither.
fn never_autoremove(version: &str) -> String {
    let literal = |c: char| match c {
        '.' | '+' => format!("[{c}]"),
        _ if c.is_ascii_alphanumeric() || c == '-' => c.to_string(),
        _ => ".".to_owned(),
    };
    let pattern = String::from_iter(version.chars().map(literal));
    format!(
        "// Written by health-checker(8): keeps the kernel that an update falls back to.\n\
         APT::NeverAutoRemove {{ \"^linux-.*-{pattern}(-unsigned)?$\"; }};\n"
    )
}

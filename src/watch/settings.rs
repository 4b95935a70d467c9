//! `NAME.conf`: reading it, and writing it for `add`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, iter};

use super::scope::{Name, Scope};
use crate::check::{Definition, definition};
use crate::config::{self, Document, value};

const HEADER: &str = "# See health-watch.conf(5). After an edit, run: health-watch add UNIT";

pub struct Settings {
    pub check: Definition,
    pub timeout: Duration,
    pub policy: Policy,
    pub before_restart: Option<String>,
    pub on_change: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub interval: Duration,
    pub retries: u32,
    pub start_period: Duration,
    pub restarts: bool,
}

pub fn own_path(scope: &Scope, name: &Name) -> PathBuf {
    scope.config.join(format!("{name}.conf"))
}

/// The file that applies.
pub fn path(scope: &Scope, name: &Name) -> Option<PathBuf> {
    let shipped = scope.shipped.join(format!("{name}.conf"));
    [own_path(scope, name), shipped]
        .into_iter()
        .find(|path| path.symlink_metadata().is_ok())
}

impl Settings {
    /// Also gives a text that changes whenever the file does, and betrays nothing of it.
    pub fn load(scope: &Scope, name: &Name) -> Result<(Self, String), String> {
        let absent = || {
            let (path, flag) = (own_path(scope, name), scope.flag());
            format!(
                "there is no {}; write: health-watch{flag} add {name} TARGET",
                path.display()
            )
        };
        let path = path(scope, name).ok_or_else(absent)?;
        let revision = (path.metadata())
            .map(|file| format!("{}:{}.{}", file.ino(), file.ctime(), file.ctime_nsec()));
        let text = config::read(&path).ok_or_else(absent)?;
        Ok((Self::parse(name, path, text)?, revision.unwrap_or_default()))
    }

    /// An unknown key is a mistake too, as it may have been meant to forbid restarts.
    pub fn parse(name: &Name, path: PathBuf, text: io::Result<String>) -> Result<Self, String> {
        let no_check = format!("{}: set Probe= or Command= under [Watch]", path.display());
        let mut document = Document::from_files([(path, text)]);
        let mut section = document.take("Watch");
        let check = Definition::from_section(&mut section);
        let seconds = Duration::from_secs;
        let interval = section.take("Interval", value::positive_duration);
        let timeout = section.take("Timeout", value::positive_duration);
        let actions = [("restart", true), ("report", false)];
        let policy = Policy {
            interval: interval.unwrap_or(seconds(10)),
            retries: section
                .take("Retries", value::number(1..=1000))
                .unwrap_or(3),
            start_period: section
                .take("StartPeriod", value::duration)
                .unwrap_or(seconds(300)),
            restarts: section
                .take("Action", value::choice(&actions))
                .unwrap_or(true),
        };
        let [before_restart, on_change] = ["BeforeRestart", "OnChange"].map(|key| {
            let lines = section.take_all(key);
            (!lines.is_empty()).then(|| definition::script(&lines))
        });
        let itself = [format!("unit:{name}"), format!("unit:{name}.service")];
        let probes = check.iter().filter(|check| !check.probes().is_empty());
        for line in probes.flat_map(|check| &check.lines) {
            if line
                .text
                .split_whitespace()
                .any(|word| itself.iter().any(|it| it == word))
            {
                let problem = format!(
                    "unit:{name} would wait for this very watch; probe what the service serves"
                );
                section.reject(&line.origin, problem);
            }
        }

        let mut problems = document.finish();
        problems.extend(section.finish());
        let problems = [problems.mistakes, problems.unknown].concat();
        if !problems.is_empty() {
            return Err(problems[..problems.len().min(5)].join("; "));
        }
        Ok(Self {
            check: check.ok_or(no_check)?,
            timeout: timeout.unwrap_or(seconds(5)),
            policy,
            before_restart,
            on_change,
        })
    }
}

/// A file with this one `Key=value` line.
pub fn render(assignment: &str) -> String {
    let body = format!("{HEADER}\n[Watch]\n{assignment}\n");
    checksum_line(&body) + &body
}

/// Whether a file is just as `add` wrote it.
pub fn is_untouched(text: &str) -> bool {
    (text.split_once('\n')).is_some_and(|(_, body)| text == checksum_line(body) + body)
}

/// FNV-1a: unlike std's hasher, it is the same in every release.
fn checksum_line(body: &str) -> String {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let checksum = body.bytes().fold(0x811c_9dc5, step);
    format!("# Written by health-watch add. Checksum, to notice edits: {checksum:08x}\n")
}

/// The services that have a file.
pub fn names(scope: &Scope) -> impl Iterator<Item = Name> {
    let files = iter::once(&scope.config).chain([&scope.shipped]);
    let files = files.filter_map(|dir| config::list(dir)?.ok()).flatten();
    files.filter_map(|file| Name::parse(file.file_name()?.to_str()?.strip_suffix(".conf")?).ok())
}

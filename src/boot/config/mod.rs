//! health-checker.conf(5).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use crate::boot::recovery::LastResort;
use crate::check::probe::Probe;
use crate::sys::files;
use crate::{duration, text};

mod merge;
mod syntax;

use merge::{Merged, Section};

const MAIN_FILE: &str = "/etc/health-checker.conf";
/// Of two drop-ins with one name, the later directory's wins.
const DROP_IN_PARENTS: [&str; 4] = ["/usr/lib", "/usr/local/lib", "/run", "/etc"];
const DEFAULT_MAX_REBOOTS: u32 = 8;
const MOST_REBOOTS: u32 = 100;

pub struct Config {
    pub boot: Boot,
    /// By name in lower case.
    pub checks: BTreeMap<String, CheckSettings>,
    /// Each names its file and line. With one of these, there is no pass.
    pub mistakes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Boot {
    pub max_reboots: u32,
    pub last_resort: Option<LastResort>,
    pub on_failure: Option<String>,
    pub on_success: Option<String>,
    pub metrics_file: Option<PathBuf>,
    /// The admin's wishes for recovery are not known for sure.
    pub has_mistake: bool,
}

#[derive(Clone, Default)]
pub struct CheckSettings {
    pub name: String,
    /// The file and line of its header.
    pub origin: String,
    pub definition: Option<Definition>,
    pub wait: Option<Duration>,
    pub timeout: Option<Duration>,
    pub optional: bool,
    pub disabled: bool,
    pub has_mistake: bool,
}

/// A `Probe=` or `Command=` line.
#[derive(Clone)]
pub struct Definition {
    pub test: Test,
    pub text: String,
    pub origin: String,
}

#[derive(Clone)]
pub enum Test {
    Probe(Arc<Probe>),
    Command,
}

impl Config {
    pub fn load() -> Self {
        let mut drop_ins = BTreeMap::new();
        let mut unreadable = Vec::new();
        for parent in DROP_IN_PARENTS {
            let directory = Path::new(parent).join("health-checker.conf.d");
            match files::if_present(fs::read_dir(&directory)) {
                Ok(listing) => drop_ins.extend(
                    listing
                        .into_iter()
                        .flatten()
                        .flatten()
                        .map(|file| (file.file_name(), file.path())),
                ),
                Err(error) => unreadable.push((directory, Err(error))),
            }
        }
        drop_ins.retain(|name, path| {
            !name.as_encoded_bytes().starts_with(b".")
                && path
                    .extension()
                    .is_some_and(|end| end.eq_ignore_ascii_case("conf"))
        });
        let paths = [PathBuf::from(MAIN_FILE)]
            .into_iter()
            .chain(drop_ins.into_values());
        let read = |path: PathBuf| {
            Some((
                path.clone(),
                files::if_present(files::read_text(path)).transpose()?,
            ))
        };
        Self::from_files(unreadable.into_iter().chain(paths.filter_map(read)))
    }

    /// Later files override earlier ones.
    pub fn from_files(files: impl IntoIterator<Item = (PathBuf, io::Result<String>)>) -> Self {
        let mut merged = Merged::default();
        for (path, contents) in files {
            match contents {
                Ok(contents) => merged.add(&path.to_string_lossy(), &contents),
                Err(error) => merged.boot.mistakes.push(format!(
                    "{}: {}",
                    path.display(),
                    text::os_error(&error)
                )),
            }
        }
        let Merged {
            boot: mut boot_section,
            checks: mut sections,
            mut mistakes,
            mut warnings,
            ..
        } = merged;
        let boot = Boot::from(&mut boot_section);
        let checks = sections
            .iter_mut()
            .map(|(key, section)| (key.clone(), section.into()))
            .collect();
        for section in [boot_section].into_iter().chain(sections.into_values()) {
            warnings.extend(section.unknown_keys());
            mistakes.extend(section.mistakes);
        }
        Self {
            boot,
            checks,
            mistakes,
            warnings,
        }
    }
}

impl From<&mut Section> for Boot {
    fn from(section: &mut Section) -> Self {
        Self {
            max_reboots: section
                .take("MaxReboots", reboots)
                .unwrap_or(DEFAULT_MAX_REBOOTS),
            last_resort: section.take("LastResort", last_resort),
            on_failure: section.take("OnFailure", verbatim),
            on_success: section.take("OnSuccess", verbatim),
            metrics_file: section.take("MetricsFile", absolute_path),
            has_mistake: !section.mistakes.is_empty(),
        }
    }
}

impl From<&mut Section> for CheckSettings {
    fn from(section: &mut Section) -> Self {
        let disabled = section.take("Enabled", boolean) == Some(false);
        if disabled {
            // Turning a check off must get the admin past whatever is wrong with it.
            section.discard();
        }
        section.keep_later_of("Probe", "Command");
        let definition = define(section, "Command", |_| Ok(Test::Command)).or_else(|| {
            define(section, "Probe", |line| {
                Ok(Test::Probe(Arc::new(Probe::parse(line)?)))
            })
        });
        let probes_wait = match &definition {
            Some(Definition {
                test: Test::Probe(probe),
                ..
            }) => probe.wait,
            _ => None,
        };
        Self {
            name: section.name.clone(),
            origin: section.origin.clone(),
            wait: section.take("Wait", duration::parse).or(probes_wait),
            definition,
            timeout: section.take("Timeout", duration::parse_positive),
            optional: section.take("Required", boolean) == Some(false),
            disabled,
            has_mistake: !section.mistakes.is_empty(),
        }
    }
}

fn define(
    section: &mut Section,
    key: &str,
    parse: impl Fn(&str) -> Result<Test, String>,
) -> Option<Definition> {
    let origin = section.origin_of(key);
    let (test, text) = section.take(key, |text| Ok((parse(text)?, text.to_owned())))?;
    Some(Definition { test, text, origin })
}

fn verbatim(value: &str) -> Result<String, String> {
    Ok(value.to_owned())
}

fn boolean(value: &str) -> Result<bool, String> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Ok(true),
        "0" | "no" | "n" | "false" | "f" | "off" => Ok(false),
        _ => Err(format!("{value:?} is neither yes nor no")),
    }
}

fn reboots(value: &str) -> Result<u32, String> {
    let number = value.parse().ok().filter(|number| *number <= MOST_REBOOTS);
    number.ok_or_else(|| format!("{value:?} is not a number from 0 to {MOST_REBOOTS}"))
}

fn last_resort(value: &str) -> Result<LastResort, String> {
    match value.to_ascii_lowercase().as_str() {
        "emergency" => Ok(LastResort::Emergency),
        "stop" => Ok(LastResort::Stop),
        _ => Err(format!("{value:?} is neither emergency nor stop")),
    }
}

fn absolute_path(value: &str) -> Result<PathBuf, String> {
    if !value.starts_with('/') || value.ends_with('/') {
        return Err(format!("{value:?} is not the absolute path of a file"));
    }
    Ok(value.into())
}

#[cfg(test)]
mod tests;

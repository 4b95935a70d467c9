//! health-checker.conf(5).

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::boot::model::LastResort;
use crate::check::Definition;
use crate::config::{self, Document, Problems, Section, Setting, value};

pub mod greenboot;

const MAIN_FILE: &str = "/etc/health-checker.conf";
/// Of two drop-ins with one name, the later directory's wins.
const DROP_IN_PARENTS: [&str; 4] = ["/usr/lib", "/usr/local/lib", "/run", "/etc"];
const DEFAULT_MAX_REBOOTS: u32 = 8;
const MOST_REBOOTS: u32 = 100;

const BOOT_KEYS: [&str; 5] = [
    "MaxReboots",
    "LastResort",
    "OnFailure",
    "OnSuccess",
    "MetricsFile",
];
const CHECK_KEYS: [&str; 6] = ["Probe", "Command", "Wait", "Timeout", "Required", "Enabled"];

pub struct Config {
    pub boot: Boot,
    /// By name in lower case.
    pub checks: BTreeMap<String, CheckSettings>,
    /// The file names in greenboot's `DISABLED_HEALTHCHECKS`.
    pub disabled_greenboot_checks: Vec<String>,
    /// Each names its file and line. With one of these, there is no pass.
    pub mistakes: Vec<String>,
    /// Likewise, but a boot can still pass.
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Boot {
    pub max_reboots: u32,
    /// greenboot's `GREENBOOT_MAX_BOOT_ATTEMPTS`, from 1 to 100.
    pub tries: Option<u32>,
    pub last_resort: Option<LastResort>,
    pub on_failure: Vec<Setting>,
    pub on_success: Vec<Setting>,
    pub metrics_file: Option<PathBuf>,
    /// Something was not understood, and it may have been meant to forbid a reboot.
    pub has_mistake: bool,
}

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

impl Config {
    pub fn load() -> Self {
        let mut files = Vec::new();
        let mut drop_ins = BTreeMap::new();
        for parent in DROP_IN_PARENTS {
            let directory = Path::new(parent).join("health-checker.conf.d");
            match config::list(&directory).transpose() {
                Ok(paths) => drop_ins.extend(
                    (paths.into_iter().flatten())
                        .filter(|path| !is_set_aside(path))
                        .map(|path| (config::file_name(&path), path)),
                ),
                Err(error) => files.push((directory, Err(error))),
            }
        }
        let (drop_ins, misnamed): (Vec<_>, _) = drop_ins.into_values().partition(|path| {
            path.extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("conf"))
        });
        let paths = [PathBuf::from(MAIN_FILE)].into_iter().chain(drop_ins);
        files.extend(paths.filter_map(|path| config::read(&path).map(|text| (path, text))));

        let mut config = Self::from_files(files);
        let greenboot = greenboot::Settings::load();
        config.boot.tries = greenboot.max_boot_attempts;
        config.disabled_greenboot_checks = greenboot.disabled_checks;
        let unread = misnamed.iter().map(|path| {
            format!(
                "{}: it is not read, as its name does not end in .conf",
                path.display()
            )
        });
        config.add(Problems {
            mistakes: Vec::new(),
            unknown: unread.chain(greenboot.problems).collect(),
        });
        config
    }

    /// Later files override earlier ones.
    pub fn from_files(files: impl IntoIterator<Item = (PathBuf, io::Result<String>)>) -> Self {
        let mut document = Document::from_files(files);
        let mut section = document.take("Boot");
        let mut config = Self {
            boot: Boot::from(&mut section),
            checks: BTreeMap::new(),
            disabled_greenboot_checks: Vec::new(),
            mistakes: Vec::new(),
            warnings: Vec::new(),
        };
        config.add(section.finish());
        for section in document.take_named("Check") {
            config.add_check(section);
        }
        config.add(document.finish());
        config
    }

    /// Nobody can tell what these were meant to say, so they rule out recovery.
    fn add(&mut self, problems: Problems) {
        self.boot.has_mistake |= !problems.is_empty();
        self.mistakes.extend(problems.mistakes);
        self.warnings.extend(problems.unknown);
    }

    fn add_check(&mut self, mut section: Section) {
        let mut check = CheckSettings::from(&mut section);
        let mut problems = section.finish();
        // A bad value of a check's own key concerns that check alone.
        let own = std::mem::take(&mut problems.mistakes);
        check.has_mistake = !own.is_empty();
        match (check.disabled, check.optional) {
            // Turning a check off must get the admin past whatever is wrong with it.
            (true, _) => {}
            (false, true) => self.warnings.extend(own),
            (false, false) => self.mistakes.extend(own),
        }
        self.add(problems);
        self.checks.insert(check.name.to_lowercase(), check);
    }
}

/// Left behind, or renamed on purpose, as in `web.conf.off`.
fn is_set_aside(path: &Path) -> bool {
    let name = config::file_name(path).to_lowercase();
    let is_drop_in = name.ends_with(".conf") && !name.starts_with('.');
    !is_drop_in && (config::is_leftover(path) || name.ends_with(".off"))
}

impl From<&mut Section> for Boot {
    fn from(section: &mut Section) -> Self {
        let last_resorts = [
            ("emergency", LastResort::Emergency),
            ("stop", LastResort::Stop),
        ];
        section.expect_none_of(&CHECK_KEYS, "[Check NAME]");
        Self {
            max_reboots: section
                .take("MaxReboots", value::number(0..=MOST_REBOOTS))
                .unwrap_or(DEFAULT_MAX_REBOOTS),
            tries: None,
            last_resort: section.take("LastResort", value::choice(&last_resorts)),
            on_failure: section.take_all("OnFailure"),
            on_success: section.take_all("OnSuccess"),
            metrics_file: section.take("MetricsFile", value::absolute_path),
            has_mistake: false,
        }
    }
}

impl From<&mut Section> for CheckSettings {
    fn from(section: &mut Section) -> Self {
        section.expect_none_of(&BOOT_KEYS, "[Boot]");
        let definition = Definition::from_section(section);
        Self {
            name: section.name.clone(),
            origin: section.origin.clone(),
            wait: (section.take("Wait", value::duration)).or_else(|| definition.as_ref()?.wait()),
            definition,
            timeout: section.take("Timeout", value::positive_duration),
            optional: section.take("Required", value::boolean) == Some(false),
            disabled: section.take("Enabled", value::boolean) == Some(false),
            has_mistake: false,
        }
    }
}

#[cfg(test)]
mod tests;

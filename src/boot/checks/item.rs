//! One check of a boot, whatever its source.

use std::path::PathBuf;
use std::time::Duration;

use super::grade::Standing;
use crate::boot::config::{CheckSettings, Config};
use crate::boot::records::report::Source;
use crate::check::probe::Probe;
use crate::check::{Check, Command, Definition};
use crate::config;

const DEFAULT_WAIT: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the service of a `unit:` probe must have stayed up.
const UNIT_UPTIME: Duration = Duration::from_secs(3);

pub struct Item {
    pub name: String,
    pub origin: Origin,
    /// An error if the check cannot be tried at all.
    pub check: Result<Check, Withheld>,
    /// What the last resort runs.
    pub stop: Option<Command>,
    pub required: bool,
    pub wait: Duration,
    pub timeout: Option<Duration>,
    /// A shorter limit for each attempt, so that one lost packet does not use up the time-out.
    pub attempt_timeout: Option<Duration>,
    pub standing: Standing,
}

pub enum Origin {
    Plugin(PathBuf),
    Greenboot(PathBuf),
    Stock,
    /// Without a definition if the settings for it could not be read.
    Declared(Option<Definition>),
}

pub enum Withheld {
    NeedsRoot,
    BadSettings,
}

impl Item {
    pub fn new(name: &str, origin: Origin, check: Result<Check, Withheld>) -> Self {
        Self {
            name: name.to_owned(),
            origin,
            check,
            stop: None,
            required: true,
            wait: DEFAULT_WAIT,
            timeout: None,
            attempt_timeout: None,
            standing: Standing::Proven,
        }
    }

    pub fn declared(name: &str, definition: Option<&Definition>) -> Self {
        let check = definition.map(|definition| definition.check_with_uptime(UNIT_UPTIME));
        Self {
            attempt_timeout: definition.and_then(|it| it.attempt_timeout(PROBE_TIMEOUT)),
            ..Self::new(
                name,
                Origin::Declared(definition.cloned()),
                check.ok_or(Withheld::BadSettings),
            )
        }
    }

    /// The sections that are about this check, the most exact one last. One that only adjusts a
    /// script may leave out the ending of its file name.
    pub fn sections<'a>(&self, config: &'a Config) -> Vec<&'a CheckSettings> {
        let section = |name: &str| config.checks.get(&name.to_lowercase());
        let file_name = self.script().map(|path| config::file_name(path));
        let by_stem = (file_name.as_deref())
            .and_then(|name| section(name.rsplit_once('.')?.0))
            .filter(|settings| settings.definition.is_none());
        let by_file_name = file_name.as_deref().and_then(section);
        let sections = [by_stem, by_file_name, section(&self.name)];
        sections.into_iter().flatten().collect()
    }

    pub fn adjust(&mut self, settings: &CheckSettings) {
        if settings.has_mistake {
            self.check = Err(Withheld::BadSettings);
        }
        self.required &= !settings.optional;
        self.wait = settings.wait.unwrap_or(self.wait);
        self.timeout = settings.timeout.or(self.timeout);
    }

    pub fn script(&self) -> Option<&PathBuf> {
        match &self.origin {
            Origin::Plugin(path) | Origin::Greenboot(path) => Some(path),
            Origin::Stock | Origin::Declared(_) => None,
        }
    }

    pub fn is_dangling_link(&self) -> bool {
        self.script()
            .is_some_and(|path| path.is_symlink() && !path.exists())
    }

    pub fn definition(&self) -> Option<&Definition> {
        match &self.origin {
            Origin::Declared(definition) => definition.as_ref(),
            _ => None,
        }
    }

    /// Early in the boot no unit has had the time to fail, so `system:` would pass any machine.
    pub fn needs_other_units_started(&self) -> bool {
        self.definition()
            .is_some_and(|definition| definition.probes().iter().any(Probe::is_system))
    }

    pub fn source(&self) -> Source {
        match self.origin {
            Origin::Plugin(_) | Origin::Greenboot(_) => Source::Plugin,
            Origin::Stock => Source::Stock,
            Origin::Declared(_) => Source::Declared,
        }
    }

    /// As the log has it. Other people's tests match this form for plugins.
    pub fn label(&self) -> String {
        match &self.origin {
            Origin::Plugin(path) => format!("\"{} check\"", path.display()),
            Origin::Greenboot(path) => format!("\"{}\"", path.display()),
            Origin::Stock | Origin::Declared(_) => format!("check \"{}\"", self.name),
        }
    }
}

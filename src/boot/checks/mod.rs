//! The checks of a boot: plugins, stock checks and declared ones, in one model.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::boot::config::{CheckSettings, Config, Definition, Test};
use crate::boot::platform::tools;
use crate::boot::records::report::{CheckReport, Grade, Source, Verdict};
use crate::check::{Check, Command, Examine};

mod clock;
mod plugins;
mod retry;
mod schedule;
mod slips;
mod stock;

use clock::Clock;

const DEFAULT_WAIT: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

const STOP_TIMEOUT: Duration = Duration::from_secs(120);

/// What the checks need to know about this boot.
pub struct Context<'a> {
    /// Run by the unit, so that a failing check may wait for start-up to finish.
    pub in_unit: bool,
    /// Takes the place of the installed plugins.
    pub plugin_dir: Option<&'a Path>,
    /// [`Findings::proven`] as of the last boot.
    pub proven: &'a BTreeSet<String>,
    /// The running system has passed before, and no update is being judged.
    pub is_known_good: bool,
}

/// Hears of the checks while they run.
pub trait Progress: Sync {
    fn finished(&self, label: &str, check: &CheckReport);
    fn waiting(&self, names: &[&str]);
}

pub struct Findings {
    pub verdict: Verdict,
    /// The verdict is a failure that recovery may act on.
    pub calls_for_recovery: bool,
    pub checks: Vec<CheckReport>,
    pub mistakes: Vec<String>,
    /// Fingerprints of the checks that have passed at some boot.
    pub proven: BTreeSet<String>,
    items: Vec<Item>,
}

pub fn run(config: &Config, context: &Context, progress: &impl Progress) -> Findings {
    for warning in &config.warnings {
        log::warn!("{warning}");
    }
    let Suite { items, mistakes } = Suite::gather(config, context.plugin_dir, context.proven);
    for mistake in &mistakes {
        log::error!("{mistake}");
    }
    let checks = schedule::run(
        &items,
        &Clock::new(context.in_unit),
        |label, check| progress.finished(label, check),
        |names| progress.waiting(&names),
    );
    let verdict = Verdict::of(&checks, &mistakes);
    Findings {
        verdict,
        calls_for_recovery: verdict == Verdict::Failed,
        proven: (items.iter().zip(&checks))
            .filter(|(item, check)| item.has_passed_before || check.result == Grade::Passed)
            .filter_map(|(item, _)| item.fingerprint())
            .collect(),
        checks,
        mistakes,
        items,
    }
}

impl Findings {
    /// The last resort.
    pub fn stop_services(&self) {
        for (item, stop) in self
            .items
            .iter()
            .filter_map(|item| Some((item, item.stop.as_ref()?)))
        {
            if let Err(error) =
                tools::run_within(&item.name, stop, item.timeout.unwrap_or(STOP_TIMEOUT))
            {
                log::warn!("Cannot stop: {error}");
            }
        }
    }
}

pub struct Item {
    pub name: String,
    origin: Origin,
    /// An error if the check cannot be tried at all.
    check: Result<Check, Withheld>,
    /// What the last resort runs.
    pub stop: Option<Command>,
    required: bool,
    wait: Duration,
    pub timeout: Option<Duration>,
    /// A shorter limit for each attempt, so that one lost packet does not use up the time-out.
    attempt_timeout: Option<Duration>,
    pub has_passed_before: bool,
}

enum Origin {
    Plugin(PathBuf),
    Stock,
    /// Without a definition if the settings for it could not be read.
    Declared(Option<Definition>),
}

enum Withheld {
    NeedsRoot,
    BadSettings,
}

pub struct Suite {
    pub items: Vec<Item>,
    pub mistakes: Vec<String>,
}

impl Suite {
    /// `plugin_dir` takes the place of the installed plugins. `proven` holds fingerprints.
    pub fn gather(config: &Config, plugin_dir: Option<&Path>, proven: &BTreeSet<String>) -> Self {
        let mut mistakes = config.mistakes.clone();
        let mut items = plugins::find(plugin_dir, &mut mistakes);
        items.extend(stock::applicable());

        let mut unclaimed = config.checks.clone();
        items.retain_mut(|item| {
            let key = item.settings_key();
            unclaimed.remove(&key);
            config
                .checks
                .get(&key)
                .is_none_or(|settings| item.adjust(settings))
        });
        for (key, settings) in unclaimed {
            if settings.definition.is_some() || settings.has_mistake {
                let mut item = Item::new(
                    &settings.name,
                    Origin::Declared(None),
                    Err(Withheld::BadSettings),
                );
                if item.adjust(&settings) {
                    items.push(item);
                }
            } else if !settings.disabled && !stock::is_known(&key) && plugin_dir.is_none() {
                let CheckSettings { origin, name, .. } = settings;
                log::warn!(
                    "{origin}: there is no check named {name}; to declare one, add Probe= or Command="
                );
            }
        }
        for item in &mut items {
            item.has_passed_before = item
                .fingerprint()
                .is_some_and(|print| proven.contains(&print));
        }
        Self { items, mistakes }
    }
}

impl Item {
    fn new(name: &str, origin: Origin, check: Result<Check, Withheld>) -> Self {
        let wait = if matches!(origin, Origin::Plugin(_)) {
            Duration::ZERO
        } else {
            DEFAULT_WAIT
        };
        let name = name.to_owned();
        Self {
            name,
            origin,
            check,
            stop: None,
            required: true,
            wait,
            timeout: None,
            attempt_timeout: None,
            has_passed_before: false,
        }
    }

    fn settings_key(&self) -> String {
        match &self.origin {
            Origin::Plugin(path) => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase(),
            Origin::Stock | Origin::Declared(_) => self.name.to_lowercase(),
        }
    }

    /// Returns whether the check is still wanted.
    fn adjust(&mut self, settings: &CheckSettings) -> bool {
        if let Some(Definition { test, text, .. }) = &settings.definition {
            let (check, attempt_timeout) = match test {
                Test::Command => (Check::Command(Command::shell(text)), None),
                Test::Probe(probe) => {
                    let check = Check::BuiltIn(Arc::clone(probe) as Arc<dyn Examine>);
                    (check, probe.timeout.or(Some(PROBE_TIMEOUT)))
                }
            };
            let declared = Self::new(
                &self.name,
                Origin::Declared(settings.definition.clone()),
                Ok(check),
            );
            *self = Self {
                stop: self.stop.take(),
                attempt_timeout,
                ..declared
            };
        }
        if settings.has_mistake {
            self.check = Err(Withheld::BadSettings);
        }
        self.required = !settings.optional;
        self.wait = settings.wait.unwrap_or(self.wait);
        self.timeout = settings.timeout;
        !settings.disabled
    }

    fn source(&self) -> Source {
        match self.origin {
            Origin::Plugin(_) => Source::Plugin,
            Origin::Stock => Source::Stock,
            Origin::Declared(_) => Source::Declared,
        }
    }

    /// As the log has it. Other people's tests match this form for plugins.
    fn label(&self) -> String {
        match &self.origin {
            Origin::Plugin(path) => format!("\"{} check\"", path.display()),
            Origin::Stock | Origin::Declared(_) => format!("check \"{}\"", self.name),
        }
    }
}

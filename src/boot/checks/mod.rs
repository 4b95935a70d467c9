//! The checks of a boot: plugins, greenboot's scripts, stock checks and declared ones, in one model.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use crate::boot::config::Config;
use crate::boot::platform::tools;
use crate::boot::records::report::{CheckReport, Verdict};

mod clock;
mod grade;
mod item;
mod plugins;
mod proven;
mod retry;
mod schedule;
mod stock;
mod suite;

use clock::Clock;
use item::Item;
use suite::Suite;

const STOP_TIMEOUT: Duration = Duration::from_secs(120);

/// What the checks need to know about this boot.
pub struct Context<'a> {
    /// Run by the unit, so that a failing check may wait for start-up to finish.
    pub in_unit: bool,
    /// Takes the place of the installed plugins, and of greenboot's scripts.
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
    /// Something was not understood that may have been meant to forbid a reboot. This covers
    /// [`crate::boot::config::Boot::has_mistake`], and sections that name no check.
    pub has_unclear_settings: bool,
    pub checks: Vec<CheckReport>,
    /// All that is wrong with the settings, including what still allows a pass.
    pub mistakes: Vec<String>,
    /// Fingerprints of the checks that have passed at some boot.
    pub proven: BTreeSet<String>,
    items: Vec<Item>,
}

pub fn run(config: &Config, context: &Context, progress: &impl Progress) -> Findings {
    let Suite {
        items,
        mistakes,
        unmatched,
        matched,
    } = Suite::gather(config, context);
    let warnings = [&config.warnings[..], &unmatched].concat();
    let has_unclear_settings = config.boot.has_mistake || !unmatched.is_empty();
    mistakes.iter().for_each(|mistake| log::error!("{mistake}"));
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if has_unclear_settings {
        log::warn!("Until the settings are mended, a failed boot is only reported");
    }

    let checks = schedule::run(
        &items,
        &Clock::new(context.in_unit),
        |label, check| progress.finished(label, check),
        |names| progress.waiting(&names),
    );
    let results = || items.iter().zip(&checks);
    Findings {
        verdict: Verdict::of(&checks, &mistakes),
        calls_for_recovery: !has_unclear_settings
            && results().any(|(item, check)| item.calls_for_recovery(check)),
        has_unclear_settings,
        proven: proven::update(context.proven, results(), matched),
        mistakes: [mistakes, warnings].concat(),
        checks,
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

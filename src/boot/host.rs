//! The real machine, as recovery sees it.

use std::time::Duration;

use super::checks::Item;
use super::config::Boot as Settings;
use super::history::{Boot, History};
use super::loader::survey::{self, Freshness};
use super::loader::{Loader, Step};
use super::occasion::Occasion;
use super::recovery::{Decision, Host, LastResort, Memory};
use super::report::{Report, Verdict};
use super::state::{State, Store};
use super::tell::{self, Console};
use super::{system, tools};
use crate::text;

const STOP_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Machine<'a> {
    pub occasion: &'a Occasion,
    pub settings: &'a Settings,
    pub items: &'a [Item],
    pub console: &'a Console,
    pub freshness: Freshness,
    pub store: Store,
    /// Its history ends before this boot.
    pub state: State,
    pub report: Report,
    pub how_to_retry: Option<String>,
}

impl Machine<'_> {
    fn history(&mut self, decision: Option<&Decision>) -> History {
        self.report.action = decision.cloned();
        let how_to_retry = self
            .how_to_retry
            .clone()
            .filter(|_| matches!(decision, Some(Decision::Rollback { .. })));
        self.state.boots.with(Boot {
            how_to_retry,
            ..Boot::new(&system::boot_id(), &self.report)
        })
    }
}

/// Takes a step, and logs it or its failure.
pub fn perform(step: &Step) -> bool {
    let result = step.perform();
    match &result {
        Ok(()) if matches!(step, Step::SetNote(_) | Step::SetRebootedMark(_)) => {}
        Ok(()) => log::info!("Done: {step}"),
        Err(error) => log::error!("Cannot {step}: {}", text::os_error(error)),
    }
    result.is_ok()
}

impl Host for Machine<'_> {
    fn survey(&mut self) -> Loader {
        survey::loader(&self.freshness)
    }

    fn perform(&mut self, step: &Step) -> bool {
        perform(step)
    }

    fn save(&mut self, memory: &Memory, decision: Option<&Decision>) -> bool {
        let state = State {
            memory: memory.clone(),
            boots: self.history(decision),
            ..self.state.clone()
        };
        self.store.save(&state)
    }

    fn may_act(&mut self) -> bool {
        self.occasion.may_act()
    }

    fn tell(&mut self, decision: Option<&Decision>) {
        let history = self.history(decision);
        self.report.rollback = history.rollback();
        if self.report.verdict == Verdict::Failed {
            self.store.save_failure(&self.report);
        }
        self.store.save_report(&self.report);
        tell::boot(&self.report, &history, self.settings, self.console);
    }

    fn reboot(&mut self) {
        if let Err(error) = system::reboot() {
            log::error!("Cannot reboot: {error}");
        }
    }

    fn last_resort(&mut self, kind: LastResort) {
        if !self.occasion.claim_last_resort() {
            return log::warn!("The last resort has already run in this boot");
        }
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
        if kind == LastResort::Emergency && self.occasion.may_act() {
            if let Err(error) = system::start_emergency_shell() {
                log::error!("Cannot start the emergency shell: {error}");
            }
        }
    }
}

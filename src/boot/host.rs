//! The real machine, as recovery sees it.

use std::io;
use std::time::Duration;

use super::checks::Item;
use super::config::Boot as Settings;
use super::history::{Boot, History};
use super::loader::survey::{self, Freshness, efi};
use super::loader::{Loader, Step};
use super::occasion::Occasion;
use super::recovery::{Decision, Host, LastResort, Memory, Recovery};
use super::report::{Grade, Report, Verdict};
use super::state::{LoaderRun, State, Store};
use super::tell::{self, Console};
use super::{system, tools};
use crate::sys::signals;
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
    /// As it was before any step.
    pub loader: Loader,
}

impl Machine<'_> {
    /// Takes the report's verdict for the boot's.
    pub fn judge(mut self, mut recovery: Recovery) {
        self.take_notes(&recovery);
        // A container's loader and subvolumes are the host's.
        let in_container = self.occasion.in_container;
        if !in_container {
            recovery.release_pin(&mut self);
        }
        match self.report.verdict {
            Verdict::Failed => {
                let policy = self.occasion.policy(self.settings);
                recovery.fail(&mut self, &policy);
            }
            Verdict::Passed if !in_container => {
                self.store.set_damage_aside();
                recovery.pass(&mut self);
            }
            Verdict::Passed | Verdict::None => {
                self.save(&recovery.memory, None);
                self.tell(None);
            }
        }
    }

    /// What later boots will want to know, whatever the verdict.
    fn take_notes(&mut self, recovery: &Recovery) {
        if !recovery.boot.stale {
            let run = |start_time| LoaderRun {
                boot_id: system::boot_id(),
                start_time,
            };
            self.state.loader_run = efi::start_time().map(run);
        }
        self.state.proven_checks = (self.items.iter().zip(&self.report.checks))
            .filter(|(item, check)| item.has_passed_before || check.result == Grade::Passed)
            .filter_map(|(item, _)| item.fingerprint())
            .collect();

        let known = self.state.boots.rollback().map(|rollback| rollback.from);
        if let Some(dropped) = recovery
            .dropped_by_loader()
            .filter(|dropped| known.as_ref() != Some(dropped))
        {
            self.state.boots = self.state.boots.with(Boot {
                boot_id: String::new(),
                time: self.report.time,
                entry: dropped.clone(),
                verdict: Verdict::Failed,
                failed: Vec::new(),
                action: Some(Decision::Rollback {
                    to: recovery.boot.entry.clone(),
                }),
                how_to_retry: self.loader.how_to_retry(dropped),
            });
        }
    }

    fn history(&mut self, decision: Option<&Decision>) -> History {
        self.report.action = decision.cloned();
        let how_to_retry = self
            .loader
            .how_to_retry(&self.report.entry)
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
        Ok(())
            if matches!(
                step,
                Step::SetNote(_) | Step::SetRebootedMark(_) | Step::SetRetriedMark(_)
            ) => {}
        Ok(()) => log::info!("Done: {step}"),
        Err(error) => log::error!("Cannot {step}: {}", text::os_error(error)),
    }
    result.is_ok()
}

/// For a request that stops our own unit, which may happen before systemctl has returned.
fn complain(request: &str, result: io::Result<()>) {
    if let (Err(error), false) = (result, signals::told_to_stop()) {
        log::error!("Cannot {request}: {error}");
    }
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
        complain("reboot", system::reboot());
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
            complain("start the emergency shell", system::start_emergency_shell());
        }
    }
}

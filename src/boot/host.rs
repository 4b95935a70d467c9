//! The real machine, as recovery sees it.

use std::io;

use crate::boot::checks::Findings;
use crate::boot::config::Boot as Settings;
use crate::boot::invocation::Invocation;
use crate::boot::loader::survey::{self, Freshness, efi};
use crate::boot::loader::{Loader, Step};
use crate::boot::platform::system;
use crate::boot::records::history::{Boot, History};
use crate::boot::records::report::{Report, Verdict};
use crate::boot::records::state::{LoaderRun, State, Store};
use crate::boot::recovery::{Decision, Host, LastResort, Memory, Recovery};
use crate::boot::reporting::{self, Console};
use crate::sys::signals;
use crate::text;

pub struct Machine<'a> {
    pub invocation: &'a Invocation,
    pub settings: &'a Settings,
    pub findings: &'a Findings,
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
        let in_container = self.invocation.in_container;
        if !in_container {
            recovery.release_pin(&mut self);
        }
        match self.report.verdict {
            Verdict::Failed => {
                let policy = self.invocation.policy(self.settings);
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
        self.state.proven_checks = self.findings.proven.clone();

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
        self.invocation.may_act()
    }

    fn tell(&mut self, decision: Option<&Decision>) {
        let history = self.history(decision);
        self.report.rollback = history.rollback();
        if self.report.verdict == Verdict::Failed {
            self.store.save_failure(&self.report);
        }
        self.store.save_report(&self.report);
        reporting::boot(&self.report, &history, self.settings, self.console);
    }

    fn reboot(&mut self) {
        complain("reboot", system::reboot());
    }

    fn last_resort(&mut self, kind: LastResort) {
        if !self.invocation.claim_last_resort() {
            return log::warn!("The last resort has already run in this boot");
        }
        self.findings.stop_services();
        if kind == LastResort::Emergency && self.invocation.may_act() {
            complain("start the emergency shell", system::start_emergency_shell());
        }
    }
}

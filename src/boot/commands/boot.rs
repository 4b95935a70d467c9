//! `--boot` and `--recover`: the real machine, while its boot is judged.

use std::io;

use super::Checks;
use super::machine::Machine;
use crate::boot::checks::Findings;
use crate::boot::chooser::bls::efi;
use crate::boot::model::{LastResort, Mode, Step, System, Verdict};
use crate::boot::platform::system::{self, Manager};
use crate::boot::records::history::{Boot, History};
use crate::boot::records::report::Report;
use crate::boot::records::state::{LoaderRun, State};
use crate::boot::recovery::{
    self, Backend, Decision, Host, Memory, Outcome, Record, Recovery, Stored,
};
use crate::boot::reporting::{self, motd};
use crate::sys::signals;

pub fn judge(mut machine: Machine, checks: &Checks) -> Result<Verdict, String> {
    if machine.invocation.is_first_run {
        // The checks may take minutes, and somebody may log in meanwhile.
        let State { boots, memory, .. } = &machine.state;
        let is_unsettled = boots
            .0
            .last()
            .is_some_and(|last| last.verdict != Verdict::Passed);
        let story = if is_unsettled {
            boots.story()
        } else {
            Vec::new()
        };
        motd::write(story, memory.held_back.as_ref().map(Into::into).as_ref());
    }
    let policy = machine.invocation.policy(&checks.config.boot);
    let recovery = Recovery::new(&mut machine, policy);
    if let Some(unknown) = &recovery.facts().boot.unknown {
        log::warn!("This boot can only be reported, as {unknown}");
    }
    let mut host = BootingMachine {
        entry: recovery.facts().boot.booted.name.clone(),
        special_target: system::special_target()
            .filter(|_| machine.invocation.mode == Some(Mode::Boot)),
        machine,
        checks,
        judged: None,
    };
    recovery.judge_boot(&mut host);
    match (host.special_target, host.judged) {
        (Some(target), _) => Err(format!(
            "no verdict on a boot into {target}, which does not start the usual services"
        )),
        (None, judged) => Ok(judged.map_or(Verdict::None, |(findings, _)| findings.verdict)),
    }
}

struct BootingMachine<'a> {
    machine: Machine,
    checks: &'a Checks<'a>,
    entry: String,
    special_target: Option<String>,
    /// Once the checks have run to their end.
    judged: Option<(Findings, Report)>,
}

impl BootingMachine<'_> {
    /// This boot's report, and the history with this boot in it.
    fn describe(&self, record: &Record) -> Option<(Report, History)> {
        let (_, report) = self.judged.as_ref()?;
        let mut report = report.clone();
        report.action = record.decision.map(Decision::by_name);
        report.describe_machine(&record.facts);

        let mut history = self.machine.state.boots.clone();
        let known = history.rollback().map(|rollback| rollback.from);
        let follows_a_pass = history.0.last().is_some_and(|last| {
            last.verdict == Verdict::Passed && last.boot_id != system::boot_id()
        });
        // An updater may apply one that is held back again.
        let is_news = |dropped: &&System| {
            known.as_ref() != Some(&dropped.name)
                || (follows_a_pass && record.facts.memory.is_held_back(dropped))
        };
        if let Some(dropped) = record.dropped.filter(is_news) {
            history.add(Boot::dropped_by_loader(&dropped.name, &report));
        }
        history.add(Boot::new(&system::boot_id(), &report));
        if record.update_is_restored {
            history.note_restored_update();
        }
        report.rollback = history.rollback();
        Some((report, history))
    }
}

impl recovery::Machine for BootingMachine<'_> {
    fn survey(&mut self) -> Box<dyn Backend> {
        self.machine.survey()
    }

    fn perform(&mut self, step: &dyn Step) -> bool {
        self.machine.perform(step)
    }

    fn load(&mut self) -> Stored {
        self.machine.load()
    }

    fn save(&mut self, memory: &Memory) -> bool {
        self.machine.save(memory)
    }
}

impl Host for BootingMachine<'_> {
    fn run_checks(&mut self, is_known_good: bool) -> Outcome {
        if self.special_target.is_some() {
            return Outcome::Skipped;
        }
        let findings = self.checks.run(&self.machine.state, is_known_good);
        let report = super::report(&findings, &self.entry);
        // Checks fail as a matter of course while the machine goes down.
        if signals::told_to_stop()
            || (findings.verdict == Verdict::Failed && system::manager() == Manager::Stopping)
        {
            self.checks.console.conclude(&Report {
                verdict: Verdict::None,
                ..report
            });
            return Outcome::Skipped;
        }
        let outcome = match findings.verdict {
            Verdict::Passed => Outcome::Passed,
            Verdict::None => Outcome::NoVerdict,
            Verdict::Failed if findings.has_unclear_settings => Outcome::FailedWithUnclearSettings,
            Verdict::Failed if findings.calls_for_recovery => Outcome::Failed,
            Verdict::Failed => Outcome::FailedUnproven,
        };
        match outcome {
            Outcome::Passed => self.machine.directory.set_damage_aside(),
            _ => self.machine.invocation.count_soft_reboots(),
        }
        self.machine
            .state
            .proven_checks
            .clone_from(&findings.proven);
        self.judged = Some((findings, report));
        outcome
    }

    fn record(&mut self, record: &Record) -> bool {
        let Some((_, boots)) = self.describe(record) else {
            return false;
        };
        let state = &mut self.machine.state;
        state.memory.clone_from(record.facts.memory);
        if !record.facts.boot.bypassed_loader {
            let run = |start_time| LoaderRun {
                boot_id: system::boot_id(),
                start_time,
            };
            state.loader_run = efi::start_time().map(run);
        }
        self.machine.directory.save(&State {
            boots,
            ..state.clone()
        })
    }

    fn may_act(&mut self) -> bool {
        self.machine.invocation.may_act()
    }

    fn announce(&mut self, record: &Record) {
        let Some((report, history)) = self.describe(record) else {
            return;
        };
        if report.verdict == Verdict::Failed {
            self.machine.directory.save_failure(&report);
        }
        self.machine.directory.save_report(&report);
        reporting::boot(
            &report,
            &history,
            &self.checks.config.boot,
            &self.checks.console,
        );
    }

    fn reboot(&mut self) {
        log_failure("reboot", system::reboot());
    }

    fn last_resort(&mut self, kind: LastResort) {
        if !self.machine.invocation.claim_last_resort() {
            return log::warn!("The last resort has already run in this boot");
        }
        self.judged
            .iter()
            .for_each(|(findings, _)| findings.stop_services());
        if kind == LastResort::Emergency && self.may_act() {
            log_failure("start the emergency shell", system::start_emergency_shell());
        }
    }
}

/// For a request that stops our own unit, which may happen before systemctl has returned.
fn log_failure(request: &str, result: io::Result<()>) {
    if let (Err(error), false) = (result, signals::told_to_stop()) {
        log::error!("Cannot {request}: {error}");
    }
}

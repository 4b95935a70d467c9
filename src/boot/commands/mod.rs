//! What each command does, on the real machine.

use std::path::Path;

use crate::boot::checks::{self, Findings};
use crate::boot::config::Config;
use crate::boot::model::{Mode, System, Verdict};
use crate::boot::platform::system;
use crate::boot::records::directory;
use crate::boot::records::report::Report;
use crate::boot::records::state::State;
use crate::boot::recovery::{Facts, Recovery, Spared};
use crate::boot::reporting::status::Status;
use crate::boot::reporting::{self, Console, dry_run};
use crate::sys::{clock, signals};
use crate::text;

mod boot;
mod invocation;
mod machine;

use invocation::Invocation;
use machine::Machine;

const BUSY: &str = "another health-checker is judging this boot; wait for it to finish";

/// Runs the checks, and does with the verdict whatever the mode calls for.
pub fn check(mode: Mode, plugin_dir: Option<&Path>, json: bool) -> Result<Verdict, String> {
    let console = Console::new(mode, json);
    signals::watch_for_stop()
        .map_err(|error| format!("cannot start: {}", text::os_error(&error)))?;
    let machine = Machine::open(Invocation::for_checks(mode).ok_or(BUSY)?);
    let checks = Checks {
        mode,
        config: Config::load(),
        plugin_dir,
        console,
    };
    match mode {
        Mode::Boot | Mode::Recover => boot::judge(machine, &checks),
        Mode::ByHand | Mode::DryRun => Ok(report_only(machine, &checks)),
    }
}

/// Readies the loader for the next boot. Returns whether every step succeeded.
pub fn unpin() -> bool {
    let (mut recovery, mut machine, config) = between_boots(Invocation::for_changes());
    if system::is_container() {
        return true;
    }
    if let Some(unknown) = &recovery.facts().boot.unknown {
        log::warn!("Cannot ready the loader for an update, as {unknown}");
    }
    let succeeded = recovery.prepare_next_boot(&mut machine);
    if let Some(System { name, .. }) = recovery.facts().released() {
        let notice = format!("{name} has failed, but is no longer held back. It boots next.");
        log::warn!("{notice}");
        end_held_back_notices(&mut machine, &config, vec![notice]);
    }
    succeeded
}

/// Gives the update that is held back fresh tries, and returns its name.
pub fn retry() -> Result<String, String> {
    let invocation =
        Some(Invocation::for_changes()).filter(|invocation| !invocation.is_locked_out());
    let (recovery, mut machine, config) = between_boots(invocation.ok_or(BUSY)?);
    let update = recovery.retry_update(&mut machine)?;
    end_held_back_notices(&mut machine, &config, Vec::new());
    Ok(update.name)
}

fn end_held_back_notices(machine: &mut Machine, config: &Config, login_message: Vec<String>) {
    reporting::motd::write(login_message, None);
    if let Some(report) = machine.directory.last_report() {
        let report = Report {
            held_back: None,
            ..report
        };
        machine.directory.save_report(&report);
        reporting::metrics::write(&report, &config.boot);
    }
}

pub fn status() -> Status {
    let mut status = Status::load();
    // Only root can read the loader's files. Others get what the last run found.
    if system::is_root() {
        let (recovery, ..) = between_boots(Invocation::for_reading());
        status.describe_machine(&recovery.facts());
    }
    status
}

fn between_boots(invocation: Invocation) -> (Recovery, Machine, Config) {
    let config = Config::load();
    let policy = invocation.policy(&config.boot);
    let mut machine = Machine::open(invocation);
    (Recovery::new(&mut machine, policy), machine, config)
}

struct Checks<'a> {
    mode: Mode,
    config: Config,
    plugin_dir: Option<&'a Path>,
    console: Console,
}

impl Checks<'_> {
    fn run(&self, state: &State, is_known_good: bool) -> Findings {
        let context = checks::Context {
            in_unit: self.mode == Mode::Boot,
            plugin_dir: self.plugin_dir,
            proven: &state.proven_checks,
            is_known_good,
        };
        checks::run(&self.config, &context, &self.console)
    }
}

fn report(findings: &Findings, entry: &str) -> Report {
    Report {
        verdict: findings.verdict,
        time: clock::unix_time(),
        entry: entry.to_owned(),
        checks: findings.checks.clone(),
        mistakes: findings.mistakes.clone(),
        action: None,
        rollback: None,
        held_back: None,
        protection: None,
    }
}

fn report_only(mut machine: Machine, checks: &Checks) -> Verdict {
    let Checks {
        mode,
        config,
        console,
        ..
    } = checks;
    let mut policy = machine.invocation.policy(&config.boot);
    let recovery = Recovery::new(&mut machine, policy.clone());
    let findings = checks.run(&machine.state, recovery.is_known_good());
    if findings.has_unclear_settings {
        policy.veto.get_or_insert(Spared::BadSettings.into());
    }
    let facts = Facts {
        policy: &policy,
        ..recovery.facts()
    };
    let mut report = report(&findings, &facts.boot.booted.name);
    report.describe_machine(&facts);

    if signals::told_to_stop() {
        report.verdict = Verdict::None;
        console.conclude(&report);
    } else if *mode == Mode::DryRun {
        report.action = Some(facts.decide().by_name());
        if let Some(backend) = &machine.backend {
            console.print(&dry_run::explain(
                backend,
                &facts,
                &machine.directory,
                &report,
            ));
        }
        console.conclude(&report);
    } else {
        let boots = &machine.state.boots;
        let is_this_boot = boots
            .0
            .last()
            .is_some_and(|last| last.boot_id == system::boot_id());
        report.rollback = boots.rollback().filter(|_| is_this_boot);
        if let Ok(_lock) = directory::lock() {
            machine.directory.save_report(&report);
            reporting::metrics::write(&report, &config.boot);
        }
        console.conclude(&report);
        reporting::telemetry::send(&report);
    }
    report.verdict
}

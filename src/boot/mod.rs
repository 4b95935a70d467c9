//! `health-checker`: facts, then a decision, then actions.

use std::io;
use std::path::Path;

use crate::sys::{clock, signals};
use crate::text;

pub mod checks;
pub mod config;
mod host;
mod invocation;
pub mod loader;
pub mod platform;
pub mod records;
pub mod recovery;
pub mod reporting;

pub use invocation::Mode;

use config::Config;
use invocation::Invocation;
use loader::survey::{self, Freshness};
use platform::system::{self, Manager};
use platform::tools;
use records::report::{Report, Verdict};
use records::state::{self, State, Store};
use recovery::Recovery;
use reporting::{Console, dry_run};

/// Runs the checks, and does with the verdict whatever the mode calls for.
pub fn run(mode: Mode, plugin_dir: Option<&Path>, json: bool) -> Result<Verdict, String> {
    let console = Console::new(mode, json);
    signals::watch_for_stop()
        .map_err(|error| format!("cannot start: {}", text::os_error(&error)))?;
    let _lock = match mode.judges_boot().then(state::lock) {
        Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
            return Err(
                "another health-checker is judging this boot; wait for it to finish".to_owned(),
            );
        }
        lock => lock,
    };
    let mut invocation = Invocation::begin(mode);
    let (store, state) = Store::open();
    if invocation.is_first_run {
        greet(&invocation, &state);
    }

    if let (Mode::Boot, Some(target)) = (mode, system::special_target()) {
        return Err(format!(
            "no verdict on a boot into {target}, which does not start the usual services"
        ));
    }

    let config = Config::load();
    let context = checks::Context {
        in_unit: mode == Mode::Boot,
        plugin_dir,
        proven: &state.proven_checks,
        is_known_good: false,
    };
    let findings = checks::run(&config, &context, &console);
    let verdict = findings.verdict;
    // Checks fail as a matter of course while the machine goes down.
    let is_cut_short = signals::told_to_stop()
        || (verdict == Verdict::Failed && system::manager() == Manager::Stopping);
    if mode == Mode::DryRun || (mode.judges_boot() && verdict != Verdict::Passed) {
        invocation.look_closer();
    }
    let freshness = freshness(&invocation, &state);
    let loader = survey::loader(&freshness);
    let recovery = Recovery::new(loader.clone(), state.memory.clone(), store.is_reliable());
    let mut report = Report {
        verdict: if is_cut_short { Verdict::None } else { verdict },
        time: clock::unix_time(),
        entry: recovery.boot.entry.clone(),
        checks: findings.checks.clone(),
        mistakes: findings.mistakes.clone(),
        action: None,
        rollback: None,
    };

    match mode {
        _ if is_cut_short => console.conclude(&report),
        Mode::DryRun => {
            report.action = Some(recovery.decide(&invocation.policy(&config.boot)));
            console.print(&dry_run::explain(
                &loader,
                &recovery,
                &store,
                report.action.as_ref(),
            ));
            console.conclude(&report);
        }
        Mode::ByHand => {
            let is_this_boot = state
                .boots
                .0
                .last()
                .is_some_and(|last| last.boot_id == system::boot_id());
            report.rollback = state.boots.rollback().filter(|_| is_this_boot);
            if let Ok(_lock) = state::lock() {
                store.save_report(&report);
                reporting::metrics::write(&report, &config.boot);
            }
            console.conclude(&report);
            reporting::telemetry::send(&report);
        }
        Mode::Boot | Mode::Recover => {
            let machine = host::Machine {
                invocation: &invocation,
                settings: &config.boot,
                findings: &findings,
                console: &console,
                freshness,
                store,
                state,
                report,
                loader,
            };
            machine.judge(recovery);
            return Ok(verdict);
        }
    }
    Ok(report.verdict)
}

/// Drops our pin on the default entry if an update has been installed since it was set.
pub fn unpin() -> bool {
    system::is_container()
        || survey::menu()
            .iter()
            .flat_map(loader::pin::release)
            .all(|step| host::perform(&step))
}

/// What cannot wait for the checks, which may take minutes.
fn greet(invocation: &Invocation, state: &State) {
    let last_was_healthy = state
        .boots
        .0
        .last()
        .is_none_or(|last| last.verdict == Verdict::Passed);
    reporting::motd::write(&if last_was_healthy {
        Vec::new()
    } else {
        state.boots.story()
    });

    // GRUB sets this at each boot, and falls back by itself if it finds it still set.
    if !invocation.in_container
        && survey::selected_entry().is_none()
        && tools::is_installed("grub2-editenv")
    {
        if let Err(error) = tools::run("grub2-editenv", &["-", "set", "health_checker_flag=0"]) {
            log::warn!("GRUB's flag may still be set: {error}");
        }
    }
}

fn freshness(invocation: &Invocation, state: &State) -> Freshness {
    let earlier_run = state
        .loader_run
        .as_ref()
        .filter(|run| run.boot_id != system::boot_id());
    Freshness {
        soft_rebooted: invocation.soft_reboots > Some(0),
        earlier_start_time: earlier_run.map(|run| run.start_time.clone()),
    }
}

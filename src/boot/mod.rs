//! `health-checker`: facts, then a decision, then actions.

use std::io;
use std::path::Path;

use crate::sys::{clock, signals};
use crate::text;

mod checks;
pub mod config;
mod dry_run;
pub mod history;
mod host;
pub mod loader;
mod occasion;
pub mod recovery;
pub mod report;
pub mod state;
pub mod status;
pub mod store;
pub mod system;
mod tell;
mod tools;

pub use occasion::Mode;

use checks::{Clock, Suite};
use config::Config;

use loader::survey::{self, Freshness};
use occasion::Occasion;
use recovery::Recovery;
use report::{Report, Verdict};
use state::{State, Store};
use system::Manager;
use tell::Console;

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
    let mut occasion = Occasion::begin(mode);
    let (store, state) = Store::open();
    if occasion.is_first_run {
        greet(&occasion, &state);
    }

    if let (Mode::Boot, Some(target)) = (mode, system::special_target()) {
        return Err(format!(
            "no verdict on a boot into {target}, which does not start the usual services"
        ));
    }

    let config = Config::load();
    config
        .warnings
        .iter()
        .for_each(|warning| log::warn!("{warning}"));
    let suite = Suite::gather(&config, plugin_dir, &state.proven_checks);
    suite
        .mistakes
        .iter()
        .for_each(|mistake| log::error!("{mistake}"));
    let clock = Clock::new(mode == Mode::Boot);
    let checks = checks::run(
        &suite.items,
        &clock,
        |label, check| console.finished(label, check),
        |names| console.waiting(&names),
    );

    let verdict = Verdict::of(&checks, &suite.mistakes);
    // Checks fail as a matter of course while the machine goes down.
    let is_cut_short = signals::told_to_stop()
        || (verdict == Verdict::Failed && system::manager() == Manager::Stopping);
    if mode == Mode::DryRun || (mode.judges_boot() && verdict != Verdict::Passed) {
        occasion.look_closer();
    }
    let freshness = freshness(&occasion, &state);
    let loader = survey::loader(&freshness);
    let recovery = Recovery::new(loader.clone(), state.memory.clone(), store.is_reliable());
    let mut report = Report {
        verdict: if is_cut_short { Verdict::None } else { verdict },
        time: clock::unix_time(),
        entry: recovery.boot.entry.clone(),
        checks,
        mistakes: suite.mistakes,
        action: None,
        rollback: None,
    };

    match mode {
        _ if is_cut_short => console.conclude(&report),
        Mode::DryRun => {
            report.action = Some(recovery.decide(&occasion.policy(&config.boot)));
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
                tell::metrics::write(&report, &config.boot);
            }
            console.conclude(&report);
            tell::telemetry::send(&report);
        }
        Mode::Boot | Mode::Recover => {
            let machine = host::Machine {
                occasion: &occasion,
                settings: &config.boot,
                items: &suite.items,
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
fn greet(occasion: &Occasion, state: &State) {
    let last_was_healthy = state
        .boots
        .0
        .last()
        .is_none_or(|last| last.verdict == Verdict::Passed);
    tell::motd::write(&if last_was_healthy {
        Vec::new()
    } else {
        state.boots.story()
    });

    // GRUB sets this at each boot, and falls back by itself if it finds it still set.
    if !occasion.in_container
        && survey::selected_entry().is_none()
        && tools::is_installed("grub2-editenv")
    {
        if let Err(error) = tools::run("grub2-editenv", &["-", "set", "health_checker_flag=0"]) {
            log::warn!("GRUB's flag may still be set: {error}");
        }
    }
}

fn freshness(occasion: &Occasion, state: &State) -> Freshness {
    let earlier_run = state
        .loader_run
        .as_ref()
        .filter(|run| run.boot_id != system::boot_id());
    Freshness {
        soft_rebooted: occasion.soft_reboots > Some(0),
        earlier_start_time: earlier_run.map(|run| run.start_time.clone()),
    }
}

//! `sd-healthcheck`: the loop that drives a service's state machine.
//!
//! The loop sleeps in one place and blocks nowhere else, so nothing can delay a signal.

use std::ffi::OsString;
use std::mem;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::check::{Failure, Outcome, Runner};
use crate::notify::send::{Message, Notifier};
use crate::sys::process::{self, Exit};
use crate::sys::service::Session;
use crate::sys::signals::{self, Received, Signals};
use crate::sys::{clock, output, service, wait};
use crate::text;

mod config;
pub mod machine;
mod pace;
pub mod pid_file;

use config::TimedCheck;
pub use config::{Config, unknown_variables};
use machine::{Action, Checked, Event, Machine, Role};

/// How soon a message is offered again to a manager that did not take it.
const RESEND: Duration = Duration::from_millis(50);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10 * 60);

/// Runs the service to its end. An error means that it was never started.
pub fn run(config: Config, command: &[OsString]) -> Result<Exit, String> {
    let rules = config.rules();
    let cannot_start = |error| format!("cannot start: {}", text::os_error(&error));
    let mut signals = Signals::catch_all().map_err(cannot_start)?;
    let session = Session::keeping_the_terminal();
    signals.skips_terminal = session == Session::Shared;
    let notifier = Notifier::new(config.manager).map_err(cannot_start)?;

    // LISTEN_PIDFDID names this process for good, and sd_listen_fds() does without it.
    let has_sockets = config.sockets > 0;
    service::hide_variables(|name| {
        config::is_private(name) || (has_sockets && name == "LISTEN_PIDFDID")
    });
    let service = service::spawn(
        command,
        |_| {},
        session,
        signals.inherited,
        config.pid_variables,
    )?;
    // The sockets are the service's alone, not ours or the checks'.
    service::close_activation_sockets(config.sockets);
    service::hide_variables(|name| has_sockets && name.as_encoded_bytes().starts_with(b"LISTEN_"));
    output::set_write_timeout(Duration::ZERO);

    let checks = [config.ordinary].into_iter().chain(config.ready);
    let supervisor = Supervisor {
        machine: Machine::new(rules, Instant::now()),
        lanes: checks.map(Lane::new).collect(),
        service,
        session,
        signals,
        notifier,
        last_complaint: None,
        cpu_time: clock::cpu_time(),
    };
    Ok(supervisor.run())
}

struct Lane {
    runner: Runner,
    timeout: Duration,
    timeout_setting: &'static str,
}

impl Lane {
    fn new(timed: TimedCheck) -> Self {
        Self {
            runner: Runner::new(timed.check),
            timeout: timed.timeout,
            timeout_setting: timed.timeout_setting,
        }
    }

    fn explain(&self, failure: Failure) -> String {
        failure.explain(self.timeout, self.timeout_setting)
    }
}

struct Supervisor {
    machine: Machine,
    /// By role.
    lanes: Vec<Lane>,
    service: Pid,
    session: Session,
    signals: Signals,
    notifier: Notifier,
    last_complaint: Option<Instant>,
    /// As of the last check's end.
    cpu_time: Duration,
}

impl Supervisor {
    fn run(mut self) -> Exit {
        loop {
            // Signals before reaping: until it is reaped, the service's ID cannot be reused.
            while let Some(signal) = self.signals.take() {
                self.handle(Event::Signal(signal));
            }
            while let Some((pid, exit)) = process::reap_any() {
                if pid == self.service {
                    self.handle(Event::ServiceEnded(exit));
                    return exit;
                }
                self.collect(|runner| runner.reaped(pid, exit));
            }
            self.follow_job_control();
            self.collect(|runner| runner.poll(Instant::now()));
            self.handle(Event::Tick);
            self.sleep();
        }
    }

    /// A shell gets its prompt back only when we stop too.
    fn follow_job_control(&self) {
        if self.session == Session::Shared {
            if let Some(number) = service::suspended_by(self.service) {
                signals::take_default_action(number);
            }
        }
    }

    fn signal_group(&self, signal: Received) {
        match self.session {
            Session::Own => signal.pass_to(process::group(self.service)),
            // The group holds us too, and maybe our caller.
            Session::Shared => {
                self.signal_helpers(signal);
                signal.pass_to(self.service);
            }
        }
    }

    fn signal_helpers(&self, signal: Received) {
        for helper in service::helpers(self.service) {
            signal.pass_to(helper);
        }
    }

    fn sleep(&mut self) {
        let resend = self
            .notifier
            .flush()
            .is_err()
            .then(|| Instant::now() + RESEND);
        let runners = self.lanes.iter().map(|lane| &lane.runner);
        let deadlines = runners.clone().filter_map(Runner::deadline);
        let until = deadlines
            .chain(self.machine.next_check())
            .chain(resend)
            .min();
        wait::readable(
            runners.filter_map(Runner::fd).chain([self.signals.as_fd()]),
            until,
        );
    }

    fn collect(&mut self, outcome_of: impl Fn(&mut Runner) -> Option<Outcome>) {
        for role in Role::ALL {
            let lane = self.lanes.get_mut(role as usize);
            if let Some(outcome) = lane.and_then(|lane| outcome_of(&mut lane.runner)) {
                self.finish_check(role, outcome);
            }
        }
    }

    fn finish_check(&mut self, role: Role, outcome: Outcome) {
        let before = mem::replace(&mut self.cpu_time, clock::cpu_time());
        self.handle(Event::Checked(Checked {
            role,
            failure: outcome
                .err()
                .map(|failure| self.lanes[role as usize].explain(failure)),
            cpu_time: self.cpu_time.saturating_sub(before),
            unix_time: clock::unix_time(),
        }));
    }

    fn handle(&mut self, event: Event) {
        for action in self.machine.handle(event, Instant::now()) {
            match action {
                Action::SignalMain(signal) => signal.pass_to(self.service),
                Action::SignalGroup(signal) => self.signal_group(signal),
                Action::SignalHelpers(signal) => self.signal_helpers(signal),
                Action::StartCheck(role) => self.start_check(role),
                Action::CancelChecks => self.lanes.iter_mut().for_each(|lane| lane.runner.cancel()),
                Action::Notify(message) => self.notify(message),
                Action::Log(level, line) => log::log!(level, "{line}"),
            }
        }
    }

    fn start_check(&mut self, role: Role) {
        let lane = &mut self.lanes[role as usize];
        if let Err(failure) = lane.runner.start(Instant::now() + lane.timeout) {
            self.finish_check(role, Err(failure));
        }
    }

    fn notify(&mut self, message: Message) {
        let is_news = self
            .last_complaint
            .is_none_or(|at| at.elapsed() > COMPLAIN_EVERY);
        if let (Err(error), true) = (self.notifier.send(message), is_news) {
            self.last_complaint = Some(Instant::now());
            log::warn!(
                "Cannot reach the service manager, and will keep trying: {}",
                text::os_error(&error)
            );
        }
    }
}

//! `sd-healthcheck`: the loop that drives a service's state machine.
//!
//! The loop sleeps in one place and blocks nowhere else, so nothing can delay a signal.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::check::{Failure, Outcome, Runner};
use crate::health::{Checked, Role};
use crate::notify::send::{Message, Notifier};
use crate::sys::process::{self, Exit};
use crate::sys::service::Session;
use crate::sys::signals::{self, Received, Signals};
use crate::sys::{clock, output, service, wait};
use crate::text;

mod config;
mod forward;
mod machine;
pub mod pid_file;

use config::TimedCheck;
pub use config::{Config, unknown_variables};
use forward::Target;
use machine::{Action, Event, Machine};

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
        machine: Machine::new(rules, config.forwarder, Instant::now()),
        checks: checks.map(TimedRunner::new).collect(),
        service,
        session,
        signals,
        notifier,
        last_complaint: None,
        cpu_time: clock::cpu_time(),
    };
    Ok(supervisor.run())
}

struct TimedRunner {
    runner: Runner,
    timeout: Duration,
    timeout_setting: &'static str,
}

impl TimedRunner {
    fn new(timed: TimedCheck) -> Self {
        Self {
            runner: Runner::new(timed.definition.check()),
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
    checks: Vec<TimedRunner>,
    service: Pid,
    session: Session,
    signals: Signals,
    notifier: Notifier,
    last_complaint: Option<Instant>,
    /// As of the last check that readiness hung on, or the reload after it.
    cpu_time: Duration,
}

impl Supervisor {
    fn run(mut self) -> Exit {
        let mut has_signals = true;
        loop {
            if let Some(exit) = has_signals.then(|| self.attend_to_signals()).flatten() {
                return exit;
            }
            self.collect(|runner| runner.poll(Instant::now()));
            self.handle(Event::Tick);
            has_signals = self.sleep().has(&self.signals);
        }
    }

    /// That includes SIGCHLD. Returns how the service ended, if it has.
    fn attend_to_signals(&mut self) -> Option<Exit> {
        // Signals before reaping: until it is reaped, the service's ID cannot be reused.
        while let Some(signal) = self.signals.take() {
            let was_awaiting = self.machine.monitor().awaits_readiness();
            self.handle(Event::Signal(signal));
            if !was_awaiting {
                self.cpu_time = clock::cpu_time();
            }
        }
        while let Some((pid, exit)) = process::reap_any() {
            if pid == self.service {
                self.handle(Event::ServiceEnded(exit));
                return Some(exit);
            }
            self.collect(|runner| runner.reaped(pid, exit));
        }
        self.follow_job_control();
        None
    }

    /// A shell gets its prompt back only when we stop too.
    fn follow_job_control(&self) {
        if self.session == Session::Shared {
            if let Some(number) = service::suspended_by(self.service) {
                signals::take_default_action(number);
            }
        }
    }

    fn forward(&self, target: Target, signal: Received) {
        match (target, self.session) {
            (Target::Main, _) => signal.pass_to(self.service),
            (Target::Helpers, _) => {
                for helper in service::helpers(self.service) {
                    signal.pass_to(helper);
                }
            }
            (Target::Group, Session::Own) => signal.pass_to(process::group(self.service)),
            // The group holds us too, and maybe our caller.
            (Target::Group, Session::Shared) => {
                self.forward(Target::Helpers, signal);
                self.forward(Target::Main, signal);
            }
        }
    }

    fn sleep(&mut self) -> wait::Ready {
        let resend = self
            .notifier
            .flush()
            .is_err()
            .then(|| Instant::now() + RESEND);
        let runners = self.checks.iter().map(|check| &check.runner);
        let deadlines = runners.clone().filter_map(Runner::deadline);
        let until = deadlines
            .chain(self.machine.monitor().next_check())
            .chain(resend)
            .min();
        wait::readable(
            runners.filter_map(Runner::fd).chain([self.signals.as_fd()]),
            until,
        )
    }

    fn collect(&mut self, outcome_of: impl Fn(&mut Runner) -> Option<Outcome>) {
        for role in Role::ALL {
            let check = self.checks.get_mut(role as usize);
            if let Some(outcome) = check.and_then(|check| outcome_of(&mut check.runner)) {
                self.finish_check(role, outcome);
            }
        }
    }

    fn finish_check(&mut self, role: Role, outcome: Outcome) {
        let before = self.cpu_time;
        if self.machine.monitor().awaits_readiness() {
            self.cpu_time = clock::cpu_time();
        }
        self.handle(Event::Checked(Checked {
            role,
            failure: outcome
                .err()
                .map(|failure| self.checks[role as usize].explain(failure)),
            cpu_time: self.cpu_time.saturating_sub(before),
            unix_time: clock::unix_time(),
        }));
    }

    fn handle(&mut self, event: Event) {
        for action in self.machine.handle(event, Instant::now()) {
            match action {
                Action::Signal(target, signal) => self.forward(target, signal),
                Action::StartCheck(role) => self.start_check(role),
                Action::CancelChecks => self
                    .checks
                    .iter_mut()
                    .for_each(|check| check.runner.cancel()),
                Action::Notify(message) => self.notify(message),
                Action::Log(level, line) => log::log!(level, "{line}"),
            }
        }
    }

    fn start_check(&mut self, role: Role) {
        let check = &mut self.checks[role as usize];
        if let Err(failure) = check.runner.start(Instant::now() + check.timeout) {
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

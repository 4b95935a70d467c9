//! `health-watch run`: the loop of one watcher.
//!
//! It handles no signal: the service's stop waits for ours, so TERM must end us at once. systemd is
//! asked about the service only after a failure, which keeps a passing check cheap.

use std::convert::Infallible;
use std::env;
use std::time::{Duration, Instant};

use nix::time::ClockId;

use super::machine::{Machine, Now, Observation, Run};
use super::network::{self, Network};
use super::record::{Record, Store};
use super::scope::{Name, Scope};
use super::settings::Settings;
use crate::check::systemctl::Properties;
use crate::check::{Command, Runner};
use crate::health::Role;
use crate::notify::send::{self, Message, Notifier};
use crate::sys::{clock, output, service, wait};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);
const LOGGED_LINES: usize = 10;
const PROPERTIES: &str =
    "InvocationID,ActiveState,FreezerState,Job,MainPID,StateChangeTimestampMonotonic";

pub enum End {
    /// Starting again would not help.
    BadSettings(String),
    /// The service's next start brings a new watcher.
    ServiceIsStopped,
    /// systemd starts a new watcher.
    Interrupted(String),
}

pub fn run(scope: &Scope, name: &Name) -> End {
    let (settings, revision) = match Settings::load(scope, name) {
        Ok(loaded) => loaded,
        Err(problem) => return End::BadSettings(format!("{name} is not watched: {problem}")),
    };
    let Err(end) = Watcher::start(scope, name, &settings, revision).and_then(Watcher::run);
    end
}

impl From<String> for End {
    fn from(cause: String) -> Self {
        Self::Interrupted(cause)
    }
}

struct Watcher<'a> {
    scope: &'a Scope,
    name: &'a Name,
    settings: &'a Settings,
    invocation: String,
    machine: Machine,
    network: Network,
    store: Store,
    /// What the store has.
    saved: Option<Record>,
    notifier: Option<Notifier>,
    /// What the manager has.
    status: String,
}

impl<'a> Watcher<'a> {
    fn start(
        scope: &'a Scope,
        name: &'a Name,
        settings: &'a Settings,
        revision: String,
    ) -> Result<Self, End> {
        let manager = env::var_os("NOTIFY_SOCKET").and_then(|it| send::parse_address(&it).ok());
        service::hide_variables(|name| name == "NOTIFY_SOCKET");
        output::set_write_timeout(Duration::ZERO);

        let keys = format!(
            "{PROPERTIES},ActiveEnterTimestampMonotonic,NRestarts,{}",
            network::PROPERTIES
        );
        let unit = scope.show(&name.service(), &keys)?;
        // A check would wake a socket-activated service.
        match unit.get("ActiveState") {
            "active" | "reloading" | "refreshing" => {}
            "inactive" | "failed" if !unit.has_job() => return Err(End::ServiceIsStopped),
            state => return Err(format!("{name} is {state}").into()),
        }
        let (now, store) = (now(), Store::new(scope, name));
        let invocation = unit.get("InvocationID").to_owned();
        let run = Run {
            invocation: invocation.clone(),
            revision,
            follows_an_exit: unit.get("NRestarts") != "0",
            age: now
                .monotonic
                .saturating_sub(moment(&unit, "ActiveEnterTimestampMonotonic")),
        };
        Ok(Self {
            scope,
            name,
            settings,
            invocation,
            machine: Machine::new(settings.policy, run, store.load(), now),
            network: Network::join(&unit)?,
            store,
            saved: None,
            notifier: manager.and_then(|manager| Notifier::new(manager).ok()),
            status: String::new(),
        })
    }

    fn run(mut self) -> Result<Infallible, End> {
        let mut runner = Runner::new(self.settings.check.check());
        let mut slept = time_asleep();
        let _ = self.publish();
        loop {
            while !(self.machine.monitor).begin_if_due(Role::Ordinary, Instant::now()) {
                wait::readable([], self.machine.monitor.next_check());
            }
            let began = now();
            let cpu_before = self
                .machine
                .monitor
                .awaits_readiness()
                .then(clock::cpu_time);
            let attempt = super::attempt(&mut runner, self.settings);
            let ended = now();

            let slept_before = std::mem::replace(&mut slept, time_asleep());
            if slept > slept_before + Duration::from_secs(1) {
                self.machine.resume(ended);
                continue;
            }
            let counts =
                attempt.failure.is_some() && self.machine.monitor.counts_failures(ended.instant);
            if counts && self.steady_since(began)?.is_none() {
                self.machine.excuse(ended);
                let _ = self.publish();
                continue;
            }
            let seen = Observation {
                failure: attempt.failure,
                blame: attempt.blame,
                cpu_time: cpu_before
                    .map_or(Duration::ZERO, |it| clock::cpu_time().saturating_sub(it)),
                is_paused: counts && self.store.pause(ended.unix_time).is_some(),
            };
            let orders = self.machine.checked(seen, ended);
            if let Some(level) = orders.log_status {
                log::log!(level, "{}: {}", self.name, self.machine.monitor.status());
                log_output("The check", if counts { &attempt.output } else { "" });
            }
            let _ = self.publish();
            if orders.on_change {
                self.run_hook("OnChange=", &self.settings.on_change)?;
            }
            if orders.restart {
                self.restart(began)?;
            }
        }
    }

    /// The unit, if nothing since then excuses a failure. In doubt, something does.
    fn steady_since(&self, then: Now) -> Result<Option<Properties>, String> {
        let answers = self
            .scope
            .show(&self.name.service(), PROPERTIES)
            .and_then(|unit| {
                let targets = ["sleep.target", "shutdown.target"];
                Ok((unit, Scope::system().show_all(&targets, "ActiveState,Job")?))
            });
        let Ok((unit, targets)) =
            answers.inspect_err(|it| log::warn!("A failure does not count: {it}"))
        else {
            return Ok(None);
        };
        if unit.get("InvocationID") != self.invocation {
            return Err(format!("{} has ended or started again", self.name));
        }
        let is_at_rest =
            |unit: &Properties, state| unit.get("ActiveState") == state && !unit.has_job();
        let is_steady = is_at_rest(&unit, "active")
            && matches!(unit.get("FreezerState"), "running" | "")
            && moment(&unit, "StateChangeTimestampMonotonic") < then.monotonic
            && targets.iter().all(|target| is_at_rest(target, "inactive"));
        Ok(is_steady.then_some(unit))
    }

    fn restart(&mut self, check_began: Now) -> Result<(), String> {
        self.run_hook("BeforeRestart=", &self.settings.before_restart)?;
        // The hooks took time, in which the admin may have stepped in.
        if self.steady_since(check_began)?.is_none() || self.store.pause(now().unix_time).is_some()
        {
            return Ok(());
        }
        let history = self.machine.record.history.clone();
        self.machine.restarting(now());
        // The restart ends this watcher. One that is not on record would never back off.
        let restarted = self.publish().and_then(|()| {
            let reason = self.machine.record.reason.as_deref().unwrap_or_default();
            log::warn!("Restarting {}: {reason}", self.name);
            // "try" spares a stopped service, and "fail" a stop that is waiting.
            let verb = ["try-restart", "--no-block", "--job-mode=fail"];
            self.scope.order(&verb, &self.name.service())
        });
        if let Err(problem) = restarted {
            self.machine.refused(history, problem);
            let _ = self.publish();
        }
        Ok(())
    }

    fn run_hook(&self, key: &str, script: &Option<String>) -> Result<(), String> {
        let Some(script) = script else { return Ok(()) };
        let record = &self.machine.record;
        let unit = self.scope.show(&self.name.service(), "MainPID").ok();
        // As in a unit, it is empty rather than 0, which kill would take for the hook's own group.
        let main_pid = unit
            .as_ref()
            .map(|it| it.get("MainPID"))
            .filter(|pid| *pid != "0");
        let health = if record.is_healthy == Some(true) {
            "healthy"
        } else {
            "unhealthy"
        };
        let command = Command::shell(script)
            .with_variable("UNIT", self.name.service())
            .with_variable("MAINPID", main_pid.unwrap_or_default())
            .with_variable("HEALTH", health)
            .with_variable("REASON", record.reason.as_deref().unwrap_or_default());
        let finished = self
            .network
            .outside(|| command.run(Instant::now() + HOOK_TIMEOUT))?;
        log_output(key, &finished.output);
        if let Err(failure) = finished.outcome {
            log::warn!("{key} {failure}");
        }
        Ok(())
    }

    /// Tells the store and the manager what has changed.
    fn publish(&mut self) -> Result<(), String> {
        let record = &self.machine.record;
        let mut result = Ok(());
        if self.saved.as_ref() != Some(record) {
            let known = self.saved.as_ref().and_then(|it| it.not_restarted.as_ref());
            if let Some(why) = record
                .not_restarted
                .as_ref()
                .filter(|why| Some(*why) != known)
            {
                log::warn!("{} is not restarted: {why}", self.name);
            }
            result = self.store.save(record, self.saved.as_ref());
            match &result {
                Ok(()) => self.saved = Some(record.clone()),
                Err(problem) => log::warn!("Cannot keep the record: {problem}"),
            }
        }
        if let Some(notifier) = &mut self.notifier {
            let status = self.machine.monitor.status();
            let _ = match status == self.status {
                true => notifier.flush(),
                false => notifier.send(Message::status(status.clone())),
            };
            self.status = status;
        }
        result
    }
}

/// Only to the journal, which other users cannot read.
fn log_output(source: &str, output: &str) {
    let lines: Vec<_> = output.lines().collect();
    for line in &lines[lines.len().saturating_sub(LOGGED_LINES)..] {
        log::info!("{source} said: {line}");
    }
}

fn now() -> Now {
    Now {
        instant: Instant::now(),
        monotonic: read_clock(ClockId::CLOCK_MONOTONIC),
        unix_time: clock::unix_time(),
    }
}

fn time_asleep() -> Duration {
    read_clock(ClockId::CLOCK_BOOTTIME).saturating_sub(read_clock(ClockId::CLOCK_MONOTONIC))
}

fn read_clock(clock: ClockId) -> Duration {
    clock.now().map(Duration::from).unwrap_or_default()
}

fn moment(unit: &Properties, key: &str) -> Duration {
    Duration::from_micros(unit.get(key).parse().unwrap_or_default())
}

//! The life of a wrapped service. Pure: events and the time come in, actions go out.

use std::time::{Duration, Instant};

use libc::c_int;
use log::Level;

use super::pace::{self, SHORTEST_PAUSE, Watch};
use crate::notify::send::{self, Message, Watchdog};
use crate::sys::process::Exit;
use crate::sys::signals::Received;
use crate::text;

pub const STOP_SIGNALS: [c_int; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGABRT];

/// The manager sends CONT right after a stop signal. This allows for a machine under load.
const CONT_FOLLOWS_WITHIN: Duration = Duration::from_secs(1);
/// With `SendSIGHUP=yes` a HUP comes after the two, and may be read between them.
const SAME_BURST: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Rules {
    pub watch: Option<Watch>,
    /// The check whose pass means "ready".
    pub gate: Role,
    pub stop_group: bool,
    pub reload_signal: c_int,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Ordinary,
    Ready,
}

impl Role {
    pub const ALL: [Self; 2] = [Self::Ordinary, Self::Ready];
}

pub enum Event {
    /// [`Machine::next_check`] may have come.
    Tick,
    Signal(Received),
    Checked(Checked),
    ServiceEnded(Exit),
}

pub struct Checked {
    pub role: Role,
    pub failure: Option<String>,
    pub cpu_time: Duration,
    pub unix_time: i64,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    SignalMain(Received),
    SignalGroup(Received),
    /// The group, less the main process.
    SignalHelpers(Received),
    StartCheck(Role),
    CancelChecks,
    Notify(Message),
    Log(Level, String),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting { since: Instant },
    Running,
    Reloading { since: Instant },
    Stopping,
}

#[derive(Clone, Copy)]
enum Turn {
    Off,
    Due(Instant),
    Underway { since: Instant },
}

struct Trouble {
    since_unix_time: i64,
    reason: String,
}

pub struct Machine {
    rules: Rules,
    phase: Phase,
    /// By role.
    turns: [Turn; 2],
    troubles: [Option<Trouble>; 2],
    /// The status that the manager has.
    status: String,
    last_stop_signal: Option<(Received, Instant)>,
    /// Every stop by systemd brings a CONT, whatever `KillSignal=` is.
    was_asked_to_stop: bool,
}

impl Machine {
    pub fn new(rules: Rules, now: Instant) -> Self {
        let mut turns = [Turn::Off; 2];
        turns[rules.gate as usize] = Turn::Due(now);
        Self {
            rules,
            phase: Phase::Starting { since: now },
            turns,
            troubles: [None, None],
            status: String::new(),
            last_stop_signal: None,
            was_asked_to_stop: false,
        }
    }

    pub fn next_check(&self) -> Option<Instant> {
        let due = |turn: &Turn| match turn {
            Turn::Due(at) => Some(*at),
            Turn::Off | Turn::Underway { .. } => None,
        };
        self.turns.iter().filter_map(due).min()
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        match event {
            Event::Tick => self.start_due_checks(now),
            Event::Signal(signal) => self.signalled(signal, now),
            Event::Checked(checked) => self.checked(checked, now),
            Event::ServiceEnded(exit) => self.service_ended(exit),
        }
    }

    fn start_due_checks(&mut self, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        for (turn, role) in self.turns.iter_mut().zip(Role::ALL) {
            if matches!(turn, Turn::Due(at) if *at <= now) {
                *turn = Turn::Underway { since: now };
                actions.push(Action::StartCheck(role));
            }
        }
        actions
    }

    /// A stop signal alone changes nothing, for the service may live on: redis refuses TERM when
    /// it cannot save, and a JVM answers QUIT with a stack dump. The CONT that follows shows
    /// that the manager is stopping the unit.
    fn signalled(&mut self, signal: Received, now: Instant) -> Vec<Action> {
        let is_stop = STOP_SIGNALS.contains(&signal.number);
        let is_cont = signal.number == libc::SIGCONT;
        let confirmed = (self.last_stop_signal)
            .take_if(|(_, at)| is_cont && now - *at < CONT_FOLLOWS_WITHIN)
            .map(|(stop, _)| stop);
        let confirms_stop = confirmed.is_some();
        self.was_asked_to_stop |= is_stop || is_cont;
        if is_stop {
            self.last_stop_signal = Some((signal, now));
        } else if signal.number == self.rules.reload_signal {
            // Under Type=notify-reload the next CONT belongs to this signal.
            self.last_stop_signal
                .take_if(|(_, at)| now - *at > SAME_BURST);
        }
        let is_quit = |signal: &Received| signal.number == libc::SIGQUIT;
        let mut actions = Vec::new();
        if self.rules.stop_group && (confirms_stop || (is_stop && !is_quit(&signal))) {
            actions.extend(confirmed.filter(is_quit).map(Action::SignalHelpers));
            actions.push(Action::SignalGroup(signal));
        } else {
            actions.push(Action::SignalMain(signal));
        }

        match self.phase {
            Phase::Stopping => {}
            _ if confirms_stop => {
                self.phase = Phase::Stopping;
                self.turns = [Turn::Off; 2];
                // A WATCHDOG=1 that crossed the signal has armed the watchdog again.
                let disarm = self.rules.watch.map(|_| Watchdog::Disarm);
                actions.extend(self.announce(Some(send::Phase::Stopping), disarm));
                actions.push(Action::CancelChecks);
            }
            Phase::Running | Phase::Reloading { .. }
                if signal.number == self.rules.reload_signal =>
            {
                self.phase = Phase::Reloading { since: now };
                let turn = &mut self.turns[self.rules.gate as usize];
                *turn = match *turn {
                    Turn::Off => Turn::Due(now + SHORTEST_PAUSE),
                    Turn::Due(at) => Turn::Due(at.min(now + SHORTEST_PAUSE)),
                    underway @ Turn::Underway { .. } => underway,
                };
                actions.extend(self.announce(Some(send::Phase::Reloading), None));
            }
            Phase::Starting { .. } | Phase::Running | Phase::Reloading { .. } => {}
        }
        actions
    }

    fn checked(&mut self, checked: Checked, now: Instant) -> Vec<Action> {
        let Checked {
            role,
            failure,
            cpu_time,
            unix_time,
        } = checked;
        let Turn::Underway { since: began } = self.turns[role as usize] else {
            return Vec::new();
        };
        let passed = failure.is_none();
        let health_changed = self.note_health(role, failure, unix_time);

        let was_starting = matches!(self.phase, Phase::Starting { .. });
        // A check that began before the reload says nothing about it.
        let became_ready = passed && self.awaiting(role).is_some_and(|since| began >= since);
        if became_ready {
            self.phase = Phase::Running;
        }
        let feeds = passed && (role == Role::Ordinary || was_starting);

        self.turns[role as usize] = self
            .pause(role, passed, cpu_time, now)
            .map_or(Turn::Off, |pause| Turn::Due(now + pause));
        if let (true, Some(watch)) = (became_ready && was_starting, self.rules.watch) {
            self.turns[Role::Ordinary as usize] = Turn::Due(now + watch.interval);
        }

        let ready = became_ready.then_some(send::Phase::Ready);
        let feed = self.rules.watch.filter(|_| feeds).map(|_| Watchdog::Feed);
        let mut actions = Vec::from_iter(self.announce(ready, feed));
        if health_changed || became_ready {
            // Failures are expected of a service that is still starting.
            let level = if passed || was_starting {
                Level::Info
            } else {
                Level::Warn
            };
            actions.push(Action::Log(level, self.status.clone()));
        }
        actions
    }

    /// Returns whether the check went from passing to failing or back.
    fn note_health(&mut self, role: Role, failure: Option<String>, unix_time: i64) -> bool {
        let trouble = &mut self.troubles[role as usize];
        let changed = trouble.is_some() != failure.is_some();
        let since_unix_time = trouble
            .as_ref()
            .map_or(unix_time, |trouble| trouble.since_unix_time);
        *trouble = failure.map(|reason| Trouble {
            since_unix_time,
            reason,
        });
        changed
    }

    /// Since when readiness has hung on this check, if it does.
    fn awaiting(&self, role: Role) -> Option<Instant> {
        match self.phase {
            Phase::Starting { since } | Phase::Reloading { since } => {
                (role == self.rules.gate).then_some(since)
            }
            Phase::Running | Phase::Stopping => None,
        }
    }

    /// How long until this check's next turn, if it has one.
    fn pause(
        &self,
        role: Role,
        passed: bool,
        cpu_time: Duration,
        now: Instant,
    ) -> Option<Duration> {
        let for_readiness = self
            .awaiting(role)
            .map(|since| pace::for_readiness(now - since, cpu_time));
        let is_watched = role == Role::Ordinary && !matches!(self.phase, Phase::Starting { .. });
        let for_watchdog = (self.rules.watch.filter(|_| is_watched))
            .map(|watch| if passed { watch.interval } else { watch.retry });
        for_readiness.into_iter().chain(for_watchdog).min()
    }

    fn service_ended(&self, exit: Exit) -> Vec<Action> {
        let status = match self.trouble() {
            Some(trouble) => format!("The service {exit}; failing {trouble}"),
            None => format!("The service {exit}"),
        };
        let mut actions = vec![
            Action::CancelChecks,
            Action::Notify(Message::status(status.clone())),
        ];
        if self.trouble().is_some() {
            actions.push(Action::Log(Level::Warn, status));
        }
        // Once it has been ready, this may as well be the work of ExecStop=.
        let is_starting = matches!(self.phase, Phase::Starting { .. });
        if exit == Exit::SUCCESS && is_starting && !self.was_asked_to_stop {
            let advice = "The service exited with status 0 at its start. It must stay in the foreground: \
                          if it forked into the background, turn off its daemon mode";
            actions.push(Action::Log(Level::Warn, advice.to_owned()));
        }
        actions
    }

    /// A message with this news and the status, if that has changed.
    fn announce(
        &mut self,
        phase: Option<send::Phase>,
        watchdog: Option<Watchdog>,
    ) -> Option<Action> {
        let status = match (self.phase, self.trouble()) {
            (Phase::Starting { .. }, None) => "Starting".to_owned(),
            (Phase::Starting { .. }, Some(trouble)) => format!("Not ready {trouble}"),
            // Nothing checks on it from here on.
            (Phase::Running, None) if self.rules.watch.is_none() => "Ready".to_owned(),
            (Phase::Running, None) => "Healthy".to_owned(),
            (Phase::Running, Some(trouble)) => format!("Unhealthy {trouble}"),
            (Phase::Reloading { .. }, None) => "Reloading".to_owned(),
            (Phase::Reloading { .. }, Some(trouble)) => format!("Reloading; failing {trouble}"),
            (Phase::Stopping, None) => "Stopping".to_owned(),
            (Phase::Stopping, Some(trouble)) => format!("Stopping; failing {trouble}"),
        };
        let status = (status != self.status).then(|| {
            self.status.clone_from(&status);
            status
        });
        let message = Message {
            phase,
            watchdog,
            status,
        };
        (message != Message::default()).then_some(Action::Notify(message))
    }

    fn trouble(&self) -> Option<String> {
        let trouble = self.troubles.iter().flatten().next()?;
        Some(format!(
            "since {}: {}",
            text::timestamp(trouble.since_unix_time),
            trouble.reason
        ))
    }
}

#[cfg(test)]
mod tests;

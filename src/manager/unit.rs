//! A `Type=notify` unit with `KillMode=mixed`, as a pure state machine.
//!
//! It follows `src/core/service.c` of systemd 252. Time is counted from the start of the unit.

use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::state::{Outcome, State};
use crate::notify::receive::{Announcement, Message, Watchdog};

/// The unit's time limits, and what its admin will do. `None` is never.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub watchdog: Option<Duration>,
    pub timeout_start: Option<Duration>,
    pub timeout_stop: Option<Duration>,
    pub stop_after: Option<Duration>,
    pub reload_after: Option<Duration>,
}

#[derive(Debug)]
pub enum Event<'a> {
    /// From a sender with the right to notify.
    Message(&'a Message),
    /// `MAINPID=` was accepted. An alien is a process that is not the manager's child.
    MainChanged {
        alien: bool,
    },
    MainEnded(ExitStatus),
    /// No process of the unit is left.
    Emptied,
    StopRequested,
    Tick,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Entered(State),
    Explain(&'static str),
    SignalMain(Signal),
    KillAll,
}

/// When things fall due.
#[derive(Debug, Default)]
struct Timers {
    state: Option<Duration>,
    watchdog: Option<Duration>,
    stop: Option<Duration>,
    reload: Option<Duration>,
}

#[derive(Debug)]
pub struct Unit {
    settings: Settings,
    state: State,
    /// An announcement that comes in the wrong state is kept for later.
    announced: Option<Announcement>,
    alien_main: bool,
    timers: Timers,
    now: Duration,
    actions: Vec<Action>,
    pub outcome: Outcome,
    pub status: String,
    pub ready_at: Option<Duration>,
    pub exit: Option<ExitStatus>,
}

impl Unit {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            state: State::Starting,
            announced: None,
            alien_main: false,
            timers: Timers {
                state: settings.timeout_start,
                ..Timers::default()
            },
            now: Duration::ZERO,
            actions: Vec::new(),
            outcome: Outcome::Success,
            status: String::new(),
            ready_at: None,
            exit: None,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_stopping(&self) -> bool {
        !matches!(
            self.state,
            State::Starting | State::Running | State::Reloading
        )
    }

    /// When the next [`Event::Tick`] is wanted.
    pub fn deadline(&self) -> Option<Duration> {
        let Timers {
            state,
            watchdog,
            stop,
            reload,
        } = self.timers;
        [state, watchdog, stop, reload].into_iter().flatten().min()
    }

    pub fn handle(&mut self, event: Event<'_>, now: Duration) -> Vec<Action> {
        self.now = now;
        match event {
            _ if self.state == State::Dead => {}
            Event::Message(message) => self.apply(message),
            Event::MainChanged { alien } => self.alien_main = alien,
            Event::MainEnded(status) => {
                self.exit = Some(status);
                self.finish(Outcome::of(status));
            }
            Event::Emptied => self.finish(Outcome::Success),
            Event::StopRequested => self.stop(),
            Event::Tick => self.tick(),
        }
        std::mem::take(&mut self.actions)
    }

    fn apply(&mut self, message: &Message) {
        if let Some(announcement) = message.announcement {
            self.announce(announcement);
        }
        if let Some(status) = &message.status {
            self.status.clone_from(status);
        }
        if let Some(until) = self.after(message.extend_timeout) {
            for due in [&mut self.timers.state, &mut self.timers.watchdog]
                .into_iter()
                .flatten()
            {
                *due = until.max(*due);
            }
        }
        match message.watchdog {
            Some(Watchdog::Ping) => self.ping(),
            Some(Watchdog::Trigger) => self.abort("the service asked for the watchdog's action"),
            None => {}
        }
        if let Some(interval) = message.watchdog_interval {
            self.settings.watchdog = Some(interval).filter(|interval| !interval.is_zero());
            self.ping();
        }
    }

    fn announce(&mut self, announcement: Announcement) {
        use Announcement::{Ready, Reloading, Stopping};
        self.announced = Some(announcement);
        match (self.state, announcement) {
            (State::Starting, Ready) => {
                self.ready_at = Some(self.now);
                self.timers.watchdog = self.after(self.settings.watchdog);
                self.timers.stop = self.after(self.settings.stop_after);
                self.timers.reload = self.after(self.settings.reload_after);
                self.run();
            }
            (State::Reloading, Ready) | (State::Running, Reloading | Stopping) => self.run(),
            (State::Starting, Reloading | Stopping) => self.explain("no effect before READY=1"),
            (State::Reloading, Stopping) => self.explain("no effect until the reload times out"),
            (State::Running, Ready)
            | (State::Reloading, Reloading)
            | (State::Stopping | State::Aborting | State::Killing | State::Dead, _) => {}
        }
    }

    /// Takes the service's word for what it is doing.
    fn run(&mut self) {
        self.enter(match self.announced {
            Some(Announcement::Ready) | None => State::Running,
            Some(Announcement::Reloading) => State::Reloading,
            Some(Announcement::Stopping) => State::Stopping,
        });
    }

    /// A ping arms the watchdog in any state, which surprises people.
    fn ping(&mut self) {
        if self.timers.watchdog.is_none() && self.settings.watchdog.is_some() {
            if self.state == State::Starting {
                self.explain("this arms the watchdog before READY=1");
            } else if self.is_stopping() {
                self.explain("this arms the watchdog again, although the unit is stopping");
            }
        }
        self.timers.watchdog = self.after(self.settings.watchdog);
    }

    fn tick(&mut self) {
        let now: Duration = self.now;
        let expired = |timer: &mut Option<Duration>| timer.take_if(|due| *due <= now).is_some();
        if expired(&mut self.timers.state) {
            self.time_out();
        }
        if expired(&mut self.timers.watchdog) {
            self.abort("watchdog time-out: no WATCHDOG=1 in time");
        }
        if expired(&mut self.timers.reload) {
            self.explain("reloading, as asked");
            self.actions.push(Action::SignalMain(Signal::SIGHUP));
        }
        if expired(&mut self.timers.stop) {
            self.stop();
        }
    }

    fn time_out(&mut self) {
        match self.state {
            State::Starting => {
                self.fail(Outcome::Timeout, "start time-out: no READY=1 in time");
                self.signal(State::Stopping, Signal::SIGTERM);
            }
            State::Reloading => {
                self.explain("reload time-out: no READY=1 in time; the unit stays up");
                self.run();
            }
            State::Stopping | State::Aborting => {
                self.fail(
                    Outcome::Timeout,
                    "stop time-out: the main process is still there",
                );
                self.enter(State::Killing);
                self.actions.push(Action::KillAll);
            }
            State::Killing => {
                self.explain("the main process outlived KILL");
                self.finish(Outcome::Timeout);
            }
            State::Running | State::Dead => {}
        }
    }

    fn stop(&mut self) {
        match self.state {
            State::Starting | State::Running | State::Reloading | State::Aborting => {
                self.explain("stopping, as asked");
                self.signal(State::Stopping, Signal::SIGTERM);
            }
            State::Stopping | State::Killing | State::Dead => {}
        }
    }

    fn abort(&mut self, why: &'static str) {
        self.fail(Outcome::Watchdog, why);
        self.signal(State::Aborting, Signal::SIGABRT);
    }

    fn signal(&mut self, state: State, signal: Signal) {
        self.enter(state);
        // CONT lets a frozen process act on the signal.
        self.actions
            .extend([signal, Signal::SIGCONT].map(Action::SignalMain));
        if self.alien_main {
            self.explain("systemd does not wait for a main process that is not its child");
            self.finish(Outcome::Success);
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        if self.state == State::Starting && outcome == Outcome::Success {
            self.fail(Outcome::Protocol, "the service ended before READY=1");
        }
        self.record(outcome);
        self.enter(State::Dead);
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        let limit: Option<Duration> = match state {
            State::Starting | State::Reloading => self.settings.timeout_start,
            State::Stopping | State::Aborting | State::Killing => self.settings.timeout_stop,
            State::Running | State::Dead => None,
        };
        if self.is_stopping() {
            self.timers = Timers::default();
        }
        self.timers.state = self.after(limit);
        self.actions.push(Action::Entered(state));
    }

    fn fail(&mut self, outcome: Outcome, why: &'static str) {
        self.explain(why);
        self.record(outcome);
    }

    /// The first failure is the result.
    fn record(&mut self, outcome: Outcome) {
        if self.outcome == Outcome::Success {
            self.outcome = outcome;
        }
    }

    fn explain(&mut self, text: &'static str) {
        self.actions.push(Action::Explain(text));
    }

    fn after(&self, delay: Option<Duration>) -> Option<Duration> {
        delay.map(|delay| self.now.saturating_add(delay))
    }
}

#[cfg(test)]
mod tests;

//! The life of a wrapped service, as the manager hears of it. Pure: events and the time come in,
//! actions go out.

use std::time::Instant;

use log::Level;

use super::forward::{Forwarder, Request, Target};
use crate::health::{Checked, Monitor, Phase, Role, Rules};
use crate::notify::send::{self, Message, Watchdog};
use crate::sys::process::Exit;
use crate::sys::signals::Received;

pub enum Event {
    /// [`Monitor::next_check`] may have come.
    Tick,
    Signal(Received),
    Checked(Checked),
    ServiceEnded(Exit),
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Signal(Target, Received),
    StartCheck(Role),
    CancelChecks,
    Notify(Message),
    Log(Level, String),
}

pub struct Machine {
    monitor: Monitor,
    forwarder: Forwarder,
    has_watchdog: bool,
    /// The status that the manager has.
    status: String,
}

impl Machine {
    pub fn new(rules: Rules, forwarder: Forwarder, now: Instant) -> Self {
        Self {
            monitor: Monitor::new(rules, now),
            forwarder,
            has_watchdog: rules.pace.is_some(),
            status: String::new(),
        }
    }

    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        match event {
            Event::Tick => (Role::ALL.into_iter())
                .filter(|role| self.monitor.begin_if_due(*role, now))
                .map(Action::StartCheck)
                .collect(),
            Event::Signal(signal) => self.signalled(signal, now),
            Event::Checked(checked) => self.checked(checked, now),
            Event::ServiceEnded(exit) => self.service_ended(exit),
        }
    }

    fn signalled(&mut self, signal: Received, now: Instant) -> Vec<Action> {
        let (deliveries, request) = self.forwarder.route(signal, now);
        let mut actions: Vec<_> = (deliveries.into_iter())
            .map(|(target, signal)| Action::Signal(target, signal))
            .collect();
        match request {
            Some(Request::Stop) if self.monitor.phase() != Phase::Stopping => {
                self.monitor.stop();
                // A WATCHDOG=1 that crossed the signal has armed the watchdog again.
                let disarm = self.has_watchdog.then_some(Watchdog::Disarm);
                actions.extend(self.announce(Some(send::Phase::Stopping), disarm));
                actions.push(Action::CancelChecks);
            }
            Some(Request::Reload) if self.monitor.reload(now) => {
                actions.extend(self.announce(Some(send::Phase::Reloading), None));
            }
            _ => {}
        }
        actions
    }

    fn checked(&mut self, checked: Checked, now: Instant) -> Vec<Action> {
        let progress = self.monitor.checked(checked, now);
        let ready = progress.became_ready.then_some(send::Phase::Ready);
        let feed = (self.has_watchdog && progress.is_alive).then_some(Watchdog::Feed);
        let message = self.announce(ready, feed);
        let line = (progress.news).map(|level| Action::Log(level, self.status.clone()));
        message.into_iter().chain(line).collect()
    }

    fn service_ended(&self, exit: Exit) -> Vec<Action> {
        let mut status = format!("The service {exit}");
        let mut actions = vec![Action::CancelChecks];
        if let Some(trouble) = self.monitor.trouble() {
            status += &format!("; failing {trouble}");
            // `health-watch status` looks for this line in the journal.
            actions.push(Action::Log(Level::Warn, status.clone()));
        }
        actions.push(Action::Notify(Message::status(status)));
        // Once it has been ready, this may as well be the work of ExecStop=.
        if exit == Exit::SUCCESS && self.monitor.is_starting() && !self.forwarder.may_be_stopping {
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
        let status = self.monitor.status();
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
}

#[cfg(test)]
mod tests;

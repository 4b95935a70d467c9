//! `sd-notify-test`: the loop that drives a unit's state machine.
//!
//! In place of a control group, the unit is all our descendants. We are their subreaper, so none
//! can leave.

use std::ffi::{CStr, OsString};
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{io, iter, mem};

use libc::c_int;
use nix::unistd::Pid;

use crate::notify::receive::{self, Message};
use crate::sys::process::{self, Exit};
use crate::sys::signals::{self, Inherited, Signals};
use crate::sys::{service, tree, wait};
use crate::text;

mod socket;
pub mod state;
mod timeline;
pub mod unit;

use socket::{Datagram, Socket};
use state::{Outcome, State};
use timeline::{Entry, Timeline};
use unit::{Action, Event, Settings, Unit};

/// More than the kernel queues, and yet a flood cannot keep us from the clock.
const DATAGRAMS_PER_TURN: usize = 1024;
/// A process that outlives KILL this long is stuck in the kernel, or not ours to signal.
const DYING: Duration = Duration::from_secs(5);

/// `NotifyAccess=`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Main,
    All,
}

pub struct Setup {
    pub settings: Settings,
    pub access: Access,
    pub environment: Vec<(String, String)>,
    pub abstract_socket: bool,
    pub json: bool,
}

/// Runs the unit to its end. An error means that it was never started.
pub fn run(setup: &Setup, command: &[OsString]) -> Result<Outcome, String> {
    if !tree::is_visible() {
        return Err(
            "cannot follow the service's processes; mount this PID namespace's /proc".to_owned(),
        );
    }
    let cannot_start = |error: io::Error| format!("cannot start: {}", text::os_error(&error));
    let signals = Signals::catch_all().map_err(cannot_start)?;
    nix::sys::prctl::set_child_subreaper(true).map_err(|errno| cannot_start(errno.into()))?;
    let socket = Socket::bind(setup.abstract_socket).map_err(|error| {
        let cause = text::os_error(&error);
        format!("cannot make a socket in $TMPDIR: {cause}; set it to a short, writable path, or use --abstract")
    })?;

    let mut timeline = Timeline::begin(setup.json);
    let main = start(setup, &socket, command)?;
    timeline.add(Entry::Started { pid: main.as_raw() });
    let unit = Unit::new(setup.settings);
    Ok(Manager {
        unit,
        main,
        access: setup.access,
        socket,
        signals,
        timeline,
        was_interrupted: false,
    }
    .run())
}

fn start(setup: &Setup, socket: &Socket, command: &[OsString]) -> Result<Pid, String> {
    // What our own manager told us is not meant for the service.
    service::hide_variables(|name| {
        [&b"WATCHDOG_"[..], b"LISTEN_"]
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix))
    });
    service::set_variable("NOTIFY_SOCKET", &socket.address);
    let mut pid_variables: Vec<&CStr> = vec![c"SYSTEMD_EXEC_PID"];
    if let Some(watchdog) = setup.settings.watchdog {
        service::set_variable("WATCHDOG_USEC", watchdog.as_micros().to_string());
        pid_variables.push(c"WATCHDOG_PID");
    }
    for (name, value) in &setup.environment {
        service::set_variable(name, value);
        pid_variables.retain(|variable| variable.to_bytes() != name.as_bytes());
    }
    let redirect = |service: &mut Command| {
        service.stdin(Stdio::null());
        if setup.json {
            service.stdout(io::stderr());
        }
    };
    service::spawn(
        command,
        redirect,
        service::Session::Own,
        Inherited::as_from_systemd(),
        pid_variables,
    )
}

struct Manager {
    unit: Unit,
    main: Pid,
    access: Access,
    socket: Socket,
    signals: Signals,
    timeline: Timeline,
    was_interrupted: bool,
}

impl Manager {
    fn run(mut self) -> Outcome {
        while self.unit.state() != State::Dead {
            let until = self
                .unit
                .deadline()
                .and_then(|due| self.timeline.began.checked_add(due));
            wait::readable([self.socket.as_fd(), self.signals.as_fd()], until);
            while let Some(signal) = self.signals.take() {
                self.signalled(signal.number);
            }
            // Before reaping, as a sender can be placed only while it is in /proc.
            self.read_messages();
            self.reap();
            if self.timeline.is_closed && !self.unit.is_stopping() {
                self.handle(Event::StopRequested);
            }
            self.handle(Event::Tick);
        }
        self.clear_out();
        self.timeline.add(Entry::result(&self.unit));
        self.unit.outcome
    }

    fn signalled(&mut self, number: c_int) {
        match number {
            libc::SIGINT if mem::replace(&mut self.was_interrupted, true) => {
                self.perform(Action::KillAll)
            }
            libc::SIGINT | libc::SIGTERM | libc::SIGQUIT | libc::SIGHUP => {
                self.handle(Event::StopRequested)
            }
            _ => {}
        }
    }

    fn reap(&mut self) {
        loop {
            match process::reap_status() {
                Ok(Some((pid, status))) => self.reaped(pid, status),
                Ok(None) => return,
                Err(_) => return self.handle(Event::Emptied),
            }
        }
    }

    fn reaped(&mut self, pid: Pid, status: ExitStatus) {
        // Its last words come first, and may name another main process.
        self.read_messages();
        if pid == self.main {
            self.timeline.add(Entry::Exit {
                pid: pid.as_raw(),
                how: Exit::from(status).to_string(),
            });
            self.handle(Event::MainEnded(status));
        }
    }

    fn read_messages(&mut self) {
        let datagrams: Vec<Datagram> = iter::from_fn(|| self.socket.take())
            .take(DATAGRAMS_PER_TURN)
            .collect();
        for datagram in datagrams {
            let lines = receive::lines(&datagram.bytes).map(text::decode).collect();
            self.timeline.add(Entry::Message {
                pid: datagram.sender.as_raw(),
                lines,
            });
            match self.admit(&datagram) {
                Ok(message) => self.apply(&message),
                Err(reason) => self.timeline.add(Entry::Dropped { reason }),
            }
        }
    }

    fn admit(&self, datagram: &Datagram) -> Result<Message, String> {
        let message =
            receive::parse(&datagram.bytes, datagram.descriptors).map_err(|why| why.to_string())?;
        let (sender, main) = (datagram.sender, self.main);
        match self.access {
            // Anybody may send a barrier.
            _ if sender == main || message.is_barrier => Ok(message),
            Access::All if tree::is_our_descendant(sender) => Ok(message),
            Access::All => Err(format!(
                "process {sender} is not part of the service, or is already gone"
            )),
            Access::Main => Err(format!(
                "it came from process {sender}, and NotifyAccess=main allows only {main}; try --notify-access all"
            )),
        }
    }

    fn apply(&mut self, message: &Message) {
        for ignored in &message.ignored {
            self.timeline.add(Entry::Ignored {
                line: text::decode(&ignored.line),
                reason: ignored.reason,
            });
        }
        if let Some(pid) = message
            .main_pid
            .map(Pid::from_raw)
            .filter(|&pid| pid != self.main)
        {
            if let Err(reason) = self.change_main(pid) {
                self.timeline.add(Entry::Ignored {
                    line: format!("MAINPID={pid}"),
                    reason,
                });
            }
        }
        self.handle(Event::Message(message));
    }

    /// systemd would take any process from root. We will not signal a stranger.
    fn change_main(&mut self, pid: Pid) -> Result<(), &'static str> {
        if self.unit.is_stopping() {
            return Err("the unit is already stopping");
        }
        if !tree::is_alive(pid) || !tree::is_our_descendant(pid) {
            return Err("that is no live process of the service");
        }
        self.main = pid;
        self.handle(Event::MainChanged {
            alien: tree::parent(pid) != Some(Pid::this()),
        });
        Ok(())
    }

    fn handle(&mut self, event: Event<'_>) {
        for action in self.unit.handle(event, self.timeline.began.elapsed()) {
            self.perform(action);
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Entered(state) => self.timeline.add(Entry::State {
                state: state.name(),
            }),
            Action::Explain(text) => self.timeline.add(Entry::Note { text }),
            Action::SignalMain(signal) => {
                // An alien that its own parent has reaped may have left its ID to a stranger.
                if tree::is_our_descendant(self.main) {
                    signals::send(self.main, signal as c_int);
                    self.timeline.add(Entry::Signal {
                        pid: self.main.as_raw(),
                        signal: signal.to_string(),
                    });
                }
            }
            Action::KillAll => tree::kill_descendants(Pid::this()),
        }
    }

    /// Kills in rounds, since a process may fork between our look and our signal.
    fn clear_out(&mut self) {
        let deadline = Instant::now() + DYING;
        let mut had_leftovers = false;
        while Instant::now() < deadline {
            match process::reap_status() {
                Ok(Some(_)) => {}
                Ok(None) => {
                    if !mem::replace(&mut had_leftovers, true) {
                        self.timeline.add(Entry::Note {
                            text: "killing the processes that are left",
                        });
                    }
                    self.perform(Action::KillAll);
                    wait::until(Instant::now() + Duration::from_millis(5));
                }
                Err(_) => return,
            }
        }
        self.timeline.add(Entry::Note {
            text: "some processes outlived KILL",
        });
    }
}

//! Telling the service manager, without ever waiting for it.
//!
//! The sd-notify crate's sender blocks on a full queue and knows no abstract sockets, so only
//! its message types are used.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use sd_notify::NotifyState;

use crate::text;

/// Keeps a datagram well under the 4096 bytes beyond which systemd drops it whole.
const LONGEST_STATUS: usize = 1000;

/// What one datagram says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub phase: Option<Phase>,
    pub watchdog: Option<Watchdog>,
    pub status: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Ready,
    Reloading,
    Stopping,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watchdog {
    Feed,
    Disarm,
}

impl Message {
    pub fn status(status: String) -> Self {
        Self {
            status: Some(status),
            ..Self::default()
        }
    }

    fn encode(&self) -> String {
        let status = self
            .status
            .as_ref()
            .map(|status| text::one_line(status, LONGEST_STATUS));
        let phase = self.phase.map(|phase| match phase {
            Phase::Ready => NotifyState::Ready,
            Phase::Reloading => NotifyState::Reloading,
            Phase::Stopping => NotifyState::Stopping,
        });
        // Type=notify-reload only believes a reload that began after its signal.
        let reload_began = (self.phase == Some(Phase::Reloading))
            .then(|| NotifyState::monotonic_usec_now().ok())
            .flatten();
        let watchdog = self.watchdog.map(|watchdog| match watchdog {
            Watchdog::Feed => NotifyState::Watchdog,
            Watchdog::Disarm => NotifyState::WatchdogUsec(0),
        });
        let lines = [
            phase,
            reload_began,
            watchdog,
            status.as_deref().map(NotifyState::Status),
        ];
        lines
            .iter()
            .flatten()
            .map(|line| line.to_string() + "\n")
            .collect()
    }
}

/// Reads `$NOTIFY_SOCKET`: a path, or an abstract name after `@`.
pub fn parse_address(value: &OsStr) -> io::Result<SocketAddr> {
    match value.as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        [b'/', ..] => SocketAddr::from_pathname(value),
        _ => Err(io::Error::other("it must start with / or @")),
    }
}

pub struct Notifier {
    socket: UnixDatagram,
    manager: SocketAddr,
    /// What the manager has not taken yet, oldest first.
    backlog: Vec<Message>,
}

impl Notifier {
    pub fn new(manager: SocketAddr) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            manager,
            backlog: Vec::new(),
        })
    }

    /// Sends a message, or keeps it for [`Self::flush`] if the manager is not reading.
    pub fn send(&mut self, message: Message) -> io::Result<()> {
        match self.backlog.last_mut() {
            // Only changes of phase need their order kept; the rest is overtaken by later news.
            Some(last) if message.phase.is_none() || last.phase.is_none() => {
                last.phase = message.phase.or(last.phase);
                last.watchdog = message.watchdog.or(last.watchdog);
                last.status = message.status.or(last.status.take());
            }
            _ => self.backlog.push(message),
        }
        // Of many reloads during one stall, the last will do. The first READY=1 stays.
        if self.backlog.len() > 4 {
            self.backlog.drain(1..3);
        }
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(message) = self.backlog.first() {
            self.socket
                .send_to_addr(message.encode().as_bytes(), &self.manager)?;
            self.backlog.remove(0);
        }
        Ok(())
    }
}

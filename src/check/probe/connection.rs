//! A conversation with a server, with or without TLS.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use super::stream::Stream;
use super::{Failure, Outcome, failure, unhealthy};

const MAX_REPLY: usize = 64 << 20;
/// Most replies are tiny, and an idle wrapper keeps the pages that it once touched.
const FIRST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;
/// How long a server may take to finish once the verdict is known.
const COURTESY: Duration = Duration::from_millis(100);

/// A byte stream on top of a [`Stream`].
pub trait Transport: Read + Write {
    fn stream(&mut self) -> &mut Stream;

    /// Whatever keeps the server from logging our leaving as a fault.
    fn say_goodbye(&mut self) {}
}

impl Transport for Stream {
    fn stream(&mut self) -> &mut Stream {
        self
    }
}

pub struct Connection {
    transport: Box<dyn Transport>,
    received: usize,
}

impl Connection {
    pub fn new(transport: impl Transport + 'static) -> Self {
        Self {
            transport: Box::new(transport),
            received: 0,
        }
    }

    pub fn send(&mut self, bytes: &[u8]) -> Outcome {
        let sent = self.transport.write_all(bytes);
        sent.and_then(|()| self.transport.flush())
            .map_err(|error| failure("cannot send", error))
    }

    /// Appends the next part of the reply to `inbox`. Returns false at its end.
    pub fn receive(&mut self, inbox: &mut Vec<u8>) -> Result<bool, Failure> {
        let held = inbox.len();
        inbox.resize(held + self.received.clamp(FIRST_READ, LARGEST_READ), 0);
        let outcome = self.read(&mut inbox[held..]);
        inbox.truncate(held + outcome.as_ref().unwrap_or(&0));
        outcome.map(|length| length > 0)
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        let length = match self.transport.read(buffer) {
            Ok(length) => length,
            // Many servers end TLS without saying so. A short reply cannot pass for a good one.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            Err(error) => return Err(failure("cannot read the reply", error)),
        };
        self.received += length;
        if self.received > MAX_REPLY {
            return Err(unhealthy("the reply is longer than 64 MiB"));
        }
        Ok(length)
    }

    pub fn deadline(&mut self) -> &mut Instant {
        &mut self.transport.stream().deadline
    }

    /// Leaves a moment to hear the server out, which keeps resets and broken pipes out of its
    /// log, but never so long that the caller gives up on a verdict that is already known.
    pub fn wind_down(&mut self) {
        let now = Instant::now();
        let left = self.deadline().saturating_duration_since(now);
        *self.deadline() = now + COURTESY.min(left / 2);
    }

    /// Closes our side and waits for the server's. To close with anything unread, such as a
    /// late HTTP/2 ping, would reset the connection.
    #[cfg(feature = "grpc")]
    pub fn hang_up(&mut self) {
        self.wind_down();
        self.stop_sending();
        let _ = io::copy(self.transport.stream(), &mut io::sink());
    }

    pub fn stop_sending(&mut self) {
        self.transport.say_goodbye();
        self.transport.stream().stop_sending();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.wind_down();
        self.transport.say_goodbye();
    }
}

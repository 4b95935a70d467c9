//! A conversation with a server, with or without TLS.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use super::stream::Stream;
use super::{Failure, Outcome, failure, tls, unhealthy};
use crate::check::task;

const MAX_REPLY: usize = 64 << 20;
/// Most replies are tiny, and an idle wrapper keeps the pages that it once touched.
const FIRST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;

pub const HUNG_UP: &str = "the server hung up without a whole reply";

pub struct Connection {
    stream: Stream,
    tls: Option<tls::Session>,
    received: usize,
    /// On all that the server sends.
    pub limit: usize,
    /// Received, and not used yet.
    pub inbox: Vec<u8>,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            tls: None,
            received: 0,
            limit: MAX_REPLY,
            inbox: Vec::new(),
        }
    }

    pub async fn start_tls(&mut self, mut session: tls::Session) -> Outcome {
        // What came in the clear must not pass for part of the secure reply.
        self.inbox.clear();
        session.shake_hands(&mut self.stream).await?;
        self.tls.insert(session).verify_late()
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub async fn send(&mut self, mut bytes: &[u8]) -> Outcome {
        while !bytes.is_empty() {
            let sent = task::complete(|| self.write(bytes)).await;
            bytes = &bytes[sent.map_err(|error| failure("cannot send", error))?..];
        }
        Ok(())
    }

    /// Adds the next part of the reply to the inbox. Returns false at its end.
    pub async fn receive(&mut self) -> Result<bool, Failure> {
        let mut inbox = std::mem::take(&mut self.inbox);
        let held = inbox.len();
        inbox.resize(held + self.received.clamp(FIRST_READ, LARGEST_READ), 0);
        let outcome = task::complete(|| self.read(&mut inbox[held..])).await;
        inbox.truncate(held + outcome.as_ref().unwrap_or(&0));
        self.inbox = inbox;
        outcome.map(|length| length > 0).map_err(read_failure)
    }

    /// The same, where the reply must go on.
    pub async fn receive_more(&mut self) -> Outcome {
        (self.receive().await?.then_some(())).ok_or_else(|| unhealthy(HUNG_UP))
    }

    /// The next bytes of the reply.
    pub async fn take(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        while self.inbox.len() < length {
            self.receive_more().await?;
        }
        Ok(self.inbox.drain(..length).collect())
    }

    pub fn deadline(&mut self) -> &mut Instant {
        &mut self.stream.deadline
    }

    /// Leaves time to hear the server out, which keeps resets and broken pipes out of its log,
    /// but never so long that the caller gives up on a verdict that is already known.
    pub fn wind_down(&mut self, at_most: Duration) {
        let now = Instant::now();
        let left = self.deadline().saturating_duration_since(now);
        *self.deadline() = now + at_most.min(left / 4 * 3);
    }

    pub fn stop_sending(&mut self) {
        self.say_goodbye();
        self.stream.stop_sending();
    }

    fn say_goodbye(&mut self) {
        if let Some(session) = &mut self.tls {
            session.say_goodbye(&mut self.stream);
        }
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match &mut self.tls {
            Some(session) => session.read(&mut self.stream, buffer)?,
            None => self.stream.read(buffer)?,
        };
        self.received += length;
        if self.received > self.limit {
            let limit = match self.limit >> 20 {
                0 => format!("{} KiB", self.limit >> 10),
                mebibytes => format!("{mebibytes} MiB"),
            };
            return Err(io::Error::other(format!("it is longer than {limit}")));
        }
        Ok(length)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(session) => session.write(&mut self.stream, bytes),
            None => self.stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.say_goodbye();
    }
}

pub fn read_failure(error: io::Error) -> Failure {
    failure("cannot read the reply", error)
}

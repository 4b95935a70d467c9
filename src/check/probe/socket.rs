//! `tcp://` and `unix:`: connect, and perhaps send a line and look at the reply.

use std::time::{Duration, Instant};

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::search::{self, Search};
use super::url::Url;
use super::{Failure, Options, Outcome, just_before, unhealthy};

const SILENCE: Duration = Duration::from_millis(500);

pub fn tcp_endpoint(url: &Url) -> Result<Endpoint, String> {
    if url.path() != "/" || url.query().is_some() || url.credentials().is_some() {
        return Err("a tcp: target has only a host and a port; write tcp://HOST:PORT".into());
    }
    Endpoint::plain(url)
}

pub struct Dialogue {
    request: Vec<u8>,
    wanted: Vec<String>,
}

impl Dialogue {
    pub fn new(options: &mut Options) -> Result<Self, String> {
        Ok(Self {
            request: unescape(options.send.take().unwrap_or_default().as_bytes())
                .ok_or(r"--send knows \r, \n and \xNN; write \\ for a backslash")?,
            wanted: search::wanted_texts(options)?,
        })
    }

    pub async fn hold(&self, server: &Endpoint, deadline: Instant) -> Outcome {
        let mut connection = server.connect(deadline).await?;
        connection.send(&self.request).await?;
        let mut search = Search::new(&self.wanted);
        if !search.is_done() && !connection.receive().await? {
            return Err(unhealthy("the server hung up without a reply"));
        }
        let deadline = just_before(deadline);
        loop {
            search.look_in(&connection.inbox);
            if search.is_done() {
                return Ok(());
            }
            connection.inbox.clear();
            match receive_more(&mut connection, deadline).await {
                Ok(true) => {}
                Ok(false) | Err(Failure::TimedOut) => return Err(search.failure("reply")),
                Err(failure) => return Err(failure),
            }
        }
    }
}

/// Nothing marks the end of a reply: redis says -LOADING and keeps the connection open. Once
/// we close our side, a server that has finished hangs up, and one that has not carries on.
/// A few would drop the rest of their answer, so that waits for a silence.
async fn receive_more(connection: &mut Connection, deadline: Instant) -> Result<bool, Failure> {
    *connection.deadline() = deadline.min(Instant::now() + SILENCE);
    match connection.receive().await {
        Err(Failure::TimedOut) => {
            connection.stop_sending();
            *connection.deadline() = deadline;
            connection.receive().await
        }
        outcome => outcome,
    }
}

fn unescape(mut text: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|value| value as u8);
    let mut plain = Vec::new();
    loop {
        let (byte, rest) = match text {
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', b'x', high, low, rest @ ..] => (digit(high)? * 16 + digit(low)?, rest),
            [b'\\', ..] => return None,
            [byte, rest @ ..] => (*byte, rest),
            [] => return Some(plain),
        };
        plain.push(byte);
        text = rest;
    }
}

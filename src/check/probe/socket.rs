//! `tcp://` and `unix:`: connect, and perhaps send a line and look at the reply.

use std::time::{Duration, Instant};

use super::connection::Connection;
use super::search::{self, Search};
use super::{Failure, Options, Outcome, just_before, unhealthy};

const SILENCE: Duration = Duration::from_millis(500);

pub struct Dialogue {
    request: String,
    wanted: Option<String>,
}

impl Dialogue {
    pub fn new(options: &mut Options) -> Result<Self, String> {
        Ok(Self {
            request: unescape(&options.send.take().unwrap_or_default())?,
            wanted: search::wanted_text(options)?,
        })
    }

    pub fn hold(&self, mut connection: Connection) -> Outcome {
        connection.send(self.request.as_bytes())?;
        let Some(wanted) = &self.wanted else {
            return Ok(());
        };
        let mut piece = Vec::new();
        if !connection.receive(&mut piece)? {
            return Err(unhealthy("the server hung up without a reply"));
        }
        let deadline = just_before(*connection.deadline());
        let mut search = Search::new(wanted);
        while !search.found_in(&piece) {
            piece.clear();
            match receive_more(&mut connection, &mut piece, deadline) {
                Ok(true) => {}
                Ok(false) | Err(Failure::TimedOut) => {
                    return Err(unhealthy("the reply lacks the text of --contains"));
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }
}

/// Nothing marks the end of a reply: redis says -LOADING and keeps the connection open. Once
/// we close our side, a server that has finished hangs up, and one that has not carries on.
/// A few would drop the rest of their answer, so that waits for a silence.
fn receive_more(
    connection: &mut Connection,
    piece: &mut Vec<u8>,
    deadline: Instant,
) -> Result<bool, Failure> {
    *connection.deadline() = deadline.min(Instant::now() + SILENCE);
    match connection.receive(piece) {
        Err(Failure::TimedOut) => {
            connection.stop_sending();
            *connection.deadline() = deadline;
            connection.receive(piece)
        }
        outcome => outcome,
    }
}

fn unescape(text: &str) -> Result<String, String> {
    let mut characters = text.chars();
    let mut plain = String::new();
    while let Some(character) = characters.next() {
        plain.push(match character {
            '\\' => match characters.next() {
                Some('r') => '\r',
                Some('n') => '\n',
                Some('\\') => '\\',
                _ => return Err(r"--send knows \r and \n; write \\ for a backslash".into()),
            },
            _ => character,
        });
    }
    Ok(plain)
}

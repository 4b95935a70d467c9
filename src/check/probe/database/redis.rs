//! `redis://`: PING is answered with PONG.

use super::{Blame, Login};
use crate::check::Failure::{self, Missing, Starting, Unhealthy};
use crate::check::Outcome;
use crate::check::probe::connection::Connection;
use crate::check::probe::{tls, unhealthy};

/// How an error begins, and our words for it. Its own may quote what we sent.
const ERRORS: [(&str, Blame, &str); 8] = [
    ("-LOADING", Starting, "is still loading its data"),
    ("-NOAUTH", Missing, "wants a password; give --password-file"),
    ("-WRONGPASS", Missing, "refuses the user or the password"),
    ("-NOPERM", Missing, "does not let this user PING"),
    ("-BUSY", Unhealthy, "is busy with a script"),
    ("-MASTERDOWN", Unhealthy, "has lost its master"),
    ("-MISCONF", Unhealthy, "cannot save its data"),
    (
        "-ERR max number of clients",
        Unhealthy,
        "has no free connection",
    ),
];

pub async fn ask(
    mut connection: Connection,
    tls: Option<tls::Session>,
    login: &Login<'_>,
) -> Outcome {
    if let Some(session) = tls {
        connection.start_tls(session).await?;
    }
    if login.password.is_some() {
        let words = [Some("AUTH"), login.user, login.password];
        let words = Vec::from_iter(words.into_iter().flatten());
        call(&mut connection, &words, "+OK").await?;
    }
    call(&mut connection, &["PING"], "+PONG").await
}

async fn call(connection: &mut Connection, words: &[&str], wanted: &str) -> Outcome {
    let mut request = format!("*{}\r\n", words.len());
    request.extend((words.iter()).map(|word| format!("${}\r\n{word}\r\n", word.len())));
    connection.send(request.as_bytes()).await?;

    let line = read_line(connection).await?;
    if line.trim_ascii_end() == wanted.as_bytes() {
        return Ok(());
    }
    let known = (ERRORS.iter()).find(|(start, ..)| line.starts_with(start.as_bytes()));
    Err(match (known, line[0], words[0]) {
        (Some((_, blame, meaning)), ..) => blame(format!("the server {meaning}")),
        (None, b'-', "AUTH") => Missing("the server has no use for the password".into()),
        (None, b'-', _) => unhealthy("the server answers PING with an error"),
        (None, ..) => unhealthy("the reply is not that of Redis"),
    })
}

async fn read_line(connection: &mut Connection) -> Result<Vec<u8>, Failure> {
    loop {
        match memchr::memchr(b'\n', &connection.inbox) {
            Some(end) => return connection.take(end + 1).await,
            None => connection.receive_more().await?,
        }
    }
}

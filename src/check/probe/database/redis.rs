//! `redis://`: PING is answered with PONG.

use super::Login;
use crate::check::probe::connection::Connection;
use crate::check::probe::{tls, unhealthy};
use crate::check::{Failure, Outcome};

/// How an error begins, and our words for it. Its own may quote what we sent.
const ERRORS: [(&str, &str); 8] = [
    ("-LOADING", "is still loading its data"),
    ("-NOAUTH", "wants a password; give --password-file"),
    ("-WRONGPASS", "refuses the user or the password"),
    ("-NOPERM", "does not let this user PING"),
    ("-BUSY", "is busy with a script"),
    ("-MASTERDOWN", "has lost its master"),
    ("-MISCONF", "cannot save its data"),
    ("-ERR max number of clients", "has no free connection"),
];

pub async fn ask(
    mut connection: Connection,
    tls: Option<tls::Session>,
    login: &Login<'_>,
) -> Outcome {
    if let Some(session) = tls {
        connection.start_tls(session).await?;
    }
    if login.user.or(login.password).is_some() {
        let mut words = vec!["AUTH"];
        words.extend(login.user);
        words.push(login.password.unwrap_or_default());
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
    let known = (ERRORS.iter()).find(|(start, _)| line.starts_with(start.as_bytes()));
    Err(unhealthy(match (known, line[0]) {
        (Some((_, meaning)), _) => format!("the server {meaning}"),
        (None, b'-') => format!("the server answers {} with an error", words[0]),
        (None, _) => "the reply is not that of Redis".into(),
    }))
}

async fn read_line(connection: &mut Connection) -> Result<Vec<u8>, Failure> {
    loop {
        match memchr::memchr(b'\n', &connection.inbox) {
            Some(end) => return connection.take(end + 1).await,
            None => connection.receive_more().await?,
        }
    }
}

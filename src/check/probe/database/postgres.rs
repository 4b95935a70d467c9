//! `postgres://`: the start of a session, judged as `pg_isready` does.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorResponseBody, Message};
use postgres_protocol::message::frontend;

use super::{Blame, Login, MAX_REPLY, no_tls, unknown_login_method};
use crate::check::Failure::{self, Missing, Starting, Unhealthy};
use crate::check::Outcome;
use crate::check::probe::connection::Connection;
use crate::check::probe::{tls, unhealthy};

const DEFAULT_USER: &str = "postgres";
const CANNOT_CONNECT_NOW: &str = "57P03";

pub async fn ask(
    connection: Connection,
    tls: Option<tls::Session>,
    login: &Login<'_>,
    database: Option<&str>,
) -> Outcome {
    let mut server = Server {
        connection,
        user: login.user.unwrap_or(DEFAULT_USER),
        scram: None,
    };
    if let Some(session) = tls {
        server.start_tls(session).await?;
    }
    let parameters = [
        ("user", server.user),
        ("database", database.unwrap_or(server.user)),
        ("application_name", "health-probe"),
    ];
    (server.send(|out| frontend::startup_message(parameters, out))).await?;
    loop {
        match (server.receive().await?, login.password) {
            (Message::ErrorResponse(error), _) => return judge(&error, login),
            // The server has not shown that it knows the password.
            (Message::ReadyForQuery(_), _) if server.scram.is_some() => return Err(malformed(())),
            (Message::ReadyForQuery(_), _) => break,
            (
                Message::AuthenticationOk
                | Message::BackendKeyData(_)
                | Message::NoticeResponse(_)
                | Message::ParameterStatus(_),
                _,
            ) => {}
            (request, Some(password)) => server.authenticate(request, password).await?,
            // The server logs nothing of a client that leaves when it is asked for a password.
            (
                Message::AuthenticationCleartextPassword
                | Message::AuthenticationGss
                | Message::AuthenticationMd5Password(_)
                | Message::AuthenticationSasl(_)
                | Message::AuthenticationSspi,
                None,
            ) => return Ok(()),
            (_, None) => return Err(malformed(())),
        }
    }
    let mut goodbye = BytesMut::new();
    frontend::terminate(&mut goodbye);
    let _ = server.connection.send(&goodbye).await;
    Ok(())
}

struct Server<'a> {
    connection: Connection,
    user: &'a str,
    scram: Option<ScramSha256>,
}

impl Server<'_> {
    async fn start_tls(&mut self, session: tls::Session) -> Outcome {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        self.connection.send(&request).await?;
        match self.connection.take(1).await?[0] {
            b'S' => self.connection.start_tls(session).await,
            b'N' => Err(no_tls()),
            _ => Err(malformed(())),
        }
    }

    async fn authenticate(&mut self, request: Message, password: &str) -> Outcome {
        let (password, mut out) = (password.as_bytes(), BytesMut::new());
        match (request, &mut self.scram) {
            (Message::AuthenticationCleartextPassword, _) => {
                frontend::password_message(password, &mut out)
            }
            (Message::AuthenticationMd5Password(body), _) => {
                let hash = md5_hash(self.user.as_bytes(), password, body.salt());
                frontend::password_message(hash.as_bytes(), &mut out)
            }
            (Message::AuthenticationSasl(_), slot @ None) => {
                let scram = slot.insert(ScramSha256::new(password, ChannelBinding::unsupported()));
                frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut out)
            }
            (Message::AuthenticationSaslContinue(body), Some(scram)) => (scram.update(body.data()))
                .and_then(|()| frontend::sasl_response(scram.message(), &mut out)),
            (Message::AuthenticationSaslFinal(body), Some(scram)) => {
                scram.finish(body.data()).map(|()| self.scram = None)
            }
            _ => return Err(unknown_login_method()),
        }
        .map_err(
            |error| match error.to_string().contains("iteration count") {
                true => {
                    Missing("the password's hash has more than 100,000 SCRAM iterations".into())
                }
                false => malformed(error),
            },
        )?;
        self.connection.send(&out).await
    }

    async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Outcome {
        let mut message = BytesMut::new();
        write(&mut message).map_err(Failure::trouble)?;
        self.connection.send(&message).await
    }

    async fn receive(&mut self) -> Result<Message, Failure> {
        // The parser would set aside as much memory as the header asks for.
        let header = self.connection.take(5).await?;
        let length = u32::from_be_bytes([header[1], header[2], header[3], header[4]]) as usize;
        if !(4..MAX_REPLY).contains(&length) {
            return Err(malformed(()));
        }
        let mut message = BytesMut::from(&header[..]);
        message.extend_from_slice(&self.connection.take(length - 4).await?);
        (Message::parse(&mut message).ok().flatten()).ok_or_else(|| malformed(()))
    }
}

fn judge(error: &ErrorResponseBody, login: &Login) -> Outcome {
    let field = |kind| {
        let field = error.fields().find(|field| Ok(field.type_() == kind));
        String::from_utf8(field.ok()??.value_bytes().to_vec()).ok()
    };
    // The message is translated, but the name of the function that sent it is not.
    let is_own_limit = |routine| ["InitializeSessionUserId", "CheckMyDatabase"].contains(&routine);
    let routine = field(b'R').unwrap_or_default();
    let code = field(b'C')
        .filter(|code| code.len() == 5 && code.bytes().all(|it| it.is_ascii_alphanumeric()))
        .ok_or_else(|| malformed(()))?;
    let (blame, meaning): (Blame, _) = match code.as_str() {
        CANNOT_CONNECT_NOW => (Starting, "is starting, recovering or shutting down"),
        _ if login.password.is_none() => return Ok(()),
        "28P01" => (Missing, "refuses the user or the password"),
        "28000" => (Missing, "does not let this user in; see its pg_hba.conf"),
        "3D000" => (Missing, "has no such database"),
        "42501" => (Missing, "does not let this user into the database"),
        "55000" => (Missing, "lets nobody into the database"),
        "53300" if is_own_limit(&routine) => (Missing, "has reached this login's limit"),
        "53300" => (Unhealthy, "has no free connection"),
        _ => (Unhealthy, "fails during the login"),
    };
    Err(blame(format!("the server {meaning} (SQLSTATE {code})")))
}

fn malformed<E>(_: E) -> Failure {
    unhealthy("the reply is not that of PostgreSQL")
}

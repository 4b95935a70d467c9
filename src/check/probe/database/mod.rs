//! Databases, each asked in its own protocol.

mod mysql;
mod postgres;
mod redis;

use std::time::Instant;

use super::endpoint::Endpoint;
use super::option_file::PasswordFile;
use super::url::{self, Url};
use super::{Failure, Options, Outcome, tls, unhealthy};

/// Of all that a server says in a login and a ping.
const MAX_REPLY: usize = 64 << 10;

pub struct Query {
    product: Product,
    user: Option<String>,
    password: Option<PasswordFile>,
}

enum Product {
    /// With the name of the database.
    Postgres(Option<String>),
    /// With the TLS that a login falls back on.
    Mysql(Option<Box<tls::Client>>),
    Redis,
}

/// Without a password, a server that turns us away has still answered.
struct Login<'a> {
    user: Option<&'a str>,
    password: Option<&'a str>,
}

impl Query {
    pub fn new(url: &Url, options: &mut Options) -> Result<Self, String> {
        let user = match url.credentials() {
            Some((_, Some(_))) => {
                return Err("any user can read a target; give --password-file instead".into());
            }
            Some((user, None)) => name(user)?,
            None => None,
        };
        let database = name(url::decode(url.path().trim_start_matches('/')))?;
        if url.query().is_some() {
            return Err("a database's URL takes no ?parameters; for TLS, give --cacert".into());
        }
        let product = match url.scheme() {
            "postgres" | "postgresql" => Product::Postgres(database),
            scheme if database.is_some() => {
                return Err(format!("write {scheme}://HOST:PORT, with no database"));
            }
            "mysql" => {
                let unverified = tls::Client::new(url, &mut Options::insecure());
                Product::Mysql(unverified.ok().map(Box::new))
            }
            _ => Product::Redis,
        };
        Ok(Self {
            product,
            user,
            password: PasswordFile::take(options)?,
        })
    }

    pub async fn ask(&self, server: &Endpoint, deadline: Instant) -> Outcome {
        let password = self.password.as_ref().map(PasswordFile::read).transpose()?;
        let login = Login {
            user: self.user.as_deref(),
            password: password.as_deref(),
        };
        let (mut connection, tls) = server.connect_in_the_clear(deadline).await?;
        connection.limit = MAX_REPLY;
        match &self.product {
            Product::Postgres(database) => {
                postgres::ask(connection, tls, &login, database.as_deref()).await
            }
            Product::Mysql(fallback) => {
                let channel = match tls {
                    Some(session) => mysql::Channel::Tls(session),
                    None if server.is_unix() => mysql::Channel::Local,
                    None => mysql::Channel::Clear(fallback.as_deref()),
                };
                mysql::ask(connection, channel, &login).await
            }
            Product::Redis => redis::ask(connection, tls, &login).await,
        }
    }
}

fn name(decoded: Vec<u8>) -> Result<Option<String>, String> {
    match String::from_utf8(decoded) {
        Ok(name) if !name.contains('\0') => Ok(Some(name).filter(|name| !name.is_empty())),
        _ => Err("the name of a user or a database must be UTF-8 text".into()),
    }
}

/// The type of a failure, which takes its reason. A login that is refused is `Missing`: the check
/// lacks what it needs, and the server is none the worse.
type Blame = fn(String) -> Failure;

fn no_tls() -> Failure {
    unhealthy("the server does not offer TLS")
}

fn unknown_login_method() -> Failure {
    Failure::Missing("the server wants a way of logging in that the probe does not have".into())
}

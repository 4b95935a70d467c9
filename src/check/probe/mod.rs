//! Built-in probes: the checks that need no other program.
//!
//! A mistake in the words is refused when a [`Probe`] is made. All else, reading the files that it
//! names included, is part of each attempt. A reason for failure may end up in `STATUS=`, which
//! every local user can read, so it never quotes the target, a header or the reply.

mod connection;
mod database;
mod dns;
mod endpoint;
mod file;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
mod mount;
mod option_file;
mod options;
mod search;
mod socket;
mod stream;
pub mod system;
#[cfg_attr(not(feature = "tls"), path = "tls/absent.rs")]
mod tls;
pub mod unit;
mod url;
mod writable;

use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::time::{Duration, Instant};

use super::{Failure, Outcome};
use endpoint::Endpoint;
pub use options::Options;
use url::Url;
pub use writable::writable;

const TARGETS: &str = "start it with http://, https://, grpc://, grpcs://, postgres://, mysql://, \
                       redis://, dns://, tcp://, unix:, unit:, system:, mount:, writable: or file:";

pub struct Probe {
    /// `--timeout`: the limit on one attempt.
    pub timeout: Option<Duration>,
    /// `--wait`: how long the caller should retry.
    pub wait: Option<Duration>,
    needs_helper: bool,
    kind: Kind,
}

enum Kind {
    Server(Endpoint, Protocol),
    Unit(String),
    System,
    Mount(PathBuf),
    Writable(PathBuf),
    File(PathBuf, Option<Duration>),
}

enum Protocol {
    Http(Box<http::Query>),
    #[cfg(feature = "grpc")]
    Grpc(Box<grpc::Query>),
    Database(Box<database::Query>),
    Dns(dns::Query),
    Raw(socket::Dialogue),
}

impl Probe {
    /// Makes a probe from the words of a `health-probe` command line.
    pub fn parse(line: &str) -> Result<Self, String> {
        Self::new(Options::from_line(line)?)
    }

    pub fn new(mut options: Options) -> Result<Self, String> {
        let target = options.take_target()?;
        let (scheme, rest) = target.split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let needs_helper = options.names_secrets() || !options.field.is_empty();
        // Each kind takes the options that it understands, and what is left over is a mistake.
        let kind = Kind::new(&scheme, rest, &mut options)?;
        if let Some(option) = options.left_over() {
            return Err(format!(
                "{option} does not apply to {scheme}: targets; remove it"
            ));
        }
        Ok(Self {
            timeout: options.timeout,
            wait: options.wait,
            needs_helper,
            kind,
        })
    }

    /// The name in a `unit:` target.
    pub fn unit(&self) -> Option<&str> {
        match &self.kind {
            Kind::Unit(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_system(&self) -> bool {
        matches!(self.kind, Kind::System)
    }

    /// Whether an attempt involves the resolver, a file system, another program or long parsing.
    pub fn can_block(&self) -> bool {
        match &self.kind {
            Kind::Server(server, _) => self.needs_helper || server.can_block(),
            _ => true,
        }
    }

    /// One attempt, for a [`super::Task`] to run.
    pub async fn attempt(&self, deadline: Instant) -> Outcome {
        match &self.kind {
            Kind::Server(server, protocol) => protocol.ask(server, deadline).await,
            Kind::Unit(name) => unit::examine(name, Duration::ZERO, deadline),
            Kind::System => system::examine(deadline),
            Kind::Mount(path) => mount::examine(path),
            Kind::Writable(dir) => writable::examine(dir),
            Kind::File(path, max_age) => file::examine(path, *max_age),
        }
    }
}

impl Kind {
    fn new(scheme: &str, rest: &str, options: &mut Options) -> Result<Self, String> {
        let url = || Url::parse(scheme, rest);
        Ok(match scheme {
            "http" | "https" => Self::Server(
                Endpoint::new(&url()?, scheme == "https", options)?,
                Protocol::Http(http::Query::new(url()?, options)?.into()),
            ),
            #[cfg(feature = "grpc")]
            "grpc" | "grpcs" => Self::Server(
                Endpoint::new(&url()?, scheme == "grpcs", options)?,
                Protocol::Grpc(grpc::Query::new(url()?, options)?.into()),
            ),
            #[cfg(not(feature = "grpc"))]
            "grpc" | "grpcs" => return Err("this build lacks the grpc feature".into()),
            "postgres" | "postgresql" | "mysql" | "redis" => Self::Server(
                Endpoint::new(&url()?, options.asks_for_tls(), options)?,
                Protocol::Database(database::Query::new(&url()?, options)?.into()),
            ),
            "dns" => Self::Server(
                Endpoint::plain(&url()?)?,
                Protocol::Dns(dns::Query::new(&url()?)?),
            ),
            "tcp" => Self::Server(
                socket::tcp_endpoint(&url()?)?,
                Protocol::Raw(socket::Dialogue::new(options)?),
            ),
            "unix" => Self::Server(
                Endpoint::unix(rest)?,
                Protocol::Raw(socket::Dialogue::new(options)?),
            ),
            "unit" => Self::Unit(unit::parse_name(rest)?),
            "system" if rest.is_empty() => Self::System,
            "system" => return Err("nothing may follow system:".into()),
            "mount" => Self::Mount(parse_path(scheme, rest)?),
            "writable" => Self::Writable(parse_path(scheme, rest)?),
            "file" => Self::File(parse_path(scheme, rest)?, options.max_age.take()),
            _ => return Err(format!("unknown kind of target; {TARGETS}")),
        })
    }
}

impl Protocol {
    /// Boxed, so that no probe pays for the memory that another kind needs.
    fn ask<'a>(
        &'a self,
        server: &'a Endpoint,
        deadline: Instant,
    ) -> Pin<Box<dyn Future<Output = Outcome> + 'a>> {
        match self {
            Self::Http(query) => Box::pin(query.ask(server, deadline)),
            #[cfg(feature = "grpc")]
            Self::Grpc(query) => Box::pin(query.ask(server, deadline)),
            Self::Database(query) => Box::pin(query.ask(server, deadline)),
            Self::Dns(query) => Box::pin(query.ask(server, deadline)),
            Self::Raw(dialogue) => Box::pin(dialogue.hold(server, deadline)),
        }
    }
}

fn parse_path(scheme: &str, path: &str) -> Result<PathBuf, String> {
    match path {
        "" => Err(format!("the path is missing; write {scheme}:/some/path")),
        _ => Ok(path.into()),
    }
}

fn unhealthy(reason: impl Into<String>) -> Failure {
    Failure::Unhealthy(reason.into())
}

/// An I/O error on a socket, which may be the deadline.
fn failure(what: &str, error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::TimedOut => Failure::TimedOut,
        _ => Failure::doing(what, error),
    }
}

/// When to give up in order to be heard: at the deadline itself, the caller says "timed out".
fn just_before(deadline: Instant) -> Instant {
    const HEAD_START: Duration = Duration::from_millis(50);
    deadline - HEAD_START.min(deadline.saturating_duration_since(Instant::now()) / 10)
}

//! Built-in probes: the checks that need no other program.
//!
//! Whatever can be done once (reading files, loading the trust store, refusing a mistake) happens
//! when a [`Probe`] is made. A reason for failure may end up in `STATUS=`, which every local user
//! can read, so it never quotes the target, a header or the reply.

mod connection;
mod endpoint;
#[cfg(feature = "grpc")]
mod grpc;
mod headers;
mod http;
#[cfg(feature = "grpc")]
mod http2;
mod mount;
mod options;
mod search;
mod socket;
mod statuses;
#[cfg(feature = "tls")]
mod store;
mod stream;
pub mod system;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tls")]
mod trust;
pub mod unit;
mod writable;

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Examine, Failure, Outcome};
use endpoint::Endpoint;
pub use options::Options;
pub use writable::writable;

const TARGETS: &str = "start it with http://, https://, grpc://, grpcs://, tcp://, unix:, unit:, \
                       mount: or writable:";

pub struct Probe {
    /// `--timeout`: the limit on one attempt.
    pub timeout: Option<Duration>,
    /// `--wait`: how long the caller should retry.
    pub wait: Option<Duration>,
    kind: Kind,
}

enum Kind {
    Http(Endpoint, Box<http::Query>),
    #[cfg(feature = "grpc")]
    Grpc(Endpoint, Box<grpc::Query>),
    Socket(Endpoint, socket::Dialogue),
    Unit(String),
    System,
    Mount(PathBuf),
    Writable(PathBuf),
}

impl Probe {
    /// Makes a probe from the words of a `health-probe` command line.
    pub fn parse(line: &str) -> Result<Self, String> {
        Self::new(Options::from_line(line)?)
    }

    pub fn new(mut options: Options) -> Result<Self, String> {
        let target = options.take_target()?;
        let (scheme, rest) = target.split_once(':').unwrap_or_default();
        let scheme: &str = &scheme.to_ascii_lowercase();
        // Each kind takes the options that it understands, and what is left over is a mistake.
        let kind = match scheme {
            "http" | "https" => {
                let url = endpoint::parse_url(scheme, rest)?;
                let endpoint = Endpoint::for_http(&url, &mut options)?;
                Kind::Http(endpoint, Box::new(http::Query::new(url, &mut options)?))
            }
            #[cfg(feature = "grpc")]
            "grpc" | "grpcs" => {
                let url = endpoint::parse_url(scheme, rest)?;
                let endpoint = Endpoint::for_http(&url, &mut options)?;
                Kind::Grpc(endpoint, Box::new(grpc::Query::new(&url, &mut options)?))
            }
            #[cfg(not(feature = "grpc"))]
            "grpc" | "grpcs" => return Err("this build lacks the grpc feature".into()),
            "tcp" => Kind::Socket(
                Endpoint::for_tcp(&endpoint::parse_url(scheme, rest)?)?,
                socket::Dialogue::new(&mut options)?,
            ),
            "unix" => Kind::Socket(
                Endpoint::for_unix(rest)?,
                socket::Dialogue::new(&mut options)?,
            ),
            "unit" => Kind::Unit(unit::parse_name(rest)?),
            "system" if rest.is_empty() => Kind::System,
            "system" => return Err("nothing may follow system:".into()),
            "mount" => Kind::Mount(parse_path(scheme, rest)?),
            "writable" => Kind::Writable(parse_path(scheme, rest)?),
            _ => return Err(format!("unknown kind of target; {TARGETS}")),
        };
        if let Some(option) = options.left_over() {
            return Err(format!(
                "{option} does not apply to {scheme}: targets; remove it"
            ));
        }
        Ok(Self {
            timeout: options.timeout,
            wait: options.wait,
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

    /// Whether an attempt can outlast its deadline, in the resolver or in a file system.
    pub fn can_get_stuck(&self) -> bool {
        match &self.kind {
            Kind::Http(endpoint, _) | Kind::Socket(endpoint, _) => endpoint.can_get_stuck(),
            #[cfg(feature = "grpc")]
            Kind::Grpc(endpoint, _) => endpoint.can_get_stuck(),
            Kind::Unit(_) | Kind::System | Kind::Mount(_) | Kind::Writable(_) => true,
        }
    }
}

impl Examine for Probe {
    fn examine(&self, deadline: Instant) -> Outcome {
        match &self.kind {
            Kind::Http(endpoint, query) => query.ask(endpoint.connect(deadline)?),
            #[cfg(feature = "grpc")]
            Kind::Grpc(endpoint, query) => query.ask(endpoint.connect(deadline)?),
            Kind::Socket(endpoint, dialogue) => dialogue.hold(endpoint.connect(deadline)?),
            Kind::Unit(name) => unit::examine(name, deadline),
            Kind::System => system::examine(deadline),
            Kind::Mount(path) => mount::examine(path),
            Kind::Writable(dir) => writable::examine(dir),
        }
    }
}

fn parse_path(scheme: &str, path: &str) -> Result<PathBuf, String> {
    match path {
        "" => Err(format!(
            "the path is missing; write {scheme}:/some/directory"
        )),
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

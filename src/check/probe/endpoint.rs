//! Where a server is, and how to reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::FileTypeExt;
use std::time::Instant;

use nix::sys::socket::UnixAddr;

use super::connection::Connection;
use super::stream::Stream;
use super::url::Url;
use super::{Failure, Options, failure, tls, unhealthy};
use crate::sys::resolver;

pub struct Endpoint {
    address: Address,
    tls: Option<Box<tls::Client>>,
}

enum Address {
    Known(Vec<SocketAddr>),
    /// Looked up on every attempt: the answer may change while a service runs.
    Named(String, u16),
    Unix(Box<UnixAddr>),
}

impl Endpoint {
    /// Takes `--unix-socket` and, if `secure`, the options of TLS.
    pub fn new(url: &Url, secure: bool, options: &mut Options) -> Result<Self, String> {
        Ok(Self {
            address: match options.unix_socket.take() {
                Some(path) => Address::unix(&path)?,
                None => Address::of(url)?,
            },
            tls: (secure.then(|| tls::Client::new(url, options).map(Box::new))).transpose()?,
        })
    }

    /// A host and a port, with no options.
    pub fn plain(url: &Url) -> Result<Self, String> {
        Address::of(url).map(|address| Self { address, tls: None })
    }

    pub fn unix(path: &str) -> Result<Self, String> {
        Address::unix(path).map(|address| Self { address, tls: None })
    }

    pub fn is_unix(&self) -> bool {
        matches!(self.address, Address::Unix(_))
    }

    /// Whether reaching it involves the resolver or a file system.
    pub fn can_block(&self) -> bool {
        let by_address = match &self.address {
            Address::Known(_) => false,
            Address::Named(..) => true,
            Address::Unix(address) => address.path().is_some(),
        };
        by_address || self.tls.as_ref().is_some_and(|tls| tls.reads_files())
    }

    pub async fn connect(&self, deadline: Instant) -> Result<Connection, Failure> {
        let (mut connection, tls) = self.connect_in_the_clear(deadline).await?;
        if let Some(session) = tls {
            connection.start_tls(session).await?;
        }
        Ok(connection)
    }

    /// For a protocol that starts TLS later.
    pub async fn connect_in_the_clear(
        &self,
        deadline: Instant,
    ) -> Result<(Connection, Option<tls::Session>), Failure> {
        let tls = self.tls.as_ref().map(|tls| tls.session()).transpose()?;
        let tcp = async |address: &mut SocketAddr, until| {
            let stream = Stream::tcp(*address, until).await;
            stream.map_err(|error| failure(&format!("cannot connect to {address}"), error))
        };
        let mut stream = match &self.address {
            Address::Unix(address) => connect_unix(address, deadline).await?,
            _ => try_in_turn(self.addresses()?, deadline, tcp).await?,
        };
        stream.deadline = deadline;
        Ok((Connection::new(stream), tls))
    }

    pub fn addresses(&self) -> Result<Vec<SocketAddr>, Failure> {
        match &self.address {
            Address::Known(addresses) => Ok(addresses.clone()),
            Address::Named(host, port) => resolver::look_up(host, *port)
                .map_err(|error| failure("cannot find the host", error)),
            Address::Unix(_) => Ok(Vec::new()),
        }
    }
}

/// Each gets its share of the time, so that a silent one leaves room for the rest. What those
/// leave over goes to the silent ones again.
pub async fn try_in_turn<A, T>(
    mut addresses: Vec<A>,
    deadline: Instant,
    attempt: impl AsyncFn(&mut A, Instant) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut first_failure = None;
    while !addresses.is_empty() {
        for untried in (1..=addresses.len() as u32).rev() {
            let (mut address, now) = (addresses.remove(0), Instant::now());
            let share = deadline.saturating_duration_since(now) / untried;
            match attempt(&mut address, now + share).await {
                Ok(result) => return Ok(result),
                Err(Failure::TimedOut) if Instant::now() < deadline => addresses.push(address),
                Err(Failure::TimedOut) => return Err(Failure::TimedOut),
                Err(failure) => _ = first_failure.get_or_insert(failure),
            }
        }
    }
    Err(first_failure.unwrap_or_else(|| unhealthy("the host has no address")))
}

impl Address {
    fn of(url: &Url) -> Result<Self, String> {
        let (host, port) = (url.host(), url.port()?);
        let known = |ips: &[IpAddr]| Self::Known(ips.iter().map(|&ip| (ip, port).into()).collect());
        Ok(if let Ok(ip) = host.parse() {
            known(&[ip])
        } else if host.eq_ignore_ascii_case("localhost") {
            // RFC 6761 fixes the answer, so a broken resolver cannot make a service look ill.
            known(&[Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
        } else {
            Self::Named(host.to_owned(), port)
        })
    }

    fn unix(path: &str) -> Result<Self, String> {
        match path.strip_prefix('@') {
            _ if path.is_empty() => return Err("the socket's path is missing".into()),
            Some(name) => UnixAddr::new_abstract(name.as_bytes()),
            None => UnixAddr::new(path),
        }
        .map(|address| Self::Unix(address.into()))
        .map_err(|_| "a socket's path has at most 107 bytes; use a shorter link to it".into())
    }
}

async fn connect_unix(address: &UnixAddr, deadline: Instant) -> Result<Stream, Failure> {
    Stream::unix(address, deadline).await.map_err(|error| {
        // The kernel would say "Connection refused" of the directory that `psql -h` takes.
        match address.path().and_then(|path| path.metadata().ok()) {
            Some(it) if !it.file_type().is_socket() => unhealthy("the path is not a socket"),
            _ => failure("cannot connect", error),
        }
    })
}

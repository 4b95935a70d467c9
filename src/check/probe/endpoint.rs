//! Where a server is, and how to reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Instant;

use nix::sys::socket::UnixAddr;
use ureq_proto::http::Uri;

use super::connection::Connection;
use super::stream::Stream;
use super::{Failure, Options, failure, unhealthy};

pub struct Endpoint {
    address: Address,
    #[cfg(feature = "tls")]
    tls: Option<super::tls::Client>,
}

enum Address {
    Known(Vec<SocketAddr>),
    /// Looked up on every attempt: the answer may change while a service runs.
    Named(String, u16),
    Unix(UnixAddr),
}

/// Parses `scheme:rest`. No error quotes the URL, which may hold a password.
pub fn parse_url(scheme: &str, rest: &str) -> Result<Uri, String> {
    format!("{scheme}:{rest}")
        .parse::<Uri>()
        .ok()
        .filter(|url| url.scheme().is_some() && !host(url).is_empty())
        .ok_or_else(|| {
            format!(
                "the target is not a valid URL; write {scheme}://HOST:PORT, with an IPv6 address \
                 in brackets and %XX for a space or other special character"
            )
        })
}

impl Endpoint {
    /// The server of an HTTP or gRPC URL.
    pub fn for_http(url: &Uri, options: &mut Options) -> Result<Self, String> {
        let secure = matches!(url.scheme_str(), Some("https" | "grpcs"));
        #[cfg(not(feature = "tls"))]
        if secure {
            return Err("this build lacks the tls feature".into());
        }
        Ok(Self {
            address: match options.unix_socket.take() {
                Some(path) => Address::unix(&path)?,
                None => Address::of(url)?,
            },
            #[cfg(feature = "tls")]
            tls: secure
                .then(|| super::tls::Client::new(host(url), is_grpc(url), options))
                .transpose()?,
        })
    }

    pub fn for_tcp(url: &Uri) -> Result<Self, String> {
        if url.path() != "/" || url.query().is_some() || has_credentials(url) {
            return Err("a tcp: target has only a host and a port; write tcp://HOST:PORT".into());
        }
        Address::of(url).map(Self::plain)
    }

    pub fn for_unix(path: &str) -> Result<Self, String> {
        Address::unix(path).map(Self::plain)
    }

    fn plain(address: Address) -> Self {
        Self {
            address,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    pub fn can_get_stuck(&self) -> bool {
        !matches!(self.address, Address::Known(_))
    }

    pub fn connect(&self, deadline: Instant) -> Result<Connection, Failure> {
        let stream = self.address.connect(deadline)?;
        #[cfg(feature = "tls")]
        if let Some(client) = &self.tls {
            return client.shake_hands(stream);
        }
        Ok(Connection::new(stream))
    }
}

impl Address {
    fn of(url: &Uri) -> Result<Self, String> {
        let (host, port) = (host(url), port(url)?);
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
        .map(Self::Unix)
        .map_err(|_| "a socket's path has at most 107 bytes; use a shorter link to it".into())
    }

    fn connect(&self, deadline: Instant) -> Result<Stream, Failure> {
        match self {
            Self::Known(addresses) => connect_any(addresses, deadline),
            Self::Named(host, port) => {
                let found = (host.as_str(), *port).to_socket_addrs();
                let found = found.map_err(|error| failure("cannot find the host", error))?;
                connect_any(found.as_slice(), deadline)
            }
            Self::Unix(address) => {
                Stream::unix(address, deadline).map_err(|error| failure("cannot connect", error))
            }
        }
    }
}

/// Tries each address for its share of the time, so that a silent one leaves room for the rest.
fn connect_any(addresses: &[SocketAddr], deadline: Instant) -> Result<Stream, Failure> {
    let mut first_failure: Option<Failure> = None;
    for (address, untried) in addresses.iter().zip((1..=addresses.len() as u32).rev()) {
        let share = deadline.saturating_duration_since(Instant::now()) / untried;
        match Stream::tcp(address, share, deadline) {
            Ok(stream) => return Ok(stream),
            Err(error) if first_failure.is_none() => {
                first_failure = Some(failure(&format!("cannot connect to {address}"), error));
            }
            Err(_) => {}
        }
    }
    Err(first_failure.unwrap_or_else(|| unhealthy("the host has no address")))
}

/// The host, without the brackets of an IPv6 address.
fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn port(url: &Uri) -> Result<u16, String> {
    // `Uri` takes a port that it cannot read for no port at all.
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let omitted = authority.rsplit('@').next() == url.host();
    match (url.port_u16(), url.scheme_str().unwrap_or_default()) {
        (Some(port @ 1..), _) => Ok(port),
        (None, "http") if omitted => Ok(80),
        (None, "https") if omitted => Ok(443),
        (_, scheme) => Err(format!(
            "the target needs a port from 1 to 65535: {scheme}://HOST:PORT"
        )),
    }
}

pub fn has_credentials(url: &Uri) -> bool {
    url.authority()
        .is_some_and(|authority| authority.as_str().contains('@'))
}

#[cfg(feature = "tls")]
fn is_grpc(url: &Uri) -> bool {
    url.scheme_str() == Some("grpcs")
}

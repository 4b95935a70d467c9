//! The parts of a target's URL. No error quotes it, since it may hold a password.

use percent_encoding::percent_decode_str;
use ureq_proto::http::Uri;

pub struct Url(Uri);

impl Url {
    pub fn parse(scheme: &str, rest: &str) -> Result<Self, String> {
        let url = format!("{scheme}:{rest}").parse().ok().map(Self);
        url.filter(|url| !url.scheme().is_empty() && !url.host().is_empty())
            .ok_or_else(|| {
                format!(
                    "the target is not a valid URL; write {scheme}://HOST:PORT, with an IPv6 \
                     address in brackets and %XX for a space or other special character"
                )
            })
    }

    pub fn scheme(&self) -> &str {
        self.0.scheme_str().unwrap_or_default()
    }

    /// Without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> Result<u16, String> {
        // `Uri` takes a port that it cannot read for no port at all.
        let omitted = Some(self.split_authority().1) == self.0.host();
        let port = (self.0.port_u16()).or(self.default_port().filter(|_| omitted));
        port.filter(|port| *port != 0).ok_or_else(|| {
            let scheme = self.scheme();
            format!("the target needs a port from 1 to 65535: {scheme}://HOST:PORT")
        })
    }

    /// The host, and the port unless it is the usual one.
    pub fn host_header(&self) -> &str {
        match self.0.port_u16() {
            port if port.is_some() && port != self.default_port() => self.split_authority().1,
            _ => self.0.host().unwrap_or_default(),
        }
    }

    /// The user and the password before the host, decoded.
    pub fn credentials(&self) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
        let text = self.split_authority().0?;
        Some(match text.split_once(':') {
            Some((user, password)) => (decode(user), Some(decode(password))),
            None => (decode(text), None),
        })
    }

    pub fn path(&self) -> &str {
        self.0.path()
    }

    pub fn query(&self) -> Option<&str> {
        self.0.query()
    }

    fn split_authority(&self) -> (Option<&str>, &str) {
        let authority = self.0.authority().map_or("", |it| it.as_str());
        match authority.rsplit_once('@') {
            Some((credentials, address)) => (Some(credentials), address),
            None => (None, authority),
        }
    }

    fn default_port(&self) -> Option<u16> {
        match self.scheme() {
            "dns" => Some(53),
            "http" => Some(80),
            "https" => Some(443),
            "mysql" => Some(3306),
            "postgres" | "postgresql" => Some(5432),
            "redis" => Some(6379),
            _ => None,
        }
    }
}

pub fn decode(text: &str) -> Vec<u8> {
    percent_decode_str(text).collect()
}

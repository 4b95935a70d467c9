//! `mysql://`: a login and a ping, judged as `mysqladmin ping` does.
//!
//! The login is always seen through to the server's verdict. A server blocks a host whose
//! connections keep breaking off before that.

use bytes::{Buf, BufMut};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{Blame, Login, MAX_REPLY, no_tls, unknown_login_method};
use crate::check::Failure::{self, Missing, Unhealthy};
use crate::check::Outcome;
use crate::check::probe::connection::Connection;
use crate::check::probe::{tls, unhealthy};

const DEFAULT_USER: &str = "root";
const PROTOCOL_VERSION: u8 = 10;
const UTF8MB4: u8 = 45;

// Capabilities.
const LONG_PASSWORD: u32 = 1;
const PROTOCOL_41: u32 = 1 << 9;
const SSL: u32 = 1 << 11;
const SECURE_CONNECTION: u32 = 1 << 15;
const PLUGIN_AUTH: u32 = 1 << 19;

// The first byte of a packet.
const OK: u8 = 0x00;
const MORE_DATA: u8 = 0x01;
const SWITCH_PLUGIN: u8 = 0xfe;
const ERROR: u8 = 0xff;
const QUIT: u8 = 0x01;
const PING: u8 = 0x0e;

const NATIVE: &[u8] = b"mysql_native_password";
const CACHING_SHA2: &[u8] = b"caching_sha2_password";
const FOUND_IN_CACHE: u8 = 3;
const NOT_IN_CACHE: u8 = 4;

pub enum Channel<'a> {
    Tls(tls::Session),
    Local,
    /// With TLS that verifies nothing, for a server that takes no password without.
    Clear(Option<&'a tls::Client>),
}

pub async fn ask(connection: Connection, channel: Channel<'_>, login: &Login<'_>) -> Outcome {
    let mut server = Server {
        connection,
        sequence: 0,
        is_private: matches!(channel, Channel::Local),
        distrust: None,
    };
    let result = server.log_in_and_ping(channel, login).await;
    match server
        .distrust
        .map_or(result, |failure| Err(failure.into()))
    {
        Ok(()) => Ok(()),
        Err(Stop::Failed(failure)) => Err(failure),
        Err(Stop::Refused(code)) => {
            let (blame, meaning): (Blame, _) = match code {
                1053 => (Unhealthy, "is shutting down"),
                // A client's errors, which a proxy passes on, and nonsense.
                ..1000 | 2000..3000 | 10000.. => (Unhealthy, "cannot be reached"),
                _ if login.password.is_none() => return Ok(()),
                1040 => (Unhealthy, "has no free connection"),
                1203 | 1226 => (Missing, "says that the account has reached a limit"),
                1045 | 1698 => (Missing, "refuses the user or the password"),
                1129 | 1130 => (Missing, "does not let this host in"),
                1820 | 1862 => (Missing, "says that the password has expired"),
                3118 | 3955 | 4150 | 4151 => (Missing, "has locked the account"),
                3159 => (Missing, "wants TLS; give --cacert"),
                1184 => (Missing, "cannot run its init_connect for this user"),
                _ => (Unhealthy, "fails during the login"),
            };
            Err(blame(format!("the server {meaning} (error {code})")))
        }
    }
}

enum Stop {
    /// The server's own error, by number.
    Refused(u16),
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

struct Server {
    connection: Connection,
    sequence: u8,
    /// Nobody can listen in.
    is_private: bool,
    /// What is wrong with its TLS. The login then goes on without the password, and fails anyway.
    distrust: Option<Failure>,
}

impl Server {
    async fn log_in_and_ping(
        &mut self,
        channel: Channel<'_>,
        login: &Login<'_>,
    ) -> Result<(), Stop> {
        let greeting = Greeting::parse(&self.receive().await?).ok_or_else(malformed)?;
        let needs_privacy = login.password.is_some() && greeting.plugin == CACHING_SHA2;
        let tls = match channel {
            Channel::Tls(session) if greeting.offers_tls => Some(session),
            Channel::Tls(_) => {
                self.distrust = Some(no_tls());
                None
            }
            Channel::Clear(Some(client)) if needs_privacy && greeting.offers_tls => {
                Some(client.session()?)
            }
            Channel::Clear(_) | Channel::Local => None,
        };

        let mut hello = Vec::new();
        let capabilities = LONG_PASSWORD | PROTOCOL_41 | SECURE_CONNECTION | PLUGIN_AUTH;
        hello.put_u32_le(capabilities | if tls.is_some() { SSL } else { 0 });
        hello.put_u32_le(MAX_REPLY as u32);
        hello.put_u8(UTF8MB4);
        hello.put_bytes(0, 23);
        if let Some(session) = tls {
            self.send(&hello).await?;
            match self.connection.start_tls(session).await {
                Err(failure) if !self.connection.has_tls() => return Err(failure.into()),
                outcome => self.distrust = outcome.err(),
            }
            self.is_private = true;
        }
        let password = login.password.filter(|_| self.distrust.is_none());
        let password = password.unwrap_or_default().as_bytes();
        let proof = proof(greeting.plugin, password, &greeting.nonce).unwrap_or_default();
        hello.put_slice(login.user.unwrap_or(DEFAULT_USER).as_bytes());
        hello.put_slice(&[0, proof.len() as u8]);
        hello.put_slice(&[&proof, greeting.plugin, b"\0"].concat());
        self.send(&hello).await?;
        self.authenticate(password).await?;

        self.command(PING).await?;
        if self.receive().await?.first() != Some(&OK) {
            return Err(malformed().into());
        }
        let _ = self.command(QUIT).await;
        Ok(())
    }

    async fn authenticate(&mut self, password: &[u8]) -> Result<(), Stop> {
        // Why a refusal would not be the password's fault.
        let mut obstacle = None;
        loop {
            let packet = match (self.receive().await, &obstacle) {
                (Err(Stop::Refused(_)), Some(failure)) if !password.is_empty() => {
                    return Err(Failure::clone(failure).into());
                }
                (packet, _) => packet?,
            };
            let answer = match &packet[..] {
                [OK, ..] => return Ok(()),
                [MORE_DATA, FOUND_IN_CACHE] => continue,
                [MORE_DATA, NOT_IN_CACHE] if self.is_private => [password, b"\0"].concat(),
                [MORE_DATA, NOT_IN_CACHE] => {
                    obstacle = Some(Missing(
                        "the server takes this password only with TLS or --unix-socket".into(),
                    ));
                    vec![0]
                }
                [SWITCH_PLUGIN, rest @ ..] => {
                    let (plugin, nonce) = split_at_nul(rest);
                    proof(plugin, password, nonce).unwrap_or_else(|| {
                        obstacle = Some(unknown_login_method());
                        wrong_proof(plugin)
                    })
                }
                // A question in the unknown plugin's own language.
                _ if obstacle.is_some() => vec![0],
                _ => return Err(malformed().into()),
            };
            self.send(&answer).await?;
        }
    }

    async fn command(&mut self, code: u8) -> Outcome {
        self.sequence = 0;
        self.send(&[code]).await
    }

    async fn send(&mut self, payload: &[u8]) -> Outcome {
        let mut packet = Vec::new();
        packet.put_uint_le(payload.len() as u64, 3);
        packet.put_u8(self.sequence);
        packet.put_slice(payload);
        self.sequence = self.sequence.wrapping_add(1);
        self.connection.send(&packet).await
    }

    async fn receive(&mut self) -> Result<Vec<u8>, Stop> {
        let header = self.connection.take(4).await?;
        let length = (&header[..]).get_uint_le(3) as usize;
        if length > MAX_REPLY {
            return Err(malformed().into());
        }
        self.sequence = header[3].wrapping_add(1);
        let payload = self.connection.take(length).await?;
        match payload[..] {
            [ERROR, low, high, ..] => Err(Stop::Refused(u16::from_le_bytes([low, high]))),
            _ => Ok(payload),
        }
    }
}

struct Greeting {
    offers_tls: bool,
    nonce: Vec<u8>,
    /// The server's usual way to log in, if we have it.
    plugin: &'static [u8],
}

impl Greeting {
    fn parse(packet: &[u8]) -> Option<Self> {
        let (_server_version, rest) = split_at_nul(packet.strip_prefix(&[PROTOCOL_VERSION])?);
        let (fixed, rest) = rest.split_at_checked(31)?;
        let capabilities = u32::from((&fixed[13..]).get_u16_le());
        let (end_of_nonce, rest) = rest.split_at_checked(12)?;
        let (plugin, _) = split_at_nul(rest.get(1..)?);
        Some(Self {
            offers_tls: capabilities & SSL != 0,
            nonce: [&fixed[4..12], end_of_nonce].concat(),
            plugin: if plugin == CACHING_SHA2 {
                CACHING_SHA2
            } else {
                NATIVE
            },
        })
    }
}

/// Shows that we know the password. `None` for a plugin that we do not have.
fn proof(plugin: &[u8], password: &[u8], nonce: &[u8]) -> Option<Vec<u8>> {
    fn hash<D: Digest>(parts: &[&[u8]]) -> Vec<u8> {
        D::digest(parts.concat()).to_vec()
    }
    let nonce = nonce.get(..20).unwrap_or(nonce);
    let (once, mask) = match plugin {
        NATIVE | CACHING_SHA2 if password.is_empty() => return Some(Vec::new()),
        NATIVE => {
            let once = hash::<Sha1>(&[password]);
            let mask = hash::<Sha1>(&[nonce, &hash::<Sha1>(&[&once])]);
            (once, mask)
        }
        CACHING_SHA2 => {
            let once = hash::<Sha256>(&[password]);
            let mask = hash::<Sha256>(&[&hash::<Sha256>(&[&once]), nonce]);
            (once, mask)
        }
        _ => return None,
    };
    Some(once.iter().zip(mask).map(|(a, b)| a ^ b).collect())
}

/// One that the plugin takes for a wrong password, and not for a broken connection.
fn wrong_proof(plugin: &[u8]) -> Vec<u8> {
    match plugin {
        b"client_ed25519" => vec![0xff; 64],
        _ => vec![0],
    }
}

fn split_at_nul(bytes: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(0, bytes).map_or((bytes, &[]), |nul| (&bytes[..nul], &bytes[nul + 1..]))
}

fn malformed() -> Failure {
    unhealthy("the reply is not that of MySQL")
}

//! `dns://SERVER[:PORT]/NAME`: the server gives an address for the name.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};

use super::connection::Connection;
use super::endpoint::{Endpoint, try_in_turn};
use super::stream::Stream;
use super::url::Url;
use super::{Failure, Outcome, failure, unhealthy};

const RESEND: Duration = Duration::from_secs(1);
const MAX_REPLY: usize = 128 << 10;

pub struct Query {
    name: Name<'static>,
}

enum Answer {
    Address,
    NoAddress,
    /// It did not fit into a datagram.
    Truncated,
    Error(RCODE),
}

impl Query {
    pub fn new(url: &Url) -> Result<Self, String> {
        const SYNTAX: &str = "write dns://SERVER/NAME, with a host name in ASCII";
        let name = url.path().trim_matches('/');
        let name = name.strip_suffix('.').unwrap_or(name);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let is_label = |it: &str| (1..=63).contains(&it.len()) && it.chars().all(is_allowed);
        let is_name = name.len() <= 253 && name.split('.').all(is_label);
        if !is_name || url.query().is_some() || url.credentials().is_some() {
            return Err(SYNTAX.into());
        }
        Ok(Self {
            name: Name::new_unchecked(name).into_owned(),
        })
    }

    pub async fn ask(&self, server: &Endpoint, deadline: Instant) -> Outcome {
        let mut error = None;
        for kind in [TYPE::A, TYPE::AAAA] {
            let request = self.request(kind)?;
            let answer = match ask_by_udp(&request, server.addresses()?, deadline).await? {
                Answer::Truncated => ask_by_tcp(&request, server.connect(deadline).await?).await?,
                answer => answer,
            };
            match answer {
                Answer::Address => return Ok(()),
                Answer::NoAddress | Answer::Truncated => {}
                // dnsmasq, with nobody to forward to, says so of a name with only an IPv6 address.
                Answer::Error(code @ RCODE::Refused) => error = Some(describe(code)),
                Answer::Error(code) => return Err(unhealthy(describe(code))),
            }
        }
        let no_address = "the DNS server has no address for the name";
        Err(unhealthy(error.as_deref().unwrap_or(no_address)))
    }

    fn request(&self, kind: TYPE) -> Result<Vec<u8>, Failure> {
        let mut packet = Packet::new_query(RandomState::new().hash_one(()) as u16);
        packet.set_flags(PacketFlag::RECURSION_DESIRED);
        let question = Question::new(self.name.clone(), kind.into(), CLASS::IN.into(), false);
        packet.questions.push(question);
        (packet.build_bytes_vec()).map_err(|error| Failure::Trouble(error.to_string()))
    }
}

/// Each address keeps its socket from turn to turn, so that a slow answer still counts.
async fn ask_by_udp(
    request: &[u8],
    addresses: Vec<SocketAddr>,
    deadline: Instant,
) -> Result<Answer, Failure> {
    let ask = async |(address, socket): &mut (SocketAddr, Option<Connection>), until: Instant| {
        let socket = match socket {
            Some(socket) => socket,
            None => {
                let stream = Stream::udp(*address, until).await;
                let stream = stream.map_err(|error| failure("cannot connect", error))?;
                socket.insert(Connection::new(stream))
            }
        };
        socket.limit = MAX_REPLY;
        *socket.deadline() = until.min(Instant::now() + RESEND);
        socket.send(request).await?;
        receive_reply(socket, request).await?;
        parse(request, &socket.inbox)
    };
    let sockets = addresses.into_iter().map(|address| (address, None));
    try_in_turn(sockets.collect(), deadline, ask).await
}

/// Passes over datagrams with another ID, such as a late one for the port's last user.
async fn receive_reply(socket: &mut Connection, request: &[u8]) -> Outcome {
    while !socket.inbox.starts_with(&request[..2]) {
        socket.inbox.clear();
        socket.receive().await?;
    }
    Ok(())
}

async fn ask_by_tcp(request: &[u8], mut connection: Connection) -> Result<Answer, Failure> {
    let length = (request.len() as u16).to_be_bytes();
    connection.send(&[&length, request].concat()).await?;
    let length = connection.take(2).await?;
    let length = u16::from_be_bytes([length[0], length[1]]);
    parse(request, &connection.take(length.into()).await?)
}

fn parse(request: &[u8], reply: &[u8]) -> Result<Answer, Failure> {
    let malformed = || unhealthy("the reply is not a DNS answer to our question");
    let has = |flag| simple_dns::header_buffer::has_flags(reply, flag).unwrap_or(false);
    // The ID comes first, and the header has 12 bytes.
    if reply.len() < 12 || !reply.starts_with(&request[..2]) || !has(PacketFlag::RESPONSE) {
        return Err(malformed());
    }
    if has(PacketFlag::TRUNCATION) {
        return Ok(Answer::Truncated);
    }
    let packet = Packet::parse(reply).map_err(|_| malformed())?;
    let question = reply.get(12..request.len()).unwrap_or_default();
    let mut records = packet.answers.iter().map(|record| &record.rdata);
    Ok(match packet.rcode() {
        RCODE::NoError if !question.eq_ignore_ascii_case(&request[12..]) => return Err(malformed()),
        RCODE::NoError if records.any(|it| matches!(it, RData::A(_) | RData::AAAA(_))) => {
            Answer::Address
        }
        RCODE::NoError => Answer::NoAddress,
        code => Answer::Error(code),
    })
}

fn describe(code: RCODE) -> String {
    match code {
        RCODE::NameError => "the DNS server says that the name does not exist (NXDOMAIN)".into(),
        RCODE::ServerFailure => "the DNS server could not find the answer (SERVFAIL)".into(),
        RCODE::Refused => "the DNS server refuses to answer (REFUSED)".into(),
        code => format!("the DNS server answers with the error {code:?}"),
    }
}

//! `http://` and `https://`: one GET on a connection of its own.

use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvResponseResult, SendRequestResult};
use ureq_proto::http::header::{ACCEPT, CONNECTION};
use ureq_proto::http::{Request, StatusCode, Uri};

use super::connection::Connection;
use super::headers::{self, MAX_HEAD_SIZE};
use super::search::{self, Search};
use super::statuses::Statuses;
use super::{Failure, Options, Outcome, unhealthy};

/// How much of a body is read for the server's sake, when the verdict does not need it.
const MAX_UNWANTED_BODY: usize = 1 << 20;

pub struct Query {
    request: Vec<u8>,
    healthy: Statuses,
    wanted: Option<String>,
}

impl Query {
    pub fn new(url: Uri, options: &mut Options) -> Result<Self, String> {
        let mut request = Request::new(());
        *request.uri_mut() = url;
        *request.headers_mut() = headers::take(options, &[(ACCEPT, "*/*"), (CONNECTION, "close")])?;
        let (request, _) = encode(request).map_err(|error| format!("bad request: {error}"))?;
        Ok(Self {
            request,
            healthy: match options.status.take() {
                Some(list) => Statuses::parse(&list)?,
                None => Statuses::default(),
            },
            wanted: search::wanted_text(options)?,
        })
    }

    pub fn ask(&self, mut connection: Connection) -> Outcome {
        connection.send(&self.request)?;
        let (status, mut body) = read_head(connection)?;
        let verdict = match &self.wanted {
            _ if !self.healthy.contains(status.as_u16()) => Err(unhealthy(describe(status))),
            Some(wanted) => body.search(wanted),
            None => Ok(()),
        };
        body.skip();
        verdict
    }
}

/// The standard phrase, since the server's own is not ours to publish.
pub fn describe(status: StatusCode) -> String {
    match status.canonical_reason() {
        Some(phrase) => format!("HTTP status {} {phrase}", status.as_u16()),
        None => format!("HTTP status {}", status.as_u16()),
    }
}

/// The bytes of a request without a body, and the parser for its reply.
fn encode(request: Request<()>) -> Result<(Vec<u8>, Call<RecvResponse>), ureq_proto::Error> {
    let mut call = Call::new(request)?.proceed();
    let mut bytes = Vec::new();
    let mut room: usize = 256;
    while !call.can_proceed() {
        let held = bytes.len();
        bytes.resize(held + room, 0);
        let written = match call.write(&mut bytes[held..]) {
            Err(ureq_proto::Error::OutputOverflow) if room < MAX_HEAD_SIZE => 0,
            outcome => outcome?,
        };
        bytes.truncate(held + written);
        room = MAX_HEAD_SIZE.min(room * 2);
    }
    match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Ok((bytes, call)),
        _ => Err(ureq_proto::Error::BodyNotAllowed),
    }
}

fn read_head(mut connection: Connection) -> Result<(StatusCode, Body), Failure> {
    // The parser only comes out of a request, and cares for nothing in it but the method.
    let (_, mut call) = encode(Request::new(())).map_err(malformed)?;

    let mut inbox = Vec::new();
    let status = loop {
        let (used, response) = call.try_response(&inbox, false).map_err(malformed)?;
        inbox.drain(..used);
        match response {
            Some(response) => break response.status(),
            // An interim reply, such as 103 Early Hints.
            None if used > 0 => {}
            None if inbox.len() > MAX_HEAD_SIZE => {
                return Err(unhealthy("the reply's headers are longer than 64 KiB"));
            }
            None if connection.receive(&mut inbox)? => {}
            None => return Err(unhealthy("the server hung up without a whole reply")),
        }
    };
    let decoder = match call.proceed() {
        Some(RecvResponseResult::RecvBody(call)) => Some(call),
        _ => None,
    };
    Ok((
        status,
        Body {
            connection,
            decoder,
            inbox,
            piece: Vec::new(),
        },
    ))
}

fn malformed(error: ureq_proto::Error) -> Failure {
    unhealthy(match error {
        ureq_proto::Error::HttpParseTooManyHeaders => "the reply has more than 128 headers",
        _ => "the reply is not valid HTTP/1",
    })
}

struct Body {
    connection: Connection,
    /// None when there is no body.
    decoder: Option<Call<RecvBody>>,
    inbox: Vec<u8>,
    piece: Vec<u8>,
}

impl Body {
    fn next_piece(&mut self) -> Result<Option<&[u8]>, Failure> {
        let Some(decoder) = &mut self.decoder else {
            return Ok(None);
        };
        let ends_with_connection = decoder.body_mode() == ureq_proto::BodyMode::CloseDelimited;
        while ends_with_connection || !decoder.can_proceed() {
            self.piece.resize(self.inbox.len(), 0);
            let (used, length) = decoder
                .read(&self.inbox, &mut self.piece)
                .map_err(malformed)?;
            self.inbox.drain(..used);
            if used > 0 {
                return Ok(Some(&self.piece[..length]));
            }
            if self.inbox.len() > MAX_HEAD_SIZE {
                return Err(malformed(ureq_proto::Error::ChunkExpectedCrLf));
            }
            if !self.connection.receive(&mut self.inbox)? {
                break;
            }
        }
        Ok(None)
    }

    fn search(&mut self, wanted: &str) -> Outcome {
        let mut search = Search::new(wanted);
        while let Some(piece) = self.next_piece()? {
            if search.found_in(piece) {
                return Ok(());
            }
        }
        Err(unhealthy("the body lacks the text of --contains"))
    }

    fn skip(mut self) {
        self.connection.wind_down();
        let mut skipped: usize = 0;
        while skipped < MAX_UNWANTED_BODY {
            match self.next_piece() {
                Ok(Some(piece)) => skipped += piece.len(),
                Ok(None) | Err(_) => break,
            }
        }
    }
}

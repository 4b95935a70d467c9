//! Reading an HTTP/1 reply.

use std::time::Duration;

use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{Method, Request, StatusCode};
use ureq_proto::{BodyMode, Error};

use super::headers::MAX_HEAD_SIZE;
use crate::check::Failure;
use crate::check::probe::connection::Connection;
use crate::check::probe::unhealthy;

/// How much of a body is read for the server's sake, when the verdict does not need it.
const MAX_UNWANTED_BODY: usize = 8 << 20;
/// And for how long. A stream of events never ends.
const MAX_UNWANTED_TIME: Duration = Duration::from_secs(2);

pub struct Reply {
    pub status: StatusCode,
    connection: Connection,
    /// None when there is no body.
    decoder: Option<Call<RecvBody>>,
    piece: Vec<u8>,
}

impl Reply {
    /// Reads up to the body.
    pub async fn to(method: &Method, mut connection: Connection) -> Result<Self, Failure> {
        // Only now, as the server would otherwise have to wait for it.
        connection.receive_more().await?;
        let mut parser = parser(method).map_err(malformed)?;
        let status = loop {
            let parsed = parser.try_response(&connection.inbox, false);
            let (used, response) = parsed.map_err(malformed)?;
            connection.inbox.drain(..used);
            match response {
                Some(response) => break response.status(),
                // An interim reply, such as 103 Early Hints.
                None if used > 0 => {}
                None if connection.inbox.len() > MAX_HEAD_SIZE => {
                    return Err(unhealthy("the reply's headers are longer than 64 KiB"));
                }
                None => connection.receive_more().await?,
            }
        };
        Ok(Self {
            status,
            connection,
            decoder: match parser.proceed() {
                Some(RecvResponseResult::RecvBody(decoder)) => Some(decoder),
                _ => None,
            },
            piece: Vec::new(),
        })
    }

    /// Of the body.
    pub async fn next_piece(&mut self) -> Result<Option<&[u8]>, Failure> {
        let Some(decoder) = &mut self.decoder else {
            return Ok(None);
        };
        let ends_with_connection = decoder.body_mode() == BodyMode::CloseDelimited;
        while ends_with_connection || !decoder.can_proceed() {
            let inbox = &mut self.connection.inbox;
            if self.piece.len() < inbox.len() {
                self.piece = vec![0; inbox.len()];
            }
            let (used, length) = decoder.read(inbox, &mut self.piece).map_err(malformed)?;
            inbox.drain(..used);
            if used > 0 {
                return Ok(Some(&self.piece[..length]));
            }
            if inbox.len() > MAX_HEAD_SIZE {
                return Err(malformed(Error::ChunkExpectedCrLf));
            }
            if !ends_with_connection {
                self.connection.receive_more().await?;
            } else if !self.connection.receive().await? {
                break;
            }
        }
        Ok(None)
    }

    /// Reads on to the end, since a server logs it as a fault if we leave before.
    pub async fn skip_the_rest(&mut self) {
        self.connection.wind_down(MAX_UNWANTED_TIME);
        let mut skipped = 0;
        while skipped < MAX_UNWANTED_BODY {
            match self.next_piece().await {
                Ok(Some(piece)) => skipped += piece.len(),
                Ok(None) | Err(_) => break,
            }
        }
    }
}

/// It only comes out of a request, and cares for nothing in that but whether it was HEAD.
fn parser(method: &Method) -> Result<Call<RecvResponse>, Error> {
    let mut request = Request::new(());
    if method == Method::HEAD {
        *request.method_mut() = Method::HEAD;
    }
    let mut call = Call::new(request)?.proceed();
    call.write(&mut [0; 32])?;
    match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Ok(call),
        _ => Err(Error::BodyNotAllowed),
    }
}

fn malformed(error: Error) -> Failure {
    unhealthy(match error {
        Error::HttpParseTooManyHeaders => "the reply has more than 128 headers",
        _ => "the reply is not valid HTTP/1",
    })
}

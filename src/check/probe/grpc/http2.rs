//! One HTTP/2 exchange.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use ureq_proto::http::{HeaderMap, Request, StatusCode};

use crate::check::probe::connection::{Connection, HUNG_UP, read_failure};
use crate::check::probe::http::headers::MAX_HEAD_SIZE;
use crate::check::probe::{failure, unhealthy};
use crate::check::{Failure, task};

/// How long a server may take to close once the verdict is known.
const COURTESY: Duration = Duration::from_millis(100);
/// A health message has seven bytes.
const MAX_BODY: usize = 64 << 10;

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// The trailers, or the headers if there are none.
    pub last_headers: HeaderMap,
}

pub async fn exchange(
    connection: Connection,
    head: Request<()>,
    body: Bytes,
) -> Result<Reply, Failure> {
    let wire = Wire {
        connection: RefCell::new(connection),
        failure: Cell::new(None),
    };
    // A broken wire reaches us as a bare error of h2, so the wire keeps the real reason.
    (wire.converse(head, body).await).map_err(|failure| wire.failure.take().unwrap_or(failure))
}

async fn request(
    mut client: SendRequest<Bytes>,
    head: Request<()>,
    body: Bytes,
) -> Result<Reply, Failure> {
    let (response, mut upload) = client.send_request(head, false).map_err(broken)?;
    upload.send_data(body, true).map_err(broken)?;
    let (head, mut download) = response.await.map_err(broken)?.into_parts();
    let mut reply = Reply {
        status: head.status,
        body: Vec::new(),
        last_headers: head.headers,
    };
    if reply.status != StatusCode::OK {
        return Ok(reply);
    }
    while let Some(piece) = download.data().await {
        let piece = piece.map_err(broken)?;
        reply.body.extend_from_slice(&piece);
        if reply.body.len() > MAX_BODY {
            return Err(unhealthy("the reply is longer than 64 KiB"));
        }
        download
            .flow_control()
            .release_capacity(piece.len())
            .map_err(broken)?;
    }
    if let Some(trailers) = download.trailers().await.map_err(broken)? {
        reply.last_headers = trailers;
    }
    Ok(reply)
}

/// Our own words: those of h2 would quote the server's debug data.
fn broken(error: h2::Error) -> Failure {
    match error.reason() {
        Some(reason) if error.is_remote() => {
            unhealthy(format!("the server ended the call: {reason}"))
        }
        Some(_) => unhealthy("the reply is not valid HTTP/2"),
        None if error.is_io() => unhealthy(HUNG_UP),
        None => unhealthy("the request has a header that HTTP/2 forbids"),
    }
}

/// A connection in the form that h2 takes.
struct Wire {
    connection: RefCell<Connection>,
    failure: Cell<Option<Failure>>,
}

impl Wire {
    async fn converse(&self, head: Request<()>, body: Bytes) -> Result<Reply, Failure> {
        let handshake = Builder::new()
            .enable_push(false)
            .max_header_list_size(MAX_HEAD_SIZE as u32)
            .handshake(self);
        let (client, mut protocol) = handshake.await.map_err(broken)?;
        let mut ended = false;
        let mut reply = pin!(request(client, head, body));
        let reply = poll_fn(|context| {
            let mut progress = reply.as_mut().poll(context);
            if progress.is_pending() {
                ended = Pin::new(&mut protocol).poll(context).is_ready();
                progress = reply.as_mut().poll(context);
            }
            match progress {
                Poll::Pending if ended => Poll::Ready(Err(unhealthy(HUNG_UP))),
                progress => progress,
            }
        })
        .await;
        if !ended && reply.is_ok() {
            self.connection.borrow_mut().wind_down(COURTESY);
            // With the client gone, this sends GOAWAY and closes our side.
            let _ = protocol.await;
            // To close with anything unread, such as a late ping, would reset the connection.
            let discard = || io::copy(&mut *self.connection.borrow_mut(), &mut io::sink());
            let _ = task::complete(discard).await;
        }
        reply
    }

    fn progress<T>(
        &self,
        result: io::Result<T>,
        explain: fn(io::Error) -> Failure,
    ) -> Poll<io::Result<T>> {
        task::progress(result).map_err(|error| {
            self.failure
                .set(self.failure.take().or(Some(explain(error))));
            io::ErrorKind::Other.into()
        })
    }
}

impl AsyncRead for &Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = (self.connection.borrow_mut()).read(buffer.initialize_unfilled());
        self.progress(read.map(|length| buffer.advance(length)), read_failure)
    }
}

impl AsyncWrite for &Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = self.connection.borrow_mut().write(bytes);
        self.progress(written, |error| failure("cannot send", error))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connection.borrow_mut().stop_sending();
        Poll::Ready(Ok(()))
    }
}

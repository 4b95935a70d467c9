//! One HTTP/2 exchange. The h2 crate is asynchronous, but one socket needs no runtime.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use ureq_proto::http::{HeaderMap, Request, StatusCode};

use super::connection::Connection;
use super::headers::MAX_HEAD_SIZE;
use super::{Failure, unhealthy};

/// A health message has seven bytes.
const MAX_BODY: usize = 64 << 10;

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// The trailers, or the headers if there are none.
    pub last_headers: HeaderMap,
}

pub fn exchange(connection: Connection, head: Request<()>, body: Bytes) -> Result<Reply, Failure> {
    let wire = Wire {
        connection: RefCell::new(connection),
        idle: Cell::new(false),
        failure: Cell::new(None),
    };
    // A broken wire reaches us as a bare error of h2, so the wire keeps the real reason.
    wire.converse(head, body)
        .map_err(|failure| wire.failure.take().unwrap_or(failure))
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
        None if error.is_io() => unhealthy("the server hung up without a whole reply"),
        None => unhealthy("the request has a header that HTTP/2 forbids"),
    }
}

/// A blocking connection that h2 takes for an asynchronous one.
struct Wire {
    connection: RefCell<Connection>,
    /// Everything is sent and nobody has work to do, so the next read may block.
    idle: Cell<bool>,
    failure: Cell<Option<Failure>>,
}

impl Wire {
    fn converse(&self, head: Request<()>, body: Bytes) -> Result<Reply, Failure> {
        let handshake = Builder::new()
            .enable_push(false)
            .max_header_list_size(MAX_HEAD_SIZE as u32)
            .handshake(self);
        let (client, mut protocol) = self.block_on(handshake).map_err(broken)?;
        let mut ended = false;
        let mut reply = pin!(request(client, head, body));
        let reply = self.block_on(poll_fn(|context| {
            let progress = reply.as_mut().poll(context);
            if progress.is_ready() {
                return progress;
            }
            if ended {
                return Poll::Ready(Err(unhealthy("the server hung up without a whole reply")));
            }
            ended = Pin::new(&mut protocol).poll(context).is_ready();
            Poll::Pending
        }));
        self.connection.borrow_mut().wind_down();
        if !ended && reply.is_ok() {
            // With the client gone, this sends GOAWAY.
            let _ = self.block_on(protocol);
        }
        reply
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let woken: Arc<Flag> = Arc::default();
        let waker: Waker = Arc::clone(&woken).into();
        let mut future = pin!(future);
        self.idle.set(false);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(value) => return value,
                Poll::Pending => self.idle.set(!woken.0.swap(false, Ordering::Relaxed)),
            }
        }
    }

    fn ready<T>(&self, outcome: Result<T, Failure>) -> Poll<io::Result<T>> {
        Poll::Ready(outcome.map_err(|failure| {
            self.failure.set(self.failure.take().or(Some(failure)));
            io::ErrorKind::Other.into()
        }))
    }
}

impl AsyncRead for &Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.idle.take() {
            return Poll::Pending;
        }
        let outcome = self
            .connection
            .borrow_mut()
            .read(buffer.initialize_unfilled());
        self.ready(outcome.map(|length| buffer.advance(length)))
    }
}

impl AsyncWrite for &Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = self.connection.borrow_mut().send(bytes);
        self.ready(outcome.map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connection.borrow_mut().hang_up();
        Poll::Ready(Ok(()))
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

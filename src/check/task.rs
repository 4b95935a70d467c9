//! An attempt that never blocks, so that an event loop can run it between its other work.
//!
//! It is a future, but needs no runtime: it waits for one descriptor at a time, which it names
//! before it returns `Pending`. Polling it early does no harm.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::{Failure, Outcome};
use crate::sys::{signals, wait};

pub struct Task<'a> {
    future: Pin<Box<dyn Future<Output = Outcome> + 'a>>,
    wait: Wait,
}

#[derive(Default)]
struct Wait {
    readable: Option<Rc<OwnedFd>>,
    /// Readable when a socket is writable, since event loops wait only for input.
    writable: Option<Epoll>,
    until: Option<Instant>,
}

thread_local! {
    /// That of the task which is being polled.
    static WAIT: RefCell<Wait> = RefCell::default();
}

impl<'a> Task<'a> {
    pub fn new(future: impl Future<Output = Outcome> + 'a) -> Self {
        Self {
            future: Box::pin(future),
            wait: Wait::default(),
        }
    }

    /// Goes on as far as it can. Without an outcome, it waits for [`Self::fd`] or [`Self::until`].
    pub fn advance(&mut self) -> Option<Outcome> {
        self.wait = Wait::default();
        let progress = (self.future.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
        let wait = WAIT.take();
        match progress {
            Poll::Ready(outcome) => return Some(outcome),
            Poll::Pending => self.wait = wait,
        }
        None
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        let writable = self.wait.writable.as_ref().map(|epoll| epoll.0.as_fd());
        writable.or(self.wait.readable.as_ref().map(AsFd::as_fd))
    }

    pub fn until(&self, deadline: Instant) -> Instant {
        self.wait.until.map_or(deadline, |own| own.min(deadline))
    }

    /// Blocks until it is done.
    pub fn finish(mut self, deadline: Instant) -> Outcome {
        loop {
            if let Some(outcome) = self.advance() {
                return outcome;
            }
            if Instant::now() >= deadline {
                return Err(Failure::TimedOut);
            }
            if signals::told_to_stop() {
                return Err(Failure::Interrupted);
            }
            wait::readable(self.fd(), Some(self.until(deadline)));
        }
    }
}

pub fn wake_at(then: Instant) {
    WAIT.with_borrow_mut(|wait| wait.until = Some(wait.until.map_or(then, |old| old.min(then))));
}

pub fn wake_when_readable(socket: &Rc<OwnedFd>) {
    WAIT.with_borrow_mut(|wait| wait.readable = Some(Rc::clone(socket)));
}

pub fn wake_when_writable(socket: &OwnedFd) -> io::Result<()> {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLOUT, 0))?;
    WAIT.with_borrow_mut(|wait| wait.writable = Some(epoll));
    Ok(())
}

/// Takes `WouldBlock`, from a call that has asked to be woken, for `Pending`.
pub fn progress<T>(result: io::Result<T>) -> Poll<io::Result<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}

/// Repeats such a call until it no longer would block.
pub async fn complete<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    std::future::poll_fn(|_| progress(call())).await
}

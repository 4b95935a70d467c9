//! An attempt that never blocks, so that an event loop can run it between its other work.
//!
//! It is a future, but needs no runtime: it waits for one descriptor at a time, which it names
//! before it returns `Pending`. Polling it early does no harm.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;
use std::{io, mem};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::{Failure, Outcome};
use crate::sys::{signals, wait};

pub struct Task<'a> {
    future: Pin<Box<dyn Future<Output = Outcome> + 'a>>,
    wait: Wait,
    woken: Arc<Flag>,
}

/// One part of a future, as in h2, may have work for another.
#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct Wait {
    readable: Option<Rc<OwnedFd>>,
    /// Readable when a socket is writable, since event loops wait only for input.
    writable: Option<Epoll>,
    until: Option<Instant>,
    has_had_turn: bool,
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
            woken: Arc::default(),
        }
    }

    /// Goes on as far as it can. Without an outcome, it waits for [`Self::fd`] or [`Self::until`].
    pub fn advance(&mut self) -> Option<Outcome> {
        WAIT.take();
        let waker = Waker::from(Arc::clone(&self.woken));
        loop {
            let progress = (self.future.as_mut()).poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(outcome) = progress {
                (self.wait, _) = (Wait::default(), WAIT.take());
                return Some(outcome);
            }
            if !self.woken.0.swap(false, Ordering::Relaxed) {
                self.wait = WAIT.take();
                return None;
            }
        }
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

/// True once each time that a task advances. One read a turn keeps a server that floods us from
/// holding up the event loop.
pub fn take_turn() -> bool {
    WAIT.with_borrow_mut(|wait| !mem::replace(&mut wait.has_had_turn, true))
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

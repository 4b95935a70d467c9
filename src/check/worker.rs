//! The thread that a built-in check runs on.
//!
//! A name look-up or a dead file system can block a thread for good. Its owner then stops
//! waiting, and starts no second one.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;
use std::{io, thread};

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::{Examine, Outcome};

pub struct Worker {
    orders: SyncSender<Instant>,
    outcomes: Receiver<Outcome>,
    done: Arc<EventFd>,
    busy: bool,
}

impl Worker {
    pub fn start(check: Arc<dyn Examine>) -> io::Result<Self> {
        let done = Arc::new(EventFd::from_flags(
            EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
        )?);
        let (orders, deadlines) = mpsc::sync_channel(1);
        let (report, outcomes) = mpsc::sync_channel(1);
        let bell = Arc::clone(&done);
        thread::Builder::new().spawn(move || {
            for deadline in deadlines {
                let _ = report.send(check.examine(deadline));
                let _ = bell.write(1);
            }
        })?;
        Ok(Self {
            orders,
            outcomes,
            done,
            busy: false,
        })
    }

    /// Begins an attempt, unless the last one is still going.
    pub fn order(&mut self, deadline: Instant) -> bool {
        let accepted = !self.busy && self.orders.send(deadline).is_ok();
        self.busy = true;
        accepted
    }

    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.done.read().ok()?;
        self.busy = false;
        self.outcomes.try_recv().ok()
    }
}

impl AsFd for Worker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }
}

//! Sleeping until a descriptor is readable or a deadline has come.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::time::TimeSpec;

use super::signals;

/// The descriptors that ended a wait. `None` if that is not known.
pub struct Ready(Option<Vec<RawFd>>);

impl Ready {
    pub fn has(&self, fd: impl AsFd) -> bool {
        (self.0.as_ref()).is_none_or(|ready| ready.contains(&fd.as_fd().as_raw_fd()))
    }
}

/// May return early, so callers look at their sources and the clock again.
/// A stop request ends the wait too; see [`signals::watch_for_stop`].
pub fn readable<'fd>(
    fds: impl IntoIterator<Item = BorrowedFd<'fd>>,
    until: Option<Instant>,
) -> Ready {
    let mut polled: Vec<_> = (fds.into_iter().chain(signals::stop_fd()))
        .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
        .collect();
    let left = until.map(|until| until.saturating_duration_since(Instant::now()));
    match ppoll(&mut polled, left.map(poll_timeout), None) {
        Ok(_) => {
            let ready = polled.iter().filter(|fd| fd.any() != Some(false));
            return Ready(Some(ready.map(|fd| fd.as_fd().as_raw_fd()).collect()));
        }
        Err(Errno::EINTR) => {}
        // Out of memory or descriptors: carry on by looking often.
        Err(_) => thread::sleep(Duration::from_millis(10)),
    }
    Ready(None)
}

/// A 32-bit time_t cannot hold every span.
pub fn poll_timeout(span: Duration) -> TimeSpec {
    span.min(Duration::from_secs(1 << 30)).into()
}

/// Sleeps until then, or until a stop request.
pub fn until(then: Instant) {
    while Instant::now() < then && !signals::told_to_stop() {
        readable([], Some(then));
    }
}

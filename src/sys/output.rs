//! Standard output and error, for programs that must outlive a reader who has stalled or left.
//!
//! The descriptors are shared with other processes, so they cannot be made non-blocking.

use std::env;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};
use nix::sys::stat::fstat;

static WRITE_TIMEOUT: OnceLock<Duration> = OnceLock::new();
static STALLED: AtomicBool = AtomicBool::new(false);

/// From now on, drops what a reader does not take within this time. By default we wait.
pub fn set_write_timeout(timeout: Duration) {
    let _ = WRITE_TIMEOUT.set(timeout);
}

pub use set_write_timeout as limit_patience;

pub fn print(text: &str) {
    write(io::stdout().as_fd(), text.as_bytes());
}

pub fn eprint(text: &str) {
    write(io::stderr().as_fd(), text.as_bytes());
}

/// As systemd.exec(5) describes under `$JOURNAL_STREAM`.
pub fn stderr_is_journal() -> bool {
    let identity = fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    identity.is_ok_and(|identity| env::var("JOURNAL_STREAM") == Ok(identity))
}

fn write(fd: BorrowedFd, mut bytes: &[u8]) {
    while !bytes.is_empty() && has_room(fd) {
        // A pipe with any room takes this much without blocking.
        let piece = &bytes[..bytes.len().min(libc::PIPE_BUF)];
        let written = match send(fd.as_raw_fd(), piece, MsgFlags::MSG_DONTWAIT) {
            Err(Errno::ENOTSOCK) => nix::unistd::write(fd, piece),
            result => result,
        };
        match written {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            Err(_) => return,
        }
    }
}

fn has_room(fd: BorrowedFd) -> bool {
    let timeout = match WRITE_TIMEOUT.get() {
        None => PollTimeout::NONE,
        // A stalled reader costs one wait, not one a line.
        Some(_) if STALLED.load(Ordering::Relaxed) => PollTimeout::ZERO,
        Some(timeout) => PollTimeout::try_from(*timeout).unwrap_or(PollTimeout::MAX),
    };
    let ready = poll(&mut [PollFd::new(fd, PollFlags::POLLOUT)], timeout) == Ok(1);
    STALLED.fetch_or(!ready, Ordering::Relaxed);
    ready
}

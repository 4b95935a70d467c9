//! A connected socket on which nothing waits past a deadline.

use std::io::{self, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType, UnixAddr, sockopt};

use crate::sys::wait;

/// A Unix socket whose queue is full cannot be polled for room.
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(10);

pub struct Stream {
    socket: OwnedFd,
    pub deadline: Instant,
}

impl Stream {
    pub fn tcp(address: &SocketAddr, patience: Duration, deadline: Instant) -> io::Result<Self> {
        if patience.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let stream = TcpStream::connect_timeout(address, patience)?;
        // When nobody listens on a port in the ephemeral range, the kernel now and then gives
        // that port to our end, which then answers itself. A reset frees the port at once.
        let ours = stream.local_addr()?;
        if ours.port() == address.port() && ours == stream.peer_addr()? {
            let reset = libc::linger {
                l_onoff: 1,
                l_linger: 0,
            };
            socket::setsockopt(&stream, sockopt::Linger, &reset)?;
            return Err(Errno::ECONNREFUSED.into());
        }
        stream.set_nodelay(true)?;
        Ok(Self {
            socket: stream.into(),
            deadline,
        })
    }

    pub fn unix(address: &UnixAddr, deadline: Instant) -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        let stream = Self { socket, deadline };
        loop {
            match socket::connect(stream.socket.as_raw_fd(), address) {
                Ok(()) => return Ok(stream),
                Err(Errno::EAGAIN) => thread::sleep(stream.time_left()?.min(FULL_QUEUE_PAUSE)),
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    pub fn stop_sending(&self) {
        // It fails only if the connection is gone already.
        let _ = socket::shutdown(self.socket.as_raw_fd(), socket::Shutdown::Write);
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.checked_duration_since(Instant::now());
        left.ok_or_else(|| io::ErrorKind::TimedOut.into())
    }

    /// Runs `transfer` once the socket is ready for it.
    fn when_ready(
        &self,
        event: PollFlags,
        mut transfer: impl FnMut() -> nix::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let watched = &mut [PollFd::new(self.socket.as_fd(), event)];
            match ppoll(watched, Some(wait::poll_timeout(self.time_left()?)), None)
                .and_then(|_| transfer())
            {
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLIN, || {
            socket::recv(self.socket.as_raw_fd(), buffer, MsgFlags::MSG_DONTWAIT)
        })
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        // The wrapper would take a SIGPIPE for one to pass on to its service.
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        let send = || socket::sendmsg::<()>(self.socket.as_raw_fd(), parts, &[], flags, None);
        match send() {
            Err(Errno::EAGAIN) => self.when_ready(PollFlags::POLLOUT, send),
            outcome => Ok(outcome?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

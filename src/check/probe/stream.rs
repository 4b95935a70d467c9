//! A connected socket that never blocks. Where it would, it asks for its task to be woken.

use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{
    self, MsgFlags, SockFlag, SockType, SockaddrLike, SockaddrStorage, UnixAddr, sockopt,
};

use crate::check::task;

/// A Unix socket whose queue is full cannot be polled for room.
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(10);

pub struct Stream {
    socket: Rc<OwnedFd>,
    pub deadline: Instant,
    /// Until Nagle's algorithm must be turned off. It never delays the first, often the only one.
    undelayed_writes: Option<u8>,
}

impl Stream {
    pub async fn tcp(address: SocketAddr, deadline: Instant) -> io::Result<Self> {
        let address = SockaddrStorage::from(address);
        let mut stream = Self::connect(&address, SockType::Stream, deadline).await?;
        // When nobody listens on a port in the ephemeral range, the kernel now and then gives
        // that port to our end, which then answers itself. A reset frees the port at once.
        let fd = stream.socket.as_raw_fd();
        let ours = socket::getsockname(fd)?;
        if port(&ours) == port(&address) && ours == socket::getpeername(fd)? {
            let reset = libc::linger {
                l_onoff: 1,
                l_linger: 0,
            };
            socket::setsockopt(&stream.socket, sockopt::Linger, &reset)?;
            return Err(Errno::ECONNREFUSED.into());
        }
        stream.undelayed_writes = Some(1);
        Ok(stream)
    }

    /// Each read is then one datagram.
    pub async fn udp(address: SocketAddr, deadline: Instant) -> io::Result<Self> {
        let address = SockaddrStorage::from(address);
        Self::connect(&address, SockType::Datagram, deadline).await
    }

    pub async fn unix(address: &UnixAddr, deadline: Instant) -> io::Result<Self> {
        Self::connect(address, SockType::Stream, deadline).await
    }

    async fn connect(
        address: &dyn SockaddrLike,
        kind: SockType,
        deadline: Instant,
    ) -> io::Result<Self> {
        let family = address.family().ok_or(Errno::EAFNOSUPPORT)?;
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = Rc::new(socket::socket(family, kind, flags, None)?);
        let connect = || socket::connect(socket.as_raw_fd(), address);
        let stream = Self {
            socket: Rc::clone(&socket),
            deadline,
            undelayed_writes: None,
        };
        task::complete(|| {
            // Asking again tells how it went, and on loopback that is known at once.
            match connect().or_else(|errno| match errno {
                Errno::EINPROGRESS => connect(),
                _ => Err(errno),
            }) {
                Ok(()) => return Ok(()),
                Err(Errno::EALREADY) => task::wake_when_writable(&socket)?,
                Err(Errno::EAGAIN) => task::wake_at(Instant::now() + FULL_QUEUE_PAUSE),
                Err(errno) => return Err(errno.into()),
            }
            Err(stream.wait())
        })
        .await?;
        Ok(stream)
    }

    pub fn stop_sending(&self) {
        // It fails only if the connection is gone already.
        let _ = socket::shutdown(self.socket.as_raw_fd(), socket::Shutdown::Write);
    }

    /// `WouldBlock`, or `TimedOut` once the deadline has passed.
    pub fn wait_for_input(&self) -> io::Error {
        task::wake_when_readable(&self.socket);
        self.wait()
    }

    fn wait(&self) -> io::Error {
        if Instant::now() >= self.deadline {
            return io::ErrorKind::TimedOut.into();
        }
        task::wake_at(self.deadline);
        io::ErrorKind::WouldBlock.into()
    }
}

fn port(address: &SockaddrStorage) -> Option<u16> {
    (address.as_sockaddr_in().map(|it| it.port())).or(address.as_sockaddr_in6().map(|it| it.port()))
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !task::take_turn() {
            return Err(self.wait_for_input());
        }
        match socket::recv(self.socket.as_raw_fd(), buffer, MsgFlags::empty()) {
            Err(Errno::EAGAIN) => Err(self.wait_for_input()),
            outcome => Ok(outcome?),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        // No answer can be there yet, so the next read need not look.
        task::take_turn();
        if self.undelayed_writes == Some(0) {
            socket::setsockopt(&self.socket, sockopt::TcpNoDelay, &true)?;
        }
        self.undelayed_writes = self.undelayed_writes.and_then(|left| left.checked_sub(1));
        // The wrapper would take a SIGPIPE for one to pass on to its service.
        let flags = MsgFlags::MSG_NOSIGNAL;
        match socket::sendmsg::<()>(self.socket.as_raw_fd(), parts, &[], flags, None) {
            Err(Errno::EAGAIN) => task::wake_when_writable(&self.socket).and(Err(self.wait())),
            outcome => Ok(outcome?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

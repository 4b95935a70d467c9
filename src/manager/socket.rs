//! The manager's end of `$NOTIFY_SOCKET`.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{self, Path};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, process};

use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg, setsockopt, sockopt,
};
use nix::unistd::Pid;

use crate::notify::receive::DATAGRAM_MAX;
use crate::notify::send::parse_address;

/// The kernel's limit for one datagram, SCM_MAX_FD.
const MOST_DESCRIPTORS: usize = 253;

pub struct Socket {
    socket: UnixDatagram,
    /// The value for `$NOTIFY_SOCKET`.
    pub address: OsString,
}

pub struct Datagram {
    /// Cut one byte after the longest that counts.
    pub bytes: Vec<u8>,
    /// Zero for a process in a PID namespace that we cannot see.
    pub sender: Pid,
    /// How many came along. They are closed, which is what answers a barrier.
    pub descriptors: usize,
}

impl Socket {
    pub fn bind(is_abstract: bool) -> io::Result<Self> {
        let time = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let name = format!("sd-notify-test.{}.{}", process::id(), time.subsec_nanos());
        let address: OsString = if is_abstract {
            format!("@{name}").into()
        } else {
            path::absolute(env::temp_dir().join(name))?.into()
        };
        let socket = UnixDatagram::bind_addr(&parse_address(&address)?)?;
        let this = Self { socket, address };
        setsockopt(&this.socket, sockopt::PassCred, &true)?;
        if let Some(path) = this.path() {
            // Open to all, as systemd's is: the service may change its user.
            fs::set_permissions(path, Permissions::from_mode(0o777))?;
        }
        Ok(this)
    }

    /// The next datagram, without waiting.
    pub fn take(&self) -> Option<Datagram> {
        let mut bytes = vec![0; DATAGRAM_MAX + 1];
        let mut buffers = [IoSliceMut::new(&mut bytes)];
        let mut control = nix::cmsg_space!(UnixCredentials, [RawFd; MOST_DESCRIPTORS]);
        let fd = self.socket.as_raw_fd();
        let received =
            recvmsg::<()>(fd, &mut buffers, Some(&mut control), MsgFlags::MSG_DONTWAIT).ok()?;

        let (mut sender, mut descriptors) = (Pid::from_raw(0), 0);
        for attachment in received.cmsgs().into_iter().flatten() {
            match attachment {
                ControlMessageOwned::ScmCredentials(credentials) => {
                    sender = Pid::from_raw(credentials.pid())
                }
                ControlMessageOwned::ScmRights(fds) => {
                    descriptors += fds.len();
                    for fd in fds {
                        let _ = nix::unistd::close(fd);
                    }
                }
                _ => {}
            }
        }
        let length = received.bytes;
        bytes.truncate(length);
        Some(Datagram {
            bytes,
            sender,
            descriptors,
        })
    }

    fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.address)).filter(|path| path.is_absolute())
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.path().map(fs::remove_file);
    }
}

//! Looking up a host name, which may block for long.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

pub fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    ignore_nsswitch();
    (host, port).to_socket_addrs().map(Vec::from_iter)
}

/// A static glibc would load the modules that nsswitch.conf names, which are made for another one.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn ignore_nsswitch() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both strings end in NUL, and last for ever.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}

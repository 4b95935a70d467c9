//! The files that options name may appear late, and be renewed while a service runs.

use std::fs;
use std::path::Path;

use crate::servers::Server;
use crate::wrapper::Wrapped;

/// A wrapper that checks all the time.
fn wrapped(line: &str, more: &[(&str, &str)]) -> Wrapped {
    let settings = [
        ("SD_HEALTHCHECK_PROBE", line),
        ("WATCHDOG_USEC", "60000000"),
        ("SD_HEALTHCHECK_INTERVAL", "20ms"),
    ];
    Wrapped::cat(&[&settings, more].concat())
}

fn renew(path: &Path, contents: impl AsRef<[u8]>) {
    fs::write(path.with_extension("new"), contents).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

#[test]
fn a_header_or_a_password_is_read_for_each_attempt() {
    let Some(nginx) = Server::nginx() else { return };
    for (option, right, echoed) in [
        ("--header @secret", "Authorization: new", "new"),
        // "me:new"
        ("--password-file secret", "new\r\n", "'Basic bWU6bmV3'"),
    ] {
        let url = format!("http://me@localhost:{}/echo", nginx.port);
        let wrapped = wrapped(&format!("{url} {option} --contains auth={echoed}"), &[]);
        let file = wrapped.dir.path().join("secret");
        wrapped.hear("cannot read");
        renew(&file, "Authorization: hunter2");
        wrapped.hear("lacks");
        renew(&file, right);
        wrapped.hear("READY=1");
    }
}

#[test]
#[cfg(feature = "tls")]
fn certificates_are_read_when_they_change() {
    let Some(nginx) = Server::nginx() else { return };
    let read = |name: &str| fs::read_to_string(nginx.dir.path().join(name)).unwrap();
    let socket = nginx.dir.path().join("mutual.sock");
    let line = format!("https://localhost/ --unix-socket {socket:?} --cert me.pem");
    let as_system_store = [("SSL_CERT_FILE", "ca.pem"), ("SSL_CERT_DIR", "absent")];
    for wrapped in [
        wrapped(&format!("{line} --cacert ca.pem"), &[]),
        wrapped(&line, &as_system_store),
    ] {
        let [trusted, me] = ["ca.pem", "me.pem"].map(|name| wrapped.dir.path().join(name));
        wrapped.hear("--cacert");
        renew(&trusted, read("self.pem"));
        wrapped.hear("cannot read me.pem");
        renew(&me, read("self.pem") + &read("self.key"));
        wrapped.hear("not trusted");
        renew(&trusted, read("ca.pem"));
        wrapped.hear("HTTP status 400");
        renew(&me, read("client.pem") + &read("client.key"));
        wrapped.hear("READY=1");
    }
}

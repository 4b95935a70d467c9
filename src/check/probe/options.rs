//! The command line of a probe, wherever it is written.

use std::time::Duration;

use argh::FromArgs;

use crate::sys::files;
use crate::{cli, duration, text};

/// Check one target. Exits 0 if it is healthy, and 1 with the reason if not.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    usage = "TARGET [OPTION...]",
    note = "TARGET is healthy when:
http://URL, https://URL     the status is 200 to 399
grpc://HOST:PORT[/SERVICE]  grpc.health.v1 says SERVING; grpcs:// for TLS
tcp://HOST:PORT, unix:PATH  it accepts a connection
unit:NAME                   the systemd unit is active
mount:PATH                  something is mounted there
writable:DIR                a file can be made and removed there"
)]
pub struct Options {
    /// what to check; see below
    // A list, since argh would print a stray word, which is often half of a secret.
    #[argh(positional)]
    target: Vec<String>,
    /// limit on one attempt (default 5s)
    #[argh(option, arg_name = "duration", from_str_fn(duration::parse_positive))]
    pub(super) timeout: Option<Duration>,
    /// retry for this long
    #[argh(option, arg_name = "duration", from_str_fn(duration::parse))]
    pub(super) wait: Option<Duration>,
    /// healthy HTTP statuses, such as 200-204,401
    #[argh(option, arg_name = "list")]
    pub(super) status: Option<String>,
    /// text that the body, or a socket's reply, must contain
    #[argh(option, arg_name = "text")]
    pub(super) contains: Option<String>,
    /// text to send to a socket; \r and \n are understood
    #[argh(option, arg_name = "text")]
    pub(super) send: Option<String>,
    /// a header as 'NAME: VALUE', or @FILE with one a line; may be repeated
    #[argh(option)]
    pub(super) header: Vec<String>,
    /// reach the HTTP or gRPC server through this socket
    #[argh(option, arg_name = "path")]
    pub(super) unix_socket: Option<String>,
    /// trust these PEM certificates in place of the system's
    #[argh(option, arg_name = "file")]
    pub(super) cacert: Option<String>,
    /// PEM client certificate
    #[argh(option, arg_name = "file")]
    pub(super) cert: Option<String>,
    /// PEM key of the client certificate, if it is in a file of its own
    #[argh(option, arg_name = "file")]
    pub(super) key: Option<String>,
    /// do not verify the server's certificate
    #[argh(switch)]
    pub(super) insecure: bool,
}

impl Options {
    pub(super) fn from_line(line: &str) -> Result<Self, String> {
        // shlex would take a # for a comment and drop the rest, so a noncharacter stands in.
        const HASH: &str = "\u{fdd0}";
        let words = shlex::split(&line.replace('#', HASH)).ok_or("a quote is not closed")?;
        let words: Vec<String> = words.iter().map(|word| word.replace(HASH, "#")).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        cli::from_words("health-probe", &words).map_err(|early| match early.status {
            Ok(()) => "write a target and its options; see health-probe --help".into(),
            Err(()) => cli::complaint(&early),
        })
    }

    pub(super) fn take_target(&mut self) -> Result<String, String> {
        match self.target.len() {
            0 => Err(format!("the target is missing; {}", super::TARGETS)),
            1 => Ok(self.target.remove(0)),
            _ => Err("more than one target; write one, then its options, with quotes around a value that has spaces".into()),
        }
    }

    /// An option that the kind of target did not take.
    pub(super) fn left_over(&self) -> Option<&'static str> {
        [
            ("--status", self.status.is_some()),
            ("--contains", self.contains.is_some()),
            ("--send", self.send.is_some()),
            ("--header", !self.header.is_empty()),
            ("--unix-socket", self.unix_socket.is_some()),
            ("--cacert", self.cacert.is_some()),
            ("--cert", self.cert.is_some()),
            ("--key", self.key.is_some()),
            ("--insecure", self.insecure),
        ]
        .into_iter()
        .find_map(|(name, given)| given.then_some(name))
    }
}

/// Reads the text file that `option` names.
pub(super) fn read_file(option: &str, path: &str) -> Result<String, String> {
    if path.contains('\n') || path.contains("-----BEGIN") {
        return Err(format!(
            "{option} wants the name of a file, not what is in it"
        ));
    }
    let content = files::read_text(path)
        .map_err(|error| format!("{option}: cannot read {path}: {}", text::os_error(&error)))?;
    if content.contains('\0') {
        return Err(format!(
            "{option}: {path} is binary or UTF-16; save it as UTF-8 text"
        ));
    }
    // Files that were joined with cat may have a byte order mark each.
    Ok(content
        .replace('\u{feff}', "")
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

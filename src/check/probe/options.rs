//! The command line of a probe, wherever it is written.

use std::time::Duration;

use argh::FromArgs;

use crate::{cli, duration};

/// Check one target. Exits 0 if it is healthy, and 1 with the reason if not.
#[derive(Default, FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    usage = "TARGET [OPTION...]",
    note = "TARGET is healthy when:
http://URL, https://URL        the status is 200 to 399
grpc://HOST:PORT[/SERVICE]     grpc.health.v1 says SERVING; grpcs:// for TLS
postgres://[USER@]HOST[/DB]    it accepts connections
mysql://[USER@]HOST            it answers
redis://[USER@]HOST            it answers PING
dns://SERVER/NAME              it gives an address for NAME
tcp://HOST:PORT, unix:PATH     it accepts a connection
unit:NAME                      the systemd unit is active
system:                        no unit has failed
mount:PATH                     something is mounted there, and answers
writable:DIR                   a file can be made and removed there
file:PATH                      it exists"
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
    /// text that the body, or a socket's reply, must contain; may be repeated
    #[argh(option, arg_name = "text")]
    pub(super) contains: Vec<String>,
    /// a value that the JSON body must have, as in /status=UP; may be repeated
    #[argh(option, arg_name = "/pointer=value")]
    pub(super) field: Vec<String>,
    /// the HTTP method (default GET, or POST with a body)
    #[argh(option)]
    pub(super) method: Option<String>,
    /// the body of the HTTP request
    #[argh(option, arg_name = "text")]
    pub(super) body: Option<String>,
    /// text to send to a socket; \r, \n and \xNN are understood
    #[argh(option, arg_name = "text")]
    pub(super) send: Option<String>,
    /// how long ago the file may have changed
    #[argh(option, arg_name = "duration", from_str_fn(duration::parse_positive))]
    pub(super) max_age: Option<Duration>,
    /// log in to the database or HTTP server with the password in this file
    #[argh(option, arg_name = "file")]
    pub(super) password_file: Option<String>,
    /// a header as 'NAME: VALUE', or @FILE with one a line; may be repeated
    #[argh(option)]
    pub(super) header: Vec<String>,
    /// reach the HTTP, gRPC or database server through this socket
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
    /// the name that the server's certificate must have, if not the host's
    #[argh(option, arg_name = "name")]
    pub(super) tls_name: Option<String>,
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
            // The line may be from a file that not all can read, so no value is quoted.
            Err(()) => match early.output.split('\'').collect::<Vec<_>>()[..] {
                ["Error parsing option ", option, ..] if !early.output.contains("duplicate") => {
                    format!("{option} wants a duration, such as 500ms or 1min 30s")
                }
                _ => cli::complaint(&early),
            },
        })
    }

    pub(super) fn take_target(&mut self) -> Result<String, String> {
        match self.target.len() {
            0 => Err(format!("the target is missing; {}", super::TARGETS)),
            1 => Ok(self.target.remove(0)),
            _ => Err("more than one target; write one, then its options, with quotes around a value that has spaces".into()),
        }
    }

    /// `--insecure`, and nothing else.
    pub(super) fn insecure() -> Self {
        Self {
            insecure: true,
            ..Self::default()
        }
    }

    pub(super) fn asks_for_tls(&self) -> bool {
        let values = [&self.cacert, &self.cert, &self.key, &self.tls_name];
        self.insecure || values.iter().any(|value| value.is_some())
    }

    /// Whether a password or a header is to come from a file.
    pub(super) fn names_secrets(&self) -> bool {
        self.password_file.is_some() || self.header.iter().any(|it| it.starts_with('@'))
    }

    /// An option that the kind of target did not take.
    pub(super) fn left_over(&self) -> Option<&'static str> {
        [
            ("--status", self.status.is_some()),
            ("--contains", !self.contains.is_empty()),
            ("--field", !self.field.is_empty()),
            ("--method", self.method.is_some()),
            ("--body", self.body.is_some()),
            ("--max-age", self.max_age.is_some()),
            ("--password-file", self.password_file.is_some()),
            ("--tls-name", self.tls_name.is_some()),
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

//! `health-probe` and in-process probes, against real servers and deliberately awkward ones.

#[path = "../support/mod.rs"]
mod support;

mod containers;
mod databases;
mod grpc;
mod http;
mod local;
mod renewal;
mod replies;
mod servers;
mod socket;
mod stuck;
mod tls;
mod usage;
mod wrapper;

use std::process::{Command, Output};

use nix::sched::{CloneFlags, unshare};

/// Every password and token in these tests, and what awkward servers put in their replies.
const SECRET: &str = "hunter2";

/// `health-probe`, with the words of a command line, and time enough on a loaded machine.
fn probe(line: &str) -> Command {
    let mut command = support::applet("health-probe");
    command.args(shlex::split(line).unwrap());
    if !line.contains("--timeout") {
        command.arg("--timeout=60");
    }
    command
}

impl servers::Server {
    /// `health-probe`, run in the server's directory, with PORT and TLS standing for its ports.
    pub fn probe(&self, line: &str) -> Command {
        let line = line
            .replace(":PORT", &format!(":{}", self.port))
            .replace(":TLS", &format!(":{}", self.tls_port));
        let mut command = probe(&line);
        command.current_dir(&self.dir);
        command
    }
}

trait Verdict: Sized {
    fn result(self) -> Output;

    #[track_caller]
    fn passes(self) {
        let output = self.result();
        let silent = output.stdout.is_empty() && output.stderr.is_empty();
        assert!(output.status.success() && silent, "{output:?}");
    }

    #[track_caller]
    fn fails(self, reason: &str) {
        complains(&self.result(), 1, reason);
    }

    #[track_caller]
    fn refuses(self, reason: &str) {
        complains(&self.result(), 2, reason);
    }
}

impl Verdict for Command {
    fn result(mut self) -> Output {
        self.output().unwrap()
    }
}

impl Verdict for &mut Command {
    fn result(self) -> Output {
        self.output().unwrap()
    }
}

#[track_caller]
fn complains(output: &Output, code: i32, reason: &str) {
    let said = support::text(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    assert!(said.contains(reason), "{said:?} lacks {reason:?}");
    assert!(
        said.lines().count() == 1 && output.stdout.is_empty(),
        "{output:?}"
    );
    assert!(!said.contains(SECRET), "{said:?} gives the secret away");
}

/// A shell script in private mount and network namespaces, in an empty directory.
/// It has the binary as `$HEALTHBOX`.
fn isolated(script: &str, dir: &std::path::Path) -> Option<Command> {
    let mut command = Command::new("unshare");
    command.args(["--mount", "--net", "sh", "-ec"]);
    let possible = Command::new("unshare")
        .args(["--mount", "--net", "true"])
        .output();
    support::require(
        possible.is_ok_and(|output| output.status.success()),
        "root and unshare",
    )
    .then(|| {
        command
            .arg(script)
            .env("HEALTHBOX", support::BINARY)
            .current_dir(dir);
        command
    })
}

/// Moves this thread, and all that it starts, into a network that has only loopback and `address`.
/// The address has a name, without which MariaDB would count no error against it.
#[must_use]
fn own_network(address: &str) -> bool {
    let has_moved = unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).is_ok();
    let possible = support::require(has_moved && support::has_program("ip"), "root and ip");
    if possible {
        let hosts = tempfile::NamedTempFile::new().unwrap();
        let script = r#"
            ip link set lo up
            ip address add "$0" dev lo
            printf '127.0.0.1 localhost\n%s remote.test\n' "$0" >"$1"
            mount --make-rprivate /
            mount --bind "$1" /etc/hosts"#;
        let mut shell = Command::new("sh");
        servers::databases::succeed(shell.args(["-ec", script, address]).arg(hosts.path()));
    }
    possible
}

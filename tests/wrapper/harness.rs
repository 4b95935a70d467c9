//! A wrapper in a directory of its own, with the test as its service manager.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use healthbox::sys::process::Exit;
use healthbox::sys::{signals, tree};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::puppet;
use crate::support::{self, eventually};

pub const CMD: &str = "SD_HEALTHCHECK_CMD";
pub const PROBE: &str = "SD_HEALTHCHECK_PROBE";
pub const TIMEOUT: &str = "SD_HEALTHCHECK_TIMEOUT";
pub const INTERVAL: &str = "SD_HEALTHCHECK_INTERVAL";
pub const WATCHDOG: &str = "WATCHDOG_USEC";

/// W=1s. Nobody enforces it here, so a loaded machine does no harm.
pub const W_1S: (&str, &str) = (WATCHDOG, "1000000");
pub const W_1H: (&str, &str) = (WATCHDOG, "3600000000");

/// A wrapper that has not started yet. Its output will go to the files `out` and `err`.
pub struct Plan {
    pub command: Command,
    pub socket: UnixDatagram,
    pub dir: TempDir,
}

/// The check is [`puppet::CHECK`], unless `variables` has another.
pub fn plan(variables: &[(&str, &str)]) -> Plan {
    plan_with(support::applet("sd-healthcheck"), variables)
}

/// As [`plan`], for a wrapper that `script` starts with `"$@"`.
pub fn plan_in_shell(script: &str, variables: &[(&str, &str)]) -> Plan {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh", support::BINARY, "sd-healthcheck"]);
    plan_with(shell, variables)
}

pub fn plan_with(mut command: Command, variables: &[(&str, &str)]) -> Plan {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let file = |name| {
        File::options()
            .create(true)
            .append(true)
            .open(dir.path().join(name))
            .unwrap()
    };
    // As under systemd, there is no terminal, even if the tests have one.
    #[allow(unsafe_code)]
    // SAFETY: setsid is safe between fork and exec.
    unsafe {
        command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?));
    }
    let address = dir.path().join("notify");
    command
        .current_dir(&dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("NOTIFY_SOCKET", &address)
        .envs((!variables.iter().any(|(name, _)| *name == PROBE)).then_some((CMD, puppet::CHECK)))
        .envs(variables.iter().copied())
        .stdout(file("out"))
        .stderr(file("err"));
    Plan {
        command,
        socket: UnixDatagram::bind(address).unwrap(),
        dir,
    }
}

impl Plan {
    pub fn run(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Wrapper {
        let child = self.command.args(words).spawn().unwrap();
        Wrapper {
            child,
            socket: self.socket,
            dir: self.dir,
            heard: Vec::new(),
        }
    }

    pub fn puppet(self, steps: &str) -> Wrapper {
        self.run(
            [puppet::path().to_str().unwrap()]
                .into_iter()
                .chain(steps.split_whitespace()),
        )
    }

    pub fn shell(self, script: &str) -> Wrapper {
        self.run(["sh", "-c", script])
    }
}

pub struct Wrapper {
    pub child: Child,
    pub socket: UnixDatagram,
    dir: TempDir,
    /// Every message that was read.
    pub heard: Vec<String>,
}

impl Wrapper {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, name: &str) {
        signals::send(self.pid(), signals::parse(name).unwrap());
    }

    /// The next message, if one comes in time.
    pub fn receive(&mut self, timeout: Duration) -> Option<String> {
        let mut buffer = [0; 8192];
        self.socket.set_read_timeout(Some(timeout)).unwrap();
        let length = self.socket.recv(&mut buffer).ok()?;
        self.heard
            .push(String::from_utf8(buffer[..length].to_vec()).unwrap());
        self.heard.last().cloned()
    }

    /// Reads up to the next message that contains `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(30);
        while Instant::now() < deadline {
            if let Some(message) = self
                .receive(Duration::from_secs(1))
                .filter(|it| it.contains(text))
            {
                return message;
            }
        }
        panic!("no message has {text:?}");
    }

    /// All that is said during the next while.
    pub fn listen(&mut self, millis: u64) -> String {
        let (first, until) = (
            self.heard.len(),
            Instant::now() + Duration::from_millis(millis),
        );
        while self.receive(Duration::from_millis(10)).is_some() || Instant::now() < until {
            assert!(
                self.heard.len() < first + 10_000,
                "the wrapper never stops talking"
            );
        }
        self.heard[first..].concat()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        support::text(&fs::read(self.path(name)).unwrap_or_default())
    }

    pub fn touch(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    #[track_caller]
    pub fn await_text(&self, file: &str, text: &str) {
        eventually(&format!("{file} has {text:?}"), || {
            self.read(file).contains(text)
        });
    }

    /// Waits for the end of the process whose ID is the first line of a file.
    #[track_caller]
    pub fn await_death(&self, file: &str) {
        self.await_text(file, "\n");
        let pid = Pid::from_raw(self.read(file).lines().next().unwrap().parse().unwrap());
        eventually("the process is gone", || !tree::is_alive(pid));
    }

    #[track_caller]
    pub fn end(&mut self) -> Exit {
        eventually("the wrapper ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().into()
    }

    pub fn proc(&self, name: &str) -> PathBuf {
        Path::new("/proc").join(self.pid().to_string()).join(name)
    }

    /// A number from `/proc/PID/status`.
    pub fn status(&self, field: &str) -> u64 {
        let status = fs::read_to_string(self.proc("status")).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        line.unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }
}

impl Drop for Wrapper {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal("STOP");
            tree::kill_descendants(self.pid());
            self.child.kill().unwrap();
            self.child.wait().unwrap();
        }
        if std::thread::panicking() {
            let last = &self.heard[self.heard.len().saturating_sub(20)..];
            eprintln!(
                "heard: {last:#?}\nout: {:.2000}\nerr: {:.2000}",
                self.read("out"),
                self.read("err")
            );
        }
    }
}

//! Probes inside `sd-healthcheck`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::servers::scripted_http;
use crate::{SECRET, Verdict, isolated, support};

/// A wrapper around a service that ends with its standard input, and the manager's socket.
pub struct Wrapped {
    wrapper: crate::servers::Process,
    manager: UnixDatagram,
    pub dir: TempDir,
}

impl Wrapped {
    pub fn start(mut command: Command, dir: TempDir, variables: &[(&str, &str)]) -> Self {
        let socket = dir.path().join("notify");
        let manager = UnixDatagram::bind(&socket).unwrap();
        manager
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();
        command
            .env("NOTIFY_SOCKET", socket)
            .envs(variables.iter().copied());
        command
            .stdin(std::process::Stdio::piped())
            .current_dir(&dir);
        command.stderr(File::create(dir.path().join("log")).unwrap());
        Self {
            wrapper: crate::servers::Process(command.spawn().unwrap()),
            manager,
            dir,
        }
    }

    pub fn cat(variables: &[(&str, &str)]) -> Self {
        let mut command = support::applet("sd-healthcheck");
        command.arg("cat");
        Self::start(command, TempDir::new().unwrap(), variables)
    }

    /// Returns all that was said up to then.
    #[track_caller]
    pub fn hear(&self, wanted: &str) -> String {
        let (mut heard, mut datagram) = (String::new(), [0; 4096]);
        while !heard.contains(wanted) {
            let length = self.manager.recv(&mut datagram);
            let length = length.unwrap_or_else(|_| panic!("no {wanted:?} in {heard:?}"));
            heard += &support::text(&datagram[..length]);
        }
        let log = fs::read_to_string(self.dir.path().join("log")).unwrap();
        assert!(
            !heard.contains(SECRET) && !log.contains(SECRET),
            "{heard}{log}"
        );
        heard
    }

    /// Writes a line to its standard input.
    pub fn tell_service(&mut self) {
        writeln!(self.wrapper.0.stdin.as_ref().unwrap()).unwrap();
    }

    #[track_caller]
    pub fn ends(&mut self) -> ExitStatus {
        let wrapper = &mut self.wrapper.0;
        support::eventually("the wrapper ends", || wrapper.try_wait().unwrap().is_some());
        wrapper.wait().unwrap()
    }

    fn count(&self, what: &str) -> usize {
        fs::read_dir(format!("/proc/{}/{what}", self.wrapper.0.id()))
            .unwrap()
            .count()
    }
}

#[test]
fn the_status_follows_the_probe_and_keeps_secrets() {
    let healthy = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&healthy);
    let address = scripted_http(move |mut client| {
        let status = if switch.load(Ordering::Relaxed) {
            200
        } else {
            503
        };
        write!(client, "HTTP/1.1 {status} hunter2\r\n\r\nhunter2")
    });
    let line = format!("http://me:hunter2@{address}/?key=hunter2 --header 'Token: hunter2'");
    let wrapped = Wrapped::cat(&[
        ("SD_HEALTHCHECK_PROBE", &line),
        ("WATCHDOG_USEC", "60000000"),
        ("SD_HEALTHCHECK_INTERVAL", "1ms"),
    ]);
    assert!(!wrapped.hear("HTTP status 503").contains("READY=1"));
    healthy.store(true, Ordering::Relaxed);
    wrapped.hear("READY=1");

    let descriptors = wrapped.count("fd");
    for _ in 0..200 {
        wrapped.hear("WATCHDOG=1");
    }
    // A check may be under way.
    assert!(wrapped.count("fd") <= descriptors + 1 && wrapped.count("task") == 1);
    healthy.store(false, Ordering::Relaxed);
    wrapped.hear("HTTP status 503");
}

#[test]
fn a_ready_probe_gates_the_start() {
    let wrapped = Wrapped::cat(&[
        ("SD_HEALTHCHECK_PROBE", "mount:/"),
        ("SD_HEALTHCHECK_READY_PROBE", "writable:spool"),
    ]);
    assert!(!wrapped.hear("No such file").contains("READY=1"));
    fs::create_dir(wrapped.dir.path().join("spool")).unwrap();
    wrapped.hear("READY=1");
}

#[test]
fn a_bad_target_is_refused_before_the_service_starts() {
    let dir = TempDir::new().unwrap();
    for (line, reason) in [
        (
            "http://me:hunter2@localhost:99999/",
            "SD_HEALTHCHECK_PROBE: the target needs a port",
        ),
        ("mount:/ --header 'A: hunter2", "a quote is not closed"),
    ] {
        let mut wrapper = support::applet("sd-healthcheck");
        wrapper
            .args(["touch", "started"])
            .current_dir(&dir)
            .env("SD_HEALTHCHECK_PROBE", line);
        wrapper
            .env("NOTIFY_SOCKET", dir.path().join("notify"))
            .refuses(reason);
        assert!(!dir.path().join("started").exists());
    }
}

#[test]
fn a_stuck_probe_does_not_pile_up_or_delay_a_signal() {
    let dir = TempDir::new().unwrap();
    let script = r#"
        mkfifo hosts
        mount --bind hosts /etc/hosts
        exec "$HEALTHBOX" sd-healthcheck cat"#;
    let Some(command) = isolated(script, dir.path()) else {
        return;
    };
    let variables = [("SD_HEALTHCHECK_PROBE", "tcp://app.invalid:1 --timeout 20ms")];
    let mut wrapped = Wrapped::start(command, dir, &variables);
    wrapped.hear("timed out");
    std::thread::sleep(Duration::from_millis(300));
    let children = healthbox::sys::tree::children(Pid::from_raw(wrapped.wrapper.0.id() as i32));
    assert!(children.len() <= 4, "{children:?}");

    let wrapper = Pid::from_raw(wrapped.wrapper.0.id() as i32);
    kill(wrapper, Signal::SIGTERM).unwrap();
    assert_eq!(wrapped.ends().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_flood_does_not_delay_a_signal() {
    let (started, has_started) = mpsc::channel();
    // Replies that are no answer, and so many of them that reading all takes seconds.
    let address = scripted_http(move |mut client| {
        let _ = started.send(());
        loop {
            client.write_all(&b"HTTP/1.1 102 Processing\r\n\r\n".repeat(1000))?;
        }
    });
    let line = format!("http://{address}/ --timeout 1min");
    let mut wrapped = Wrapped::cat(&[("SD_HEALTHCHECK_PROBE", &line)]);
    has_started.recv().unwrap();
    let wrapper = Pid::from_raw(wrapped.wrapper.0.id() as i32);
    kill(wrapper, Signal::SIGTERM).unwrap();
    assert!(!wrapped.hear("killed by SIGTERM").contains("longer than"));
    assert_eq!(wrapped.ends().signal(), Some(libc::SIGTERM));
}

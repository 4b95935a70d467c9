//! A real system manager with Debian's own units. `container.sh` makes the root and the namespaces.
#![allow(dead_code)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support;

pub struct Container {
    script: Child,
    pid: String,
    _dir: TempDir,
}

impl Container {
    /// `None`, after saying so, on a machine that cannot run it.
    pub fn boot() -> Option<Self> {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let is_able = support::is_root() && mounts.contains(" cgroup2 rw");
        if !(support::require(is_able, "root and a writable cgroup2")
            && support::require(support::has_program("mmdebstrap"), "mmdebstrap"))
        {
            return None;
        }
        let source = Path::new(env!("CARGO_MANIFEST_DIR"));
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let install = |from: &Path, to: &str, mode: &str| {
            let mut install = Command::new("install");
            install.args(["-D", "-m", mode]).arg(from);
            let to = dir.path().join("root").join(to);
            assert!(install.arg(to).status().unwrap().success());
        };
        install(Path::new(support::BINARY), "usr/bin/healthbox", "755");
        for manager in ["system", "user"] {
            let to = format!("usr/lib/systemd/{manager}/health-watch@.service");
            install(&source.join("systemd/health-watch@.service"), &to, "644");
        }

        let mut script = Command::new(source.join("tests/watch/container.sh"))
            .arg(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let container = Self {
            script,
            pid: pid.expect("container.sh sets up its namespaces").unwrap(),
            _dir: dir,
        };
        container.until("systemctl is-active multi-user.target");
        container.sh("healthbox --install /usr/bin");
        Some(container)
    }

    /// A shell script that runs inside, as root.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(["--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup"])
            .args(["--target", &self.pid, "setpriv", "--bounding-set=-sys_boot"])
            .args(["sh", "-ec", script])
            .env_clear()
            .env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin")
            .stdin(Stdio::null());
        command
    }

    /// The exit status, and all that was printed.
    pub fn run(&self, script: &str) -> (i32, String) {
        let output = self.command(script).output().unwrap();
        let said = support::text(&[output.stdout, output.stderr].concat());
        (output.status.code().unwrap_or(-1), said.trim_end().into())
    }

    /// Runs a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let (status, said) = self.run(script);
        assert_eq!(status, 0, "{script}\n{said}");
        said
    }

    /// Repeats a script until it succeeds.
    #[track_caller]
    pub fn until(&self, script: &str) -> String {
        patiently(|| match self.run(script) {
            (0, said) => Ok(said),
            (_, said) => Err(format!("{script}\n{said}")),
        })
    }

    /// Where the host sees a file of the container's.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.pid).into()
    }

    pub fn write(&self, path: &str, contents: &str) {
        support::write_file(&self.path(path), contents);
    }

    pub fn show(&self, unit: &str, property: &str) -> String {
        self.sh(&format!("systemctl show --value -p {property} {unit}"))
    }

    /// The name of Debian's PostgreSQL cluster, as in `17-main`.
    pub fn cluster(&self) -> String {
        self.sh("ls /etc/postgresql") + "-main"
    }
}

/// Tries until it succeeds, with room for a database on a loaded machine.
#[track_caller]
pub fn patiently<T>(attempt: impl Fn() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        match attempt() {
            Ok(result) => return result,
            Err(seen) => assert!(Instant::now() < deadline, "waited in vain: {seen}"),
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.run("journalctl --no-pager --no-hostname -n 120").1
            );
        }
        // This closes the script's standard input first.
        let status = self.script.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "it cleans up");
    }
}

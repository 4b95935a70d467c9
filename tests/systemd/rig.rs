//! A real systemd of the test's own, and units in it. `rig.sh` makes the namespaces.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use nix::unistd::User;
use tempfile::TempDir;

use crate::{puppet, support};

/// Records how each run of a unit ended, as systemd may forget a unit that has stopped.
const ON_STOP: &str = r#"
systemctl --user show --property StatusText --property ActiveEnterTimestampMonotonic "$1" >shown
echo "$SERVICE_RESULT $EXIT_CODE $EXIT_STATUS" >>ends
"#;

pub struct Rig {
    script: Child,
    pid: String,
    nobody: User,
    dir: TempDir,
}

impl Rig {
    /// `None`, after saying so, on a machine that cannot run the rig or lacks one of `programs`.
    pub fn start(programs: &[&str]) -> Option<Self> {
        let tools = [
            "systemctl",
            "systemd-path",
            "unshare",
            "nsenter",
            "setpriv",
            "findmnt",
            "ip",
        ];
        let has = |program: &&str| support::require(support::has_program(program), program);
        let has_cgroup2 = fs::read_to_string("/proc/mounts")
            .unwrap()
            .contains(" cgroup2 rw");
        if !(support::require(
            support::is_root() && has_cgroup2,
            "root and a writable cgroup2",
        ) && tools.iter().chain(programs).all(has))
        {
            return None;
        }
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let root = dir.path();
        open_to_all(root);
        fs::create_dir(root.join("units")).unwrap();
        fs::write(root.join("units/default.target"), "[Unit]\n").unwrap();
        fs::write(root.join("on-stop"), ON_STOP).unwrap();
        puppet::install_with_wrapper(root);

        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/systemd/rig.sh"))
            .arg(root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let rig = Self {
            script,
            pid: pid.expect("rig.sh sets up its namespaces").unwrap(),
            nobody: User::from_name("nobody").unwrap().unwrap(),
            dir,
        };
        support::eventually("systemd answers", || {
            rig.systemctl(&["show-environment"]).status.success()
        });
        Some(rig)
    }

    /// Where units find `puppet` or `sd-healthcheck`.
    pub fn program(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    /// A command that runs beside the units, as their user.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(["--mount", "--pid", "--net", "--target", &self.pid])
            .args([
                "--setuid",
                &self.nobody.uid.to_string(),
                "--setgid",
                &self.nobody.gid.to_string(),
            ])
            .arg(program)
            .env_clear()
            .env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin")
            .env("XDG_RUNTIME_DIR", "/run/user/nobody");
        command
    }

    fn systemctl(&self, arguments: &[&str]) -> Output {
        self.command("systemctl")
            .arg("--user")
            .args(arguments)
            .output()
            .unwrap()
    }

    /// Defines a unit with a working directory of its own, which `@DIR@` in `settings` stands for.
    pub fn unit(&self, name: &str, settings: &str) -> Unit<'_> {
        let dir = self.dir.path().join(name);
        fs::create_dir(&dir).unwrap();
        open_to_all(&dir);
        let text = format!(
            "[Unit]\nDefaultDependencies=no\n\
             [Service]\nType=notify\nKillMode=mixed\nLimitCORE=0\nTimeoutSec=30s\n\
             WorkingDirectory=@DIR@\nStandardOutput=append:@DIR@/out\nStandardError=append:@DIR@/err\n\
             ExecReload=kill -HUP $MAINPID\nExecStopPost=sh {} %n\n{settings}\n",
            self.program("on-stop"),
        );
        let file = self.dir.path().join(format!("units/{name}.service"));
        // Whole or not at all: systemd may be looking, for the sake of another unit.
        fs::write(
            dir.join("unit"),
            text.replace("@DIR@", dir.to_str().unwrap()),
        )
        .unwrap();
        fs::rename(dir.join("unit"), file).unwrap();
        Unit {
            rig: self,
            name: name.to_owned(),
            dir,
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // This closes the script's standard input first.
        let status = self.script.wait().unwrap();
        assert!(
            status.success() || std::thread::panicking(),
            "rig.sh cleans up"
        );
    }
}

fn open_to_all(dir: &Path) {
    fs::set_permissions(dir, fs::Permissions::from_mode(0o777)).unwrap();
}

pub struct Unit<'a> {
    rig: &'a Rig,
    name: String,
    pub dir: PathBuf,
}

impl Unit<'_> {
    /// Runs `systemctl WORDS UNIT`, which must succeed.
    pub fn ctl(&self, words: &str) -> String {
        let arguments: Vec<&str> = words.split(' ').chain([self.name.as_str()]).collect();
        let output = self.rig.systemctl(&arguments);
        assert!(
            output.status.success(),
            "systemctl {words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout)
            .unwrap()
            .trim_end()
            .to_owned()
    }

    pub fn show(&self, property: &str) -> String {
        self.ctl(&format!("show --value --property {property}"))
    }

    pub fn await_property(&self, property: &str, value: &str) {
        support::eventually(&format!("{property}={value}"), || {
            self.show(property) == value
        });
    }

    pub fn signal_main(&self, signal: &str) {
        self.ctl(&format!("kill --kill-who=main --signal={signal}"));
    }

    /// A file in the working directory; empty if there is none yet.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join(name)).unwrap_or_default()).into_owned()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(
            self.dir.join(name),
            text.replace("@DIR@", self.dir.to_str().unwrap()),
        )
        .unwrap();
    }

    /// Waits for the end of the unit's `run`th run, and gives it as in "exit-code exited 3".
    pub fn end(&self, run: usize) -> String {
        support::eventually("the unit ends", || {
            self.read("ends").matches('\n').count() >= run
        });
        self.read("ends")
            .lines()
            .nth(run - 1)
            .unwrap()
            .trim_end()
            .to_owned()
    }

    /// A property as it stood at the last end.
    pub fn at_end(&self, property: &str) -> String {
        let shown = self.read("shown");
        let value = shown
            .lines()
            .find_map(|line| line.strip_prefix(property)?.strip_prefix('='));
        value.expect("the property was recorded").to_owned()
    }
}

impl Drop for Unit<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.read("../manager.log");
            let log: Vec<&str> = log
                .lines()
                .filter(|line| line.contains(&format!("{}.service", self.name)))
                .collect();
            eprintln!(
                "--- {}\n{}{}{}",
                self.name,
                self.read("out"),
                self.read("err"),
                log.join("\n")
            );
        }
    }
}

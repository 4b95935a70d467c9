//! A machine in a directory. The checker runs in it under chroot, in private mount and PID
//! namespaces, and the only system tools that it can find are stand-ins.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;

use crate::support::{self, BINARY};

const HARMLESS_TOOLS: &str =
    "sh bash cat cp grep head iconv mkfifo mv rm sed seq sleep strace tr wc yes";
pub const ROOT_ON_EXT4: &str = "1 0 8:1 / / rw - ext4 /dev/vda rw\n";
pub const STATE: &str = "/var/lib/health-checker/state.json";
pub const MOTD: &str = "/run/motd.d/health-checker";

pub struct Sandbox {
    root: tempfile::TempDir,
    /// Shell commands that run outside the chroot, in the root directory.
    mounts: String,
    boots: u32,
    pub binary: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// What the stand-ins were asked to do.
    pub calls: Vec<String>,
}

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--mount", "--pid", "--fork", "--kill-child"]);
    command.args((!support::is_root()).then_some("--map-root-user"));
    command
}

/// A sandbox, or an early return from the test if there can be none.
macro_rules! sandbox {
    () => {
        match $crate::sandbox::Sandbox::new() {
            Some(sandbox) => sandbox,
            None => return,
        }
    };
}

impl Sandbox {
    pub fn new() -> Option<Self> {
        static WORKS: LazyLock<bool> = LazyLock::new(|| {
            let mounted = unshare()
                .args(["mount", "-t", "tmpfs", "none", "/tmp"])
                .output();
            mounted.is_ok_and(|output| output.status.success())
        });
        if !support::require(*WORKS, "root or user namespaces") {
            return None;
        }
        let mut sandbox = Self {
            root: tempfile::tempdir().unwrap(),
            mounts: String::new(),
            boots: 0,
            binary: BINARY.into(),
        };
        sandbox.lay_out();
        sandbox.write("/proc/self/mountinfo", ROOT_ON_EXT4);
        sandbox.write("/proc/cmdline", "ro quiet\n");
        sandbox.install("systemctl");
        sandbox.set_unit_enabled(true);
        sandbox.reboot();
        Some(sandbox)
    }

    fn lay_out(&self) {
        for dir in [
            "host/usr", "usr/bin", "usr/lib", "etc", "tmp", "var/lib", "run",
        ] {
            fs::create_dir_all(self.path(dir)).unwrap();
        }
        for (dir, mode) in [("/", 0o755), ("/tmp", 0o1777)] {
            fs::set_permissions(self.path(dir), fs::Permissions::from_mode(mode)).unwrap();
        }
        let link = |to: &str, at: &str| symlink(to, self.path(at)).unwrap();
        ["bin", "lib", "lib64"]
            .iter()
            .for_each(|dir| link(&format!("usr/{dir}"), dir));
        link("/host/usr/lib64", "usr/lib64");
        link("healthbox", "usr/bin/health-checker");
        for library in fs::read_dir("/usr/lib").unwrap() {
            let name = library.unwrap().file_name().into_string().unwrap();
            if !["systemd", "sysimage", "health-checker"]
                .iter()
                .any(|own| name.starts_with(own))
            {
                link(&format!("/host/usr/lib/{name}"), &format!("usr/lib/{name}"));
            }
        }
        HARMLESS_TOOLS.split(' ').for_each(|tool| self.lend(tool));
        ["/usr/bin/healthbox", "/dev/null"]
            .iter()
            .for_each(|mount_point| self.write(mount_point, ""));
    }

    /// Makes one of the host's programs available.
    pub fn lend(&self, tool: &str) {
        if let Ok(real) = Path::new("/usr/bin").join(tool).canonicalize() {
            symlink(
                format!("/host{}", real.display()),
                self.path("usr/bin").join(tool),
            )
            .unwrap();
        }
    }

    pub fn install(&self, stand_in: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/checker/stand-ins")
            .join(stand_in);
        self.program(
            &format!("/usr/bin/{stand_in}"),
            &fs::read_to_string(source).unwrap(),
        );
    }

    /// A stand-in that only records its calls, and then runs `rest`.
    pub fn recorder(&self, name: &str, rest: &str) {
        self.program(
            &format!("/usr/bin/{name}"),
            &format!("#!/bin/sh\necho {name} \"$*\" >>/fake/calls\n{rest}\n"),
        );
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }

    pub fn write(&self, inside: &str, contents: impl AsRef<[u8]>) {
        support::write_file(&self.path(inside), contents);
    }

    pub fn read(&self, inside: &str) -> String {
        fs::read_to_string(self.path(inside)).unwrap_or_default()
    }

    pub fn has(&self, inside: &str) -> bool {
        self.path(inside).exists()
    }

    pub fn remove(&self, inside: &str) {
        let _ = fs::remove_file(self.path(inside));
    }

    pub fn program(&self, inside: &str, contents: &str) {
        support::write_program(&self.path(inside), contents);
    }

    pub fn plugin(&self, name: &str, body: &str) {
        self.program(
            &format!("/usr/libexec/health-checker/{name}"),
            &format!("#!/bin/sh\n{body}\n"),
        );
    }

    /// Installs a plugin that records a `stop`, and passes or fails its check.
    pub fn set_health(&self, is_healthy: bool) {
        let stop = r#"[ "$1" = check ] || echo "plugin $1" >>/fake/calls"#;
        self.plugin(
            "app.sh",
            &format!("{stop}\necho secret-output\n{is_healthy}"),
        );
    }

    pub fn set_unit_enabled(&self, is_enabled: bool) {
        let unit = "/usr/lib/systemd/system/health-checker.service";
        let link = self.path("/etc/systemd/system/default.target.wants/health-checker.service");
        self.write(unit, "[Unit]\n");
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&link);
        if is_enabled {
            symlink(unit, link).unwrap();
        }
    }

    pub fn configure(&self, text: &str) {
        self.write("/etc/health-checker.conf", text);
    }

    pub fn mount(&mut self, commands: &str) {
        self.mounts += &format!("{commands}\n");
    }

    pub fn make_read_only(&mut self, dir: &str) {
        self.mount(&format!(
            "mount --bind .{dir} .{dir}; mount -o remount,bind,ro .{dir}"
        ));
    }

    pub fn listen(&self, inside: &str) -> UnixDatagram {
        let socket = UnixDatagram::bind(self.path(inside)).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    }

    /// A new boot: `/run` is empty, and the manager is starting.
    pub fn reboot(&mut self) {
        self.boots += 1;
        fs::remove_dir_all(self.path("/run")).unwrap();
        fs::create_dir_all(self.path("/run/systemd/system")).unwrap();
        self.write(
            "/proc/sys/kernel/random/boot_id",
            format!("boot-{}\n", self.boots),
        );
        self.write("/fake/manager", "starting\n");
    }

    /// Reboots, and runs the unit.
    pub fn boot(&mut self, is_healthy: bool) -> Ran {
        self.reboot();
        self.set_health(is_healthy);
        self.run("health-checker --boot")
    }

    pub fn run(&self, script: &str) -> Ran {
        self.run_as("0:0", script)
    }

    pub fn run_as(&self, user: &str, script: &str) -> Ran {
        self.remove("/fake/calls");
        let enter = format!(
            r#"mount --rbind /usr host/usr; mount --bind "$0" usr/bin/healthbox; mount --bind /dev/null dev/null
            {}
            exec chroot {} . /bin/sh -c "PATH=/usr/bin; $1
            exit""#,
            self.mounts,
            if user == "0:0" {
                String::new()
            } else {
                format!("--userspec={user}")
            },
        );
        let mut command = unshare();
        command
            .args(["sh", "-ec", &enter])
            .arg(&self.binary)
            .arg(script)
            .current_dir(self.root.path());
        let output = command
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .output()
            .unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: support::text(&output.stdout),
            stderr: support::text(&output.stderr),
            calls: self
                .read("/fake/calls")
                .lines()
                .map(str::to_owned)
                .collect(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(
            !self.stdout.contains(words) && !self.stderr.contains(words),
            "{words:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn calls(self, calls: &[&str]) -> Self {
        assert_eq!(self.calls, calls, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }

    /// `name=result` for each check in the JSON report, less `tmp` and `etc`.
    pub fn results(&self) -> Vec<String> {
        let checks = self.json()["checks"].as_array().unwrap().clone();
        let row = |check: &Value| {
            format!(
                "{}={}",
                check["name"].as_str().unwrap(),
                check["result"].as_str().unwrap()
            )
        };
        checks
            .iter()
            .map(row)
            .filter(|row| !["tmp=passed", "etc=passed"].contains(&row.as_str()))
            .collect()
    }
}

pub fn received(socket: &UnixDatagram) -> Vec<String> {
    let mut buffer = [0; 8192];
    std::iter::from_fn(|| {
        socket
            .recv(&mut buffer)
            .ok()
            .map(|length| support::text(&buffer[..length]))
    })
    .collect()
}

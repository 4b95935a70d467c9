//! The contestants, and the servers that they check.

use std::cell::LazyCell;
use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::servers::Server;

pub const CURL: &str = "curl --fail --silent --show-error --max-time 2";

pub struct Rig {
    pub binary: PathBuf,
    pub wrappers: Vec<PathBuf>,
    pub probes: Vec<PathBuf>,
    pub healthdogs: Vec<PathBuf>,
    pub earlier: Vec<PathBuf>,
    pub nginx: Server,
    pub redis: LazyCell<Server>,
    pub grpc: LazyCell<Server>,
    /// Holds the applets' links and stand-in tools, and comes first in everybody's `$PATH`.
    pub dir: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let paths = |name: &str| -> Vec<PathBuf> {
            let list = env::var_os(name).unwrap_or_default();
            let paths = env::split_paths(&list).filter(|path| path != Path::new(""));
            paths
                .inspect(|path| assert!(path.is_file(), "{name}: no file {path:?}"))
                .collect()
        };
        let rig = Self {
            binary: paths("BENCH_BINARY").remove(0),
            wrappers: paths("BENCH_WRAPPERS"),
            probes: paths("BENCH_PROBES"),
            healthdogs: paths("BENCH_HEALTHDOGS"),
            earlier: paths("BENCH_EARLIER"),
            nginx: Server::nginx().expect("nginx is needed"),
            redis: LazyCell::new(|| Server::redis(&[]).expect("redis is needed")),
            grpc: LazyCell::new(|| Server::grpc().expect("grpcio is needed")),
            dir: TempDir::new().unwrap(),
        };
        for name in [
            "healthbox",
            "health-checker",
            "health-probe",
            "sd-healthcheck",
            "sd-notify-test",
        ] {
            symlink(&rig.binary, rig.path(name)).unwrap();
        }
        let floor = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/floor.c");
        rig.run(&format!("cc -O2 -o {:?} {floor:?}", rig.path("floor")));
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A program in an environment as bare as a unit's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let dirs = [self.dir.path(), Path::new("/usr/bin"), Path::new("/bin")];
        // Given a bare name and a new $PATH, std would fork rather than spawn, at a higher cost.
        let found = dirs
            .iter()
            .map(|dir| dir.join(program.as_ref()))
            .find(|path| path.is_file());
        let mut command =
            Command::new(found.unwrap_or_else(|| panic!("{:?} is needed", program.as_ref())));
        command
            .env_clear()
            .env("PATH", env::join_paths(dirs).unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// The same, from the words of a command line.
    pub fn line(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = self.command(&words[0]);
        command.args(&words[1..]);
        command
    }

    pub fn run(&self, line: &str) {
        assert!(self.line(line).status().unwrap().success(), "{line}");
    }

    pub fn http(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.nginx.port)
    }

    /// With the option that both curl and health-probe need in order to trust it.
    pub fn https(&self, path: &str) -> String {
        format!(
            "https://127.0.0.1:{}/{path} {}",
            self.nginx.tls_port,
            trusting(&self.nginx)
        )
    }

    pub fn grpc(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.grpc.port)
    }

    pub fn grpcs(&self) -> String {
        format!(
            "grpcs://127.0.0.1:{} {}",
            self.grpc.tls_port,
            trusting(&self.grpc)
        )
    }
}

fn trusting(server: &Server) -> String {
    format!("--cacert {}/ca.pem", server.dir.path().display())
}

pub fn name(program: &Path) -> String {
    program.file_name().unwrap().to_string_lossy().into_owned()
}

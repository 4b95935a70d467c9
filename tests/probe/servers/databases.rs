//! PostgreSQL, MariaDB, memcached and dnsmasq.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{Server, certificates, find_daemon};
use crate::support::{eventually, is_root, require};

const NOBODY: u32 = 65534;
/// Each user stands for a way of logging in.
const PG_HBA: &str = "
    local all all trust
    host all postgres 127.0.0.1/32 trust
    host all md5 127.0.0.1/32 md5
    host all plain 127.0.0.1/32 password
    hostnossl all tls 127.0.0.1/32 reject
    host all all 127.0.0.1/32 scram-sha-256";

impl Server {
    /// With the users of [`PG_HBA`] and `app`, whose password is `hunter2`.
    pub fn postgres() -> Option<Self> {
        require(postgres_program("initdb").is_some(), "postgresql").then_some(())?;
        let dir = certificates()?;
        if is_root() {
            for path in [dir.path(), &dir.path().join("server.key")] {
                chown(path, Some(NOBODY), None).unwrap();
            }
        }
        let initdb = "-D data -U postgres -A trust --no-sync --no-locale -E UTF8";
        succeed(
            as_postgres("initdb")
                .args(initdb.split(' '))
                .current_dir(&dir),
        );
        fs::write(dir.path().join("data/pg_hba.conf"), PG_HBA).unwrap();
        let server = Self::postgres_in(dir, &[]);
        let users = "CREATE USER app PASSWORD 'hunter2'; CREATE USER plain PASSWORD 'hunter2';
            CREATE USER tls PASSWORD 'hunter2';
            SET password_encryption = md5; CREATE USER md5 PASSWORD 'hunter2'";
        eventually("PostgreSQL is ready", || {
            let made = server.psql().args(["-c", users]).output();
            made.unwrap().status.success()
        });
        succeed(server.psql().args(["-c", "CREATE DATABASE app"]));
        Some(server)
    }

    /// On the data that is there already.
    pub fn postgres_in(dir: TempDir, settings: &[&str]) -> Self {
        Self::on_free_ports(dir, "postgres.pid", |dir, port, _| {
            let mut postgres = as_postgres("postgres");
            postgres.args(["-D", "data", "-F", "-l", "-h", "127.0.0.1", "-N", "8", "-k"]);
            postgres.arg(dir).args(["-p", &port.to_string()]);
            postgres.arg(format!(
                "--external_pid_file={}/postgres.pid",
                dir.display()
            ));
            postgres.args([
                "--ssl_cert_file=../server.pem",
                "--ssl_key_file=../server.key",
            ]);
            postgres
                .arg("--log_checkpoints=off")
                .args(settings)
                .stderr(log_file(dir));
            postgres
        })
    }

    pub fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args([
            "-XqAt",
            "-U",
            "postgres",
            "-p",
            &self.port.to_string(),
            "-h",
        ]);
        psql.arg(self.dir.path());
        psql
    }

    /// With the user `app`, whose password is `hunter2`.
    pub fn mariadb(address: &str) -> Option<Self> {
        require(find_daemon("mariadbd").is_some(), "mariadb-server-core").then_some(())?;
        let dir = certificates()?;
        let mut install = Command::new("mariadb-install-db");
        install.args(mariadb_options(dir.path()));
        succeed(install.args(["--skip-test-db", "--auth-root-authentication-method=normal"]));
        let users = "CREATE USER IF NOT EXISTS app IDENTIFIED BY 'hunter2';\n";
        fs::write(dir.path().join("init.sql"), users).unwrap();
        Some(Self::mariadb_in(dir, address, &[]))
    }

    /// On the data that is there already. It runs `init.sql` before it answers.
    pub fn mariadb_in(dir: TempDir, address: &str, options: &[&str]) -> Self {
        Self::on_free_ports(dir, "mysql.sock", |dir, port, _| {
            let mut mariadbd = Command::new(find_daemon("mariadbd").unwrap());
            mariadbd.args(mariadb_options(dir)).stderr(log_file(dir));
            mariadbd.args(["--max-connections=10", "--max-connect-errors=5"]);
            mariadbd.args([
                format!("--port={port}"),
                format!("--bind-address={address}"),
            ]);
            for (option, file) in [
                ("socket", "mysql.sock"),
                ("init-file", "init.sql"),
                ("ssl-cert", "server.pem"),
                ("ssl-key", "server.key"),
            ] {
                mariadbd.arg(format!("--{option}={}/{file}", dir.display()));
            }
            mariadbd.args(options);
            mariadbd
        })
    }

    pub fn memcached() -> Option<Self> {
        require(find_daemon("memcached").is_some(), "memcached").then_some(())?;
        let command = |dir: &Path, port: u16, _| {
            let mut memcached = Command::new("memcached");
            memcached.args([
                "-u",
                "root",
                "-l",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-P",
            ]);
            memcached.arg(dir.join("pid"));
            memcached
        };
        Some(Self::on_free_ports(TempDir::new().unwrap(), "pid", command))
    }

    /// It knows a few names under `test`, and refuses all others.
    pub fn dnsmasq() -> Option<Self> {
        require(find_daemon("dnsmasq").is_some(), "dnsmasq-base").then_some(())?;
        let dir = TempDir::new().unwrap();
        let mut hosts = "192.0.2.7 app.test\n2001:db8::7 six.test six.example\n".to_owned();
        hosts.extend((1..100).map(|number| format!("192.0.2.{number} many.test\n")));
        fs::write(dir.path().join("hosts"), hosts).unwrap();
        Some(Self::on_free_ports(dir, "pid", |dir, port, _| {
            let mut dnsmasq = Command::new(find_daemon("dnsmasq").unwrap());
            let options = "-k -C /dev/null -u root -h -R -z -a 127.0.0.1 -8 - --local=/test/ \
                           --cname=alias.test,app.test --txt-record=text.test,hello";
            dnsmasq.args(options.split(' ')).stderr(log_file(dir));
            dnsmasq.args(["-p", &port.to_string()]);
            dnsmasq.arg("-H").arg(dir.join("hosts"));
            dnsmasq.arg(format!("--pid-file={}/pid", dir.display()));
            dnsmasq
        }))
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.0.id() as i32), signal).unwrap();
    }

    /// Returns its directory, for another start.
    pub fn wait_for_its_end(mut self) -> TempDir {
        self.process.0.wait().unwrap();
        self.dir
    }
}

fn postgres_program(name: &str) -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs.filter(|program| program.exists()).max()
}

/// PostgreSQL refuses to run as root.
fn as_postgres(program: &str) -> Command {
    let mut command = Command::new(postgres_program(program).unwrap());
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn mariadb_options(dir: &Path) -> Vec<String> {
    let mut options = vec![
        "--no-defaults".to_owned(),
        format!("--datadir={}/data", dir.display()),
        "--innodb-log-file-size=4M".to_owned(),
    ];
    options.extend(is_root().then(|| "--user=root".to_owned()));
    options
}

fn log_file(dir: &Path) -> fs::File {
    fs::File::create(dir.join("error.log")).unwrap()
}

#[track_caller]
pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

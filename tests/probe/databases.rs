//! Databases and DNS, beside each server's own client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use healthbox::check::probe::Probe;
use healthbox::check::{Definition, Failure, Outcome, Runner};
use nix::sys::signal::Signal;

use crate::servers::databases::succeed;
use crate::servers::{Process, Server, scripted};
use crate::support::{eventually, has_program, require};
use crate::{Verdict, own_network, probe};

/// In a network of the test's own. MariaDB never blocks 127.0.0.1.
const REMOTE: &str = "192.0.2.1";

/// A probe, and the client's command for the same question. Both have PORT for the port.
struct Pair<'a> {
    server: &'a Server,
    probe: String,
    client: String,
}

impl Server {
    fn pair(&self, probe: &str, client: &str) -> Pair {
        let [probe, client] = [probe, client].map(|it| it.replace("PORT", &self.port.to_string()));
        Pair {
            server: self,
            probe,
            client,
        }
    }

    fn write_passwords(&self) {
        fs::write(self.dir.path().join("right"), "\u{feff}hunter2\r\n").unwrap();
        fs::write(self.dir.path().join("wrong"), "hunter2 and more").unwrap();
    }
}

impl Pair<'_> {
    /// `patience` is in seconds, and goes where the command has WAIT.
    fn client_passes(&self, patience: u32) -> bool {
        let script = self.client.replace("WAIT", &patience.to_string());
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_ne!(output.status.code(), Some(127), "{output:?}");
        output.status.success()
    }

    #[track_caller]
    fn both_pass(&self) {
        self.server.probe(&self.probe).passes();
        assert!(self.client_passes(60), "{}", self.client);
    }

    #[track_caller]
    fn both_fail(&self, reason: &str) {
        self.server.probe(&self.probe).fails(reason);
        assert!(!self.client_passes(60), "{}", self.client);
    }

    /// As a watch or a boot check would run it.
    fn runner(&self) -> impl FnMut() -> Outcome {
        let mut runner = Runner::new(Definition::probe(Probe::parse(&self.probe).unwrap()).check());
        move || runner.run(Instant::now() + Duration::from_secs(60)).outcome
    }

    #[track_caller]
    fn both_see_it_starting(&self, reason: &str) {
        self.both_fail(reason);
        assert!(matches!(self.runner()(), Err(Failure::Starting(_))));
    }

    #[track_caller]
    fn both_time_out(&self) {
        let line = format!("{} --timeout 300ms", self.probe);
        self.server.probe(&line).fails("timed out");
        assert!(!self.client_passes(1), "{}", self.client);
    }

    #[track_caller]
    fn both_notice_a_freeze(&self) {
        self.server.signal(Signal::SIGSTOP);
        self.both_time_out();
        self.server.signal(Signal::SIGCONT);
    }

    /// `PROBES=10000` makes it a long test.
    #[track_caller]
    fn the_probe_logs_no_more(&self) {
        let count = env::var("PROBES").map_or(30, |count| count.parse().unwrap());
        let lines = || {
            // A server may write only after it has answered.
            thread::sleep(Duration::from_millis(300));
            self.server.log().lines().count()
        };
        let before = lines();
        assert!((0..3).all(|_| self.client_passes(60)));
        let between = lines();
        let mut attempt = self.runner();
        (0..count).for_each(|_| assert_eq!(attempt(), Ok(())));
        let allowed = (between - before).div_ceil(3) * count;
        assert!(lines() - between <= allowed, "{}", self.server.log());
    }
}

fn postgres_pair<'a>(server: &'a Server, user: &str, database: &str) -> Pair<'a> {
    server.pair(
        &format!("postgres://{user}@127.0.0.1:PORT/{database}"),
        &format!("pg_isready -h 127.0.0.1 -p PORT -U {user} -d {database} -t WAIT"),
    )
}

#[test]
fn postgres_is_judged_as_by_pg_isready() {
    const NOT_NOW: &str = "starting, recovering or shutting down";
    let Some(server) = Server::postgres() else {
        return;
    };
    for (user, database) in [
        ("postgres", "postgres"),
        ("app", "app"),
        ("postgres", "absent"),
    ] {
        postgres_pair(&server, user, database).both_pass();
        postgres_pair(&server, user, database).the_probe_logs_no_more();
    }
    let socket = format!("postgresql://db --unix-socket .s.PGSQL.{}", server.port);
    server.probe(&socket).passes();
    server
        .probe("postgres://db --unix-socket .")
        .fails("not a socket");

    server.write_passwords();
    let log_in =
        |user: &str, rest: &str| server.probe(&format!("postgres://{user}@localhost:PORT/{rest}"));
    for user in ["app", "md5", "plain"] {
        log_in(user, "app --password-file right").passes();
        log_in(user, "app --password-file wrong").refuses("refuses the user or the password");
    }
    log_in("app", "hunter2 --password-file right").refuses("no such database");
    log_in("tls", "app --password-file right").refuses("pg_hba.conf");
    let sql = |statement: &str| succeed(server.psql().args(["-c", statement]));
    sql("ALTER USER md5 CONNECTION LIMIT 0");
    log_in("md5", "app --password-file right").refuses("this login's limit");
    sql("CREATE DATABASE limited CONNECTION LIMIT 0");
    log_in("app", "limited --password-file right").refuses("this login's limit");
    log_in("app", "template0 --password-file right").refuses("lets nobody into");
    let key = "A".repeat(43);
    sql(&format!(
        "CREATE USER slow PASSWORD 'SCRAM-SHA-256$210000:c2FsdA==${key}=:{key}='"
    ));
    log_in("slow", "app --password-file right").refuses("SCRAM iterations");
    if cfg!(feature = "tls") {
        log_in("tls", "app --password-file right --cacert ca.pem").passes();
        log_in("tls", "app --cacert self.pem").fails("not trusted");
    }

    let pair = postgres_pair(&server, "postgres", "postgres");
    pair.both_notice_a_freeze();

    let mut sessions = Vec::new();
    eventually("every connection is taken", || {
        let mut psql = server.psql();
        psql.args(["-c", "SELECT 1", "-f", "-"])
            .stderr(Stdio::null());
        let mut psql = Process(
            psql.stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        if psql.0.stdout.as_mut().unwrap().read(&mut [0]).unwrap() > 0 {
            sessions.push(psql);
        }
        sessions.len() == 8
    });
    pair.both_pass();
    log_in("postgres", " --password-file right").fails("no free connection");

    // It waits for those sessions to end.
    server.signal(Signal::SIGTERM);
    eventually("it shuts down", || server.log().contains("smart shutdown"));
    pair.both_fail(NOT_NOW);
    drop(sessions);

    let dir = server.wait_for_its_end();
    fs::write(dir.path().join("data/standby.signal"), "").unwrap();
    let server = Server::postgres_in(dir, &["--hot_standby=off"]);
    postgres_pair(&server, "postgres", "postgres").both_see_it_starting(NOT_NOW);
}

fn mysql_pair<'a>(server: &'a Server, user: &str) -> Pair<'a> {
    server.pair(
        &format!("mysql://{user}@{REMOTE}:PORT"),
        &format!(
            "mysqladmin --no-defaults --skip-ssl -h {REMOTE} -P PORT -u {user} --connect-timeout=WAIT ping"
        ),
    )
}

#[test]
fn mariadb_is_judged_as_by_mysqladmin() {
    if !own_network(REMOTE) {
        return;
    }
    let Some(server) = Server::mariadb(REMOTE) else {
        return;
    };
    let ask = |rest: &str| server.probe(&format!("mysql://app@{REMOTE}:PORT {rest}"));
    server.write_passwords();
    for user in ["app", "root"] {
        mysql_pair(&server, user).both_pass();
        mysql_pair(&server, user).the_probe_logs_no_more();
    }
    // The host has not been blocked.
    ask("--password-file right").passes();
    ask("--password-file wrong").refuses("refuses the user or the password");
    ask("--password-file right --unix-socket mysql.sock").passes();
    server.probe("mysql://db --unix-socket mysql.sock").passes();
    if cfg!(feature = "tls") {
        ask("--password-file right --cacert ca.pem --tls-name localhost").passes();
        // More often than it takes to be blocked.
        for _ in 0..8 {
            ask("--password-file right --cacert ca.pem").fails("does not list this host");
        }
        ask("--password-file right").passes();
    }

    let pair = mysql_pair(&server, "app");
    pair.both_notice_a_freeze();

    let mut held = Vec::new();
    let mut refusal = || {
        let (mut client, mut greeting) =
            (TcpStream::connect((REMOTE, server.port)).unwrap(), [0; 7]);
        client.read_exact(&mut greeting).unwrap();
        held.push(client);
        (greeting[4] == 0xff).then(|| u16::from_le_bytes([greeting[5], greeting[6]]))
    };
    eventually("every connection is taken", || refusal() == Some(1040));
    pair.both_pass();
    ask("--password-file right").fails("no free connection");
    // To break off like this, as a tcp: probe would, is what gets a host blocked.
    drop(held);
    eventually("the host is blocked", || {
        let client = TcpStream::connect((REMOTE, server.port)).unwrap();
        let greeting: Vec<_> = BufReader::new(client).fill_buf().unwrap().to_vec();
        greeting[5..7] == 1129_u16.to_le_bytes()
    });
    ask("--password-file right").refuses("does not let this host in");

    server.signal(Signal::SIGTERM);
    eventually("it shuts down", || {
        server.log().contains("FTS optimize thread exiting")
    });
    pair.both_fail("");

    let dir = server.wait_for_its_end();
    let server = Server::mariadb_in(dir, REMOTE, &["--skip-ssl"]);
    if cfg!(feature = "tls") {
        let ask = |rest: &str| server.probe(&format!("mysql://app@{REMOTE}:PORT {rest}"));
        (0..8).for_each(|_| ask("--insecure").fails("does not offer TLS"));
        ask("--password-file right").passes();
    }
    server.signal(Signal::SIGTERM);

    let dir = server.wait_for_its_end();
    fs::write(dir.path().join("init.sql"), "DO SLEEP(600);\n").unwrap();
    mysql_pair(&Server::mariadb_in(dir, REMOTE, &[]), "app").both_time_out();
}

fn redis_pair(server: &Server) -> Pair {
    // Without a time limit of its own.
    server.pair(
        "redis://127.0.0.1:PORT",
        "timeout WAIT redis-cli -e -p PORT ping",
    )
}

#[test]
fn redis_is_judged_as_by_redis_cli() {
    let Some(server) = Server::redis(&["--logfile", "error.log"]) else {
        return;
    };
    let cli = |words: &str| {
        let mut cli = Command::new("redis-cli");
        cli.args(["-e", "-p", &server.port.to_string()]);
        succeed(cli.args(shlex::split(words).unwrap()));
    };
    let pair = redis_pair(&server);
    pair.both_pass();
    pair.the_probe_logs_no_more();
    pair.both_notice_a_freeze();
    server.probe("redis://db --unix-socket redis.sock").passes();

    cli("EVAL \"for i=1,9999 do redis.call('set',i,i) end\" 0");
    cli("SAVE");
    let slowly = "--key-load-delay 5000 --loading-process-events-interval-bytes 1024 --dir";
    let mut options: Vec<_> = slowly.split(' ').collect();
    options.push(server.dir.path().to_str().unwrap());
    let loading = Server::redis(&options).unwrap();
    redis_pair(&loading).both_see_it_starting("still loading");

    cli("ACL SETUSER app on >hunter2 +ping");
    server.probe("redis://app@localhost:PORT").passes();
    cli("CONFIG SET requirepass hunter2");
    server.probe(&pair.probe).refuses("wants a password");
    assert!(!pair.client_passes(60));
    server.write_passwords();
    for user in ["", "app@"] {
        let log_in = |file| {
            server.probe(&format!(
                "redis://{user}localhost:PORT --password-file {file}"
            ))
        };
        log_in("right").passes();
        log_in("wrong").refuses("refuses the user or the password");
    }

    let full = Server::redis(&["--maxclients", "1"]).unwrap();
    let mut only = TcpStream::connect(("127.0.0.1", full.port)).unwrap();
    only.write_all(b"PING\r\n").unwrap();
    only.read_exact(&mut [0]).unwrap();
    redis_pair(&full).both_fail("no free connection");
    drop(only);

    server.signal(Signal::SIGTERM);
    eventually("it shuts down", || server.log().contains("bye bye"));
    pair.both_fail("");
}

#[test]
fn dns_passes_when_dig_shows_an_address() {
    let Some(server) = Server::dnsmasq() else {
        return;
    };
    if !require(has_program("dig"), "dig") {
        return;
    }
    let pair = |name: &str| {
        let dig =
            format!("dig -r @127.0.0.1 -p PORT +short +tries=1 +time=WAIT {name} A {name} AAAA");
        server.pair(
            &format!("dns://localhost:PORT/{name}"),
            &(dig + " | grep -E '^(192|2001)'"),
        )
    };
    for name in [
        "app.test",
        "App.Test.",
        "six.test",
        "six.example",
        "alias.test",
        "many.test",
    ] {
        pair(name).both_pass();
    }
    pair("absent.test").both_fail("NXDOMAIN");
    pair("text.test").both_fail("no address");
    pair("app.invalid").both_fail("REFUSED");
    pair("app.test").the_probe_logs_no_more();
    pair("app.test").both_notice_a_freeze();
}

#[test]
fn a_lost_question_is_asked_again() {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    let line = format!("dns://{}/app.test", server.local_addr().unwrap());
    thread::spawn(move || {
        let mut packet = [0; 512];
        server.recv(&mut packet).unwrap();
        let (length, client) = server.recv_from(&mut packet).unwrap();
        server.send_to(&[!packet[0]; 12], client).unwrap();
        packet[2..4].copy_from_slice(b"\x81\x82");
        server.send_to(&packet[..length], client).unwrap();
    });
    probe(&line).fails("SERVFAIL");
}

#[test]
fn an_answer_may_take_longer_than_its_addresses_share() {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    thread::spawn(move || {
        let mut packet = [0; 512];
        let (length, client) = server.recv_from(&mut packet).unwrap();
        thread::sleep(Duration::from_secs(4));
        packet[2..4].copy_from_slice(b"\x81\x82");
        server.send_to(&packet[..length], client).unwrap();
    });
    probe(&format!("dns://localhost:{port}/app.test --timeout 7s")).fails("SERVFAIL");
}

#[test]
fn nonsense_and_floods_fail_quickly_in_little_memory() {
    for (scheme, piece, reason) in [
        (
            "postgres",
            &b"HTTP/1.1 400 hunter2\r\n"[..],
            "not that of PostgreSQL",
        ),
        ("postgres", b"R\x7f\xff\xff\xff", "not that of PostgreSQL"),
        ("postgres", b"N\0\0\0\x0eMhunter2\0\0", "longer than 64 KiB"),
        ("mysql", b"SSH-2.0-hunter2\r\n", "not that of MySQL"),
        ("mysql", b"\0\0\0\0", "not that of MySQL"),
        ("mysql", b"\x03\0\0\0\xff\xd3\x07", "error 2003"),
        ("mysql", b"\x03\0\0\0\xff\xff\xff", "error 65535"),
        ("redis", b"hunter2", "longer than 64 KiB"),
        ("redis", b"-ERR hunter2\r\n", "answers PING with an error"),
        ("redis", b"+PONG hunter2\r\n", "not that of Redis"),
    ] {
        let address = scripted(move |mut client| {
            loop {
                client.write_all(&piece.repeat(100))?;
            }
        });
        let script = r#"ulimit -d 4096; exec "$0" health-probe "$1" --timeout 60"#;
        Command::new("sh")
            .args([
                "-c",
                script,
                crate::support::BINARY,
                &format!("{scheme}://{address}"),
            ])
            .fails(reason);
    }
}

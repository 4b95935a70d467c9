//! The lines of docs/containers.md, and the static build that it describes.

use std::fs;
use std::io::Write;
use std::process::Command;

use tempfile::TempDir;

use crate::servers::{Process, Server, listener, scripted_http};
use crate::support::{has_program, require, write_file};
use crate::wrapper::Wrapped;
use crate::{Verdict, own_network, probe};

const PAGE: &str = include_str!("../../docs/containers.md");

/// With our own port in place of the usual one.
fn at_port(text: &str, port: u16) -> String {
    let (before, after) = text.split_once("localhost:").unwrap();
    format!(
        "{before}localhost:{port}{}",
        after.trim_start_matches(char::is_numeric)
    )
}

fn json_server(body: &'static str) -> u16 {
    let address = scripted_http(move |mut client| write!(client, "HTTP/1.1 200 OK\r\n\r\n{body}"));
    address.rsplit(':').next().unwrap().parse().unwrap()
}

#[test]
fn each_line_passes_its_server() {
    let rows = PAGE
        .lines()
        .skip_while(|line| !line.starts_with("| Server |"));
    for row in rows.skip(2).take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let line = cells[3].trim_matches('`');
        let ask = |port| probe(&at_port(line, port));
        let server = match cells[1] {
            "A web server" => {
                Server::nginx().inspect(|it| write_file(&it.dir.path().join("healthz"), ""))
            }
            "A gRPC server" if cfg!(feature = "grpc") => Server::grpc(),
            "A gRPC server" => None,
            "PostgreSQL" => Server::postgres().inspect(a_credential_logs_in),
            "MySQL, MariaDB" => Server::mariadb("127.0.0.1"),
            "Redis, Valkey" => Server::redis(&[]),
            "memcached" => Server::memcached(),
            "A DNS server" => Server::dnsmasq(),
            "Spring Boot" => {
                ask(json_server(r#"{"status":"UP"}"#)).passes();
                let down = r#"{"status":"DOWN","components":{"ping":{"status":"UP"}}}"#;
                ask(json_server(down)).fails("another value");
                None
            }
            "Elasticsearch" => {
                ask(json_server(r#"{"cluster_name":"a","status":"green"}"#)).passes();
                ask(json_server(r#"{"cluster_name":"green","status":"red"}"#))
                    .fails("another value");
                None
            }
            "Prometheus" => {
                prometheus_passes(line);
                None
            }
            "A worker that touches a file" => {
                let dir = TempDir::new().unwrap();
                write_file(&dir.path().join("alive"), "");
                probe(&line.replace("/run/app/", ""))
                    .current_dir(&dir)
                    .passes();
                None
            }
            other => panic!("{other} has no test"),
        };
        if let Some(server) = server {
            ask(server.port).passes();
        }
    }
}

fn prometheus_passes(line: &str) {
    if !require(has_program("prometheus"), "prometheus") {
        return;
    }
    let (dir, (_, port)) = (TempDir::new().unwrap(), listener());
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=/dev/null",
        "--storage.tsdb.path=.",
        "--log.level=error",
    ]);
    prometheus.arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let _running = Process(prometheus.current_dir(&dir).spawn().unwrap());
    probe(&(at_port(line, port) + " --wait 1min")).passes();
}

/// The page's fenced block that has this text.
fn block(text: &str) -> &'static str {
    let mut blocks = PAGE.split("```").skip(1).step_by(2);
    blocks.find(|block| block.contains(text)).unwrap()
}

/// A wrapper with the variables of a unit's `Environment=` lines.
fn wrapped_by(unit: &str, watchdog: &str) -> Wrapped {
    let lines = unit
        .lines()
        .filter_map(|line| line.strip_prefix("Environment="));
    let words: Vec<_> = lines.flat_map(|line| shlex::split(line).unwrap()).collect();
    let variables = words.iter().map(|word| word.split_once('=').unwrap());
    Wrapped::cat(
        &variables
            .chain([("WATCHDOG_USEC", watchdog)])
            .collect::<Vec<_>>(),
    )
}

fn a_credential_logs_in(postgres: &Server) {
    write_file(&postgres.dir.path().join("db"), "hunter2");
    let unit = at_port(block("LoadCredential=db:"), postgres.port);
    let unit = unit.replace("%d", postgres.dir.path().to_str().unwrap());
    wrapped_by(&unit, "60000000").hear("READY=1");
}

#[test]
fn the_unit_becomes_ready() {
    let unit = at_port(block("WatchdogSec=36s"), json_server(""));
    wrapped_by(&unit, "36000000").hear("READY=1");
}

#[test]
#[ignore = "needs \"make static\" first"]
fn every_network_probe_runs_in_an_empty_root() {
    assert!(own_network("192.0.2.1"), "needs root");
    let root = TempDir::new().unwrap();
    let binary = concat!(env!("CARGO_MANIFEST_DIR"), "/dist/healthbox-static");
    fs::copy(binary, root.path().join("health-probe")).unwrap();
    let ask = |line: &str| {
        let mut chroot = Command::new("/usr/sbin/chroot");
        chroot
            .arg(root.path())
            .args(["/health-probe", "--timeout=60"]);
        chroot.args(shlex::split(line).unwrap()).env_clear();
        chroot
    };
    let servers = [
        Server::nginx(),
        Server::grpc(),
        Server::postgres(),
        Server::mariadb("127.0.0.1"),
        Server::redis(&[]),
    ];
    let [nginx, grpc, postgres, mariadb, redis] = servers.map(Option::unwrap);

    // With no resolv.conf, the name server is on 127.0.0.1.
    let mut dnsmasq = Command::new("/usr/sbin/dnsmasq");
    dnsmasq.args("-k -C /dev/null -h -R --local=/test/ -8 /dev/null".split(' '));
    dnsmasq.args(["--pid-file=", "--host-record=app.test,127.0.0.1"]);
    let _dnsmasq = Process(dnsmasq.spawn().unwrap());
    ask("dns://localhost/app.test --wait 1min").passes();
    for line in [
        format!("http://app.test:{}/ok", nginx.port),
        format!("https://app.test:{}/ok --insecure", nginx.tls_port),
        format!("grpc://app.test:{}", grpc.port),
        format!("grpcs://app.test:{} --insecure", grpc.tls_port),
        format!("postgres://app.test:{}", postgres.port),
        format!("mysql://app.test:{}", mariadb.port),
        format!("redis://app.test:{}", redis.port),
        format!("tcp://app.test:{}", redis.port),
    ] {
        ask(&line).passes();
    }
    ask("tcp://absent.test:1").fails("cannot find the host");

    // As a container engine and a base image may leave it.
    write_file(&root.path().join("etc/hosts"), "127.0.0.1 db\n");
    write_file(&root.path().join("etc/nsswitch.conf"), "hosts: resolve\n");
    write_file(&root.path().join("password"), "hunter2");
    fs::copy(nginx.dir.path().join("ca.pem"), root.path().join("ca.pem")).unwrap();
    ask(&format!(
        "postgres://app@db:{} --password-file password",
        postgres.port
    ))
    .passes();
    ask(&format!(
        "https://db:{}/ok --cacert ca.pem --tls-name localhost",
        nginx.tls_port
    ))
    .passes();
}

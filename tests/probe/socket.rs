//! `tcp://` and `unix:`, and finding a host.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;

use crate::servers::{Process, Server, scripted};
use crate::support::{has_program, require};
use crate::{Verdict, isolated, probe};

const PING: &str = r"--send 'PING\r\n' --contains +PONG";

#[test]
fn redis_answers_ping() {
    let Some(redis) = Server::redis(&[]) else {
        return;
    };
    for target in ["tcp://localhost:PORT", "unix:redis.sock"] {
        redis.probe(&format!("{target} --wait 30")).passes();
        redis.probe(&format!("{target} {PING}")).passes();
    }
}

#[test]
fn redis_that_wants_a_password_is_unhealthy() {
    let Some(redis) = Server::redis(&["--requirepass", "hunter2"]) else {
        return;
    };
    let line = r"tcp://localhost:PORT --send 'AUTH hunter2\r\nPING\r\n' --contains +PONG";
    redis.probe(line).passes();
    redis
        .probe(&format!("tcp://localhost:PORT {PING} --timeout infinity"))
        .fails("lacks");
}

#[test]
fn redis_that_is_loading_is_unhealthy() {
    let Some(first) = Server::redis(&[]) else {
        return;
    };
    let fill = r#"EVAL "for i=1,9999 do redis.call('set',i,i) end" 0\r\nSAVE\r\n"#;
    first
        .probe("unix:redis.sock --contains +OK --wait 30")
        .args(["--send", fill])
        .passes();

    let dump = first.dir.path().to_str().unwrap();
    let slowly = [
        "--key-load-delay",
        "5000",
        "--loading-process-events-interval-bytes",
        "1024",
    ];
    let socket = first.dir.path().join("second.sock");
    let mut second = std::process::Command::new("redis-server");
    second
        .args(["--port", "0", "--logfile", "log", "--dir", dump])
        .args(slowly);
    let _second = Process(second.arg("--unixsocket").arg(socket).spawn().unwrap());
    first
        .probe(r"unix:second.sock --send 'PING\r\n' --contains -LOADING --wait 30")
        .passes();
    first
        .probe(&format!("unix:second.sock {PING}"))
        .fails("lacks");
}

#[test]
fn a_reply_may_come_in_pieces() {
    let address = scripted(|mut client| {
        let mut request = [0; 5];
        client.read_exact(&mut request)?;
        client.write_all(if &request == b"a\\n\r\n" {
            b"+PO"
        } else {
            b"-NO"
        })?;
        // Long enough for the probe to close its side.
        thread::sleep(Duration::from_millis(700));
        client.write_all(b"NG hunter2")
    });
    probe(&format!(
        r"tcp://{address} --send 'a\\n\x0D\n' --contains +PONG"
    ))
    .passes();
    probe(&format!("tcp://{address} --send other --contains +PONG")).fails("lacks");
}

#[test]
fn a_server_that_hangs_up_has_not_answered() {
    let address = scripted(|_| Ok(()));
    probe(&format!("tcp://{address}")).passes();
    probe(&format!("tcp://{address} --contains 220")).fails("hung up");
}

#[test]
fn a_unix_socket_must_have_a_listener() {
    let dir = TempDir::new().unwrap();
    let ask = || probe(&format!("unix:{}/socket", dir.path().display()));
    ask().fails("No such file");
    let listener = UnixListener::bind(dir.path().join("socket")).unwrap();
    ask().passes();
    // Another test's fork may hold a copy, so closing ours would not do.
    nix::sys::socket::shutdown(
        std::os::fd::AsRawFd::as_raw_fd(&listener),
        nix::sys::socket::Shutdown::Both,
    )
    .unwrap();
    ask().fails("Connection refused");

    let name = dir.path().display().to_string();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    probe(&format!("unix:@{name}")).passes();
}

#[test]
fn a_full_queue_is_the_servers_fault() {
    let dir = TempDir::new().unwrap();
    let listener = UnixListener::bind(dir.path().join("socket")).unwrap();
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::new(0).unwrap()).unwrap();
    probe("unix:socket").current_dir(&dir).passes();
    probe("unix:socket --timeout 100ms")
        .current_dir(&dir)
        .fails("timed out");
}

#[test]
fn wait_retries_until_it_runs_out() {
    let dir = TempDir::new().unwrap();
    probe("unix:socket --wait 100ms")
        .current_dir(&dir)
        .fails("No such file");

    let mut waiting = Process(
        probe("unix:socket --wait 1min")
            .current_dir(&dir)
            .spawn()
            .unwrap(),
    );
    thread::sleep(Duration::from_millis(200));
    assert!(waiting.0.try_wait().unwrap().is_none());
    let _listener = UnixListener::bind(dir.path().join("socket")).unwrap();
    assert!(waiting.0.wait().unwrap().success());
}

#[test]
fn every_address_of_a_name_is_tried() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("hosts"), "::1 app\n127.0.0.1 app\n").unwrap();
    if !require(
        has_program("ip") && has_program("redis-server"),
        "ip and redis-server",
    ) {
        return;
    }
    let script = r#"
        ip link set lo up
        mount --bind hosts /etc/hosts
        redis-server --bind "$ADDRESS" --save '' >/dev/null &
        trap "kill $!" EXIT
        "$HEALTHBOX" health-probe tcp://app:6379 --wait 30
        "$HEALTHBOX" health-probe tcp://localhost:6379
        "$HEALTHBOX" health-probe "tcp://$LITERAL:6379""#;
    let has_ipv6 = fs::exists("/proc/net/if_inet6").unwrap();
    for (address, literal) in [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")] {
        let Some(mut command) = isolated(script, dir.path()) else {
            return;
        };
        if has_ipv6 || address != "::1" {
            command
                .env("ADDRESS", address)
                .env("LITERAL", literal)
                .passes();
        }
    }
}

#[test]
fn the_deadline_covers_the_name_look_up() {
    let dir = TempDir::new().unwrap();
    let script = r#"
        mkfifo hosts
        mount --bind hosts /etc/hosts
        "$HEALTHBOX" health-probe tcp://app.invalid:1 --timeout 200ms"#;
    let Some(command) = isolated(script, dir.path()) else {
        return;
    };
    command.fails("timed out after 200ms");
}

#[test]
fn a_connection_to_ourselves_is_no_server() {
    let dir = TempDir::new().unwrap();
    if !require(has_program("ip"), "ip") {
        return;
    }
    let script = r#"
        ip link set lo up
        echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range
        "$HEALTHBOX" health-probe tcp://127.0.0.1:40000 --wait 50ms"#;
    let Some(command) = isolated(script, dir.path()) else {
        return;
    };
    command.fails("Connection refused");
}

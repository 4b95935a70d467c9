//! nginx, redis and gunicorn, as the distribution ships them, wrapped under a real systemd.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use crate::rig::{Rig, Unit};
use crate::support::eventually;

/// `command` must write its process ID to the file `pid`.
fn wrapped<'a>(rig: &'a Rig, check: &str, command: &str) -> Unit<'a> {
    let wrapper = rig.program("sd-healthcheck");
    let settings = format!(
        "WatchdogSec=4s\nRestart=on-watchdog\nRestartSec=0\nEnvironment=\"{check}\"\nExecStart={wrapper} {command}"
    );
    rig.unit("daemon", &settings)
}

fn request(rig: &Rig, path: &str) -> Child {
    let mut curl = rig.command("curl");
    curl.args([
        "--silent",
        "--max-time",
        "60",
        &format!("http://127.0.0.1:8080{path}"),
    ]);
    curl.stdout(Stdio::piped()).spawn().unwrap()
}

fn reply(request: Child) -> String {
    String::from_utf8(request.wait_with_output().unwrap().stdout).unwrap()
}

fn reload(unit: &Unit) {
    unit.ctl("reload");
    unit.await_property("SubState", "running");
}

/// Freezes the daemon and its workers, but not the wrapper, and sees systemd replace it.
fn freeze_until_restarted(rig: &Rig, unit: &Unit) {
    let frozen = unit.read("pid");
    let group = format!("-{}", frozen.trim());
    assert!(
        rig.command("kill")
            .args(["-STOP", "--", &group])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(unit.end(1), "watchdog killed ABRT");
    assert!(
        unit.at_end("StatusText").contains("timed out"),
        "{}",
        unit.at_end("StatusText")
    );
    unit.await_property("SubState", "running");
    assert_eq!(unit.show("NRestarts"), "1");
    assert_ne!(unit.read("pid"), frozen);
}

pub const NGINX: &str = "nginx -e stderr -c @DIR@/nginx.conf";

pub fn configure_nginx(unit: &Unit, greeting: &str) {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path @DIR@;"));
    let server = format!("server {{ listen 127.0.0.1:8080; return 200 {greeting}; }}");
    let http = format!(
        "http {{ access_log off; {} {server} }}",
        temporary.join(" ")
    );
    unit.write(
        "nginx.conf",
        &format!("daemon off; pid @DIR@/pid; error_log stderr; events {{}} {http}"),
    );
}

#[test]
fn nginx() {
    let Some(rig) = Rig::start(&["nginx", "curl", "kill"]) else {
        return;
    };
    let unit = wrapped(&rig, "SD_HEALTHCHECK_PROBE=http://127.0.0.1:8080/", NGINX);
    configure_nginx(&unit, "first");
    unit.ctl("start");
    assert_eq!(reply(request(&rig, "/")), "first");

    configure_nginx(&unit, "second");
    reload(&unit);
    eventually("the new configuration is served", || {
        reply(request(&rig, "/")) == "second"
    });

    freeze_until_restarted(&rig, &unit);
    assert_eq!(reply(request(&rig, "/")), "second");
    unit.ctl("stop");
    assert_eq!(unit.end(2), "success exited 0");
}

fn start_redis(rig: &Rig) -> Unit<'_> {
    let check = r"SD_HEALTHCHECK_PROBE=tcp://127.0.0.1:6379 --send 'PING\\r\\n' --contains +PONG";
    let unit = wrapped(
        rig,
        check,
        "redis-server --bind 127.0.0.1 --pidfile @DIR@/pid --dir @DIR@/data --save 3600 1",
    );
    fs::create_dir(unit.dir.join("data")).unwrap();
    set_data_mode(&unit, 0o777);
    unit.ctl("start");
    assert_eq!(redis_cli(rig, "set answer 42"), "OK\n");
    unit
}

fn set_data_mode(unit: &Unit, mode: u32) {
    fs::set_permissions(unit.dir.join("data"), fs::Permissions::from_mode(mode)).unwrap();
}

fn redis_cli(rig: &Rig, words: &str) -> String {
    String::from_utf8(
        rig.command("redis-cli")
            .args(words.split(' '))
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap()
}

#[test]
fn redis() {
    let Some(rig) = Rig::start(&["redis-server", "redis-cli", "kill"]) else {
        return;
    };
    let unit = start_redis(&rig);
    reload(&unit);
    assert_eq!(redis_cli(&rig, "get answer"), "42\n");

    freeze_until_restarted(&rig, &unit);
    assert_eq!(redis_cli(&rig, "ping"), "PONG\n");
    unit.ctl("stop");
    assert_eq!(unit.end(2), "success exited 0");
}

#[test]
fn redis_that_cannot_save_gets_the_second_term() {
    for first_term in ["kill --kill-who=main", "stop --no-block"] {
        let Some(rig) = Rig::start(&["redis-server", "redis-cli"]) else {
            return;
        };
        let unit = start_redis(&rig);
        set_data_mode(&unit, 0o555);
        unit.ctl(first_term);
        eventually("redis refuses", || {
            unit.read("out").contains("Errors trying to shut down")
        });

        set_data_mode(&unit, 0o777);
        unit.signal_main("TERM");
        assert_eq!(unit.end(1), "success exited 0");
        assert!(unit.read("data/dump.rdb").contains("answer"));
    }
}

/// `/NAME-N` leaves the file NAME-N, and answers only once the file NAME exists.
const APPLICATION: &str = r#"
import os, time

def app(environ, respond):
    name = environ["PATH_INFO"][1:]
    if name:
        open(name, "w").close()
        while not os.path.exists(name.split("-")[0]):
            time.sleep(0.02)
    respond("200 OK", [])
    return [b"done"]
"#;

/// Three requests that are being served while `disturb` runs are all answered.
fn requests_survive(rig: &Rig, unit: &Unit, name: &str, disturb: impl FnOnce()) {
    let requests = [1, 2, 3].map(|number| {
        let request = request(rig, &format!("/{name}-{number}"));
        eventually("the request is in flight", || {
            unit.dir.join(format!("{name}-{number}")).exists()
        });
        request
    });
    disturb();
    unit.write(name, "");
    assert_eq!(requests.map(reply), ["done"; 3]);
}

#[test]
fn gunicorn() {
    let Some(rig) = Rig::start(&["gunicorn", "curl", "kill"]) else {
        return;
    };
    let check = "SD_HEALTHCHECK_CMD=curl --fail --silent --output /dev/null http://127.0.0.1:8080/";
    let unit = wrapped(
        &rig,
        check,
        "gunicorn --bind 127.0.0.1:8080 --workers 4 --pid pid slow:app",
    );
    unit.write("slow.py", APPLICATION);
    unit.ctl("start");

    requests_survive(&rig, &unit, "reload", || {
        reload(&unit);
        eventually("new workers start", || {
            unit.read("err").matches("Booting worker").count() >= 8
        });
    });
    freeze_until_restarted(&rig, &unit);
    requests_survive(&rig, &unit, "stop", || {
        unit.ctl("stop --no-block");
        eventually("gunicorn is stopping", || {
            unit.read("err").contains("Handling signal: term")
        });
    });
    assert_eq!(unit.end(2), "success exited 0");
}

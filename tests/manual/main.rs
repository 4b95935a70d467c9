//! The examples of the manual pages and the docs, run as they are written. Only addresses change,
//! to those of our own servers.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[macro_use]
#[allow(dead_code)]
#[path = "../checker/sandbox.rs"]
mod sandbox;
#[allow(dead_code)]
#[path = "../checker/recovery/esp.rs"]
mod esp;
#[allow(dead_code)]
#[path = "../probe/servers/mod.rs"]
mod servers;
#[path = "../support/mod.rs"]
mod support;

use servers::Server;

/// The literal blocks under a page's EXAMPLES, or the fenced blocks of a Markdown file.
fn examples<const COUNT: usize>(file: &str) -> [String; COUNT] {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    let blocks: Vec<_> = match text.split_once(".Sh EXAMPLES") {
        Some((_, rest)) => rest
            .split(".Bd -literal")
            .skip(1)
            .map(|block| block.split("\n.Ed").next().unwrap())
            .collect(),
        None => text.split("```").skip(1).step_by(2).collect(),
    };
    let bodies: Vec<_> = blocks
        .iter()
        .map(|block| block.split_once('\n').unwrap().1.replace("\\e", "\\"))
        .collect();
    bodies
        .try_into()
        .unwrap_or_else(|_| panic!("{file} has an example without a test"))
}

/// Runs an example in `dir`, with the applets on the path. Returns its status and what it printed.
fn run_in(dir: &Path, script: &str) -> (i32, String) {
    let links = dir.join("links");
    assert!(
        Command::new(support::BINARY)
            .arg("--install")
            .arg(&links)
            .status()
            .unwrap()
            .success()
    );
    let built = Path::new(support::BINARY).parent().unwrap();
    let path = format!(
        "{}:{}:{}",
        links.display(),
        built.display(),
        env::var("PATH").unwrap()
    );
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(dir)
        .env("PATH", path)
        .env("HOME", dir)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        support::text(&[output.stdout, output.stderr].concat()),
    )
}

#[track_caller]
fn gives(script: &str, code: i32, words: &str) {
    let (status, said) = run_in(tempfile::tempdir().unwrap().path(), script);
    assert!(
        status == code && said.contains(words),
        "{script}\nexited with {status}:\n{said}"
    );
}

fn web_server() -> String {
    servers::scripted_http(|mut client| {
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    })
}

/// Runs a unit's wrapper with that unit's environment, around a service that does nothing.
#[track_caller]
fn unit_becomes_healthy(unit: &str) {
    let assignment = unit
        .lines()
        .find_map(|line| line.strip_prefix("Environment="))
        .unwrap();
    let assignment = assignment.replace("127.0.0.1:3000", &web_server());
    assert!(
        [
            "Type=notify",
            "KillMode=mixed",
            "ExecStart=/usr/bin/sd-healthcheck "
        ]
        .iter()
        .all(|line| unit.contains(line))
    );
    gives(
        &format!(
            "sd-notify-test --watchdog 30s --for 10ms --env {assignment} sd-healthcheck sleep 60"
        ),
        0,
        "STATUS=Healthy",
    );
}

#[test]
fn readme() {
    let [_commands, _output, unit, check] = examples("README.md");
    unit_becomes_healthy(&unit);
    let machine = sandbox!();
    machine.configure(&check.replace("127.0.0.1", &web_server()));
    assert_eq!(
        machine.run("health-checker --json").exits(0).results(),
        ["nginx=passed"]
    );
}

#[test]
fn healthbox() {
    let [install] = examples("man/healthbox.1");
    gives(
        &format!("{install}\n~/.local/bin/health-probe --version"),
        0,
        "health-probe",
    );
}

#[test]
fn sd_healthcheck() {
    let [unit, by_hand] = examples("man/sd-healthcheck.1");
    unit_becomes_healthy(&unit);
    unit_becomes_healthy(include_str!("../../systemd/example.service"));
    gives(&by_hand, 0, "Result=success");
}

#[test]
fn sd_notify_test() {
    let [reload, watchdog] = examples("man/sd-notify-test.1");
    gives(&reload, 0, "RELOADING=1");
    gives(&watchdog, 1, "Result=watchdog");
}

#[test]
fn health_probe() {
    let [web, redis, grpc, mutual] = examples("man/health-probe.1");
    for (status, code) in [("UP", 0), ("DOWN", 1)] {
        let address = servers::scripted_http(move |mut client| {
            let body = format!(r#"{{"status":"{status}","disk":{{"status":"UP"}}}}"#);
            write!(client, "HTTP/1.1 200 OK\r\n\r\n{body}")
        });
        gives(&web.replace("127.0.0.1:3000", &address), code, "");
    }
    if let Some(server) = Server::redis(&["--requirepass", "sesame"]) {
        let example = redis.replace("6379", &server.port.to_string());
        gives(&format!("echo sesame >redis.password\n{example}"), 0, "");
    }
    if let Some(server) = Server::grpc() {
        gives(&grpc.replace("50051", &server.port.to_string()), 0, "");
    }
    if let Some(server) = Server::nginx() {
        let script = mutual
            .replace("shop.example", "localhost")
            .replace("/run/shop.sock", "mutual.sock");
        assert_eq!(run_in(server.dir.path(), &script), (0, String::new()));
    }
}

#[test]
fn health_checker() {
    let [dry_run, status, retry] = examples("man/health-checker.8");
    let [nginx, adjustments, boot] = examples("man/health-checker.conf.5");
    let mut machine = sandbox!();
    machine.plugin("backup-disk.sh", "exit 1");
    machine.recorder("mail", "");
    machine.recorder("hostname", "echo box");
    machine.configure(&[nginx.replace("127.0.0.1", &web_server()), adjustments, boot].join("\n"));

    machine
        .run(&dry_run)
        .exits(0)
        .says("nginx")
        .never_says("health-checker.conf");
    machine
        .boot(false)
        .calls(&["hostname ", "mail -s box failed to boot root"]);
    assert!(machine.has("/var/lib/prometheus/node-exporter/health-checker.prom"));
    machine.run(&status).exits(0).says("app.sh");
    machine.run(&retry).exits(1).says("nothing to retry");
}

#[test]
fn making_updates_safe() {
    let [check, turn_on, protection, status, journal, retry, turn_off] =
        examples("docs/updates.md");
    let mut machine = sandbox!();
    machine.configure(&check.replace("127.0.0.1", &web_server()));
    machine
        .run(&turn_on)
        .exits(0)
        .says("nginx")
        .calls(&["systemctl enable --now health-checker.service"]);
    esp::boot(&mut machine, &["*old.conf"], true);
    machine.run(&status).says(&protection);

    esp::boot(&mut machine, &["*new+0-3.conf", "old.conf"], false);
    esp::boot(&mut machine, &["*old.conf", "new+0-3.conf"], true);
    machine.run(&status).says("new is held back");
    machine.recorder("journalctl", "");
    machine
        .run(&journal)
        .calls(&["journalctl -b -1 -u health-checker -u nginx"]);
    machine
        .run(&retry)
        .exits(0)
        .says("tries new again")
        .calls(&["bootctl set-oneshot new.conf", "systemctl reboot"]);
    machine
        .run(&turn_off)
        .calls(&["systemctl disable --now health-checker.service"]);
}

#[test]
fn writing_a_check() {
    let [probe, command, plugin, tries] = examples("docs/checks.md");
    let machine = sandbox!();
    machine.write(
        "/etc/health-checker.conf.d/nginx.conf",
        probe.replace("127.0.0.1", &web_server()),
    );
    machine.configure(&command);
    machine.recorder("pg_isready", "");
    machine.program("/plugins/shop", &plugin);
    machine.write("/srv/db/PG_VERSION", "15");
    machine
        .run(&tries)
        .exits(1)
        .says("Health check passed")
        .says("Health check failed: shop");
    machine.write("/srv/shop/catalogue.db", "");
    machine.run(&tries).exits(0);
    machine
        .run("/plugins/shop stop")
        .calls(&["systemctl stop shop.service"]);
}

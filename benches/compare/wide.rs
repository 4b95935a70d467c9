//! Every kind of probe through every interface, and every applet, at two sizes.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::measure::{race, table};
use crate::rig::Rig;
use crate::support::{write_file, write_program};
use crate::wrapped::Contestant;
use crate::{checker, steady};

pub fn all(rig: &Rig) {
    probes(rig);
    applets(rig);
}

/// A probe of each kind, with an input of `scale` times the usual size.
fn probe_lines(rig: &Rig, scale: usize) -> Vec<(String, String)> {
    let (page, value, headers, files, mounts) =
        (50 * scale, scale, 3 * scale, 100 * scale, 30 * scale);

    write_file(
        &rig.nginx.dir.path().join("page"),
        "<p>lorem ipsum</p>\r\n".repeat(page * 1024 / 20) + "</html>",
    );
    let web = |url: String| url + " --contains </html>";

    let tcp = format!("tcp://127.0.0.1:{}", rig.redis.port);
    let unix = format!("unix:{}/redis.sock", rig.redis.dir.path().display());
    rig.run(&format!(
        r"health-probe {tcp} --send 'SET key {}end\r\n' --contains +OK",
        "x".repeat(value << 10)
    ));
    let get = |socket: String| socket + r" --send 'GET key\r\n' --contains end";

    let metadata: Vec<String> = (0..headers)
        .map(|number| format!(" --header key-{number}:value"))
        .collect();

    let crowded = rig.path("crowded");
    (0..files).for_each(|number| write_file(&crowded.join(number.to_string()), ""));
    let mounted = fs::read_to_string("/proc/self/mountinfo")
        .unwrap()
        .lines()
        .count();
    for number in mounted..mounts {
        fs::create_dir(format!("/run/{number}")).unwrap();
        rig.run(&format!("mount -n -t tmpfs none /run/{number}"));
    }

    vec![
        (
            format!("`http://`, search {page} KiB"),
            web(rig.http("page")),
        ),
        (
            format!("`https://`, search {page} KiB"),
            web(rig.https("page")),
        ),
        (
            format!("`grpc://`, {headers} headers"),
            rig.grpc() + &metadata.concat(),
        ),
        (
            format!("`grpcs://`, {headers} headers"),
            rig.grpcs() + &metadata.concat(),
        ),
        (format!("`tcp://`, search {value} KiB"), get(tcp)),
        (format!("`unix:`, search {value} KiB"), get(unix)),
        (
            format!("`mount:`, {} mounts", mounts.max(mounted)),
            "mount:/proc".to_owned(),
        ),
        (
            format!("`writable:`, {files} files"),
            format!("writable:{}", crowded.display()),
        ),
    ]
}

fn probes(rig: &Rig) {
    table(
        "CPU a check in ms, by interface",
        &[
            "Probe",
            "health-probe",
            "SD_HEALTHCHECK_PROBE",
            "Probe=, 10 of them",
            "Probe=, 100 of them",
        ],
    );
    let no_plugins = checker::plugins(rig, 0);
    let rows = |lines: Vec<(String, String)>| {
        let mut runs: Vec<Command> = lines
            .iter()
            .map(|(_, line)| rig.line(&format!("health-probe {line}")))
            .collect();
        let runs = race(&mut runs, 50);
        let wrappers = lines
            .iter()
            .map(|(name, line)| Contestant::probe(rig, name, line));
        let wrapped = steady::watch(wrappers.collect(), Duration::from_millis(400), 30);
        for (((name, line), run), wrapped) in lines.iter().zip(runs).zip(wrapped) {
            let [ten, hundred] = [10, 100].map(|count| {
                let checker = checker::dry_run(rig, &no_plugins, count, &format!("Probe={line}"));
                race(&mut [checker], 5)[0].cpu / count as f64
            });
            println!(
                "| {name} | {:.2} | {:.2} | {ten:.2} | {hundred:.2} |",
                run.cpu, wrapped.cpu
            );
        }
    };
    rows(probe_lines(rig, 1));
    rows(probe_lines(rig, 10));

    // These have no size.
    write_program(
        &rig.path("systemctl"),
        "#!/bin/sh\necho ActiveState=active\n",
    );
    let mut lines = vec![
        (
            "`unit:`, a script for systemctl".to_owned(),
            "unit:app".to_owned(),
        ),
        (
            "`tcp://`, connect only".to_owned(),
            format!("tcp://localhost:{}", rig.redis.port),
        ),
    ];
    let store = "/etc/ssl/certs/ca-certificates.crt";
    if let Ok(system) = fs::read_to_string(store) {
        let ours = fs::read_to_string(rig.nginx.dir.path().join("ca.pem")).unwrap();
        write_file(&rig.path("store"), system + &ours);
        rig.run(&format!(
            "mount -n --bind {} {store}",
            rig.path("store").display()
        ));
        let url = format!("https://localhost:{}/ok", rig.nginx.tls_port);
        lines.push(("`https://`, the system's store".to_owned(), url));
    }
    rows(lines);
}

fn applets(rig: &Rig) {
    table(
        "CPU a run in ms, with children",
        &["Applet", "N", "At N", "At 10 N"],
    );
    let row = |name: &str, usual: usize, command: &dyn Fn(usize) -> Command| {
        let [small, large] = [usual, usual * 10].map(|size| race(&mut [command(size)], 15)[0].cpu);
        println!("| {name} | {usual} | {small:.1} | {large:.1} |");
    };
    row(
        "sd-healthcheck around `true`, N arguments and variables",
        50,
        &|size| {
            let words = (0..size).map(|number| format!("WORD_{number}"));
            let mut command = rig.line("sd-healthcheck true");
            command
                .args(words.clone())
                .envs(words.map(|word| (word, "value")));
            command
                .env("NOTIFY_SOCKET", rig.path("nobody"))
                .env("SD_HEALTHCHECK_PROBE", "mount:/");
            command.stderr(std::process::Stdio::null());
            command
        },
    );
    row(
        "sd-notify-test, N messages from a Python script",
        1000,
        &|size| {
            let service = format!(
                "import os, socket\n\
             s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)\n\
             for n in range({size}): s.sendto(b'READY=1\\nSTATUS=%d' % n, os.environ['NOTIFY_SOCKET'])"
            );
            let mut command = rig.line("sd-notify-test python3 -S -c");
            command.arg(service);
            command
        },
    );
    row("health-checker, N plugins", 10, &|size| {
        checker::dry_run(rig, &checker::plugins(rig, size), 0, "")
    });
    row("health-checker, N times `Command=true`", 10, &|size| {
        checker::dry_run(rig, &checker::plugins(rig, 0), size, "Command=true")
    });
    row("health-checker, a check that prints N MiB", 1, &|size| {
        checker::dry_run(
            rig,
            &checker::plugins(rig, 0),
            1,
            &format!("Command=yes | head -c {size}M"),
        )
    });
}

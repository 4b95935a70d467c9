//! `health-checker` with many checks, in dry runs, and the time to a boot's verdict, in the tests'
//! sandbox with its stand-in tools.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::measure::{millis, race, table};
use crate::rig::Rig;
use crate::support::write_file;

#[path = "../../tests/checker/sandbox.rs"]
#[allow(dead_code, unused_macros)]
mod sandbox;

const STOCK_CHECKS: [&str; 6] = ["tmp", "etc", "logind", "mounts", "rpmdb", "rebootmgr"];

/// Hides the machine's own settings, state and service manager.
pub fn isolate(rig: &Rig) {
    let drop_ins =
        ["/etc", "/usr/lib", "/usr/local/lib"].map(|dir| format!("{dir}/health-checker.conf.d"));
    for dir in drop_ins.iter().map(String::as_str).chain([
        "/run",
        "/var/lib",
        "/sys/firmware",
        "/etc/greenboot",
    ]) {
        if Path::new(dir).exists() {
            rig.run(&format!("mount -n -t tmpfs none {dir}"));
        }
    }
    if Path::new("/etc/health-checker.conf").exists() {
        rig.run("mount -n --bind /dev/null /etc/health-checker.conf");
    }
}

/// A dry run of these plugins, and of `count` declared checks with this setting.
/// It holds until the next call.
pub fn dry_run(rig: &Rig, plugins: &Path, count: usize, setting: &str) -> Command {
    let stock = STOCK_CHECKS.map(|name| format!("[Check {name}]\nEnabled=no\n"));
    let declared = (0..count).map(|number| format!("[Check number-{number}]\n{setting}\n"));
    let config: String = stock.into_iter().chain(declared).collect();
    write_file(Path::new("/run/health-checker.conf.d/bench.conf"), config);
    let mut command = rig.line("health-checker --dry-run --plugin-dir");
    command.arg(plugins);
    command
}

/// A directory of scripts that pass.
pub fn plugins(rig: &Rig, count: usize) -> PathBuf {
    let dir = rig.path(&format!("plugins-{count}"));
    fs::create_dir_all(&dir).unwrap();
    for number in 0..count {
        let plugin = dir.join(format!("{number:04}.sh"));
        fs::write(&plugin, "#!/bin/sh\nexit 0\n").unwrap();
        fs::set_permissions(plugin, fs::Permissions::from_mode(0o755)).unwrap();
    }
    dir
}

pub fn at_scale(rig: &Rig) {
    table("health-checker", &["Job", "CPU, ms", "Wall, ms"]);
    let sleepers = race(
        &mut [dry_run(rig, &plugins(rig, 0), 100, "Command=sleep 1")],
        3,
    );

    let dir = plugins(rig, 1000);
    let shell_loop = |shell: &str| {
        let mut command = rig.command(shell);
        command
            .args([
                "-c",
                r#"for plugin in "$0"/*; do "$plugin" check || exit; done"#,
            ])
            .arg(&dir);
        command
    };
    let in_turn = race(
        &mut [
            dry_run(rig, &dir, 0, ""),
            shell_loop("sh"),
            shell_loop("bash"),
        ],
        9,
    );
    let jobs = [
        "100 declared checks of 1 s each",
        "1,000 plugins",
        "1,000 plugins in a loop of sh",
        "1,000 plugins in a loop of bash",
    ];
    for (job, cost) in jobs.iter().zip(sleepers.iter().chain(&in_turn)) {
        println!("| {job} | {:.0} | {:.0} |", cost.cpu, cost.wall);
    }
    time_to_verdict(rig);
}

/// From the start of the sandbox to the checker's exit, in a boot that follows a healthy one.
fn time_to_verdict(rig: &Rig) {
    const UNIT: &str = "[Check app]\nProbe=unit:app\n";
    const RETRIED: &str = "[Check other]\nCommand=test ! -e /fake/broken\n";
    const HUNG: &str = "[Check other]\nCommand=test ! -e /fake/broken || sleep 600\n";
    table(
        "health-checker, time to a failed verdict",
        &["Boot", "Wall, ms"],
    );
    for (boot, settings, plugins) in [
        ("`unit:app` has failed", UNIT.to_owned(), 0),
        (
            "The same, and another check is being retried",
            format!("{UNIT}{RETRIED}"),
            0,
        ),
        (
            "The same, and another check hangs",
            format!("{UNIT}{HUNG}"),
            0,
        ),
        ("Ten plugins take 2 s each to fail", String::new(), 10),
    ] {
        let mut machine = sandbox::Sandbox::new().expect("namespaces are needed");
        machine.binary.clone_from(&rig.binary);
        machine.configure(&format!("[Boot]\nMaxReboots=0\n{settings}"));
        for number in 0..plugins {
            let script = "test ! -e /fake/broken || { sleep 2; false; }";
            machine.plugin(&format!("{number}.sh"), script);
        }
        machine.write("/fake/units/app.service", "ActiveState=active\n");
        machine.run("health-checker --boot").exits(0);

        machine.reboot();
        machine.write("/fake/broken", "");
        machine.write("/fake/units/app.service", "ActiveState=failed\n");
        let began = Instant::now();
        machine.run("health-checker --boot").exits(1);
        println!("| {boot} | {:.0} |", millis(began.elapsed()));
    }
}

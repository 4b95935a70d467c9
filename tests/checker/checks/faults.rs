//! The checker's own trouble must never count as a failed boot, or stop recovery.

use crate::sandbox::STATE;
use crate::{REBOOT, puppet, recovery::bls, support};

#[test]
fn without_free_descriptors_a_healthy_boot_never_fails() {
    let mut machine = sandbox!();
    machine.configure(
        "[Check shell]\nCommand=true\nWait=0\n[Check probe]\nProbe=writable:/tmp\nWait=0",
    );
    machine.boot(true);
    // A shell script would itself fail under so low a limit.
    machine.remove("/usr/libexec/health-checker/app.sh");
    let codes = (4..24).map(|limit| {
        machine.reboot();
        machine
            .run(&format!("(ulimit -n {limit}; exec health-checker --boot)"))
            .calls(&[])
            .code
    });
    let codes: Vec<_> = codes.collect();
    assert!(
        codes.iter().all(|code| [0, 78].contains(code))
            && codes.contains(&78)
            && codes.contains(&0),
        "{codes:?}"
    );
}

#[test]
fn failed_forks_and_pipes_give_no_verdict() {
    let mut machine = sandbox!();
    if !support::require(support::has_program("strace"), "strace") {
        return;
    }
    machine.configure("[Check tmp]\nWait=0\n[Check etc]\nWait=0");
    machine.boot(true);
    for fault in [
        "clone,clone3:error=EAGAIN",
        "pipe2:error=EMFILE",
        "pidfd_open:error=ENFILE",
        "socketpair:error=ENOMEM",
    ] {
        machine.reboot();
        let inject = format!("-e inject={fault}");
        machine
            .run(&format!(
                "strace -f -o /dev/null {inject} health-checker --boot"
            ))
            .exits(78)
            .says("could not be run")
            .calls(&[]);
    }
}

#[test]
fn closed_or_blocked_output_and_a_stalled_syslog_do_not_stop_recovery() {
    for redirection in [">&- 2>&-", "1<>/fake/fifo 2>&1"] {
        let mut machine = sandbox!();
        (0..9).for_each(|n| machine.plugin(&format!("loud{n}"), "true"));
        machine.boot(true);
        machine.reboot();
        let syslog = machine.listen("/dev/log");
        while syslog.send_to(b"filler", machine.path("/dev/log")).is_ok() {}
        (0..9).for_each(|n| machine.plugin(&format!("loud{n}"), "yes | head -c 20000; exit 1"));
        machine
            .run(&format!(
                "mkfifo /fake/fifo; health-checker --boot {redirection}"
            ))
            .exits(1)
            .calls(&[REBOOT]);
    }
}

#[test]
fn kill_9_at_every_step_of_every_write_leaves_whole_files_and_no_uncounted_reboot() {
    let mut machine = sandbox!();
    if !support::require(support::has_program("strace"), "strace") {
        return;
    }
    machine.write("/efi/loader/loader.conf", "default new.conf");
    bls::boot(&mut machine, &["*old.conf"], true);
    machine.write("/etc/kernel/tries", "1");
    machine.write("/proc/cmdline", "health-checker-reboot=disabled");
    bls::boot(&mut machine, &["*new.conf", "old.conf"], false);
    machine.write("/proc/cmdline", "");
    machine.run("cp -a /efi /var /sys /fake").exits(0);

    let mut kills = 0;
    for call in ["write", "fchmod", "fsync", "/^rename"] {
        for number in 1.. {
            machine.reboot();
            let restore = "rm -r /efi /var /sys; cp -a /fake/efi /fake/var /fake/sys /";
            let ran = machine.run(&format!("{restore}; strace -o /dev/null -e inject={call}:signal=KILL:when={number} health-checker --boot"));
            assert!(
                !ran.calls.iter().any(|call| call == REBOOT)
                    || machine.read(STATE).contains(r#""reboots":1"#)
            );
            let status = machine.run("health-checker status --json");
            assert_eq!(
                (status.stderr.as_str(), &status.json()["known_good"]),
                ("", &"old".into())
            );
            if ran.code == 1 {
                break;
            }
            kills += 1;
            // Unless the old entry is pinned already, the bad one boots again.
            if !machine.has(&bls::variable_path("LoaderEntryDefault")) {
                machine.boot(false).says("do a rollback to old");
            }
        }
    }
    assert!(kills > 20, "{kills}");
}

#[test]
fn a_stepped_clock_neither_ends_a_wait_nor_reorders_the_boots() {
    let mut machine = sandbox!();
    let library = puppet::compile("wrapper/stepped_clock.c", &["-shared", "-fPIC", "-ldl"]);
    machine.write("/fake/clock.so", std::fs::read(library).unwrap());
    let boot = "LD_PRELOAD=/fake/clock.so health-checker --boot";
    machine.configure("[Check steps]\nCommand=test -e ahead || { : >ahead; false; }");
    machine.set_health(true);
    machine.run(boot).exits(0);

    machine.reboot();
    machine.set_health(false);
    machine.configure("");
    machine
        .run(&format!("mv ahead behind; {boot}"))
        .calls(&[REBOOT]);
    let boots = machine.run("health-checker status --json").json()["boots"].clone();
    assert!(
        boots[1]["time"].as_i64() < boots[0]["time"].as_i64() && boots[1]["verdict"] == "failed"
    );
}

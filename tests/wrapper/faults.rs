//! The wrapper never exits, or stops the service, over trouble of its own.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use healthbox::sys::process::Exit;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::harness::*;
use crate::{puppet, support};

/// Ends with 3 on TERM.
const SERVICE: &str = "catch:TERM ready await:TERM exit:3";

/// The service is still there, and signals and its exit status still pass.
#[track_caller]
fn assert_intact(mut wrapper: Wrapper) {
    wrapper.signal("TERM");
    assert_eq!(wrapper.end(), Exit::Code(3));
}

/// Has a wrapper that is bound by resource limits lose one for a while.
fn starve(limit: &str, check: (&str, &str), cause: &str) {
    let programs = tempfile::tempdir_in("/tmp").unwrap();
    puppet::install_with_wrapper(programs.path());
    let mut command = Command::new(programs.path().join("sd-healthcheck"));
    if support::is_root() {
        let nobody = nix::unistd::User::from_name("nobody").unwrap().unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    let plan = plan_with(
        command,
        &[W_1S, check, ("SD_HEALTHCHECK_READY_CMD", puppet::CHECK)],
    );
    let _server = UnixListener::bind(plan.dir.path().join("server")).unwrap();
    for path in [
        programs.path(),
        plan.dir.path(),
        &plan.dir.path().join("notify"),
        &plan.dir.path().join("server"),
    ] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    let steps = format!(
        "{}/puppet catch:TERM catch:USR1 catch:USR2 ready await:USR1 starve:{limit} await:USR2 relieve:{limit} await:TERM exit:3",
        programs.path().display()
    );
    let mut wrapper = plan.run(steps.split(' '));
    wrapper.expect("READY=1");
    wrapper.signal("USR1");
    assert!(wrapper.expect(cause).starts_with("STATUS=Unhealthy"));
    wrapper.signal("USR2");
    wrapper.expect("WATCHDOG=1\nSTATUS=Healthy");
    assert_intact(wrapper);
}

#[test]
fn a_failed_fork_is_a_failed_check() {
    starve("NPROC", (CMD, "true"), "could not be run");
}

#[test]
fn no_free_descriptor_is_a_failed_check() {
    starve("NOFILE", (CMD, "true"), "cannot start /bin/sh");
    starve("NOFILE", (PROBE, "unix:server"), "could not be run");
}

/// Makes the wrapper log two changes of health.
fn flap(mut wrapper: Wrapper) {
    wrapper.expect("READY=1");
    wrapper.remove("healthy");
    wrapper.expect("Unhealthy");
    wrapper.touch("healthy");
    wrapper.expect("STATUS=Healthy");
    assert_intact(wrapper);
}

#[test]
fn output_that_is_closed_full_or_over_its_limit_is_no_matter() {
    for script in [
        r#"exec "$@" <&- >&- 2>&-"#,
        r#"exec "$@" 2>/dev/full"#,
        r#"ulimit -f 0; exec "$@" >/dev/null"#,
    ] {
        flap(plan_in_shell(script, &[W_1S]).puppet(SERVICE));
    }
}

fn channels() -> [(OwnedFd, OwnedFd); 2] {
    let (reader, writer) = UnixStream::pair().unwrap();
    [
        nix::unistd::pipe2(OFlag::O_CLOEXEC).unwrap(),
        (reader.into(), writer.into()),
    ]
}

#[test]
fn a_log_reader_that_has_left_sends_the_service_no_sigpipe() {
    for (_, writer) in channels() {
        let mut plan = plan(&[W_1S]);
        plan.command.stderr(writer);
        flap(plan.puppet(SERVICE));
    }
}

#[test]
fn a_log_reader_that_has_stalled_holds_nothing_up() {
    for (_reader, writer) in channels() {
        let mut writer = File::from(writer);
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        while writer.write(&[0; 512]).is_ok() {}
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::empty())).unwrap();
        let mut plan = plan(&[W_1S]);
        plan.command.stderr(writer);
        flap(plan.puppet(SERVICE));
    }
}

#[test]
fn a_stalled_manager_holds_no_signal_back_and_misses_no_readiness() {
    let plan = plan(&[W_1S, (INTERVAL, "10ms")]);
    // Each sender's own buffer may fill before the queue does.
    let mut fillers = Vec::new();
    loop {
        let filler = UnixDatagram::unbound().unwrap();
        filler.set_nonblocking(true).unwrap();
        let sent = (0..)
            .take_while(|_| filler.send_to(b"", plan.dir.path().join("notify")).is_ok())
            .count();
        fillers.push(filler);
        if sent == 0 {
            break;
        }
    }
    let mut wrapper = plan.puppet("catch:USR1 catch:TERM ready await:USR1 await:TERM exit:3");
    wrapper.await_text("err", "Healthy");
    wrapper.signal("USR1");
    wrapper.await_text("out", "got USR1");
    assert_eq!(
        wrapper
            .read("err")
            .matches("Cannot reach the service manager")
            .count(),
        1
    );
    wrapper.expect("READY=1");
    assert_intact(wrapper);
}

#[test]
fn a_manager_that_replaces_its_socket_is_found_again() {
    let mut wrapper = plan(&[W_1S]).puppet(SERVICE);
    wrapper.expect("READY=1");
    wrapper.remove("notify");
    wrapper.await_text("err", "Cannot reach the service manager");
    wrapper.socket = UnixDatagram::bind(wrapper.path("notify")).unwrap();
    wrapper.expect("WATCHDOG=1");
    assert_intact(wrapper);
}

#[test]
fn a_stepped_clock_moves_only_the_time_in_the_status() {
    let library = puppet::compile("wrapper/stepped_clock.c", &["-shared", "-fPIC", "-ldl"]);
    let mut wrapper = plan(&[W_1S, ("LD_PRELOAD", library.to_str().unwrap())]).puppet(SERVICE);
    wrapper.expect("READY=1");
    let years = ["ahead", "behind"].map(|step| {
        wrapper.touch(step);
        wrapper.listen(0);
        wrapper.expect("WATCHDOG=1");
        wrapper.remove("healthy");
        let status = wrapper.expect("status 1");
        wrapper.touch("healthy");
        wrapper.expect("STATUS=Healthy");
        wrapper.remove(step);
        status.split_once("since ").unwrap().1[..4]
            .parse::<u32>()
            .unwrap()
    });
    assert!(years[0] >= years[1] + 2, "the clock was stepped: {years:?}");
    assert_intact(wrapper);
}

#[test]
fn the_wrappers_own_cpu_limit_is_not_the_services() {
    let variables = [
        ("WATCHDOG_USEC", "60000000"),
        ("SD_HEALTHCHECK_INTERVAL", "1us"),
        ("SD_HEALTHCHECK_PROBE", "mount:/"),
    ];
    let mut wrapper = plan_in_shell(r#"ulimit -S -t 1; exec "$@""#, &variables).puppet(SERVICE);
    wrapper.expect("READY=1");
    // The kernel raises the soft limit with each SIGXCPU.
    support::eventually("the wrapper has had its SIGXCPU", || {
        let limits = fs::read_to_string(wrapper.proc("limits")).unwrap();
        let cpu = limits
            .lines()
            .find_map(|line| line.strip_prefix("Max cpu time"));
        !cpu.unwrap().trim_start().starts_with("1 ")
    });
    assert_intact(wrapper);
}

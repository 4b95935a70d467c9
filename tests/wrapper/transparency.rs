//! What the service gets at its start, and what the manager sees of its end.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use healthbox::sys::process::Exit;
use nix::sys::signal::{SigSet, Signal};

use crate::harness::*;
use crate::{puppet, support};

fn output_of(mut wrapper: Wrapper) -> String {
    assert_eq!(wrapper.end(), Exit::SUCCESS);
    wrapper.read("out")
}

#[test]
fn exit_codes_are_kept() {
    for code in [0, 1, 2, 3, 127, 143, 255] {
        assert_eq!(
            plan(&[]).puppet(&format!("exit:{code}")).end(),
            Exit::Code(code)
        );
    }
}

#[test]
fn a_death_by_signal_is_repeated_without_a_core_and_ends_the_good_news() {
    for name in ["TERM", "KILL", "SEGV", "BUS", "ABRT", "PIPE", "RTMIN"] {
        let mut wrapper = plan_in_shell(r#"ulimit -c "$(ulimit -Hc)"; exec "$@""#, &[W_1H])
            .puppet(&format!("ready await-file:go raise:{name}"));
        wrapper.expect("READY=1");
        wrapper.touch("go");
        assert_eq!(
            wrapper.end(),
            Exit::Signal(healthbox::sys::signals::parse(name).unwrap())
        );
        assert!(!wrapper.child.wait().unwrap().core_dumped());
        wrapper.expect(&format!("STATUS=The service was killed by SIG{name}"));
    }
}

#[test]
fn only_a_service_that_daemonizes_is_told_to_stay_in_the_foreground() {
    let mut wrapper = plan(&[]).puppet("fork setsid exit:0 end exit:0");
    assert_eq!(wrapper.end(), Exit::SUCCESS);
    assert!(wrapper.read("err").contains("must stay in the foreground"));

    let mut wrapper = plan(&[]).puppet("catch:TERM ready await:TERM exit:0");
    wrapper.expect("READY=1");
    wrapper.signal("TERM");
    assert_eq!(wrapper.end(), Exit::SUCCESS);
    assert!(!wrapper.read("err").contains("foreground"));

    // ExecStop= asks the service itself, and the wrapper hears nothing of it.
    let mut wrapper = plan(&[]).puppet("ready await-file:go exit:0");
    wrapper.expect("READY=1");
    wrapper.touch("go");
    assert_eq!(wrapper.end(), Exit::SUCCESS);
    assert!(!wrapper.read("err").contains("foreground"));

    // KillSignal=WINCH, during the start.
    let mut wrapper = plan(&[]).puppet("catch:CONT say:up await:CONT exit:0");
    wrapper.await_text("out", "up");
    wrapper.signal("WINCH");
    wrapper.signal("CONT");
    assert_eq!(wrapper.end(), Exit::SUCCESS);
    assert!(!wrapper.read("err").contains("foreground"));
}

#[test]
fn arguments_are_passed_unchanged() {
    let words: [&[u8]; 9] = [
        b"--",
        b"printf",
        b"%s|",
        b"\xff\xfe",
        b"",
        b"--help",
        b"--",
        b"a b",
        b"--version",
    ];
    for start in [0, 1] {
        let mut wrapper = plan(&[]).run(words[start..].iter().map(|word| OsStr::from_bytes(word)));
        assert_eq!(wrapper.end(), Exit::SUCCESS);
        assert_eq!(
            fs::read(wrapper.path("out")).unwrap(),
            b"\xff\xfe||--help|--|a b|--version|"
        );
    }
}

#[test]
fn the_environment_loses_only_the_protocol_variables() {
    let variables = [
        W_1H,
        ("SD_HEALTHCHECK_FUTURE", "1"),
        ("KEPT", "a=b\nc"),
        (CMD, "env >checks"),
    ];
    let mut plan = plan_in_shell(r#"WATCHDOG_PID=$$ exec "$@""#, &variables);
    plan.command.env("BYTES", OsStr::from_bytes(b"\xff"));
    let mut wrapper = plan.shell("env >services; touch done; exec sleep 999");
    wrapper.expect("WATCHDOG=1");
    support::eventually("the service has run", || wrapper.path("done").exists());
    for environment in [wrapper.read("services"), wrapper.read("checks")] {
        assert!(environment.contains("KEPT=a=b\nc\n") && environment.contains("BYTES=\u{fffd}\n"));
        for hidden in ["NOTIFY_SOCKET", "WATCHDOG_", "SD_HEALTHCHECK_"] {
            assert!(!environment.contains(hidden), "{environment}");
        }
    }
}

#[test]
fn signal_state_and_descriptors_are_as_without_the_wrapper() {
    let quiet_check = [(CMD, "true")];
    SigSet::from(Signal::SIGUSR2).thread_block().unwrap();
    for before in [
        "",
        "ignore:PIPE ignore:INT ignore:CHLD catch:TERM catch:RTMIN",
    ] {
        let setup = format!("{} {before} exec", puppet::path().display());
        for service in ["grep ^Sig[BI] /proc/self/status", "ls /proc/self/fd"] {
            let [wrapped, unwrapped] = ["", "shift 2;"].map(|skip| {
                let script = format!(r#"{skip} exec {setup} "$@" 7</dev/null"#);
                output_of(plan_in_shell(&script, &quiet_check).run(service.split(' ')))
            });
            assert!(wrapped.lines().count() >= 2);
            assert_eq!(wrapped, unwrapped, "{before}");
        }
    }
}

#[test]
fn the_service_has_our_input_and_may_be_a_script_without_an_interpreter_line() {
    let plan = plan_in_shell(r#"echo hello | "$@""#, &[]);
    support::write_program(&plan.dir.path().join("service"), "cat\n");
    assert_eq!(output_of(plan.run(["./service"])), "hello\n");
}

#[test]
fn passed_sockets_are_the_services_alone() {
    let script = r#"echo in >socket; LISTEN_PID=$$ SYSTEMD_EXEC_PID=$$ exec "$@" 3<socket"#;
    let check = r#"test -z "$LISTEN_FDS$LISTEN_PID" && test ! -e /proc/$$/fd/3"#;
    let variables = [
        ("SD_HEALTHCHECK_SOCKETS", "pass"),
        ("LISTEN_FDS", "1"),
        ("LISTEN_FDNAMES", "web"),
        (CMD, check),
    ];
    let mut wrapper = plan_in_shell(script, &variables)
        .shell(r#"[ "$LISTEN_PID $SYSTEMD_EXEC_PID" = "$$ $$" ] && echo $LISTEN_FDS $LISTEN_FDNAMES $(cat <&3); exec sleep 999"#);
    wrapper.expect("READY=1");
    wrapper.await_text("out", "1 web in\n");
    assert!(!wrapper.proc("fd/3").exists());
}

#[test]
fn sockets_meant_for_another_process_are_no_activation() {
    let wrapper = plan(&[("LISTEN_FDS", "1"), ("LISTEN_PID", "1")]).shell("echo $LISTEN_PID");
    assert_eq!(output_of(wrapper), "1\n");
}

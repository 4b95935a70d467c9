//! A wrapper that is started from an interactive shell.

use std::fs::File;
use std::io::Write;

use nix::pty::openpty;

use crate::harness::*;
use crate::{puppet, support};

/// Types the wrapper's command line at a shell with job control, and gives the keyboard.
fn type_at_a_shell(service: &str) -> (Wrapper, File) {
    let terminal = openpty(None, None).unwrap();
    let mut plan = plan_with(std::process::Command::new("bash"), &[(CMD, "true")]);
    // A session leader takes the first terminal that it opens.
    let name = nix::unistd::ttyname(&terminal.slave).unwrap();
    let shell = r#"exec sh -i <>"$0" >&0 2>&0"#;
    plan.command.stdin(terminal.slave);
    let shell = plan.run(["-c", shell, name.to_str().unwrap()]);
    let mut keyboard = File::from(terminal.master);
    writeln!(
        keyboard,
        "{} sd-healthcheck {service} >out 2>err",
        support::BINARY
    )
    .unwrap();
    (shell, keyboard)
}

#[test]
fn the_service_can_read_the_terminal() {
    let (mut shell, mut keyboard) = type_at_a_shell("head -n 1 /dev/tty");
    shell.expect("STATUS=");
    writeln!(keyboard, "secret").unwrap();
    shell.await_text("out", "secret");
}

#[test]
fn ctrl_z_suspends_the_job_and_ctrl_c_arrives_once() {
    let steps = "catch:INT catch:CONT say:up await:CONT await:INT await:INT exit:7";
    let (mut shell, mut keyboard) =
        type_at_a_shell(&format!("{} {steps}", puppet::path().display()));
    shell.await_text("out", "up");
    writeln!(keyboard, "\x1ajobs >jobs; fg; echo $? >status").unwrap();
    shell.await_text("jobs", "Stopped");
    shell.await_text("out", "got CONT");
    write!(keyboard, "\x03").unwrap();
    shell.await_text("out", "got INT");
    shell.listen(300);
    assert_eq!(shell.read("out"), "up\ngot CONT\ngot INT\n");
    write!(keyboard, "\x03").unwrap();
    shell.await_text("status", "7");
}

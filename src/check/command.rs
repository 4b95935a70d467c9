//! Running a program to a deadline: a check, a hook or a system tool.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::pipe2;

use super::{Failure, Outcome, judge};
use crate::sys::process::{Child, Stream};
use crate::sys::{signals, wait};

/// Of a check's output we keep the end, which is where the reason usually is.
const KEPT_OUTPUT: usize = 16 << 10;
const LONGEST_ANSWER: usize = 64 << 20;
/// How long a killed process gets to become a zombie that we can reap.
const DYING: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    argv: Vec<CString>,
    env: Vec<CString>,
    input: Option<Vec<u8>>,
}

pub struct Finished {
    pub outcome: Outcome,
    pub output: String,
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            output: String::new(),
        }
    }
}

impl Command {
    /// A program, by path or on `$PATH`, and its arguments. As in C, a word ends at a NUL.
    pub fn new<A: AsRef<OsStr>>(
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = A>,
    ) -> Self {
        let argv = [c_string(program)]
            .into_iter()
            .chain(args.into_iter().map(c_string));
        Self {
            argv: argv.collect(),
            env: Vec::new(),
            input: None,
        }
    }

    /// The script travels in the environment, since every user can read a command line. The shell
    /// unsets it first, so the programs that it starts do not get it.
    pub fn shell(script: impl AsRef<OsStr>) -> Self {
        const RUN: &str = r#"eval "unset HEALTHBOX_SCRIPT; $HEALTHBOX_SCRIPT""#;
        Self::new("/bin/sh", ["-c", RUN]).with_variable("HEALTHBOX_SCRIPT", script)
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut assignment = OsString::from(format!("{name}="));
        assignment.push(value);
        self.env.push(c_string(assignment));
        self
    }

    /// Each is `NAME=value`.
    pub fn with_env(mut self, env: &[&CStr]) -> Self {
        self.env.extend(env.iter().copied().map(CStr::to_owned));
        self
    }

    pub fn with_input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: Some(input.into()),
            ..self
        }
    }

    /// Starts it with our own standard output and error.
    pub(super) fn spawn(&self) -> Result<Child, Failure> {
        self.spawn_with([Stream::Null, Stream::Ours, Stream::Ours])
    }

    /// Runs it, and keeps the end of what it writes to standard output and error.
    pub fn run(&self, deadline: Instant) -> Finished {
        self.run_until(&|| deadline)
    }

    /// Like [`Self::run`], for a deadline that moves. It is asked for again whenever it has come.
    pub fn run_until(&self, deadline: &dyn Fn() -> Instant) -> Finished {
        self.capture(deadline, Keep::End)
    }

    /// Runs it for its standard output, and fails rather than return a part of that.
    pub fn ask(&self, deadline: Instant) -> Finished {
        self.capture(&|| deadline, Keep::Answer)
    }

    fn capture(&self, deadline: &dyn Fn() -> Instant, keep: Keep) -> Finished {
        let (child, mut output) = match self.spawn_piped(keep) {
            Ok(started) => started,
            Err(failure) => return Err(failure).into(),
        };
        let outcome = attend(&child, &mut output, deadline);
        drop(child);
        // Only what is in the pipe now: a stray process may hold it open for ever.
        let rest = output.read_some();
        Finished {
            outcome: outcome.and(rest),
            output: output.into_text(),
        }
    }

    fn spawn_piped(&self, keep: Keep) -> Result<(Child, Output), Failure> {
        if signals::told_to_stop() {
            return Err(Failure::Interrupted);
        }
        let input = self
            .input
            .as_deref()
            .map(as_file)
            .transpose()
            .map_err(Failure::trouble)?;
        let (reader, writer) = pipe2(OFlag::O_CLOEXEC).map_err(Failure::trouble)?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map_err(Failure::trouble)?;

        let pipe = Stream::To(writer.as_fd());
        let child = self.spawn_with([
            input
                .as_ref()
                .map_or(Stream::Null, |file| Stream::To(file.as_fd())),
            pipe,
            if keep == Keep::End {
                pipe
            } else {
                Stream::Null
            },
        ])?;
        Ok((
            child,
            Output {
                pipe: Some(reader.into()),
                bytes: Vec::new(),
                keep,
            },
        ))
    }

    fn spawn_with(&self, streams: [Stream; 3]) -> Result<Child, Failure> {
        let env: Vec<_> = self.env.iter().map(CString::as_c_str).collect();
        Child::spawn(&self.argv, &env, streams).map_err(|error| {
            let what = format!("cannot start {}", self.argv[0].to_string_lossy());
            match Failure::doing(what, error) {
                Failure::Unhealthy(reason) => Failure::Missing(reason),
                trouble => trouble,
            }
        })
    }
}

fn c_string(word: impl AsRef<OsStr>) -> CString {
    let bytes = [word.as_ref().as_bytes(), b"\0"].concat();
    CStr::from_bytes_until_nul(&bytes)
        .unwrap_or_default()
        .to_owned()
}

/// A file rather than a pipe, so that a program which never reads cannot block us.
fn as_file(input: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(input, 0)?;
    Ok(file)
}

fn attend(child: &Child, output: &mut Output, next_deadline: &dyn Fn() -> Instant) -> Outcome {
    let mut deadline = next_deadline();
    let exited = child.exit_fd().map_err(Failure::trouble)?;
    let failure = loop {
        wait::readable(
            output.fd().into_iter().chain([exited.as_fd()]),
            Some(deadline),
        );
        if let Some(exit) = child.try_wait() {
            return judge(exit);
        }
        if signals::told_to_stop() {
            break Failure::Interrupted;
        }
        let now = Instant::now();
        if now >= deadline {
            deadline = next_deadline();
            if now >= deadline {
                break Failure::TimedOut;
            }
        }
        if let Err(failure) = output.read_some() {
            break failure;
        }
    };
    child.kill();
    wait::readable([exited.as_fd()], Some(Instant::now() + DYING));
    child.try_wait();
    Err(failure)
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    /// The end of standard output and error.
    End,
    /// All of standard output.
    Answer,
}

/// What we keep of a pipe's contents.
struct Output {
    pipe: Option<File>,
    bytes: Vec<u8>,
    keep: Keep,
}

impl Output {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Reads at most a pipeful, so that endless output cannot keep us from the clock.
    fn read_some(&mut self) -> Outcome {
        const PIPEFUL: u64 = 64 << 10;
        let Some(pipe) = &self.pipe else {
            return Ok(());
        };
        let read = pipe.take(PIPEFUL).read_to_end(&mut self.bytes);
        if read.is_ok_and(|count| (count as u64) < PIPEFUL) {
            self.pipe = None;
        }
        if self.keep == Keep::End {
            self.bytes
                .drain(..self.bytes.len().saturating_sub(KEPT_OUTPUT));
        } else if self.bytes.len() > LONGEST_ANSWER {
            let limit = LONGEST_ANSWER >> 20;
            return Err(Failure::Trouble(format!(
                "its answer is longer than the limit of {limit} MiB"
            )));
        }
        Ok(())
    }

    fn into_text(self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn soon() -> Instant {
        Instant::now() + Duration::from_secs(60)
    }

    #[test]
    fn an_answer_is_whole_or_a_failure() {
        let long = Command::shell("echo first; head -c 5000000 /dev/zero").ask(soon());
        assert_eq!((long.outcome, long.output.len()), (Ok(()), 5_000_006));
        let endless = Command::new("cat", ["/dev/zero"]).ask(soon()).outcome;
        assert!(matches!(endless, Err(Failure::Trouble(why)) if why.contains("64 MiB")));
    }

    #[test]
    fn a_script_behaves_as_under_sh_c() {
        for script in [
            r#"echo "$0" $# 'a  b' \$x "\"" é # note"#,
            "cat <<END\n$((1 + 1))\nEND\nexit 3",
            "set -e; false; echo not reached",
            "trap 'echo bye' EXIT; env | grep -c HEALTHBOX_",
            "kill -TERM $$",
            "# only a comment",
        ] {
            let ours = Command::shell(script).ask(soon());
            let plain = Command::new("/bin/sh", ["-c", script]).ask(soon());
            assert_eq!((ours.outcome, ours.output), (plain.outcome, plain.output));
        }
    }

    #[test]
    fn a_script_is_not_on_the_command_line() {
        let seen = Command::shell("PASSWORD=hunter2 cat /proc/$$/cmdline; :").ask(soon());
        assert!(seen.output.starts_with("/bin/sh") && !seen.output.contains("hunter2"));
    }
}

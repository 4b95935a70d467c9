//! `health-watch VERB [UNIT] [PROBE-WORD...]`

use std::ffi::OsString;
use std::time::Duration;

use argh::FromArgs;

use crate::cli::{self, Error};
use crate::duration;
use crate::sys::output;
use crate::sys::process::Exit;
use crate::sys::service::Owner;
use crate::watch::admin;
use crate::watch::scope::{Name, Scope};
use crate::watch::status::{self, Service, render};
use crate::watch::watcher::{self, End};

/// EX_CONFIG, after which the watcher's unit does not start it again.
const EXIT_BAD_SETTINGS: u8 = 78;

/// Watches a service from beside its unit, and restarts it when it is unhealthy.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    usage = "[--user] VERB [UNIT] [PROBE-WORD...]",
    note = "add UNIT PROBE-WORD...  try a check, as health-probe takes it, and watch with it
add UNIT --command CMD  the same, with a shell command
add UNIT                the same, with the check in the unit's file
remove UNIT             stop watching
pause UNIT              go on checking, but restart nothing
resume UNIT             end a pause
status [UNIT]           list every watched or wrapped service, or one
run UNIT                be the watcher; health-watch@.service calls this"
)]
struct Options {
    /// see below
    #[argh(positional, arg_name = "verb")]
    words: Vec<String>,
    /// work on your own units, not the system's
    #[argh(switch)]
    user: bool,
    /// add: check with this shell command
    #[argh(option, arg_name = "cmd")]
    command: Option<String>,
    /// add: do not try the check first
    #[argh(switch)]
    force: bool,
    /// pause: resume after this long
    #[argh(
        option,
        long = "for",
        arg_name = "duration",
        from_str_fn(duration::parse_positive)
    )]
    span: Option<Duration>,
    /// status: print JSON
    #[argh(switch)]
    json: bool,
    /// status: print metrics
    #[argh(switch)]
    prometheus: bool,
}

pub fn main(args: &[OsString]) -> cli::Result {
    let (own, probe) = split_off_probe(args);
    let options: Options = cli::parse("health-watch", &own)?;
    let words: Vec<_> = options.words.iter().map(String::as_str).collect();
    let verb = words.first().copied().unwrap_or("status");
    for (is_given, option, its_verb) in [
        (options.command.is_some(), "--command", "add"),
        (options.force, "--force", "add"),
        (options.span.is_some(), "--for", "pause"),
        (options.json, "--json", "status"),
        (options.prometheus, "--prometheus", "status"),
    ] {
        if is_given && verb != its_verb {
            return Err(Error::usage(format!(
                "{option} applies only to {its_verb}; remove it"
            )));
        }
    }
    // One unit file serves both kinds of manager.
    let is_user =
        options.user || (verb == "run" && Owner::of("self").is_some_and(|it| it.user.is_some()));
    let scope = &if is_user {
        Scope::user().map_err(Error::usage)?
    } else {
        Scope::system()
    };
    let name = |unit| Name::parse(unit).map_err(Error::usage);

    let answer = match words[..] {
        [] | ["status"] => return show_status(scope, None, &options),
        ["status", unit] => return show_status(scope, Some(name(unit)?), &options),
        ["run", unit] => {
            return match watcher::run(scope, &name(unit)?) {
                End::ServiceIsStopped => Ok(Exit::SUCCESS),
                End::BadSettings(problem) => Err(Error::new(EXIT_BAD_SETTINGS, problem)),
                End::Interrupted(cause) => Err(Error::new(1, cause)),
            };
        }
        ["add", unit] => {
            let name = name(unit)?;
            let line = check_line(options.command.as_deref(), &probe).map_err(Error::usage)?;
            admin::add(scope, &name, line.as_deref(), options.force)
        }
        ["remove", unit] => admin::remove(scope, &name(unit)?),
        ["pause", unit] => admin::pause(scope, &name(unit)?, options.span),
        ["resume", unit] => admin::resume(scope, &name(unit)?),
        _ => {
            return Err(Error::usage(
                "write status, or one of add, remove, pause and resume with one unit; see health-watch --help",
            ));
        }
    };
    output::print(&(answer.map_err(|problem| Error::new(1, problem))? + "\n"));
    Ok(Exit::SUCCESS)
}

/// After `add UNIT`, every word that is not one of our options is the probe's.
fn split_off_probe(args: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    const SWITCHES: [&str; 5] = ["--user", "--force", "-h", "--help", "--version"];
    let (mut own, mut probe, mut positionals) = (Vec::new(), Vec::new(), Vec::new());
    let mut args = args.iter();
    while let Some(word) = args.next() {
        if word == "--command" {
            own.extend([word].into_iter().chain(args.next()).cloned());
        } else if SWITCHES.iter().any(|it| word == it)
            || word.as_encoded_bytes().starts_with(b"--command=")
        {
            own.push(word.clone());
        } else if matches!(positionals[..], [verb, _] if verb == "add") {
            probe.push(word.clone());
        } else {
            positionals.extend((!cli::is_option(word)).then_some(word));
            own.push(word.clone());
        }
    }
    (own, probe)
}

fn check_line(command: Option<&str>, probe: &[OsString]) -> Result<Option<String>, String> {
    let words: Option<Vec<_>> = probe.iter().map(|word| word.to_str()).collect();
    match (command, &words.ok_or("the probe is not UTF-8")?[..]) {
        (None, []) => Ok(None),
        (None, words) => admin::probe_line(words).map(Some),
        (Some(script), []) => admin::command_line(script).map(Some),
        (Some(_), _) => {
            Err("give a probe or --command, not both; put quotes around the command".into())
        }
    }
}

fn show_status(scope: &Scope, only: Option<Name>, options: &Options) -> cli::Result {
    let render = match (options.json, options.prometheus) {
        (false, false) => render::table,
        (true, false) => render::json,
        (false, true) => render::metrics,
        (true, true) => return Err(Error::usage("give --json or --prometheus, not both")),
    };
    let mut services = status::gather(scope).map_err(|problem| Error::new(1, problem))?;
    if let Some(name) = only {
        services.retain(|service| service.is(&name));
        if services.is_empty() {
            return Err(Error::new(
                1,
                format!("{name} is neither watched nor wrapped"),
            ));
        }
    }
    output::print(&render(&services));
    Ok(Exit::Code(
        services.iter().any(Service::needs_attention).into(),
    ))
}

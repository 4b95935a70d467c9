//! `add`, `remove`, `pause` and `resume`. Each gives a line for the admin, or the cause and the fix.

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use super::network::{self, Network};
use super::record::{self, Pause, Store};
use super::scope::{MANAGER_TIMEOUT, Name, Scope};
use super::settings::{self, Settings};
use crate::check::Runner;
use crate::check::probe::Probe;
use crate::check::systemctl::Properties;
use crate::health::status::{HEALTHY, Trouble};
use crate::sys::{clock, files, signals, wait};
use crate::{config, text};

type Answer = Result<String, String>;

/// The line of a file for a probe's words, which must make sense.
pub fn probe_line(words: &[&str]) -> Answer {
    let line = shlex::try_join(words.iter().copied()).map_err(|error| error.to_string())?;
    Probe::parse(&line).map_err(|problem| match problem.starts_with("Unrecognized argument") {
        true => format!("{problem}; a shell command needs --command 'CMD', and settings such as Interval= go in the watch's file"),
        false => problem,
    })?;
    assignment("Probe", &line)
}

pub fn command_line(script: &str) -> Answer {
    assignment("Command", script.trim())
}

fn assignment(key: &str, value: &str) -> Answer {
    if value.is_empty() || value.contains(['\n', '\r']) || value.ends_with('\\') {
        return Err(r"the check must be one line, with no \ at its end; use a script, or write \r and \n for --send".into());
    }
    Ok(format!("{key}={value}"))
}

/// Without a `line`, the watch is that of the file which is there.
pub fn add(scope: &Scope, name: &Name, line: Option<&str>, force: bool) -> Answer {
    require_rights(scope)?;
    let keys = format!(
        "Id,LoadState,ActiveState,SubState,ConsistsOf,{}",
        network::PROPERTIES
    );
    let unit = scope.show(&name.service(), &keys)?;
    let flag = scope.flag();
    match unit.get("LoadState") {
        "loaded" => {}
        "not-found" => {
            return Err(format!(
                "there is no {name}.service; systemctl{flag} list-unit-files --type=service has the names"
            ));
        }
        state => {
            return Err(format!(
                "{name}.service is {state}; see systemctl{flag} status {name}"
            ));
        }
    }
    // An alias gives way to the real name, which `status` and `unit:NAME` look for.
    let name = &Name::parse(unit.get("Id"))?;
    if let (false, "exited", Some(part)) = (
        force,
        unit.get("SubState"),
        unit.get("ConsistsOf").split_whitespace().next(),
    ) {
        return Err(format!(
            "{name}.service only groups other units; watch the one that runs, such as {part}"
        ));
    }

    let path = settings::own_path(scope, name);
    let text = line.map(settings::render);
    let settings = match &text {
        Some(text) => Settings::parse(name, path.clone(), Ok(text.clone()))?,
        None => Settings::load(scope, name)?.0,
    };
    let previous = match untouched(&path) {
        Err(Edited) if text.is_some() => {
            let path = path.display();
            return Err(format!(
                "{path} has been edited, so it is kept; change it there and run health-watch{flag} add {name}, or delete it"
            ));
        }
        previous => previous.ok().flatten(),
    };
    if !force {
        try_check(name, &unit, &settings)?;
    }

    let was_enabled = is_enabled(scope, name);
    let write = |text: &str| {
        files::replace(&path, text.as_bytes(), files::PRIVATE)
            .map_err(|it| text::file_error(&path, &it))
    };
    let started =
        (text.as_deref().map_or(Ok(()), write)).and_then(|()| start(scope, name, &settings, force));
    // After Ctrl-C no systemctl can be run, and half of an undoing would leave a watch with no file.
    if started.is_err() && signals::told_to_stop() {
        return Err(format!(
            "interrupted; finish with health-watch{flag} add {name}, or undo with remove"
        ));
    }
    started.inspect_err(|_| {
        if text.is_some() {
            let _ = previous
                .as_deref()
                .map_or_else(|| record::remove(&path), write);
        }
        let _ = match was_enabled {
            true => scope.order(&["restart"], &name.watcher()),
            false => stop(scope, name),
        };
    })
}

fn try_check(name: &Name, unit: &Properties, settings: &Settings) -> Result<(), String> {
    // As in the watcher's unit.
    env::set_current_dir("/").map_err(|error| text::os_error(&error))?;
    Network::join(unit)?;
    let attempt = super::attempt(&mut Runner::new(settings.check.check()), settings);
    let Some(reason) = attempt.failure else {
        return Ok(());
    };
    let said =
        (attempt.output.trim().lines().last()).map_or(String::new(), |line| format!(" ({line})"));
    Err(match unit.get("ActiveState") {
        "active" => format!("the check fails now: {reason}{said}; mend it, or add --force"),
        state => format!("the check fails now, and {name} is {state}; start it, or add --force"),
    })
}

fn start(scope: &Scope, name: &Name, settings: &Settings, force: bool) -> Answer {
    let watcher = name.watcher();
    scope.order(&["enable"], &watcher)?;
    if !matches!(
        scope
            .show(&name.service(), "ActiveState")?
            .get("ActiveState"),
        "active" | "reloading"
    ) {
        return Ok(format!("{name} will be watched from its next start"));
    }
    scope.order(&["restart"], &watcher)?;

    // The watcher lacks our environment, so only its own first result shows that the watch works.
    let deadline = Instant::now() + MANAGER_TIMEOUT + settings.timeout;
    while !force && Instant::now() < deadline {
        let unit = scope.show(&watcher, "ActiveState,StatusText")?;
        if unit.get("StatusText") == HEALTHY {
            break;
        } else if let Some(Trouble { reason, .. }) = Trouble::parse(unit.get("StatusText")) {
            return Err(format!(
                "the check passes here, but not in the watcher: {reason}; it must not need your shell's environment"
            ));
        } else if unit.get("ActiveState") != "active" {
            return Err(format!(
                "the watcher has ended; see journalctl{} -u {watcher}",
                scope.flag()
            ));
        }
        wait::until(Instant::now() + Duration::from_millis(20));
    }
    Ok(format!("{name} is watched"))
}

fn stop(scope: &Scope, name: &Name) -> Result<(), String> {
    scope.order(&["disable", "--now"], &name.watcher())?;
    // It fails unless the watcher had.
    let _ = scope.order(&["reset-failed"], &name.watcher());
    Store::new(scope, name).forget()
}

pub fn remove(scope: &Scope, name: &Name) -> Answer {
    let name = &find_watch(scope, name)?;
    stop(scope, name)?;
    let path = settings::own_path(scope, name);
    Ok(match untouched(&path) {
        Ok(_) => record::remove(&path).map(|()| format!("{name} is no longer watched"))?,
        Err(Edited) => format!(
            "{name} is no longer watched; {} has been edited, so it is kept",
            path.display()
        ),
    })
}

pub fn pause(scope: &Scope, name: &Name, span: Option<Duration>) -> Answer {
    let name = &find_watch(scope, name)?;
    // Rounded up, so that it is never shorter than asked.
    let seconds = span.map(|span| span.as_millis().div_ceil(1000) as i64 + 1);
    let until = seconds.map(|seconds| clock::unix_time() + seconds);
    Store::new(scope, name).set_pause(Some(Pause { until }))?;
    let end = until.map_or_else(
        || format!("health-watch{} resume {name}", scope.flag()),
        text::timestamp,
    );
    Ok(format!("{name} will not be restarted until {end}"))
}

pub fn resume(scope: &Scope, name: &Name) -> Answer {
    let name = &find_watch(scope, name)?;
    Store::new(scope, name).set_pause(None)?;
    Ok(format!("the watch of {name} is not paused"))
}

/// The service may be uninstalled, the file deleted, or the name an alias.
fn find_watch(scope: &Scope, name: &Name) -> Result<Name, String> {
    require_rights(scope)?;
    let exists = |name: &Name| settings::path(scope, name).is_some() || is_enabled(scope, name);
    if exists(name) {
        return Ok(name.clone());
    }
    let real = Name::parse(scope.show(&name.service(), "Id")?.get("Id")).ok();
    (real.filter(exists)).ok_or_else(|| {
        format!(
            "{name} is not watched; health-watch{} status lists the watches",
            scope.flag()
        )
    })
}

fn is_enabled(scope: &Scope, name: &Name) -> bool {
    scope.order(&["is-enabled"], &name.watcher()).is_ok()
}

fn require_rights(scope: &Scope) -> Result<(), String> {
    if !scope.is_user && !nix::unistd::geteuid().is_root() {
        return Err("this needs root; use sudo, or --user for a unit of your own".into());
    }
    // Ctrl-C then ends a check's processes too.
    signals::watch_for_stop().map_err(|error| text::os_error(&error))
}

struct Edited;

/// The text that `add` wrote, or `None` if there is no file.
fn untouched(path: &Path) -> Result<Option<String>, Edited> {
    match config::read(path) {
        None => Ok(None),
        Some(Ok(text)) if settings::is_untouched(&text) && !path.is_symlink() => Ok(Some(text)),
        Some(_) => Err(Edited),
    }
}

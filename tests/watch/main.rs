//! `health-watch` under a real system manager. Needs root.

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod app;
mod container;
mod life;
mod manual;
mod packaged;
mod status;

use std::thread::{self, Builder};

use container::Container;
use serde_json::Value;

/// A case, and the name of the service that it may use.
type Case = (&'static str, fn(&app::App));

/// Cases mostly wait, so they share one container and run at once.
fn side_by_side(cases: &[Case]) {
    let Some(debian) = Container::boot() else {
        return;
    };
    thread::scope(|scope| {
        for (name, case) in cases {
            let app = app::App::new(&debian, name);
            let thread = Builder::new().name((*name).into());
            thread.spawn_scoped(scope, move || case(&app)).unwrap();
        }
    });
}

/// What `status --json` tells a user without rights.
fn status_of(debian: &Container, name: &str) -> Value {
    let (_, said) = debian.run(&as_alice("health-watch status --json"));
    find_service(&said, name)
}

fn find_service(report: &str, name: &str) -> Value {
    let report: Value = serde_json::from_str(report).unwrap_or_else(|_| panic!("{report}"));
    let mut services = report["services"].as_array().unwrap().iter();
    let found = services.find(|service| service["unit"] == format!("{name}.service"));
    found.cloned().unwrap_or_default()
}

#[track_caller]
fn await_status(debian: &Container, name: &str, is_awaited: impl Fn(&Value) -> bool) -> Value {
    container::patiently(|| {
        let status = status_of(debian, name);
        match is_awaited(&status) {
            true => Ok(status),
            false => Err(format!("{name}: {status}")),
        }
    })
}

fn as_alice(command: &str) -> String {
    format!(
        "setpriv --reuid=alice --regid=alice --init-groups \
         env HOME=/home/alice XDG_RUNTIME_DIR=/run/user/1000 {command}"
    )
}

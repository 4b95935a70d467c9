//! A service that does nothing, with a check that fails on demand and counts its runs.

use std::fs;

use serde_json::Value;

use crate::container::{Container, patiently};

pub struct App<'a> {
    pub debian: &'a Container,
    pub name: &'a str,
}

impl<'a> App<'a> {
    pub fn new(debian: &'a Container, name: &'a str) -> Self {
        Self { debian, name }
    }

    /// In all texts, `APP` stands for the service's name.
    fn fill_in(&self, text: &str) -> String {
        text.replace("APP", self.name)
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.debian.sh(&self.fill_in(script))
    }

    #[track_caller]
    pub fn until(&self, script: &str) -> String {
        self.debian.until(&self.fill_in(script))
    }

    /// Runs a script that must fail with this status and these words.
    #[track_caller]
    pub fn fails(&self, script: &str, code: i32, words: &str) -> String {
        let (status, said) = self.debian.run(&self.fill_in(script));
        let is_expected = status == code && said.contains(&self.fill_in(words));
        assert!(is_expected, "{script}\nexited with {status}: {said}");
        said
    }

    pub fn write(&self, path: &str, contents: &str) {
        (self.debian).write(&self.fill_in(path), &self.fill_in(contents));
    }

    pub fn start(&self, service: &str) {
        let command = match service.contains("ExecStart=") {
            true => "",
            false => "ExecStart=sleep infinity",
        };
        let unit = format!("[Unit]\nStartLimitIntervalSec=0\n[Service]\n{command}\n{service}\n");
        self.write("/etc/systemd/system/APP.service", &unit);
        self.sh("systemctl start APP");
    }

    pub fn configure(&self, watch: &str) {
        let file = format!(
            "[Watch]\nCommand=echo >>/run/APP.checks; test ! -e /run/APP.sick\n\
             Interval=200ms\nTimeout=1min\nRetries=2\n{watch}\n"
        );
        self.write("/etc/health-watch/APP.conf", &file);
    }

    /// Starts and watches it, with these further lines in its unit and in its watch's file.
    pub fn watch(&self, service: &str, watch: &str) {
        self.start(service);
        self.configure(watch);
        assert_eq!(
            self.sh("health-watch add APP"),
            self.fill_in("APP is watched")
        );
    }

    pub fn sicken(&self) {
        self.write("/run/APP.sick", "");
    }

    pub fn heal(&self) {
        self.sh("rm /run/APP.sick");
    }

    pub fn checks(&self) -> u64 {
        let path = self.debian.path(&self.fill_in("/run/APP.checks"));
        fs::metadata(path).map_or(0, |file| file.len())
    }

    /// Waits for twice as many checks as a restart needs.
    #[track_caller]
    pub fn await_checks(&self) {
        let enough = self.checks() + 5;
        patiently(|| {
            (self.checks() >= enough)
                .then_some(())
                .ok_or(self.fill_in("checks of APP"))
        });
    }

    pub fn status(&self) -> Value {
        crate::status_of(self.debian, self.name)
    }

    #[track_caller]
    pub fn await_status(&self, is_awaited: impl Fn(&Value) -> bool) -> Value {
        crate::await_status(self.debian, self.name, is_awaited)
    }

    #[track_caller]
    pub fn await_health(&self, health: &str) -> Value {
        self.await_status(|status| status["health"] == health)
    }

    pub fn invocation(&self) -> String {
        self.debian.show(self.name, "InvocationID")
    }

    /// Asserts that checks go on, and that the service is left as it is.
    #[track_caller]
    pub fn is_left_alone(&self) {
        let invocation = self.invocation();
        self.await_checks();
        assert_eq!(self.status()["restart_count"], 0);
        assert_eq!(self.invocation(), invocation);
    }

    /// Asserts that the watch does restart it, now that nothing stands in the way.
    #[track_caller]
    pub fn is_restarted(&self) {
        self.await_status(|status| status["restart_count"].as_u64() > Some(0));
    }
}

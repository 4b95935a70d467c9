//! Who gets a signal that the wrapper has received, and what it says of the manager's plans. Pure.

use std::time::{Duration, Instant};

use libc::c_int;

use crate::sys::signals::Received;

pub const STOP_SIGNALS: [c_int; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGABRT];

/// The manager sends CONT right after a stop signal. This allows for a machine under load.
const CONT_FOLLOWS_WITHIN: Duration = Duration::from_secs(1);
/// With `SendSIGHUP=yes` a HUP comes after the two, and may be read between them.
const SAME_BURST: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Main,
    Group,
    /// The group, less the main process.
    Helpers,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Stop,
    Reload,
}

#[derive(Clone, Copy)]
pub struct Forwarder {
    stop_group: bool,
    reload_signal: c_int,
    last_stop_signal: Option<(Received, Instant)>,
    /// Every stop by systemd brings a CONT, whatever `KillSignal=` is.
    pub may_be_stopping: bool,
}

impl Forwarder {
    pub fn new(stop_group: bool, reload_signal: c_int) -> Self {
        Self {
            stop_group,
            reload_signal,
            last_stop_signal: None,
            may_be_stopping: false,
        }
    }

    /// A stop signal alone is no request, for the service may live on: redis refuses TERM when it
    /// cannot save, and a JVM answers QUIT with a stack dump. The CONT that follows shows that the
    /// manager is stopping the unit.
    pub fn route(
        &mut self,
        signal: Received,
        now: Instant,
    ) -> (Vec<(Target, Received)>, Option<Request>) {
        let is_quit = |signal: &Received| signal.number == libc::SIGQUIT;
        let is_stop = STOP_SIGNALS.contains(&signal.number);
        let is_cont = signal.number == libc::SIGCONT;
        let confirmed = (self.last_stop_signal)
            .filter(|(_, at)| is_cont && now - *at < CONT_FOLLOWS_WITHIN)
            .map(|(stop, _)| stop);
        self.may_be_stopping |= is_stop || is_cont;

        let mut request = confirmed.map(|_| Request::Stop);
        if is_stop {
            self.last_stop_signal = Some((signal, now));
        } else if signal.number == self.reload_signal {
            // Under Type=notify-reload the next CONT belongs to this signal.
            self.last_stop_signal
                .take_if(|(_, at)| now - *at > SAME_BURST);
            request = Some(Request::Reload);
        }

        let mut deliveries = Vec::new();
        if self.stop_group && (confirmed.is_some() || (is_stop && !is_quit(&signal))) {
            deliveries.extend(
                confirmed
                    .filter(is_quit)
                    .map(|quit| (Target::Helpers, quit)),
            );
            deliveries.push((Target::Group, signal));
        } else {
            deliveries.push((Target::Main, signal));
        }
        (deliveries, request)
    }
}

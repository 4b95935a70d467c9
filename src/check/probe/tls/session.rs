//! One TLS connection.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::{AlertDescription as Alert, CertificateError as Fault, ClientConnection, Error};

use super::store::OUTDATED_AUTHORITY;
use super::trust::Trust;
use crate::check::probe::stream::Stream;
use crate::check::probe::{failure, unhealthy};
use crate::check::{Failure, Outcome, task};

const NO_COMMON_SUITE: &str = "the server refused the TLS handshake: it wants a client \
    certificate, or has none of our cipher suites, which are ECDHE with AES-GCM or ChaCha20";

pub struct Session {
    pub(super) connection: Box<ClientConnection>,
    pub(super) trust: Arc<Trust>,
}

impl Session {
    pub async fn shake_hands(&mut self, stream: &mut Stream) -> Outcome {
        while self.connection.is_handshaking() {
            let progress = task::complete(|| self.connection.complete_io(stream)).await;
            progress.map_err(handshake_failure)?;
        }
        Ok(())
    }

    /// The verdict on the certificate, if the handshake has left that for later.
    pub fn verify_late(&self) -> Outcome {
        let chain = self.connection.peer_certificates().unwrap_or_default();
        (self.trust.verify_late(chain)).map_err(|error| handshake_failure(io::Error::other(error)))
    }

    pub fn read(&mut self, stream: &mut Stream, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = rustls::Stream::new(&mut *self.connection, stream).read(buffer);
        match outcome.as_ref().map_err(io::Error::kind) {
            // Many servers end TLS without saying so. A short reply cannot pass for a good one.
            Err(io::ErrorKind::UnexpectedEof) => Ok(0),
            Err(io::ErrorKind::WouldBlock) => Err(stream.wait_for_input()),
            _ => outcome,
        }
    }

    /// What the socket does not take now goes out with the next read or write.
    pub fn write(&mut self, stream: &mut Stream, bytes: &[u8]) -> io::Result<usize> {
        while self.connection.wants_write() {
            self.connection.write_tls(stream)?;
        }
        rustls::Stream::new(&mut *self.connection, stream).write(bytes)
    }

    pub fn say_goodbye(&mut self, stream: &mut Stream) {
        self.connection.send_close_notify();
        let _ = self.connection.write_tls(stream);
    }
}

/// Our own words, where those of rustls would quote the certificate or the clock, or say little.
fn handshake_failure(error: io::Error) -> Failure {
    let certificate = |fault| unhealthy(format!("the server's certificate {fault}"));
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidMessage(_)) => unhealthy("the server does not speak TLS"),
        Some(Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity)) => {
            unhealthy(NO_COMMON_SUITE)
        }
        Some(Error::AlertReceived(Alert::ProtocolVersion)) => {
            unhealthy("the server speaks neither TLS 1.2 nor 1.3")
        }
        Some(Error::InvalidCertificate(fault)) => match fault {
            Fault::UnknownIssuer | Fault::BadSignature => {
                certificate("is not trusted; see --cacert")
            }
            _ if *fault == OUTDATED_AUTHORITY => {
                certificate("is from an authority that is out of date")
            }
            Fault::Expired | Fault::ExpiredContext { .. } => certificate("has expired"),
            Fault::NotValidYet | Fault::NotValidYetContext { .. } => {
                certificate("is not valid yet")
            }
            Fault::NotValidForName | Fault::NotValidForNameContext { .. } => {
                certificate("does not list this host among its alternative names; see --tls-name")
            }
            _ => failure("TLS handshake", error),
        },
        _ => failure("TLS handshake", error),
    }
}

//! TLS for `https://` and `grpcs://`.

use std::sync::Arc;
use std::{io, mem};

use rustls::client::Resumption;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, ClientConnection, Error, StreamOwned};

use super::connection::{Connection, Transport};
use super::options::read_file;
use super::store::{OUTDATED_AUTHORITY, Store};
use super::stream::Stream;
use super::trust::{self, Trust};
use super::{Failure, Options, failure, unhealthy};

pub struct Client {
    config: Arc<ClientConfig>,
    server: ServerName<'static>,
}

impl Client {
    pub fn new(host: &str, http2: bool, options: &mut Options) -> Result<Self, String> {
        let server = ServerName::try_from(host.to_owned())
            .map_err(|_| "the target's host is not a name that a certificate can have")?;
        // Deprecated for its lack of post-quantum key exchange. The alternative, aws-lc,
        // is a large C library for every distribution to build.
        #[allow(deprecated)]
        let provider = ring::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let store = match (options.cacert.take(), mem::take(&mut options.insecure)) {
            (Some(_), true) => return Err("--insecure would ignore --cacert; remove one".into()),
            (Some(path), false) => Some(own_store(&path)?.into()),
            (None, true) => None,
            (None, false) => Some(trust::system_store()?),
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Trust { store, algorithms }));
        let mut config = match (options.cert.take(), options.key.take()) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => return Err("--key needs --cert".into()),
            (Some(cert), key) => {
                let (chain, key) = identity(&cert, key.as_deref())?;
                builder
                    .with_client_auth_cert(chain, key)
                    .map_err(unusable_identity)?
            }
        };
        config.alpn_protocols = vec![if http2 { "h2" } else { "http/1.1" }.into()];
        // A resumed session would hide a certificate that has expired or been replaced.
        config.resumption = Resumption::disabled();
        Ok(Self {
            config: Arc::new(config),
            server,
        })
    }

    // Inlined, its large frame would cost plain connections pages of stack.
    #[inline(never)]
    pub fn shake_hands(&self, mut stream: Stream) -> Result<Connection, Failure> {
        let mut session = ClientConnection::new(Arc::clone(&self.config), self.server.clone())
            .map_err(|error| handshake_failure(io::Error::other(error)))?;
        while session.is_handshaking() {
            session
                .complete_io(&mut stream)
                .map_err(handshake_failure)?;
        }
        Ok(Connection::new(StreamOwned::new(session, stream)))
    }
}

impl Transport for StreamOwned<ClientConnection, Stream> {
    fn stream(&mut self) -> &mut Stream {
        &mut self.sock
    }

    fn say_goodbye(&mut self) {
        self.conn.send_close_notify();
        let _ = self.conn.write_tls(&mut self.sock);
    }
}

fn own_store(path: &str) -> Result<Store, String> {
    let certificates = certificates("--cacert", path)?;
    let count = certificates.len();
    Some(Store::new(certificates))
        .filter(|store| store.count() == count)
        .ok_or_else(|| format!("--cacert: {path} has a damaged certificate; replace it"))
}

fn certificates(option: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = read_file(option, path)?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    // The parser passes over what it does not know.
    let blocks = text.matches("CERTIFICATE-----").count() / 2;
    found
        .ok()
        .filter(|found| blocks > 0 && found.len() == blocks)
        .ok_or_else(|| {
            if text.contains("BEGIN TRUSTED CERTIFICATE") {
                format!(
                    "{option}: {path} has a TRUSTED CERTIFICATE; make a plain one with openssl x509"
                )
            } else {
                format!(
                    "{option}: {path} must hold certificates in PEM form, each on lines of its own"
                )
            }
        })
}

fn identity(
    cert: &str,
    key: Option<&str>,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), String> {
    let chain = certificates("--cert", cert)?;
    let path = key.unwrap_or(cert);
    let key = PrivateKeyDer::from_pem_slice(read_file("--key", path)?.as_bytes())
        .map_err(|_| format!("{path} holds no unencrypted PEM key; name one with --key"))?;
    Ok((chain, key))
}

fn unusable_identity(error: Error) -> String {
    match error {
        Error::InconsistentKeys(_) => "--key is not the key of --cert; give a matching pair".into(),
        Error::InvalidCertificate(_) => "--cert must be an X.509 version 3 certificate".into(),
        _ => "--key must be RSA of 2048 bits or more, ECDSA P-256 or P-384, or Ed25519".into(),
    }
}

/// Our own words, where those of rustls would quote the certificate or the clock.
fn handshake_failure(error: io::Error) -> Failure {
    use CertificateError as Fault;
    let fault = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidMessage(_)) => return unhealthy("the server does not speak TLS"),
        Some(Error::InvalidCertificate(fault)) => match fault {
            Fault::UnknownIssuer | Fault::BadSignature => "is not trusted; see --cacert",
            _ if *fault == OUTDATED_AUTHORITY => "is from an authority that is out of date",
            Fault::Expired | Fault::ExpiredContext { .. } => "has expired",
            Fault::NotValidYet | Fault::NotValidYetContext { .. } => "is not valid yet",
            Fault::NotValidForName | Fault::NotValidForNameContext { .. } => {
                "does not list this host among its alternative names"
            }
            _ => return failure("TLS handshake", error),
        },
        _ => return failure("TLS handshake", error),
    };
    unhealthy(format!("the server's certificate {fault}"))
}

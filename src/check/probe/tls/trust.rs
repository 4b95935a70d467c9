//! Which servers to believe.

use std::sync::{Mutex, PoisonError};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

use super::store::Store;
use crate::check::Failure;

type Signed = Result<HandshakeSignatureValid, Error>;

#[derive(Debug)]
pub enum Anchors {
    Own(Store),
    System(Mutex<Store>),
}

impl Anchors {
    pub fn system() -> Result<Self, Failure> {
        match system_store() {
            store if store.count() > 0 => Ok(Self::System(store.into())),
            _ => Err(Failure::Missing(
                "the system trusts no certificate; install ca-certificates, or give --cacert"
                    .into(),
            )),
        }
    }

    fn vouch(&self, verify: impl Fn(&Store) -> Result<(), Error>) -> Result<(), Error> {
        match self {
            Self::Own(store) => verify(store),
            // It is hundreds of files, so it is read again only when it may be out of date.
            Self::System(store) => {
                let mut store = store.lock().unwrap_or_else(PoisonError::into_inner);
                verify(&store).or_else(|_| {
                    *store = system_store();
                    verify(&store)
                })
            }
        }
    }
}

fn system_store() -> Store {
    Store::new(rustls_native_certs::load_native_certs().certs)
}

#[derive(Debug)]
pub struct Trust {
    /// None under `--insecure`.
    pub anchors: Option<Anchors>,
    pub algorithms: WebPkiSupportedAlgorithms,
    pub server: ServerName<'static>,
    /// The certificate is judged only after the handshake.
    pub is_late: bool,
}

impl Trust {
    pub fn verify_late(&self, chain: &[CertificateDer]) -> Result<(), Error> {
        match chain {
            _ if !self.is_late => Ok(()),
            [presented, intermediates @ ..] => {
                self.verify(presented, intermediates, UnixTime::now())
            }
            [] => Err(Error::NoCertificatesPresented),
        }
    }

    fn verify(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        let Some(anchors) = &self.anchors else {
            return Ok(());
        };
        anchors.vouch(|store| store.verify(presented, intermediates, now, &self.algorithms))?;
        verify_server_name(&presented.try_into()?, &self.server)
    }

    /// Even the signature is skipped, since webpki cannot read the key of an old certificate.
    fn unless_insecure(&self, verify: impl FnOnce() -> Signed) -> Signed {
        match self.anchors {
            Some(_) => verify(),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _server: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.is_late {
            self.verify(presented, intermediates, now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        seal: &DigitallySignedStruct,
    ) -> Signed {
        self.unless_insecure(|| verify_tls12_signature(text, by, seal, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        seal: &DigitallySignedStruct,
    ) -> Signed {
        self.unless_insecure(|| verify_tls13_signature(text, by, seal, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

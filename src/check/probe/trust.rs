//! Which servers to believe.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

use super::store::Store;

type Signed = Result<HandshakeSignatureValid, Error>;

/// Loaded by the first probe that needs it, and shared with the rest.
pub fn system_store() -> Result<Arc<Store>, &'static str> {
    static STORE: LazyLock<Arc<Store>> =
        LazyLock::new(|| Store::new(rustls_native_certs::load_native_certs().certs).into());
    match STORE.count() {
        0 => Err("the system trusts no certificate; install ca-certificates, or give --cacert"),
        _ => Ok(Arc::clone(&STORE)),
    }
}

#[derive(Debug)]
pub struct Trust {
    /// None under `--insecure`.
    pub store: Option<Arc<Store>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    /// Even the signature is skipped, since webpki cannot read the key of an old certificate.
    fn unless_insecure(&self, verify: impl FnOnce() -> Signed) -> Signed {
        match self.store {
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
        server: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(store) = &self.store {
            store.verify(presented, intermediates, now, &self.algorithms)?;
            verify_server_name(&presented.try_into()?, server)?;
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

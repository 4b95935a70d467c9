//! Which server certificates to believe.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// Loaded by the first probe that needs it, and shared with the rest.
static SYSTEM_STORE: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut store: RootCertStore = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(store)
});

#[derive(Debug)]
pub struct Trust {
    /// None under `--insecure`.
    roots: Option<Arc<RootCertStore>>,
    /// The certificates of `--cacert`, one of which may be the server's own.
    named: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn system(algorithms: WebPkiSupportedAlgorithms) -> Result<Self, String> {
        if SYSTEM_STORE.is_empty() {
            return Err(
                "the system trusts no certificate; install ca-certificates, or give --cacert"
                    .into(),
            );
        }
        Ok(Self {
            roots: Some(Arc::clone(&SYSTEM_STORE)),
            ..Self::anybody(algorithms)
        })
    }

    pub fn only(
        named: Vec<CertificateDer<'static>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Result<Self, Error> {
        let mut roots: RootCertStore = RootCertStore::empty();
        for certificate in &named {
            roots.add(certificate.clone())?;
        }
        Ok(Self {
            roots: Some(Arc::new(roots)),
            named,
            algorithms,
        })
    }

    pub fn anybody(algorithms: WebPkiSupportedAlgorithms) -> Self {
        Self {
            roots: None,
            named: Vec::new(),
            algorithms,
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
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed: ParsedCertificate = presented.try_into()?;
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        ) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which webpki
            // refuses for a server. It has checked the dates by the time that it says so.
            Err(error) if is_an_authority(&error) => {
                if !self.named.contains(presented) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
            }
            outcome => outcome?,
        }
        verify_server_name(&parsed, server)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.roots {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_an_authority(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    matches!(
        other.0.downcast_ref(),
        Some(webpki::Error::CaUsedAsEndEntity)
    )
}

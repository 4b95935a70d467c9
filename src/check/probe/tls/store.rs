//! Trusted certificates, and the verdict on a server's chain.
//!
//! webpki takes an anchor for a name and a key, and would trust one that has expired or is no
//! authority. It also refuses a server's own self-signed certificate. People expect what OpenSSL
//! does, so the anchors are picked here for each chain.

use std::iter;

use rustls::client::verify_server_cert_signed_by_trust_anchor as verify_chain;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::{CertificateError, Error, RootCertStore};
use webpki::Error as Fault;
use webpki::{EndEntityCert, KeyUsage, anchor_from_trusted_cert};

use super::role::{self, OnOriginal};

/// Stands for "its authority is out of date", for which rustls has no error.
pub const OUTDATED_AUTHORITY: CertificateError = CertificateError::ApplicationVerificationFailure;

#[derive(Debug)]
pub struct Store(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    subject: Vec<u8>,
    certificate: CertificateDer<'static>,
}

enum Standing {
    Authority,
    Leaf,
    Outdated,
}

impl Store {
    /// Leaves out what is damaged.
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let entries = certificates.into_iter().filter_map(|certificate| {
            let subject = anchor_from_trusted_cert(&certificate)
                .ok()?
                .subject
                .to_vec();
            Some(Entry {
                subject,
                certificate,
            })
        });
        Self(entries.collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn verify(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let is_listed = self.0.iter().any(|entry| entry.certificate == *presented);
        let unmarked = match standing(presented, now) {
            Some(Standing::Authority | Standing::Leaf) if is_listed => return Ok(()),
            Some(Standing::Authority) => role::unmarked(presented),
            _ => None,
        };

        let chain: Vec<EndEntityCert> = iter::once(presented)
            .chain(intermediates)
            .filter_map(|certificate| certificate.try_into().ok())
            .collect();
        let is_named = |entry: &&Entry| chain.iter().any(|link| link.issuer() == entry.subject);
        let mut anchors = RootCertStore::empty();
        let mut untrusted = CertificateError::UnknownIssuer;
        for Entry { certificate, .. } in self.0.iter().filter(is_named) {
            match standing(certificate, now) {
                Some(Standing::Authority) => anchors.add(certificate.clone())?,
                Some(Standing::Outdated) => untrusted = OUTDATED_AUTHORITY,
                Some(Standing::Leaf) | None => {}
            }
        }
        let verify = |leaf: &[u8], algorithms: &[&dyn SignatureVerificationAlgorithm]| {
            let leaf = CertificateDer::from(leaf);
            verify_chain(
                &(&leaf).try_into()?,
                &anchors,
                intermediates,
                now,
                algorithms,
            )
        };
        let outcome = match &unmarked {
            None => verify(presented, algorithms.all),
            Some(copy) => {
                let adapt = |&algorithm| OnOriginal {
                    algorithm,
                    copy,
                    original: presented,
                };
                let adapted: Vec<_> = algorithms.all.iter().map(adapt).collect();
                verify(copy, &adapted.iter().map(|it| it as _).collect::<Vec<_>>())
            }
        };
        match outcome {
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                Err(untrusted.into())
            }
            outcome => outcome,
        }
    }
}

/// webpki shows neither a certificate's dates nor its role. But asked to verify one against no
/// anchors, it complains of the dates first, then of the role, and last of the unknown issuer.
fn standing(certificate: &CertificateDer, now: UnixTime) -> Option<Standing> {
    let complaint = EndEntityCert::try_from(certificate).and_then(|parsed| {
        parsed
            .verify_for_usage(&[], &[], &[], now, KeyUsage::server_auth(), None, None)
            .map(drop)
    });
    match complaint.err()? {
        Fault::CertExpired { .. } | Fault::CertNotValidYet { .. } => Some(Standing::Outdated),
        Fault::CaUsedAsEndEntity => Some(Standing::Authority),
        Fault::UnknownIssuer => Some(Standing::Leaf),
        _ => None,
    }
}

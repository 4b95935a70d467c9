//! The options of TLS, and the files that they name.

mod role;
mod session;
mod store;
mod trust;

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, mem};

use rustls::client::Resumption;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, Error};

use super::option_file::OptionFile;
use super::url::Url;
use super::{Failure, Options};
pub use session::Session;
use store::Store;
use trust::{Anchors, Trust};

pub struct Client {
    server: ServerName<'static>,
    protocol: Option<&'static str>,
    insecure: bool,
    /// MySQL blocks a host that keeps breaking off handshakes.
    verifies_late: bool,
    cacert: Option<OptionFile>,
    cert: Option<OptionFile>,
    key: Option<OptionFile>,
    /// Kept until one of those files changes.
    loaded: Mutex<Option<(Vec<Stamp>, Loaded)>>,
}

type Loaded = (Arc<ClientConfig>, Arc<Trust>);

/// A file's inode, size and time of change, if it is there.
type Stamp = Option<(u64, u64, i64, i64)>;

impl Client {
    pub fn new(url: &Url, options: &mut Options) -> Result<Self, String> {
        let file = |option, path: &mut Option<String>| {
            (path.take().map(|path| OptionFile::new(option, path))).transpose()
        };
        let (name, whose) = match options.tls_name.take() {
            Some(name) => (name, "--tls-name"),
            None => (url.host().to_owned(), "the target's host"),
        };
        let client = Self {
            server: ServerName::try_from(name)
                .map_err(|_| format!("{whose} is not a name that a certificate can have"))?,
            protocol: match url.scheme() {
                "https" => Some("http/1.1"),
                "grpcs" => Some("h2"),
                _ => None,
            },
            verifies_late: url.scheme() == "mysql",
            insecure: mem::take(&mut options.insecure),
            cacert: file("--cacert", &mut options.cacert)?,
            cert: file("--cert", &mut options.cert)?,
            key: file("--key", &mut options.key)?,
            loaded: Mutex::default(),
        };
        if client.insecure && client.cacert.is_some() {
            return Err("--insecure would ignore --cacert; remove one".into());
        }
        if client.key.is_some() && client.cert.is_none() {
            return Err("--key needs --cert".into());
        }
        Ok(client)
    }

    pub fn reads_files(&self) -> bool {
        !self.insecure || self.cert.is_some()
    }

    // Inlined, its large frame would cost plain connections pages of stack.
    #[inline(never)]
    pub fn session(&self) -> Result<Session, Failure> {
        let files = [&self.cacert, &self.cert, &self.key].into_iter().flatten();
        let stamps: Vec<_> = files.map(stamp).collect();
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let current = match loaded.take() {
            Some((known, current)) if known == stamps => current,
            _ => self.load()?,
        };
        let (config, trust) = loaded.insert((stamps, current)).1.clone();
        let connection = ClientConnection::new(config, self.server.clone()).map_err(trouble)?;
        Ok(Session {
            connection: connection.into(),
            trust,
        })
    }

    fn load(&self) -> Result<Loaded, Failure> {
        // Deprecated for its lack of post-quantum key exchange. The alternative, aws-lc,
        // is a large C library for every distribution to build.
        #[allow(deprecated)]
        let provider = ring::default_provider();
        let trust = Arc::new(Trust {
            anchors: match &self.cacert {
                Some(file) => Some(Anchors::Own(own_store(file)?)),
                None if self.insecure => None,
                None => Some(Anchors::system()?),
            },
            algorithms: provider.signature_verification_algorithms,
            server: self.server.clone(),
            is_late: self.verifies_late,
        });
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(trouble)?
            .dangerous()
            .with_custom_certificate_verifier(trust.clone());
        let mut config = match &self.cert {
            None => builder.with_no_client_auth(),
            Some(cert) => {
                let chain = certificates(cert)?;
                let key = private_key(self.key.as_ref().unwrap_or(cert))?;
                (builder.with_client_auth_cert(chain, key)).map_err(unusable_identity)?
            }
        };
        config.alpn_protocols.extend(self.protocol.map(Vec::from));
        // A resumed session would hide a certificate that has expired or been replaced.
        config.resumption = Resumption::disabled();
        Ok((config.into(), trust))
    }
}

fn stamp(file: &OptionFile) -> Stamp {
    let facts = (file.inherited.is_none()).then(|| fs::metadata(&file.path).ok())??;
    Some((facts.ino(), facts.len(), facts.ctime(), facts.ctime_nsec()))
}

fn own_store(file: &OptionFile) -> Result<Store, Failure> {
    let certificates = certificates(file)?;
    let count = certificates.len();
    Some(Store::new(certificates))
        .filter(|store| store.count() == count)
        .ok_or_else(|| file.unusable("has a damaged certificate; replace it"))
}

fn certificates(file: &OptionFile) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let text = file.read()?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    // The parser passes over what it does not know.
    let blocks = text.matches("CERTIFICATE-----").count() / 2;
    match found {
        Ok(found) if blocks > 0 && found.len() == blocks => Ok(found),
        _ if text.contains("BEGIN TRUSTED CERTIFICATE") => {
            Err(file.unusable("has a TRUSTED CERTIFICATE; make a plain one with openssl x509"))
        }
        _ => Err(file.unusable("must hold certificates in PEM form, each on lines of its own")),
    }
}

fn private_key(file: &OptionFile) -> Result<PrivateKeyDer<'static>, Failure> {
    PrivateKeyDer::from_pem_slice(file.read()?.as_bytes())
        .map_err(|_| file.unusable("holds no unencrypted PEM key; name one with --key"))
}

fn unusable_identity(error: Error) -> Failure {
    let reason = match error {
        Error::InconsistentKeys(_) => "--key is not the key of --cert; give a matching pair",
        Error::InvalidCertificate(_) => "--cert must be an X.509 version 3 certificate",
        _ => "--key must be RSA of 2048 bits or more, ECDSA P-256 or P-384, or Ed25519",
    };
    Failure::Missing(reason.into())
}

fn trouble(error: Error) -> Failure {
    Failure::Trouble(error.to_string())
}

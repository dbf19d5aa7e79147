//! Which certificates of a source are accepted.
//!
//! rustls has the web's rules. libpq also takes a self-signed certificate that is its own root, and a name that is only
//! in the subject's CN. PostgreSQL's manual has users make both.

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;

#[derive(Debug)]
pub struct Trust {
    /// `None` accepts any chain.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn new(roots: Option<Vec<CertificateDer<'static>>>, checks_name: bool) -> Self {
        Self { roots, checks_name, algorithms: fedgate_api::tls::provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, decoded) = (ParsedCertificate::try_from(own)?, decode(own)?);
        let fields = decoded.tbs_certificate();
        if roots.contains(own) {
            let [first, last] =
                [fields.validity().not_before, fields.validity().not_after].map(|end| end.to_unix_duration());
            if !(first.as_secs()..=last.as_secs()).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)?;
        }
        let common_name = || fields.subject().common_name().ok().flatten().map(|name| name.value().into_owned());
        let is_named_by_subject = matches!(fields.get_extension::<SubjectAltName>(), Ok(None))
            && common_name().is_some_and(|name| covers(&name, &host.to_str()));
        if self.checks_name && !is_named_by_subject {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// By the key alone, since rustls reads no certificate of version 1.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = decode(certificate)?.tbs_certificate().subject_public_key_info().to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode(certificate: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

/// A leading `*` stands for one label.
fn covers(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

//! Which certificates of a source are accepted.
//!
//! rustls has the web's rules. libpq also takes a certificate of version 1, one that is itself an authority, and a name
//! that is only in the subject's CN. PostgreSQL's manual has users make all three.

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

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

    /// A root with name constraints does not count, since only rustls can check those.
    fn issued(&self, root: &Certificate, own: &Certificate) -> bool {
        let (issuer, fields) = (root.tbs_certificate(), own.tbs_certificate());
        issuer.subject() == fields.issuer()
            && matches!(issuer.get_extension::<NameConstraints>(), Ok(None))
            && !matches!(issuer.get_extension(), Ok(Some((_, BasicConstraints { ca: false, .. }))))
            && fields
                .to_der()
                .is_ok_and(|text| has_signed(root, &text, own.signature().raw_bytes(), self.algorithms.all))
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
        let (parsed, decoded) = (ParsedCertificate::try_from(own), decode(own)?);
        let (fields, mut store) = (decoded.tbs_certificate(), RootCertStore::empty());
        store.add_parsable_certificates(roots.iter().cloned());
        let verifying =
            |own| verify_server_cert_signed_by_trust_anchor(own, &store, intermediates, now, self.algorithms.all);
        if let Err(refusal) = parsed.as_ref().map_err(Error::clone).and_then(verifying) {
            let is_authority = matches!(fields.get_extension(), Ok(Some((_, BasicConstraints { ca: true, .. }))));
            let is_issued =
                || roots.iter().filter_map(|root| decode(root).ok()).any(|root| self.issued(&root, &decoded));
            if !(roots.contains(own) || (fields.version() == Version::V1 || is_authority) && is_issued()) {
                return Err(if parsed.is_ok() { refusal } else { CertificateError::UnknownIssuer.into() });
            }
            let [first, last] =
                [fields.validity().not_before, fields.validity().not_after].map(|end| end.to_unix_duration());
            if !(first.as_secs()..=last.as_secs()).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        }
        if self.checks_name && !is_named_by_subject(&decoded, host) {
            verify_server_name(&parsed.map_err(|_| CertificateError::NotValidForName)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    /// In this and the next by the key alone, since rustls reads no certificate of version 1.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let own = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signature.scheme);
        let is_valid = has_signed(&decode(certificate)?, message, signature.signature(), own.map_or(&[], |own| own.1));
        if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = key(&decode(certificate)?).ok_or(CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode(certificate: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn key(certificate: &Certificate) -> Option<SubjectPublicKeyInfoDer<'static>> {
    certificate.tbs_certificate().subject_public_key_info().to_der().ok().map(Into::into)
}

fn has_signed(
    signer: &Certificate,
    text: &[u8],
    signature: &[u8],
    ways: &[&dyn SignatureVerificationAlgorithm],
) -> bool {
    key(signer).is_some_and(|key| {
        RawPublicKeyEntity::try_from(&key)
            .is_ok_and(|key| ways.iter().any(|way| key.verify_signature(*way, text, signature).is_ok()))
    })
}

/// The CN counts unless there is an alternative name of the host's kind.
fn is_named_by_subject(certificate: &Certificate, host: &ServerName) -> bool {
    let is_of_kind = |name: &GeneralName| {
        matches!(
            (name, host),
            (GeneralName::DnsName(_), ServerName::DnsName(_)) | (GeneralName::IpAddress(_), ServerName::IpAddress(_))
        )
    };
    let fields = certificate.tbs_certificate();
    fields.get_extension::<SubjectAltName>().is_ok_and(|names| !names.is_some_and(|own| own.1.0.iter().any(is_of_kind)))
        && fields.subject().common_name().ok().flatten().is_some_and(|name| covers(&name.value(), &host.to_str()))
}

/// A leading `*` stands for one label.
fn covers(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

//! What TLS toward clients and toward sources share.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[expect(deprecated, reason = "it lacks only post-quantum key exchange, and SCRAM and the keyring already use ring")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// At least one.
pub fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let some = all.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) });
    some.map_err(|cause| unreadable("a certificate", path, cause))
}

pub fn private_key(path: &Path) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).map_err(|cause| unreadable("an unencrypted key", path, cause))
}

/// A fault in the file's form is not quoted, as the line may be part of a key.
fn unreadable(what: &str, path: &Path, cause: pem::Error) -> io::Error {
    let cause = if let pem::Error::Io(cause) = cause { cause.to_string() } else { "it holds none as PEM".to_owned() };
    io::Error::other(format!("could not read {what} from {}: {cause}", path.display()))
}

//! TLS toward a source, with the meanings that libpq gives to `sslmode` and its files.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use fedgate_api::tls::{certificates, private_key, provider};
use fedgate_api::{Error, OptionKind, OptionSpec, Options, Result, SqlState, tcp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::{TlsConnector, rustls};
use tokio_util::either::Either;

use crate::trust::Trust;

pub const MODE: OptionSpec = OptionSpec::optional(
    "SSLMODE",
    OptionKind::Choice(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
);
pub const ROOTS: OptionSpec = OptionSpec::optional("SSLROOTCERT", OptionKind::PathOr(SYSTEM));
pub const CERTIFICATE: OptionSpec = OptionSpec::optional("SSLCERT", OptionKind::Path);
pub const KEY: OptionSpec = OptionSpec::optional("SSLKEY", OptionKind::Path);
/// As SSLROOTCERT, the authorities that the operating system trusts.
const SYSTEM: &str = "system";
/// In the home directory.
const DEFAULT_ROOTS: &str = ".postgresql/root.crt";

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Tls {
    mode: String,
    roots: Option<String>,
    /// The gateway's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

/// All that it takes to open another socket like a connection's own.
#[derive(Clone)]
pub struct Route {
    /// The address that was reached, since a host name may stand for several machines.
    pub peer: SocketAddr,
    pub tcp_timeout: Duration,
    pub encryption: Option<(TlsConnector, ServerName<'static>)>,
}

impl Tls {
    pub fn new(options: &Options) -> Result<Self> {
        let invalid = |message: &str, hint: &str| Error::new(SqlState::INVALID_OPTION_VALUE, message).with_hint(hint);
        let roots = options.get(ROOTS.name);
        let mode = options.get(MODE.name).unwrap_or(if roots == Some(SYSTEM) { "verify-full" } else { "prefer" });
        if roots == Some(SYSTEM) && mode != "verify-full" {
            let message = "SSLROOTCERT 'system' would accept anybody's certificate under this SSLMODE";
            return Err(invalid(message, "Use SSLMODE 'verify-full'."));
        }
        let identity = match (options.get(CERTIFICATE.name), options.get(KEY.name)) {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => return Err(invalid("SSLCERT and SSLKEY go together", "Give both or neither.")),
        };
        Ok(Self { mode: mode.to_owned(), roots: roots.map(str::to_owned), identity })
    }

    /// For each attempt to log in, whether it asks for TLS.
    pub fn attempts(&self) -> &'static [bool] {
        match self.mode.as_str() {
            "disable" => &[false],
            "allow" => &[false, true],
            "prefer" => &[true, false],
            _ => &[true],
        }
    }

    /// The files are read for each connection, so they can be renewed.
    pub fn encryption(&self, host: &str) -> io::Result<(TlsConnector, ServerName<'static>)> {
        let trust = Trust::new(self.roots()?, self.mode == "verify-full");
        let builder = rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(io::Error::other)?.dangerous().with_custom_certificate_verifier(Arc::new(trust));
        let config = match &self.identity {
            Some((own, key)) => {
                builder.with_client_auth_cert(certificates(own)?, private_key(key)?).map_err(io::Error::other)?
            }
            None => builder.with_no_client_auth(),
        };
        Ok((Arc::new(config).into(), host.to_owned().try_into().map_err(io::Error::other)?))
    }

    /// `None` if any certificate will do. As in libpq, every mode checks the chain if there are roots.
    fn roots(&self) -> io::Result<Option<Vec<CertificateDer<'static>>>> {
        let default = || std::env::home_dir().map(|home| home.join(DEFAULT_ROOTS)).filter(|path| path.exists());
        match self.roots.as_deref().map(PathBuf::from).or_else(default) {
            Some(path) if path == Path::new(SYSTEM) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
            Some(path) => certificates(&path).map(Some),
            None if self.mode.starts_with("verify") => {
                Err(io::Error::other(format!("SSLMODE '{}' needs SSLROOTCERT or ~/{DEFAULT_ROOTS}", self.mode)))
            }
            None => Ok(None),
        }
    }
}

impl Route {
    pub async fn open(&self) -> io::Result<Socket> {
        let mut socket = TcpStream::connect(self.peer).await?;
        tcp::configure(&socket, self.tcp_timeout)?;
        match &self.encryption {
            None => Ok(Either::Left(socket)),
            Some(encryption) if is_offered(&mut socket).await? => encrypt(socket, encryption).await,
            Some(_) => Err(io::Error::other("the server no longer offers TLS")),
        }
    }
}

/// It reads the answer's one byte and no more, so nothing that came in the clear can pass for encrypted.
pub async fn is_offered(socket: &mut TcpStream) -> io::Result<bool> {
    let mut request = BytesMut::new();
    postgres_protocol::message::frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    match socket.read_u8().await? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        _ => Err(io::Error::other("it does not answer a request for TLS as PostgreSQL does")),
    }
}

pub async fn encrypt(socket: TcpStream, (connector, name): &(TlsConnector, ServerName<'static>)) -> io::Result<Socket> {
    Ok(Either::Right(Box::new(connector.connect(name.clone(), socket).await?)))
}

pub fn underlying(socket: &Socket) -> &TcpStream {
    match socket {
        Either::Left(plain) => plain,
        Either::Right(encrypted) => encrypted.get_ref().0,
    }
}

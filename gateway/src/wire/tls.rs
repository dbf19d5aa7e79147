//! TLS toward clients: the certificate, and the start of a connection, at which it is asked for.

use std::path::Path;
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use fedgate_api::tls::{certificates, private_key, provider};
use fedgate_api::{Error, Result, SqlState};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ProtocolVersion, ServerConfig};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::codec::{lost, violation};

/// The first byte of a TLS handshake, with which no message of PostgreSQL's starts.
const HANDSHAKE: u8 = 0x16;
const REQUEST_LENGTH: u32 = 8;
const TLS_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
const PROTOCOL_NAME: &[u8] = b"postgresql";

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Tls {
    config: ServerConfig,
    acceptor: TlsAcceptor,
    /// As PEM.
    certificate: Vec<u8>,
}

impl Tls {
    pub fn load(certificate: &Path, key: &Path) -> Result<Self> {
        let loading = || {
            let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
            let config =
                builder.with_no_client_auth().with_single_cert(certificates(certificate)?, private_key(key)?)?;
            let mut own = config.clone();
            own.alpn_protocols = vec![PROTOCOL_NAME.to_vec()];
            Ok(Self { config, acceptor: Arc::new(own).into(), certificate: std::fs::read(certificate)? })
        };
        loading().map_err(|cause: Box<dyn std::error::Error>| {
            Error::new(SqlState::CONFIGURATION, format!("could not set up TLS: {cause}")).with_hint(
                "--tls-cert takes a PEM file of version 3 certificates, the gateway's first, and --tls-key its key.",
            )
        })
    }

    /// For another protocol than PostgreSQL's.
    pub fn acceptor(&self) -> TlsAcceptor {
        Arc::new(self.config.clone()).into()
    }

    pub(super) async fn encrypt(&self, socket: TcpStream) -> Result<Socket> {
        let stream =
            self.acceptor.accept(socket).await.map_err(|cause| violation(format_args!("TLS failed: {cause}")))?;
        Ok(Either::Right(Box::new(stream)))
    }

    /// Lets a login prove that no one stands between the client and this certificate.
    pub(super) fn bind_channel(&self, scram: &mut ScramServerAuth) -> Result<()> {
        scram.configure_certificate(&self.certificate).map_err(Error::internal)
    }
}

/// Answers the requests for encryption. Returns what has been read of the message after them, or `None` if a TLS
/// handshake follows.
///
/// It reads no byte past a request, so none that came in the clear can pass for encrypted.
pub async fn negotiate(socket: &mut TcpStream, offers: bool) -> Result<Option<BytesMut>> {
    let mut first = [0];
    socket.peek(&mut first).await.map_err(lost)?;
    if offers && first == [HANDSHAKE] {
        return Ok(None);
    }
    // A client may ask for each kind once.
    for _ in 0..3 {
        let (length, mut read) = (socket.read_u32().await.map_err(lost)?, BytesMut::new());
        let code = if length == REQUEST_LENGTH { Some(socket.read_u32().await.map_err(lost)?) } else { None };
        match code {
            Some(TLS_REQUEST) if offers => return socket.write_u8(b'S').await.map(|()| None).map_err(lost),
            Some(TLS_REQUEST | GSS_REQUEST) => socket.write_u8(b'N').await.map_err(lost)?,
            _ => {
                [length].into_iter().chain(code).for_each(|word| read.put_u32(word));
                return Ok(Some(read));
            }
        }
    }
    Err(violation("it keeps asking for encryption"))
}

/// That of TLS, if the socket has it.
pub fn version(socket: &Socket) -> Option<&'static str> {
    let Either::Right(stream) = socket else { return None };
    Some(if stream.get_ref().1.protocol_version() == Some(ProtocolVersion::TLSv1_2) { "TLSv1.2" } else { "TLSv1.3" })
}

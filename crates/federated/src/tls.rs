//! TLS 1.3 between two known keys. A certificate only carries its key: no authority, name or date counts.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ferrodml_error::{Result, error};
use rcgen::KeyPair;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, DistinguishedName, ServerConfig,
    ServerConnection, SignatureScheme, StreamOwned,
};

use crate::PublicKey;

pub type Client = StreamOwned<ClientConnection, Socket>;
pub type Server = StreamOwned<ServerConnection, Socket>;

/// It fails after a silence, and after a deadline however steadily bytes come.
pub struct Socket {
    stream: TcpStream,
    pub deadline: Option<Instant>,
}

impl Socket {
    pub fn new(stream: TcpStream, silence: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let socket = Self { stream, deadline: Instant::now().checked_add(silence) };
        socket.set_silence(silence).map(|()| socket)
    }

    pub fn set_silence(&self, silence: Duration) -> io::Result<()> {
        self.stream.set_read_timeout(Some(silence)).and_then(|()| self.stream.set_write_timeout(Some(silence)))
    }

    /// A timeout shows as `WouldBlock` on Unix, which rustls takes for a reason to try again.
    fn timely<T>(&mut self, act: impl FnOnce(&mut TcpStream) -> io::Result<T>) -> io::Result<T> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        act(&mut self.stream).map_err(|cause| {
            if cause.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { cause }
        })
    }
}

impl Read for Socket {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.timely(|stream| stream.read(out))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.timely(|stream| stream.write(bytes))
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        self.timely(|stream| stream.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The keys that the other end of one connection may have.
#[derive(Debug)]
pub struct Gate {
    admitted: Vec<PublicKey>,
    /// The key that it has shown, whether that is admitted or not.
    pub shown: OnceLock<PublicKey>,
    provider: Arc<CryptoProvider>,
}

impl Gate {
    pub fn new(admitted: Vec<PublicKey>) -> Arc<Self> {
        Arc::new(Self {
            admitted,
            shown: OnceLock::new(),
            provider: rustls::crypto::aws_lc_rs::default_provider().into(),
        })
    }

    pub fn stranger(&self) -> Option<&PublicKey> {
        self.shown.get().filter(|key| !self.admitted.contains(key))
    }

    pub fn client(self: &Arc<Self>, own: &KeyPair, socket: Socket) -> Result<Client> {
        let (chain, key) = identity(own)?;
        let config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|builder| {
                builder.dangerous().with_custom_certificate_verifier(self.clone()).with_client_auth_cert(chain, key)
            });
        let name = ServerName::try_from("ferrodml").expect("it is a valid name");
        let connection = config.and_then(|config| ClientConnection::new(config.into(), name));
        Ok(StreamOwned::new(connection.map_err(unusable)?, socket))
    }

    pub fn server(self: &Arc<Self>, own: &KeyPair, socket: Socket) -> Result<Server> {
        let (chain, key) = identity(own)?;
        let config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|builder| builder.with_client_cert_verifier(self.clone()).with_single_cert(chain, key));
        let mut config = config.map_err(unusable)?;
        // A resumed session would not show its key again.
        config.send_tls13_tickets = 0;
        Ok(StreamOwned::new(ServerConnection::new(config.into()).map_err(unusable)?, socket))
    }

    fn admit(&self, certificate: &CertificateDer) -> std::result::Result<(), rustls::Error> {
        let key = PublicKey(ParsedCertificate::try_from(certificate)?.subject_public_key_info().to_vec());
        let is_admitted = self.admitted.contains(&key);
        _ = self.shown.set(key);
        if is_admitted { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

/// Whether the other end has ended the handshake because it does not admit our key.
pub fn is_rejection(cause: &io::Error) -> bool {
    let alert = rustls::Error::AlertReceived(rustls::AlertDescription::AccessDenied);
    cause.get_ref().and_then(|inner| inner.downcast_ref()) == Some(&alert)
}

fn identity(own: &KeyPair) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let certificate = rcgen::CertificateParams::default().self_signed(own).map_err(unusable)?;
    Ok((vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(own.serialize_der().into())))
}

fn unusable(cause: impl std::fmt::Display) -> ferrodml_error::Error {
    error!(Site, "the key cannot be used for TLS: {cause}")
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

/// What both kinds of verifier have in common: the proof that the other end has the key that it shows.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }
    };
}

impl ServerCertVerifier for Gate {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        self.admit(certificate).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Gate {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.admit(certificate).map(|()| ClientCertVerified::assertion())
    }

    verify_signatures!();
}

//! Opens links, at both ends: TLS, then the token, then the version.

use std::{error::Error as _, io, iter, net::SocketAddr, pin::Pin, sync::Arc, time::Duration};

use proto::{
    Frame, VERSION,
    cluster_client::ClusterClient,
    cluster_server::{Cluster, ClusterServer},
};
use subtle::ConstantTimeEq;
use tokio::{net::TcpListener, sync::mpsc, time::timeout};
use tokio_stream::{Stream, StreamExt};
use tonic::{
    Code, Request, Response, Status, Streaming,
    body::Body,
    codegen::http,
    metadata::MetadataMap,
    transport::{self, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig, server::TcpIncoming},
};
use tower::{ServiceExt, service_fn};

use crate::{
    access::{Access, SERVER_NAME},
    busy::BusyClock,
    frames::{HalfOpen, Link},
    monitor,
    pinned::Pinned,
};

const TOKEN_KEY: &str = "authorization";
const VERSION_KEY: &str = "driftmix-version";
/// The milliseconds of silence after which the sender gives a link up.
const SILENCE_KEY: &str = "driftmix-silence";
/// The bytes on their way over one link: enough to fill 25 Gbit/s at a round trip of a millisecond.
const WINDOW_BYTES: u32 = 4 << 20;
const HTTP2_FRAME_BYTES: u32 = 1 << 19;

/// Why no link was made.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// Trying again with the same access file would not help.
    #[error("{0}")]
    Refused(String),
    /// It may yet answer.
    #[error("{0}")]
    Unreachable(String),
}

/// Opens a link to the coordinator or worker at `address`.
pub async fn dial(
    access: &Access,
    address: &str,
    silence: Duration,
    busy: Arc<BusyClock>,
) -> Result<Link, DialError> {
    let pinned = Pinned::from_pem(&access.certificate)
        .ok_or_else(|| DialError::Refused("the certificate is not valid".into()))?;
    let tls = ClientTlsConfig::new().domain_name(SERVER_NAME);
    let endpoint = Endpoint::from_shared(format!("https://{address}"))
        .and_then(|endpoint| endpoint.tls_config_with_verifier(tls, Arc::new(pinned)))
        .map_err(|error| DialError::Refused(format!("the address is not valid ({error})")))?
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES);
    let open = async {
        let channel = endpoint.connect().await.map_err(|error| classify(&error))?;
        let (half, frames) = HalfOpen::new(busy);
        let mut request = Request::new(frames);
        for (key, value) in [(TOKEN_KEY, bearer(access)), (VERSION_KEY, VERSION.to_owned())] {
            request.metadata_mut().insert(key, value.parse().expect("tokens and versions are ASCII"));
        }
        state_silence(request.metadata_mut(), silence);
        match ClusterClient::new(channel).link(request).await {
            Ok(response) => {
                let peer_silence = stated_silence(response.metadata());
                Ok(half.open(response.into_inner(), silence, peer_silence))
            }
            Err(status) => Err(match status.code() {
                Code::Unauthenticated | Code::FailedPrecondition => {
                    DialError::Refused(status.message().into())
                }
                Code::Unimplemented => DialError::Refused(format!("it does not speak {VERSION}")),
                _ => DialError::Unreachable(status.message().into()),
            }),
        }
    };
    timeout(silence, open).await.unwrap_or_else(|_| Err(DialError::Unreachable("no answer".into())))
}

fn classify(error: &transport::Error) -> DialError {
    let cause = iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(error);
    // This is how rustls reports a failed handshake.
    if cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData) {
        DialError::Refused(format!("it does not have the access file's certificate ({cause})"))
    } else {
        DialError::Unreachable(cause.to_string())
    }
}

fn state_silence(metadata: &mut MetadataMap, silence: Duration) {
    metadata.insert(SILENCE_KEY, u64::try_from(silence.as_millis()).unwrap_or(u64::MAX).into());
}

/// A peer that states none is taken to bear none.
fn stated_silence(metadata: &MetadataMap) -> Duration {
    let millis = metadata.get(SILENCE_KEY).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_millis(millis.unwrap_or(0))
}

fn bearer(access: &Access) -> String {
    format!("Bearer {}", access.token)
}

/// A link that has been let in, and where it came from.
pub type Accepted = (Link, SocketAddr);

/// Returns a server for links and health checks, to be spawned, and the links that it lets in.
pub fn accept(
    listener: TcpListener,
    access: &Access,
    silence: Duration,
) -> Result<(impl Future<Output = ()> + use<>, mpsc::UnboundedReceiver<Accepted>), transport::Error> {
    let (links, accepted) = mpsc::unbounded_channel();
    let links_service = ClusterServer::new(Authenticator { bearer: bearer(access), silence, links });
    let health = monitor::health();
    let route = service_fn(move |request: http::Request<Body>| {
        let (links_service, health) = (links_service.clone(), health.clone());
        async move {
            if request.uri().path().starts_with(monitor::HEALTH_PATH) {
                health.oneshot(request).await
            } else {
                links_service.oneshot(request).await
            }
        }
    });
    let identity = Identity::from_pem(&access.certificate, &access.key);
    let server = Server::builder()
        .tls_config(ServerTlsConfig::new().identity(identity).timeout(silence))?
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES)
        // Links have their own heartbeats. These clear away the connections that they leave behind.
        .http2_keepalive_interval(Some(silence))
        .http2_keepalive_timeout(Some(2 * silence));
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let serve = async move {
        if let Err(error) = server.serve_with_incoming(route, incoming).await {
            tracing::warn!("no more workers can join: {error}");
        }
    };
    Ok((serve, accepted))
}

struct Authenticator {
    bearer: String,
    silence: Duration,
    links: mpsc::UnboundedSender<Accepted>,
}

impl Authenticator {
    fn check(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let entry = |key| metadata.get(key).map_or(&[][..], |value| value.as_bytes());
        if !bool::from(entry(TOKEN_KEY).ct_eq(self.bearer.as_bytes())) {
            return Err(Status::unauthenticated("the token is wrong"));
        }
        if entry(VERSION_KEY) != VERSION.as_bytes() {
            let theirs = entry(VERSION_KEY).escape_ascii();
            return Err(Status::failed_precondition(format!("the job runs version {VERSION}, not {theirs}")));
        }
        Ok(())
    }
}

#[tonic::async_trait]
impl Cluster for Authenticator {
    type LinkStream = Pin<Box<dyn Stream<Item = Result<Frame, Status>> + Send>>;

    async fn link(&self, request: Request<Streaming<Frame>>) -> Result<Response<Self::LinkStream>, Status> {
        let peer = request.remote_addr().ok_or_else(|| Status::unavailable("the connection has gone"))?;
        self.check(request.metadata())
            .inspect_err(|status| tracing::warn!("refused {peer}: {}", status.message()))?;
        let (half, frames) = HalfOpen::new(Arc::default());
        let peer_silence = stated_silence(request.metadata());
        let link = half.open(request.into_inner(), self.silence, peer_silence);
        self.links.send((link, peer)).map_err(|_| Status::unavailable("the job has ended"))?;
        let mut response = Response::<Self::LinkStream>::new(Box::pin(frames.map(Ok)));
        state_silence(response.metadata_mut(), self.silence);
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair, date_time_ymd};

    use super::*;

    fn valid_in(year: i32) -> Access {
        let (mut parameters, key) =
            (CertificateParams::new([SERVER_NAME.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        (parameters.not_before, parameters.not_after) =
            (date_time_ymd(year, 1, 1), date_time_ymd(year + 1, 1, 1));
        let certificate = parameters.self_signed(&key).unwrap().pem();
        let fields = serde_json::json!({"version": 1, "address": "", "certificate": certificate, "key": key.serialize_pem(), "token": "t"});
        serde_json::from_value(fields).unwrap()
    }

    #[tokio::test]
    async fn the_access_files_certificate_is_trusted_at_any_date_and_no_other_is() {
        let patience = Duration::from_secs(60);
        for year in [2000, 2200] {
            let (access, listener) = (valid_in(year), crate::listen("127.0.0.1:0").await.unwrap());
            let address = listener.local_addr().unwrap().to_string();
            let (server, _links) = accept(listener, &access, patience).unwrap();
            tokio::spawn(server);
            assert!(dial(&access, &address, patience, Arc::default()).await.is_ok());
            let other = dial(&valid_in(year), &address, patience, Arc::default()).await;
            assert!(matches!(other, Err(DialError::Refused(reason)) if reason.contains("certificate")));
        }
    }
}

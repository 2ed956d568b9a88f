//! Messages over a stream of frames: chunks, back-pressure and heartbeats.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use prost::bytes::Bytes;
use proto::{Frame, Header, header::Kind};
use tokio::{sync::mpsc, task::JoinSet, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Streaming};

use crate::busy::BusyClock;

const CHUNK_BYTES: usize = 1 << 18;
const MAX_PAYLOAD_BYTES: u64 = 1 << 31;
/// The least and the most time between two heartbeats. Each wakes threads at both ends.
const HEARTBEATS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];
/// Within those, so many come in the time after which the peer gives up.
const HEARTBEATS_PER_SILENCE: u32 = 8;

/// Why a link ended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The peer hung up, or the connection broke.
    #[error("the connection was closed")]
    Closed,
    /// The peer is frozen or cut off.
    #[error("no heartbeat for {} s", .0.as_secs_f64())]
    Silent(Duration),
    /// A frame or payload was past its limit.
    #[error("it sent an oversized message")]
    Oversized,
    /// The peer broke a rule of the protocol.
    #[error("it sent a malformed message")]
    Malformed,
    /// The peer could not carry out an order.
    #[error("it failed: {0:?}")]
    Failed(String),
}

/// A whole message.
pub struct Message {
    /// Pairs an answer with its order.
    pub id: u64,
    /// What it is.
    pub kind: Kind,
    /// Its bulk.
    pub payload: Vec<u8>,
}

/// What has gone over one link.
#[derive(Default)]
pub struct Meter {
    /// Payload bytes.
    pub sent: AtomicU64,
    /// Payload bytes.
    pub received: AtomicU64,
    peer_busy: AtomicU64,
}

impl Meter {
    /// The time for which the peer has had work running.
    pub fn peer_busy_seconds(&self) -> f64 {
        f64::from_bits(self.peer_busy.load(Relaxed))
    }
}

/// The sending half. Its queue is as long as the orders that await answers, which callers bound.
#[derive(Clone)]
pub struct Outbox(mpsc::UnboundedSender<(Header, Bytes)>);

impl Outbox {
    /// Queues a message. A link that has ended drops it, which its receiving half reports.
    pub fn send(&self, id: u64, kind: Kind, payload: Bytes) {
        let _ = self.0.send((Header { id, payload_bytes: payload.len() as u64, kind: Some(kind) }, payload));
    }
}

/// Both halves. Dropping it ends the link.
pub struct Link {
    /// The sending half.
    pub outbox: Outbox,
    /// The traffic so far.
    pub meter: Arc<Meter>,
    /// The largest payload that is taken.
    pub max_payload_bytes: u64,
    frames: Streaming<Frame>,
    silence: Duration,
    _pump: JoinSet<()>,
}

/// A link that sends already, and awaits the peer's frames.
pub(crate) struct HalfOpen {
    outbox: Outbox,
    meter: Arc<Meter>,
    pump: JoinSet<()>,
    /// Until the peer has said what it needs, it is the least.
    heartbeat: Arc<OnceLock<Duration>>,
}

impl HalfOpen {
    pub fn new(busy: Arc<BusyClock>) -> (Self, ReceiverStream<Frame>) {
        let (outbox, messages) = mpsc::unbounded_channel();
        // Once these few are taken, the pump waits on HTTP/2's flow control.
        let (frames, outgoing) = mpsc::channel(4);
        let (meter, mut pump) = (Arc::new(Meter::default()), JoinSet::new());
        let heartbeat = Arc::default();
        pump.spawn(send_frames(messages, frames, Arc::clone(&meter), busy, Arc::clone(&heartbeat)));
        (Self { outbox: Outbox(outbox), meter, pump, heartbeat }, ReceiverStream::new(outgoing))
    }

    /// Each end bears its own length of `silence`.
    pub fn open(self, frames: Streaming<Frame>, silence: Duration, peer_silence: Duration) -> Link {
        _ = self.heartbeat.set((peer_silence / HEARTBEATS_PER_SILENCE).clamp(HEARTBEATS[0], HEARTBEATS[1]));
        Link {
            outbox: self.outbox,
            meter: self.meter,
            max_payload_bytes: MAX_PAYLOAD_BYTES,
            frames,
            silence,
            _pump: self.pump,
        }
    }
}

async fn send_frames(
    mut messages: mpsc::UnboundedReceiver<(Header, Bytes)>,
    frames: mpsc::Sender<Frame>,
    meter: Arc<Meter>,
    busy: Arc<BusyClock>,
    heartbeat: Arc<OnceLock<Duration>>,
) {
    loop {
        let heartbeat = *heartbeat.get().unwrap_or(&HEARTBEATS[0]);
        let (mut header, mut payload) = match timeout(heartbeat, messages.recv()).await {
            Ok(Some((header, payload))) => (Some(header), payload),
            Ok(None) => return,
            Err(_idle) => (None, Bytes::new()),
        };
        loop {
            let chunk = payload.split_to(payload.len().min(CHUNK_BYTES));
            meter.sent.fetch_add(chunk.len() as u64, Relaxed);
            if frames
                .send(Frame { header: header.take(), chunk, busy_seconds: busy.seconds() })
                .await
                .is_err()
            {
                return;
            }
            if payload.is_empty() {
                break;
            }
        }
    }
}

impl Link {
    /// Waits for the next message, for as long as the peer shows signs of life.
    pub async fn receive(&mut self) -> Result<Message, Error> {
        let (header, mut chunk) = loop {
            match self.next_frame().await? {
                Frame { header: Some(header), chunk, .. } => break (header, chunk),
                heartbeat if heartbeat.chunk.is_empty() => {}
                _ => return Err(Error::Malformed),
            }
        };
        if header.payload_bytes > self.max_payload_bytes {
            return Err(Error::Oversized);
        }
        let (kind, length) = (header.kind.ok_or(Error::Malformed)?, header.payload_bytes as usize);
        let mut payload = Vec::new();
        payload.try_reserve_exact(length).map_err(|_| Error::Oversized)?;
        loop {
            if payload.len() + chunk.len() > length {
                return Err(Error::Malformed);
            }
            payload.extend_from_slice(&chunk);
            if payload.len() == length {
                return Ok(Message { id: header.id, kind, payload });
            }
            chunk = match self.next_frame().await? {
                Frame { header: None, chunk, .. } if !chunk.is_empty() => chunk,
                _ => return Err(Error::Malformed),
            };
        }
    }

    async fn next_frame(&mut self) -> Result<Frame, Error> {
        let frame = match timeout(self.silence, self.frames.message()).await {
            Ok(Ok(Some(frame))) => frame,
            Ok(Err(status)) if status.code() == Code::OutOfRange => return Err(Error::Oversized),
            // A broken connection has the same code as a frame that does not decode, but has a cause.
            Ok(Err(status))
                if status.code() == Code::Internal && std::error::Error::source(&status).is_none() =>
            {
                return Err(Error::Malformed);
            }
            Ok(_) => return Err(Error::Closed),
            Err(_) => return Err(Error::Silent(self.silence)),
        };
        self.meter.received.fetch_add(frame.chunk.len() as u64, Relaxed);
        self.meter.peer_busy.store(frame.busy_seconds.to_bits(), Relaxed);
        Ok(frame)
    }
}

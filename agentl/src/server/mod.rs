//! The server that hands tasks to workers.

mod guard;
mod pages;
mod routes;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::sync::watch;

use crate::error::{Error, Result};
use crate::executor::client::Client;
use crate::executor::protocol::{Bundle, Report};
use crate::llm::{proxy, variable};
use crate::resource::Resources;
use crate::spawned::Spawned;
use crate::store::queue::{Queue, is_postgres, resources_id};
use crate::store::{Store, to_json};

/// The most tasks that wait at once.
const MAX_QUEUED: i64 = 1_000_000;
/// Room for a thousand workers that connect at once.
const CONNECTION_BACKLOG: u32 = 4096;
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// How to start a [`Server`].
#[derive(Clone)]
#[must_use]
pub struct ServerOptions {
    host: String,
    port: u16,
    store: Option<String>,
    token: Option<String>,
    default_agent: String,
    lease: Duration,
    long_lease: Duration,
    max_attempts: u32,
}

/// A running server, and a [`Client`] of it. Dropping it stops it at once.
///
/// ```
/// use agentl::{Resources, Server};
///
/// # #[tokio::main] async fn main() -> agentl::Result<()> {
/// let server = Server::options().port(0).no_store().start().await?;
/// server.update_resources(&Resources::new().with_prompt("system", "Be brief.")).await?;
/// let id = server.queue_task("answer", serde_json::json!({"question": "2 + 2?"})).await?;
/// let rollout = server.poll_completed_rollout(&id, std::time::Duration::ZERO).await?;
/// assert!(rollout.is_none(), "no worker has connected");
/// server.shutdown().await;
/// # Ok(()) }
/// ```
pub struct Server {
    client: Client,
    address: SocketAddr,
    hub: Arc<Hub>,
    serving: Spawned<std::io::Result<()>>,
    _reaping: Spawned<()>,
}

/// What the routes share.
struct Hub {
    queue: Queue,
    options: ServerOptions,
    stopping: watch::Sender<bool>,
    /// Close to the number of queued tasks, without a count for each new one.
    queued: AtomicI64,
    counters: Counters,
}

#[derive(Default)]
struct Counters {
    claims: AtomicU64,
    results: AtomicU64,
    ignored_results: AtomicU64,
    expired_leases: AtomicU64,
}

impl ServerOptions {
    /// The address to listen on. The default is `127.0.0.1`; any but loopback needs a token.
    pub fn host(self, host: &str) -> Self {
        Self { host: host.into(), ..self }
    }

    /// The port. The default is 4747, and 0 picks a free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Where the queue is kept: a folder, or a `postgres://` URL. The default is the run store's folder.
    pub fn store(self, store: &str) -> Self {
        Self { store: Some(store.into()), ..self }
    }

    /// Keeps the queue only for as long as the server runs.
    pub fn no_store(self) -> Self {
        Self { store: None, ..self }
    }

    /// The token that clients must send. The default is `AGENTL_TOKEN`; off loopback, one is made and printed.
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// The agent whose tasks go to workers that name none, as Agent Lightning's do. The default is `default`.
    pub fn default_agent(self, agent: &str) -> Self {
        Self { default_agent: agent.into(), ..self }
    }

    /// How long a task stays with a worker after its last heartbeat. The default is 8 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How long it stays with a worker that names no agent, and so sends no heartbeat. The default is 5 minutes.
    pub fn long_lease(self, long_lease: Duration) -> Self {
        Self { long_lease, ..self }
    }

    /// How often a task is handed out before it counts as failed. The default is 5.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// Opens the queue and starts to listen.
    pub async fn start(mut self) -> Result<Server> {
        let cannot_listen =
            |error| Error::Service(format!("cannot listen on {}:{}: {error}", self.host, self.port));
        let listener = self.listen().await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        self.token = self.token.filter(|token| !token.is_empty()).or(variable("AGENTL_TOKEN")?);
        if self.token.is_none() && !address.ip().is_loopback() {
            let token = self.token.insert(format!("{:032x}", rand::random::<u128>()));
            eprintln!(
                "This address is not loopback, so clients need a token: http://agentl:{token}@HOST:{}",
                address.port()
            );
        }
        let queue = Queue::open(self.store.as_deref()).await?;
        let queued = queue.backlog().await?[0].into();
        let hub = Arc::new(Hub {
            queue,
            options: self,
            stopping: watch::Sender::new(false),
            queued,
            counters: Counters::default(),
        });

        let api = routes::routes(hub.clone());
        let guarded = guard::around(api.clone(), pages::routes(hub.clone()), hub.clone());
        let public = guarded.merge(pages::health(hub.clone())).merge(proxy::routes());
        let (listener, signal) = (listener.tap_io(|stream| _ = stream.set_nodelay(true)), hub.clone());
        let serving =
            axum::serve(listener, public).with_graceful_shutdown(async move { signal.stopped().await });
        let (serving, reaping) = (Spawned::new(serving.into_future()), Spawned::new(hub.clone().reap()));
        Ok(Server { client: Client::in_process(api), address, hub, serving, _reaping: reaping })
    }

    async fn listen(&self) -> std::io::Result<tokio::net::TcpListener> {
        let address = tokio::net::lookup_host((self.host.as_str(), self.port))
            .await?
            .min()
            .ok_or(std::io::ErrorKind::NotFound)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // On Windows this would let two servers share a port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(CONNECTION_BACKLOG)
    }
}

impl Server {
    /// The default options, to change and [`start`](ServerOptions::start).
    pub fn options() -> ServerOptions {
        ServerOptions {
            host: "127.0.0.1".into(),
            port: 4747,
            store: Some(Store::default_place().to_string_lossy().into()),
            token: None,
            default_agent: "default".into(),
            lease: Duration::from_secs(8),
            long_lease: Duration::from_secs(300),
            max_attempts: 5,
        }
    }

    /// Where it listens, without any token.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Ends long polls, lets other requests finish, and stops. The queue stays in its store.
    pub async fn shutdown(mut self) {
        self.hub.stopping.send_replace(true);
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, &mut self.serving).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.hub.stopping.send_replace(true);
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Server").field(&self.address).finish()
    }
}

impl Hub {
    async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }

    async fn publish(&self, resources: &Resources, as_latest: bool) -> Result<String> {
        let id = resources_id(resources);
        self.queue.put_resources(&id, &to_json(&Bundle::from(resources)), as_latest).await.map(|()| id)
    }

    /// The run store whose reports are served.
    fn runs(&self) -> Result<Store> {
        let folder = self.options.store.as_ref().filter(|store| !is_postgres(store));
        Store::existing(&folder.map_or_else(Store::default_folder, Into::into))
    }

    /// Takes tasks back from workers that have gone quiet.
    async fn reap(self: Arc<Self>) {
        let ServerOptions { lease, max_attempts, .. } = self.options;
        let error =
            Some(format!("the task was handed out {max_attempts} times, and each worker died or went quiet"));
        let lost = to_json(&Report { error, ..Report::default() });
        // Workers could send no heartbeat while the server or its database was away, so they get time to.
        let mut pause = lease / 2;
        loop {
            tokio::time::sleep(pause).await;
            pause = match (self.queue.expire(max_attempts.into(), &lost).await, self.queue.backlog().await) {
                (Ok(expired), Ok([queued, _])) => {
                    self.counters.expired_leases.fetch_add(expired as u64, Relaxed);
                    self.queued.store(queued, Relaxed);
                    (lease / 8).min(Duration::from_secs(1))
                }
                _ => lease / 2,
            };
        }
    }
}

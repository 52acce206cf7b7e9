//! The queue on PostgreSQL, for many servers: `SKIP LOCKED` hands out tasks, and `NOTIFY` wakes the other servers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Pool};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::signals::{News, Signals};
use super::sql::{Columns, Param, Sql, schema};
use crate::error::{Error, Result, with_causes};
use crate::spawned::Spawned;

const FORMAT: i64 = 1;
const CONNECTIONS: usize = 16;
const SILENCE: Duration = Duration::from_secs(10);
/// A plan that was made for an empty queue is kept, and would read all of a full one.
const ALWAYS_USE_INDEXES: &str =
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
                                  SET enable_mergejoin = off; SET jit = off";
/// `NOTIFY` makes commits take turns, so news is gathered for this long and sent apart from the writes.
const NEWS_INTERVAL: Duration = Duration::from_millis(2);

pub(super) struct Postgres {
    pool: Pool,
    _listening: Spawned<()>,
}

impl Postgres {
    pub(super) async fn connect(url: &str, signals: Arc<Signals>) -> Result<Self> {
        let mut config: Config = url.parse().map_err(failed)?;
        // Requests share statements, so a connection that a failover left half open would hold them all up.
        config
            .connect_timeout(SILENCE)
            .tcp_user_timeout(SILENCE)
            .keepalives_idle(SILENCE)
            .keepalives_interval(SILENCE);
        let no_certificates = |_| Error::Setup("this machine has no TLS root certificates".into());
        let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(no_certificates)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(CONNECTIONS)
            .post_create(Hook::async_fn(|client, _| {
                Box::pin(async { client.batch_execute(ALWAYS_USE_INDEXES).await.map_err(HookError::Backend) })
            }))
            .build()
            .map_err(failed)?;
        match prepare(&mut *pool.get().await.map_err(failed)?).await.map_err(failed)? {
            FORMAT => {}
            newer => {
                return Err(Error::Store(format!(
                    "the queue in PostgreSQL has format {newer}, and this agentl reads {FORMAT}; upgrade agentl"
                )));
            }
        }
        let mut news = signals.news();
        let listening = Spawned::new(async move {
            loop {
                // Long polls look again by themselves, so a lost connection only delays them.
                let _ = exchange_news(&config, tls.clone(), &signals, &mut news).await;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        });
        Ok(Self { pool, _listening: listening })
    }
}

/// Creates the tables if no other server has, and returns their format.
async fn prepare(client: &mut tokio_postgres::Client) -> Result<i64, tokio_postgres::Error> {
    let creation = client.transaction().await?;
    creation.batch_execute("SELECT pg_advisory_xact_lock(hashtext('agentl')); CREATE TABLE IF NOT EXISTS agentl_format (format BIGINT)").await?;
    let format = creation.query_opt("SELECT format FROM agentl_format", &[]).await?.map(|row| row.get(0));
    if format.is_none() {
        creation
            .batch_execute(&format!("{} INSERT INTO agentl_format VALUES ({FORMAT})", schema("BIGSERIAL")))
            .await?;
    }
    creation.commit().await.map(|()| format.unwrap_or(FORMAT))
}

/// Tells the other servers this one's news, and hears theirs.
async fn exchange_news(
    config: &Config,
    tls: MakeRustlsConnect,
    signals: &Signals,
    news: &mut UnboundedReceiver<News>,
) -> Result<(), tokio_postgres::Error> {
    let (client, mut connection) = config.connect(tls).await?;
    let own_process = OnceLock::new();
    let hear = async {
        while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            match message? {
                AsyncMessage::Notification(note) if own_process.get() == Some(&note.process_id()) => {}
                AsyncMessage::Notification(note) if note.channel() == "agentl_done" => {
                    signals.tasks.wake_all(note.payload())
                }
                AsyncMessage::Notification(note) => signals.agents.wake_one(note.payload()),
                _ => {}
            }
        }
        Ok(())
    };
    let tell = async {
        client
            .batch_execute("SET synchronous_commit = off; LISTEN agentl_queued; LISTEN agentl_done")
            .await?;
        let _ = own_process.set(client.query_one("SELECT pg_backend_pid()", &[]).await?.get(0));
        let notify = client
            .prepare("SELECT count(pg_notify(c, p)) FROM unnest($1::text[], $2::text[]) AS news (c, p)")
            .await?;
        let mut batch = Vec::new();
        while news.recv_many(&mut batch, usize::MAX).await > 0 {
            let (channels, names): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            client.execute(&notify, &[&channels, &names]).await?;
            tokio::time::sleep(NEWS_INTERVAL).await;
        }
        Ok(())
    };
    tokio::select! { ended = hear => ended, ended = tell => ended }
}

impl Sql for Postgres {
    fn query<'a>(
        &'a self,
        sql: &'static str,
        params: &'a [Param<'a>],
    ) -> BoxFuture<'a, Result<Vec<Columns>>> {
        Box::pin(async move {
            let sql = sql
                .replace("{now}", "(extract(epoch FROM now()) * 1000)::bigint")
                .replace("{skip}", "FOR UPDATE SKIP LOCKED")
                .replace("{items}", "json_array_elements($1::json) AS items (item)");
            let typed = params.iter().map(|param| -> (Type, &(dyn ToSql + Sync)) {
                match param {
                    Param::Text(text) => (Type::TEXT, text),
                    Param::Number(number) => (Type::INT8, number),
                }
            });
            let (types, values): (Vec<_>, Vec<_>) = typed.unzip();
            let client = self.pool.get().await.map_err(failed)?;
            let statement = client.prepare_typed_cached(&sql, &types).await.map_err(failed)?;
            let column = |row: &tokio_postgres::Row, index: usize| match *row.columns()[index].type_() {
                Type::INT8 => Value::from(row.get::<_, Option<i64>>(index)),
                _ => Value::from(row.get::<_, Option<String>>(index)),
            };
            let rows = client.query(&statement, &values).await.map_err(failed)?;
            Ok(rows
                .iter()
                .map(|row| Columns((0..row.len()).map(|index| column(row, index)).collect()))
                .collect())
        })
    }
}

fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::Store(format!("PostgreSQL: {}", with_causes(&error)))
}

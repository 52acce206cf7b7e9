//! The queue of tasks for workers. Each operation is one SQL statement, which serves both databases.

#[cfg(feature = "postgres")]
mod postgres;
mod signals;
mod sql;
mod sqlite;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::signals::{Channels, Signals};
use self::sql::Param::{self, Number, Text};
use self::sql::{Columns, Shared, Sql};
use crate::error::{Error, Result};
use crate::resource::Resources;

/// How long a result is kept for whoever queued its task.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

const ENQUEUE: &str = "
    INSERT INTO agentl_tasks (id, agent, body, resources_id, created)
    SELECT item ->> 0, item ->> 1, item ->> 2, pinned.id, {now} FROM {items}, agentl_resources AS pinned
    WHERE pinned.id = coalesce(item ->> 3, (SELECT id FROM agentl_resources WHERE sequence > 0 ORDER BY sequence DESC, id LIMIT 1), item ->> 4)
    ON CONFLICT (id) DO NOTHING RETURNING id";
const HEARTBEAT: &str = "
    UPDATE agentl_tasks SET state = 'running', deadline = {now} + CAST(item ->> 2 AS BIGINT) FROM {items}
    WHERE id = item ->> 0 AND attempts = CAST(item ->> 1 AS BIGINT) AND attempts > 0 AND state <> 'done'
    RETURNING id";
const COMPLETE: &str = "
    UPDATE agentl_tasks SET state = 'done', result = item ->> 2, deadline = {now} + CAST(item ->> 3 AS BIGINT) FROM {items}
    WHERE id = item ->> 0 AND attempts > 0 AND CAST(item ->> 1 AS BIGINT) IN (0, attempts) AND state <> 'done'
    RETURNING id";
const LOOK_UP: &str = "
    SELECT id, body, resources_id, attempts, created, claimed, result FROM {items}, agentl_tasks WHERE id = item ->> 0";
const REMOVE: &str = "DELETE FROM agentl_tasks WHERE id IN (SELECT item ->> 0 FROM {items})";

pub(crate) struct Queue {
    sql: Arc<dyn Sql>,
    enqueue: Shared,
    heartbeat: Shared,
    complete: Shared,
    look_up: Shared,
    remove: Shared,
    /// The id of the empty resources, for tasks that are queued before any are published.
    no_resources: String,
    /// Wakes claims by agent's name, and waits for results by task's id.
    pub(crate) signals: Arc<Signals>,
}

pub(crate) struct StoredResources {
    pub(crate) id: String,
    pub(crate) body: String,
    /// Counts the versions that have been the latest. It is 0 for a trainer's candidate.
    pub(crate) sequence: i64,
    pub(crate) created: i64,
}

pub(crate) struct StoredTask {
    pub(crate) id: String,
    pub(crate) body: String,
    pub(crate) resources_id: String,
    pub(crate) attempts: i64,
    pub(crate) created: i64,
    pub(crate) claimed: i64,
    /// Empty until the task is done.
    pub(crate) result: String,
}

impl StoredTask {
    fn read(row: Columns) -> Self {
        let [id, body, resources_id, result] = [0, 1, 2, 6].map(|index| row.text(index));
        Self {
            id,
            body,
            resources_id,
            attempts: row.number(3),
            created: row.number(4),
            claimed: row.number(5),
            result,
        }
    }
}

impl Queue {
    /// `place` is a `postgres://` URL, a folder, or nothing for a queue that ends with this process.
    pub(crate) async fn open(place: Option<&str>) -> Result<Self> {
        let signals = Arc::<Signals>::default();
        let sql: Arc<dyn Sql> = match place {
            #[cfg(feature = "postgres")]
            Some(url) if is_postgres(url) => {
                Arc::new(postgres::Postgres::connect(url, signals.clone()).await?)
            }
            Some(url) if super::is_url(url) => {
                let fix = if is_postgres(url) {
                    "needs agentl's `postgres` feature"
                } else {
                    "must start with postgres://"
                };
                return Err(Error::Setup(format!("a store's URL {fix}")));
            }
            folder => Arc::new(sqlite::open(folder)?),
        };
        let [enqueue, heartbeat, complete, look_up, remove] =
            [ENQUEUE, HEARTBEAT, COMPLETE, LOOK_UP, REMOVE].map(|statement| Shared::new(&sql, statement));
        let no_resources = resources_id(&Resources::new());
        let queue = Self { sql, enqueue, heartbeat, complete, look_up, remove, no_resources, signals };
        queue.put_resources(&queue.no_resources, "{}", false).await.map(|()| queue)
    }

    async fn first(&self, sql: &'static str, params: &[Param<'_>]) -> Result<Option<Columns>> {
        Ok(self.sql.query(sql, params).await?.into_iter().next())
    }

    pub(crate) async fn put_resources(&self, id: &str, body: &str, as_latest: bool) -> Result<()> {
        let sql = "INSERT INTO agentl_resources (id, body, sequence, created)
                   SELECT $1, $2, $3 * (coalesce(max(sequence), 0) + 1), {now} FROM agentl_resources WHERE true
                   ON CONFLICT (id) DO UPDATE SET sequence = excluded.sequence WHERE excluded.sequence > 0";
        self.first(sql, &[Text(id), Text(body), Number(as_latest.into())]).await.map(drop)
    }

    /// The resources with this id, or else the latest.
    pub(crate) async fn resources(&self, id: Option<&str>) -> Result<Option<StoredResources>> {
        let row = match id {
            Some(id) => {
                self.first(
                    "SELECT id, body, sequence, created FROM agentl_resources WHERE id = $1",
                    &[Text(id)],
                )
                .await?
            }
            None => {
                let sql = "SELECT id, body, sequence, created FROM agentl_resources WHERE sequence > 0 ORDER BY sequence DESC, id LIMIT 1";
                self.first(sql, &[]).await?
            }
        };
        Ok(row.map(|row| StoredResources {
            id: row.text(0),
            body: row.text(1),
            sequence: row.number(2),
            created: row.number(3),
        }))
    }

    /// Queues a task once, however often it is sent, pinned to these resources or else the latest.
    /// Returns whether it is new and the resources are known.
    pub(crate) async fn enqueue(
        &self,
        id: &str,
        agent: &str,
        body: &str,
        resources_id: Option<&str>,
    ) -> Result<bool> {
        let is_new =
            self.enqueue.run(id, (id, agent, body, resources_id, &self.no_resources)).await?.is_some();
        self.signals.task_queued(agent);
        Ok(is_new)
    }

    /// Leases the agent's oldest tasks. A task's number of attempts fences off earlier holders.
    pub(crate) async fn claim(&self, agent: &str, lease: Duration, most: u32) -> Result<Vec<StoredTask>> {
        let sql = "WITH oldest AS MATERIALIZED (
                       SELECT position FROM agentl_tasks WHERE agent = $1 AND state = 'queued' ORDER BY position LIMIT $3 {skip})
                   UPDATE agentl_tasks SET state = 'running', attempts = attempts + 1, claimed = {now}, deadline = {now} + $2
                   WHERE position IN (SELECT position FROM oldest)
                   RETURNING id, body, resources_id, attempts, created, claimed, result";
        let params = [Text(agent), Number(milliseconds(lease)), Number(most.into())];
        Ok(self.sql.query(sql, &params).await?.into_iter().map(StoredTask::read).collect())
    }

    /// Renews a lease, unless a later attempt has the task or it is done.
    pub(crate) async fn heartbeat(&self, id: &str, attempt: i64, lease: Duration) -> Result<bool> {
        Ok(self.heartbeat.run(id, (id, attempt, milliseconds(lease))).await?.is_some())
    }

    /// Stores the first result of a claimed task. With an attempt's number, only the latest attempt counts.
    pub(crate) async fn complete(&self, id: &str, attempt: Option<i64>, result: &str) -> Result<bool> {
        let item = (id, attempt.unwrap_or(0), result, milliseconds(RETENTION));
        let is_accepted = self.complete.run(id, item).await?.is_some();
        self.signals.task_done(id);
        Ok(is_accepted)
    }

    pub(crate) async fn task(&self, id: &str) -> Result<Option<StoredTask>> {
        Ok(self.look_up.run(id, [id]).await?.map(StoredTask::read))
    }

    pub(crate) async fn remove(&self, id: &str) -> Result<()> {
        self.remove.run(id, [id]).await.map(|_| self.signals.task_done(id))
    }

    /// Queues again the tasks whose leases have ended, or gives them the result `lost` after their last attempt.
    pub(crate) async fn expire(&self, max_attempts: i64, lost: &str) -> Result<usize> {
        let sql = "UPDATE agentl_tasks SET state = CASE WHEN attempts < $1 THEN 'queued' ELSE 'done' END,
                       result = CASE WHEN attempts < $1 THEN NULL ELSE $2 END, deadline = {now} + $3
                   WHERE position IN (SELECT position FROM agentl_tasks WHERE state = 'running' AND deadline < {now} {skip})
                   RETURNING id, agent";
        let expired =
            self.sql.query(sql, &[Number(max_attempts), Text(lost), Number(milliseconds(RETENTION))]).await?;
        for task in &expired {
            self.signals.task_done(&task.text(0));
            self.signals.task_queued(&task.text(1));
        }
        self.first("DELETE FROM agentl_tasks WHERE state = 'done' AND deadline < {now}", &[]).await?;
        Ok(expired.len())
    }

    /// The numbers of queued and of running tasks.
    pub(crate) async fn backlog(&self) -> Result<[i64; 2]> {
        let sql = "SELECT (SELECT count(*) FROM agentl_tasks WHERE state = 'queued'), (SELECT count(*) FROM agentl_tasks WHERE state = 'running')";
        Ok(self.first(sql, &[]).await?.map_or([0, 0], |row| [row.number(0), row.number(1)]))
    }
}

pub(crate) fn is_postgres(place: &str) -> bool {
    place.starts_with("postgres://") || place.starts_with("postgresql://")
}

pub(crate) fn resources_id(resources: &Resources) -> String {
    format!("res-{}", resources.version())
}

fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().min(1 << 50) as i64
}

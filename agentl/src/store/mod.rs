//! The run store: an SQLite file that keeps every candidate, rollout and paid call.

#[cfg(feature = "server")]
pub(crate) mod batch;
mod checkpoints;
pub(crate) mod log;
#[cfg(feature = "server")]
pub(crate) mod queue;
mod read;
pub(crate) mod record;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::checkpoints::Checkpoints;
use crate::error::{Error, Result};

const DEFAULT_FOLDER: &str = ".agentl";
const FORMAT: i64 = 1;
/// How long to wait for another process that is writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Store {
    database: Database,
    /// `None` for a store that lasts only as long as this value.
    folder: Option<Arc<Path>>,
}

/// One connection, whose errors name the file.
#[derive(Clone)]
pub(crate) struct Database {
    connection: Arc<Mutex<Connection>>,
    path: Arc<Path>,
    /// `None` for a database that has no file.
    checkpoints: Option<Arc<Checkpoints>>,
}

/// Whether a store's place names a service, and not a folder.
pub(crate) fn is_url(place: &str) -> bool {
    place.contains("://")
}

impl Store {
    /// What `AGENTL_STORE` names, or else `.agentl`.
    pub(crate) fn default_place() -> OsString {
        std::env::var_os("AGENTL_STORE").filter(|place| !place.is_empty()).unwrap_or(DEFAULT_FOLDER.into())
    }

    /// The same, unless that is the URL of a server's queue. A URL may hold a password, so it must not become a path.
    pub(crate) fn default_folder() -> PathBuf {
        let place = Self::default_place();
        if is_url(&place.to_string_lossy()) { DEFAULT_FOLDER.into() } else { place.into() }
    }

    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let database = Database::open_in(folder, "runs.db", include_str!("schema.sql"))?;
        Ok(Self { database, folder: Some(folder.into()) })
    }

    /// Like [`open`](Self::open), for readers, who should not leave an empty store behind.
    pub(crate) fn existing(folder: &Path) -> Result<Self> {
        match folder.join("runs.db").exists() {
            true => Self::open(folder),
            false => Err(Error::Store(format!("there are no runs in {}; train first", folder.display()))),
        }
    }

    pub(crate) fn temporary() -> Result<Self> {
        // With no name, SQLite spills to a file that it deletes itself, so memory stays flat.
        Ok(Self { database: Database::open("".as_ref(), include_str!("schema.sql"))?, folder: None })
    }

    /// Where a run's files go.
    pub(crate) fn run_folder(&self, run: i64) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join("runs").join(run.to_string()))
    }

    /// Marks a run as in use until the file is dropped or the process dies. `Err(None)` if it is in use.
    fn lock(&self, run: i64) -> Result<Option<File>, Option<Error>> {
        let Some(folder) = self.run_folder(run) else { return Ok(None) };
        let file = std::fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("lock")));
        let file = file.map_err(Error::file(&folder))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(std::fs::TryLockError::WouldBlock) => Err(None),
            Err(std::fs::TryLockError::Error(error)) => Err(Some(Error::file(&folder)(error))),
        }
    }

    fn claim(&self, run: i64) -> Result<Option<File>> {
        // A reader holds the lock for a moment, to see whether the run is alive.
        let attempt = |_| self.lock(run).inspect_err(|_| std::thread::sleep(Duration::from_millis(20)));
        let in_use = || Error::Store(format!("run {run} is in use by another process"));
        attempt(None).or_else(attempt).or_else(attempt).map_err(|error| error.unwrap_or_else(in_use))
    }

    pub(crate) fn delete(&self, run: i64) -> Result<()> {
        self.run(run)?;
        let lock = self.claim(run)?;
        self.database.with(|db| {
            db.execute("DELETE FROM runs WHERE id = ?", [run])?;
            db.execute_batch("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        })?;
        drop(lock);
        self.run_folder(run)
            .map_or(Ok(()), |folder| std::fs::remove_dir_all(&folder).map_err(Error::file(&folder)))
    }
}

impl Database {
    /// Opens a file in a folder that git ignores, unless the folder is the user's own.
    pub(crate) fn open_in(folder: &Path, file: &str, schema: &str) -> Result<Self> {
        if folder.read_dir().map_or(true, |mut entries| entries.next().is_none()) {
            let create = std::fs::create_dir_all(folder)
                .and_then(|()| std::fs::write(folder.join(".gitignore"), "*\n"));
            create.map_err(Error::file(folder))?;
        }
        let database = Self::open(&folder.join(file), schema)?;
        Ok(Self { checkpoints: Some(Checkpoints::of(database.path.clone()).into()), ..database })
    }

    fn open(path: &Path, schema: &str) -> Result<Self> {
        let connection = Connection::open(path).map_err(|error| explain(path, &error))?;
        let database = Self { connection: Arc::new(connection.into()), path: path.into(), checkpoints: None };
        match database.with(|db| prepare(db, schema))? {
            FORMAT => Ok(database),
            newer => Err(Error::Store(format!(
                "{} has format {newer}, and this agentl reads {FORMAT}; upgrade agentl. The file is untouched",
                path.display()
            ))),
        }
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.checkpoints.iter().for_each(|checkpoints| checkpoints.count_use());
        let mut connection = self.connection.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        work(&mut connection).map_err(|error| explain(&self.path, &error))
    }
}

/// Creates the tables in an empty file, and returns the file's format.
fn prepare(db: &mut Connection, schema: &str) -> rusqlite::Result<i64> {
    let format = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get(0));
    db.busy_timeout(BUSY_TIMEOUT)?;
    // In WAL mode, NORMAL loses nothing when the process is killed, and spares a disk flush for each call.
    // The writer's own checkpoints only let the log start again, so they are far apart.
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 16000; PRAGMA foreign_keys = ON",
    )?;
    if format(db)? == 0 {
        // Changing the journal mode does not wait for other processes by itself.
        let start = Instant::now();
        while let Err(error) = db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
        {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || start.elapsed() > BUSY_TIMEOUT {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let creation = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if format(&creation)? == 0 {
            creation.execute_batch(schema)?;
            creation.pragma_update(None, "user_version", FORMAT)?;
        }
        creation.commit()?;
    }
    format(db)
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let path = path.display();
    Error::Store(match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            format!(
                "cannot write to {path} ({error}); the disk may be full. What is stored is safe: make room, then resume"
            )
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            format!("{path} is damaged or is no run store ({error}); move it aside to start a new one")
        }
        _ => format!("{path}: {error}"),
    })
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types serialise")
}

/// Reads a column that holds JSON. Null reads as JSON's null.
pub(crate) fn json_at<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}

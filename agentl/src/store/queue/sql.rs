//! Statements that serve both databases.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::store::batch::Batches;
use crate::store::to_json;

#[derive(Debug, Clone, Copy)]
pub(super) enum Param<'a> {
    Text(&'a str),
    Number(i64),
}

pub(super) trait Sql: Send + Sync {
    /// Runs a statement. In it, `{now}` is the database's time in milliseconds, `{skip}` passes over locked rows,
    /// and `{items}` is a table with an `item` for each element of the JSON array `$1`.
    fn query<'a>(&'a self, sql: &'static str, params: &'a [Param<'a>])
    -> BoxFuture<'a, Result<Vec<Columns>>>;
}

/// One row of a result: strings, integers and nulls.
#[derive(Clone)]
pub(super) struct Columns(pub(super) Vec<Value>);

impl Columns {
    pub(super) fn text(&self, index: usize) -> String {
        self.0[index].as_str().unwrap_or_default().into()
    }

    pub(super) fn number(&self, index: usize) -> i64 {
        self.0[index].as_i64().unwrap_or_default()
    }
}

/// A statement about one task, which runs once for all the tasks that ask for it at the same time.
pub(super) struct Shared(Batches<Result<HashMap<String, Columns>>>);

impl Shared {
    /// Both the statement's items and the rows that it returns start with the task's id.
    pub(super) fn new(database: &Arc<dyn Sql>, sql: &'static str) -> Self {
        let database = database.clone();
        Self(Batches::new(move |items| {
            let database = database.clone();
            async move {
                let rows = database.query(sql, &[Param::Text(&items)]).await?;
                Ok(rows.into_iter().map(|row| (row.text(0), row)).collect())
            }
        }))
    }

    pub(super) async fn run(&self, id: &str, item: impl Serialize) -> Result<Option<Columns>> {
        match &*self.0.add(id, to_json(&item)).await {
            Ok(rows) => Ok(rows.get(id).cloned()),
            Err(error) => Err(Error::Store(error.to_string())),
        }
    }
}

/// The tables, with the given type for a column that numbers itself.
pub(super) fn schema(serial: &str) -> String {
    include_str!("schema.sql").replace("{serial}", serial)
}

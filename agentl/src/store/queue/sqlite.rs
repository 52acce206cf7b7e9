//! The queue on SQLite, for one server.

use futures::future::BoxFuture;
use rusqlite::types::{self, ValueRef};
use serde_json::Value;

use super::sql::{Columns, Param, Sql, schema};
use crate::error::Result;
use crate::store::Database;

pub(super) fn open(folder: Option<&str>) -> Result<Database> {
    match folder {
        Some(folder) => Database::open_in(folder.as_ref(), "queue.db", &schema("INTEGER")),
        None => Database::open("".as_ref(), &schema("INTEGER")),
    }
}

impl Sql for Database {
    fn query<'a>(
        &'a self,
        sql: &'static str,
        params: &'a [Param<'a>],
    ) -> BoxFuture<'a, Result<Vec<Columns>>> {
        let sql = sql
            .replace("{items}", "(SELECT value AS item FROM json_each($1)) AS items")
            .replace('$', "?")
            .replace("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
            .replace("{skip}", "");
        let column = |value: ValueRef| match value {
            ValueRef::Integer(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            _ => Value::Null,
        };
        let params = params.iter().map(|param| match *param {
            Param::Text(text) => types::Value::Text(text.into()),
            Param::Number(number) => types::Value::Integer(number),
        });
        let read = |row: &rusqlite::Row| {
            Ok(Columns((0..).map_while(|index| row.get_ref(index).ok()).map(column).collect()))
        };
        let rows = self.with(|db| {
            db.prepare_cached(&sql)?.query_map(rusqlite::params_from_iter(params), read)?.collect()
        });
        Box::pin(std::future::ready(rows))
    }
}

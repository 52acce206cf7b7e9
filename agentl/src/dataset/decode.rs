//! Turns a row into the user's types. A table holds only text, so the type decides what a cell means.

use std::str::FromStr;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Error, Map, Value};

use crate::text::{clip, listed};

/// Lists the fields that a type which takes any field must not be given.
pub type Hidden<'a> = &'a dyn Fn() -> Vec<String>;

/// Reads a struct or a map from the whole row, and any other type from the row's field `name`.
pub(crate) fn from_row<T: DeserializeOwned>(row: &Value, name: &str, hidden: Hidden) -> Result<T, String> {
    serde_path_to_error::deserialize(Row { row, name, hidden }).map_err(|error| explain(&error, row))
}

/// Reads one field of a row, which may be missing or empty.
pub(crate) fn from_field<T: DeserializeOwned>(row: &Value, name: &str) -> Result<Option<T>, String> {
    let value = field(row, name).cloned().unwrap_or_default();
    serde::Deserialize::deserialize(Cell(value)).map_err(|error| format!("field `{name}`: {error}"))
}

/// A row's field, whatever its letter case, spaces and underscores.
pub(crate) fn field<'a>(row: &'a Value, name: &str) -> Option<&'a Value> {
    let fields = row.as_object()?;
    fields.get(name).or_else(|| fields.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value))
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let letters = |name| str::chars(name).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    letters(a).eq(letters(b))
}

/// Stricter than for a field, since `A+` and `A-` are different labels.
fn is_spelling_of(variant: &str, text: &str) -> bool {
    let signs = |name: &str| {
        let inner = name.trim().trim_matches('-');
        let is_sign = |c: &char| !c.is_alphanumeric() && !" _-".contains(*c);
        (inner.chars().filter(is_sign).collect::<String>(), name.trim().len() - inner.len())
    };
    same_name(variant, text) && signs(variant) == signs(text)
}

pub(crate) fn field_names(row: &Value) -> String {
    listed(row.as_object().into_iter().flat_map(Map::keys))
}

fn explain(error: &serde_path_to_error::Error<Error>, row: &Value) -> String {
    match (error.path().iter().next(), error.inner().to_string()) {
        (Some(_), problem) => format!("field `{}`: {problem}", error.path()),
        (None, problem) if problem.starts_with("missing field") => {
            format!("{problem}; the row has {}", field_names(row))
        }
        (None, problem) => problem,
    }
}

struct Row<'a> {
    row: &'a Value,
    name: &'a str,
    hidden: Hidden<'a>,
}

impl Row<'_> {
    fn in_field<T>(self, read: impl FnOnce(Cell) -> Result<T, Error>) -> Result<T, Error> {
        if !self.row.is_object() {
            return read(Cell(self.row.clone()));
        }
        let name = self.name;
        let value = field(self.row, name).ok_or_else(|| Error::custom(format!("missing field `{name}`")))?;
        read(Cell(value.clone())).map_err(|error| Error::custom(format!("field `{name}`: {error}")))
    }
}

macro_rules! from_named_field {
    ($($method:ident($($argument:ident: $kind:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $kind,)* visitor: V) -> Result<V::Value, Error> {
            self.in_field(|cell| cell.$method($($argument,)* visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (mut row, hidden) = (self.row.clone(), (self.hidden)());
        if let Some(fields) = row.as_object_mut() {
            fields.retain(|key, _| !hidden.iter().any(|name| same_name(key, name)));
        }
        Cell(row).deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visit_fields(self.row, names, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    from_named_field! {
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_f32()
        deserialize_f64() deserialize_char() deserialize_str() deserialize_string() deserialize_option()
        deserialize_seq() deserialize_enum(name: &'static str, variants: Names)
    }

    forward_to_deserialize_any! { bytes byte_buf unit_struct tuple tuple_struct map identifier ignored_any }
}

/// The names under which a struct reads its fields, with their aliases. Any other type has none.
pub(crate) fn struct_fields<T: DeserializeOwned>() -> Names {
    let mut names: Names = &[];
    let _ = T::deserialize(FieldsProbe(&mut names));
    names
}

struct FieldsProbe<'a>(&'a mut Names);

impl<'de> Deserializer<'de> for FieldsProbe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("only the names are wanted"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = names;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Offers a struct its own fields only, so that the input and the label can share a row.
fn visit_fields<'de, V: Visitor<'de>>(object: &Value, names: Names, visitor: V) -> Result<V::Value, Error> {
    let Some(fields) = object.as_object() else {
        return object.clone().deserialize_any(visitor);
    };
    let known = fields.iter().filter_map(|(key, value)| {
        let exact = names.iter().find(|name| *name == key);
        let loose = || names.iter().find(|name| same_name(key, name) && !fields.contains_key(**name));
        Some((*exact.or_else(loose)?, Cell(value.clone())))
    });
    visitor.visit_map(MapDeserializer::new(known))
}

/// A value that converts between text and other types when the reader asks for one.
struct Cell(Value);

impl Cell {
    fn parse<T: FromStr>(text: &str, wanted: &str) -> Result<T, Error> {
        text.trim()
            .parse()
            .map_err(|_| Error::custom(format!("expected {wanted}, found {:?}", clip(text, 60))))
    }

    /// The JSON object or array written in a cell, or the cell as it is.
    fn structured(self) -> Value {
        let written = self.0.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
        written.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(self.0)
    }
}

/// Splits `a; b`, `a | b`, `a, b`, one item a line, or Python's `['a', 'b']`.
fn list_items(text: &str) -> Vec<Value> {
    static PYTHON_ITEM: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)"#)
            .expect("a valid pattern")
    });
    if let Some(inner) = text.trim().strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        let items = PYTHON_ITEM.captures_iter(inner).map(|item| item.extract::<1>().1[0].replace("\\'", "'"));
        return items.map(Value::from).collect();
    }
    let separator = ['\n', ';', '|'].into_iter().find(|&separator| text.contains(separator)).unwrap_or(',');
    text.split(separator).map(str::trim).filter(|item| !item.is_empty()).map(Value::from).collect()
}

macro_rules! from_text {
    ($wanted:literal as $kind:ty, $visit:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.0 {
                Value::String(text) => visitor.$visit(Self::parse::<$kind>(&text, $wanted)?),
                other => other.$method(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => SeqDeserializer::new(items.into_iter().map(Cell)).deserialize_any(visitor),
            Value::Object(fields) => visitor.visit_map(MapDeserializer::new(
                fields.into_iter().map(|(key, v)| (Cell(key.into()), Cell(v))),
            )),
            other => other.deserialize_any(visitor),
        }
    }

    from_text!("a whole number" as i64, visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    from_text!("a whole number from 0" as u64, visit_u64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    from_text!("a number such as 1234.5" as f64, visit_f64: deserialize_f32 deserialize_f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
            Some("yes" | "1") => visitor.visit_bool(true),
            Some("no" | "0") => visitor.visit_bool(false),
            Some(text) => visitor.visit_bool(Self::parse(text, "true or false")?),
            None => self.0.deserialize_bool(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Number(_) | Value::Bool(_) => visitor.visit_string(self.0.to_string()),
            other => other.deserialize_string(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() || self.0 == "" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.structured() {
            Value::String(text) => Cell(list_items(&text).into()).deserialize_any(visitor),
            other => Cell(other).deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        Cell(self.structured()).deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visit_fields(&self.structured(), names, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let inexact = self.0.as_str().filter(|text| !names.contains(text));
        let meant = inexact.and_then(|text| names.iter().find(|variant| is_spelling_of(variant, text)));
        meant
            .map_or_else(|| self.structured(), |variant| (*variant).into())
            .deserialize_enum(name, names, visitor)
    }

    forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any }
}

impl IntoDeserializer<'_, Error> for Cell {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

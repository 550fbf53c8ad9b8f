//! Picks the guard's records out of a log, whatever else is in it.
//!
//! A record is the JSON line that the guard prints for a request with a finding, which is a path at which the
//! edit differs from Git.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::argo::AppName;
use crate::object::{ObjectRef, Path};

/// More than the API server's limit on an object lets a record hold.
const MAX_RECORD_BYTES: usize = 64 << 20;

/// Each `{` that starts no JSON may be read to the end of its line, so this keeps the cost linear.
const MAX_FAILURES_A_LINE: usize = 64;

/// The key that tells a record from other JSON.
const KEY: &str = "schemaVersion";

/// What is read of a record. Values such as `decision` stay text, since later versions may add new ones.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    schema_version: f64,
    pub time: Option<Timestamp>,
    pub decision: String,
    #[serde(default)]
    pub dry_run: bool,
    pub user: String,
    pub author: Option<String>,
    pub manager: Option<String>,
    pub operation: Option<String>,
    pub application: Option<AppName>,
    pub count: Option<u64>,
    #[serde(default)]
    pub exception: Value,
    pub object: ObjectRef,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Deserialize)]
pub struct Finding {
    pub path: Path,
    pub change: String,
    pub visibility: String,
    pub severity: Option<String>,
    /// Such as a restart or a scaling, which is never held against anyone.
    #[serde(default)]
    pub routine: bool,
    /// It may be no drift at all, as when it restores what Git declares.
    #[serde(default)]
    pub advisory: bool,
    /// It is about an object that belongs to no Application.
    #[serde(default)]
    pub unmanaged: bool,
}

/// Lines that look like records and are none, as when a log was cut or two writers met.
pub struct DamagedLines {
    pub count: usize,
    first_line: usize,
}

impl fmt::Display for DamagedLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "skipped a damaged record, or one of a later version, at line {}",
            self.first_line
        )?;
        match self.count {
            1 => Ok(()),
            count => write!(f, ", and {} more", count - 1),
        }
    }
}

/// Hands each record of `input` to `each`.
pub fn read(input: impl Read, mut each: impl FnMut(Record)) -> io::Result<Option<DamagedLines>> {
    // Windows PowerShell saves a redirected log as UTF-16.
    let mut input = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(input));
    let mut damage: Option<DamagedLines> = None;
    let mut text = Vec::new();
    let mut number = 0;
    while read_line(&mut input, &mut text)? {
        number += 1;
        let first_line = number;
        // `jq` spreads a record over lines, and closes it at the depth at which it opened.
        if let Some(indent) =
            text.trim_ascii_end().strip_suffix(b"{").filter(|it| it.trim_ascii().is_empty())
        {
            let closer = [indent, b"}"].concat();
            let mut start = text.len();
            while read_line(&mut input, &mut text)? {
                number += 1;
                if text.get(start..).is_some_and(|line| line.starts_with(&closer)) {
                    break;
                }
                start = text.len();
            }
        }
        if !take_records(&String::from_utf8_lossy(&text), &mut each) {
            damage.get_or_insert(DamagedLines { count: 0, first_line }).count += 1;
        }
        text.clear();
    }
    Ok(damage)
}

/// Appends one line to `text`; false at the end of the input.
fn read_line(input: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<bool> {
    let length = input.take(MAX_RECORD_BYTES as u64).read_until(b'\n', text)?;
    if text.len() >= MAX_RECORD_BYTES {
        return Err(io::Error::other("a line is longer than 64 MiB"));
    }
    Ok(length > 0)
}

/// Takes the records in `text`, which log stores put behind a prefix, into a string or into CSV. False if it
/// holds a damaged record. The two functions below return the same.
fn take_records(text: &str, each: &mut impl FnMut(Record)) -> bool {
    // CSV doubles the quotes inside a field.
    let is_csv = text.contains(r#"""schemaVersion"""#);
    if !is_csv {
        return take_values(text, each);
    }
    let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    let mut is_whole = true;
    for row in rows.into_records() {
        is_whole &= row.is_ok();
        for field in row.iter().flatten() {
            is_whole &= take_values(field, each);
        }
    }
    is_whole
}

fn take_values(mut text: &str, each: &mut impl FnMut(Record)) -> bool {
    let mut is_whole = true;
    let mut failures = 0;
    while failures < MAX_FAILURES_A_LINE {
        // A record inside a JSON string is parsed from the opening quote, so that its escapes are undone.
        let is_quoted = |at: &usize| text.get(*at..).is_some_and(|it| it.starts_with(r#""{\"#));
        let start = text.find('{').map(|at| at.checked_sub(1).filter(is_quoted).unwrap_or(at));
        let Some((prefix, json)) = start.and_then(|at| text.split_at_checked(at)) else { break };
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        failures += usize::from(value.is_none());
        is_whole &= !prefix.contains(KEY) && value.as_ref().is_none_or(|it| take_value(it, each));
        text =
            json.get(if value.is_some() { values.byte_offset() } else { 1 }..).unwrap_or_default();
    }
    is_whole && !text.contains(KEY)
}

fn take_value(value: &Value, each: &mut impl FnMut(Record)) -> bool {
    let inner: Vec<_> = match value {
        Value::Object(fields) if fields.contains_key(KEY) => {
            let record = Record::deserialize(value).ok().filter(|it| it.schema_version < 2.0);
            return record.map(each).is_some();
        }
        Value::String(text) if text.contains(KEY) => return take_values(text, each),
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => return true,
    };
    inner.into_iter().filter(|it| !take_value(it, each)).count() == 0
}

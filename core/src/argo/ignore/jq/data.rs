//! jq's values, and the functions on them.
//!
//! They serve the jq expressions of Argo CD's `ignoreDifferences`. All work is paid for in steps from a
//! `Budget`, so that no expression can hold up a request. `Stop::Error` is an error that jq would raise too.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use super::{Budget, Nullary, Stop, Unary};
use crate::json::Json;

/// How many bytes of text count as one step.
const BYTES_A_STEP: usize = 32;

#[derive(Clone, Debug)]
pub enum Data<'a> {
    Null,
    Bool(bool),
    Number(f64),
    Text(Cow<'a, str>),
    Array(Json<'a>),
    /// An array that the expression built.
    List(Arc<[Self]>),
    Object(Json<'a>),
    /// An item of `to_entries`: its key and its value.
    Entry(Arc<[Self; 2]>),
}

impl<'a> Data<'a> {
    pub fn read(json: Json<'a>, budget: &mut Budget) -> Result<Self, Stop> {
        let data = if json.is_object() {
            Self::Object(json)
        } else if json.is_array() {
            Self::Array(json)
        } else if let Some(text) = json.as_str() {
            Self::Text(text)
        } else if let Some(truth) = json.as_bool() {
            Self::Bool(truth)
        } else {
            budget.spend(json.raw().len() / BYTES_A_STEP)?;
            json.raw().parse().map_or(Self::Null, Self::Number)
        };
        budget.spend(data.weight())?;
        Ok(data)
    }

    /// The steps that copying or searching this value costs.
    pub fn weight(&self) -> usize {
        1 + self.as_text().map_or(0, |text| text.len() / BYTES_A_STEP)
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Entry(_))
    }

    pub fn is_truthy(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    pub fn as_text(&self) -> Result<&str, Stop> {
        match self {
            Self::Text(text) => Ok(text),
            _ => Err(Stop::Error),
        }
    }

    #[expect(clippy::cast_possible_truncation, reason = "jq truncates an index too")]
    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number as i64),
            _ => None,
        }
    }

    /// The items of an array.
    pub fn items(&self, budget: &mut Budget) -> Result<Vec<Self>, Stop> {
        match self {
            Self::Array(json) => json.items().map(|item| Self::read(item, budget)).collect(),
            Self::List(items) => {
                budget.spend(items.iter().map(Self::weight).sum())?;
                Ok(items.to_vec())
            }
            _ => Err(Stop::Error),
        }
    }

    /// The fields of an object, sorted by name.
    pub fn fields(&self, budget: &mut Budget) -> Result<Vec<(Cow<'a, str>, Self)>, Stop> {
        let json = match self {
            Self::Object(json) => json,
            Self::Entry(entry) => {
                budget.spend(entry.iter().map(Self::weight).sum())?;
                let names = ["key", "value"].map(Cow::Borrowed);
                return Ok(names.into_iter().zip(entry.iter().cloned()).collect());
            }
            _ => return Err(Stop::Error),
        };
        let mut fields = Vec::new();
        for (name, value) in json.entries() {
            budget.spend(name.len() / BYTES_A_STEP)?;
            fields.push((name, Self::read(value, budget)?));
        }
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(fields)
    }

    pub fn field(&self, name: &str, budget: &mut Budget) -> Result<Option<Self>, Stop> {
        let json = match self {
            Self::Object(json) => json,
            Self::Null => return Ok(None),
            _ => {
                let mut fields = self.fields(budget)?.into_iter();
                return Ok(fields.find(|(key, _)| key == name).map(|(_, value)| value));
            }
        };
        for (key, value) in json.entries() {
            budget.spend(1 + key.len() / BYTES_A_STEP)?;
            if key == name {
                return Self::read(value, budget).map(Some);
            }
        }
        Ok(None)
    }

    /// The type's place in jq's order, and its name.
    fn kind(&self) -> (u8, &'static str) {
        match self {
            Self::Null => (0, "null"),
            Self::Bool(_) => (1, "boolean"),
            Self::Number(_) => (2, "number"),
            Self::Text(_) => (3, "string"),
            Self::Array(_) | Self::List(_) => (4, "array"),
            Self::Object(_) | Self::Entry(_) => (5, "object"),
        }
    }

    /// The keys and the values of an array or object.
    fn contents(&self, budget: &mut Budget) -> Result<(Vec<Self>, Vec<Self>), Stop> {
        if self.is_object() {
            let fields = self.fields(budget)?.into_iter();
            return Ok(fields.map(|(name, value)| (Self::Text(name), value)).unzip());
        }
        let items = self.items(budget)?;
        Ok(((0..items.len()).map(Self::count).collect(), items))
    }

    fn count(count: usize) -> Self {
        Self::Number(u32::try_from(count).unwrap_or(u32::MAX).into())
    }

    /// jq's order: by type first, and objects by their sorted keys before their values.
    pub fn compare(&self, other: &Self, budget: &mut Budget) -> Result<Ordering, Stop> {
        budget.spend(self.weight())?;
        Ok(match (self, other) {
            (Self::Null, Self::Null) => Ordering::Equal,
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(b).unwrap_or(Ordering::Less),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ if self.kind() != other.kind() => self.kind().cmp(&other.kind()),
            _ if self.is_object() => {
                let (ours, theirs) = (self.contents(budget)?, other.contents(budget)?);
                match Self::compare_each(&ours.0, &theirs.0, budget)? {
                    Ordering::Equal => Self::compare_each(&ours.1, &theirs.1, budget)?,
                    by_keys => by_keys,
                }
            }
            _ => Self::compare_each(&self.items(budget)?, &other.items(budget)?, budget)?,
        })
    }

    fn compare_each(ours: &[Self], theirs: &[Self], budget: &mut Budget) -> Result<Ordering, Stop> {
        for (a, b) in ours.iter().zip(theirs) {
            let order = a.compare(b, budget)?;
            if order.is_ne() {
                return Ok(order);
            }
        }
        Ok(ours.len().cmp(&theirs.len()))
    }

    pub fn apply(&self, function: Nullary, budget: &mut Budget) -> Result<Self, Stop> {
        Ok(match (function, self) {
            (Nullary::Not, _) => Self::Bool(!self.is_truthy()),
            (Nullary::Type, _) => Self::Text(self.kind().1.into()),
            (Nullary::Downcase, _) => Self::Text(self.as_text()?.to_ascii_lowercase().into()),
            (Nullary::Upcase, _) => Self::Text(self.as_text()?.to_ascii_uppercase().into()),
            (Nullary::ToString, _) => Self::Text(self.to_text(budget)?),
            (Nullary::ToEntries, _) => {
                let (keys, values) = self.contents(budget)?;
                let entries = keys.into_iter().zip(values);
                Self::List(entries.map(|it| Self::Entry(Arc::new(it.into()))).collect())
            }
            (Nullary::Length, Self::Null) => Self::count(0),
            (Nullary::Length, Self::Number(number)) => Self::Number(number.abs()),
            (Nullary::Length, Self::Text(text)) => Self::count(text.chars().count()),
            (Nullary::Length, _) => Self::count(self.contents(budget)?.1.len()),
            (Nullary::Keys, _) => Self::List(self.contents(budget)?.0.into()),
            (Nullary::Any, _) => Self::Bool(self.contents(budget)?.1.iter().any(Self::is_truthy)),
            (Nullary::All, _) => Self::Bool(self.contents(budget)?.1.iter().all(Self::is_truthy)),
        })
    }

    pub fn apply_with(
        &self,
        function: Unary,
        argument: &Self,
        budget: &mut Budget,
    ) -> Result<Self, Stop> {
        budget.spend(self.weight() + argument.weight())?;
        Ok(Self::Bool(match function {
            Unary::Has => self.has(argument, budget)?,
            Unary::StartsWith => self.as_text()?.starts_with(argument.as_text()?),
            Unary::EndsWith => self.as_text()?.ends_with(argument.as_text()?),
            Unary::Contains if self.kind() != argument.kind() => return Err(Stop::Error),
            Unary::Contains => self.contains(argument, budget)?,
            Unary::Split => return self.split(argument.as_text()?, budget),
            Unary::Join => return self.join(argument.as_text()?, budget),
            Unary::TrimStart | Unary::TrimEnd => {
                let rest = match (self.as_text(), argument.as_text(), function) {
                    (Ok(text), Ok(prefix), Unary::TrimStart) => text.strip_prefix(prefix),
                    (Ok(text), Ok(suffix), _) => text.strip_suffix(suffix),
                    _ => None,
                };
                return Ok(rest.map_or_else(|| self.clone(), |it| Self::Text(it.to_owned().into())));
            }
            Unary::Index => {
                return Ok(self.index_of(argument, budget)?.map_or(Self::Null, Self::count));
            }
        }))
    }

    pub fn add(&self, other: &Self, budget: &mut Budget) -> Result<Self, Stop> {
        budget.spend(self.weight() + other.weight())?;
        Ok(match (self, other) {
            (Self::Null, it) | (it, Self::Null) => it.clone(),
            (Self::Number(a), Self::Number(b)) => Self::Number(a + b),
            (Self::Text(a), Self::Text(b)) => Self::Text([&**a, b].concat().into()),
            _ if self.is_object() => return Err(budget.give_up()),
            _ => Self::List([self.items(budget)?, other.items(budget)?].concat().into()),
        })
    }

    fn to_text(&self, budget: &mut Budget) -> Result<Cow<'a, str>, Stop> {
        Ok(match self {
            Self::Null => "null".into(),
            Self::Bool(truth) => truth.to_string().into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.clone(),
            _ => return Err(budget.give_up()),
        })
    }

    fn split(&self, separator: &str, budget: &mut Budget) -> Result<Self, Stop> {
        let pieces = self.as_text()?.split(separator);
        let pieces = pieces.filter(|it| !(separator.is_empty() && it.is_empty()));
        let piece = |it: &str| budget.spend(1).map(|()| Self::Text(it.to_owned().into()));
        pieces.map(piece).collect::<Result<_, _>>().map(Self::List)
    }

    fn join(&self, separator: &str, budget: &mut Budget) -> Result<Self, Stop> {
        let mut pieces = Vec::new();
        for item in self.items(budget)? {
            budget.spend(separator.len() / BYTES_A_STEP)?;
            pieces.push(match item {
                Self::Null => "".into(),
                item => item.to_text(budget)?,
            });
        }
        Ok(Self::Text(pieces.join(separator).into()))
    }

    fn has(&self, key: &Self, budget: &mut Budget) -> Result<bool, Stop> {
        let Some(index) = key.as_integer() else {
            return Ok(self.field(key.as_text()?, budget)?.is_some());
        };
        let length = self.items(budget)?.len();
        Ok(usize::try_from(index).is_ok_and(|index| index < length))
    }

    fn contains(&self, part: &Self, budget: &mut Budget) -> Result<bool, Stop> {
        budget.spend(self.weight())?;
        match (self, part) {
            (Self::Text(text), Self::Text(part)) => Ok(text.contains(&**part)),
            (Self::Array(_) | Self::List(_), Self::Array(_) | Self::List(_)) => {
                let items = self.items(budget)?;
                'parts: for part in part.items(budget)? {
                    for item in &items {
                        if item.contains(&part, budget)? {
                            continue 'parts;
                        }
                    }
                    return Ok(false);
                }
                Ok(true)
            }
            _ if self.is_object() && part.is_object() => {
                for (name, part) in part.fields(budget)? {
                    match self.field(&name, budget)? {
                        Some(field) if field.contains(&part, budget)? => {}
                        _ => return Ok(false),
                    }
                }
                Ok(true)
            }
            _ => Ok(self.compare(part, budget)?.is_eq()),
        }
    }

    fn index_of(&self, part: &Self, budget: &mut Budget) -> Result<Option<usize>, Stop> {
        match self {
            Self::Null => return Ok(None),
            Self::Text(text) => {
                let before = text.split_once(part.as_text()?);
                return Ok(before.map(|(before, _)| before.chars().count()));
            }
            _ => {}
        }
        // An array is searched for as a run of items, and not as one item.
        let is_array = matches!(part, Self::Array(_) | Self::List(_));
        let run = if is_array { part.items(budget)? } else { vec![part.clone()] };
        if run.is_empty() {
            return Ok(None);
        }
        'starts: for (position, items) in self.items(budget)?.windows(run.len()).enumerate() {
            for (item, wanted) in items.iter().zip(&run) {
                if item.compare(wanted, budget)?.is_ne() {
                    continue 'starts;
                }
            }
            return Ok(Some(position));
        }
        Ok(None)
    }
}

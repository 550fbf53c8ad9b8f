//! Runs the `jqPathExpressions` of Argo CD's `ignoreDifferences`, in the subset of jq that selects fields.
//!
//! Anyone who can write an Application can write these, and they run while the API server waits. So the jaq
//! library only parses them, and this module runs them. The subset has no loops, definitions, input or
//! output, reads the request's JSON in place, and pays for each step from a `Budget`.

mod compile;
mod data;
mod run;

use jaq_core::ops::Cmp;
use regex::Regex;

pub use compile::Refusal;
use data::Data;

use crate::json::Json;

#[derive(Debug)]
pub struct Expression(Filter);

impl Expression {
    pub fn compile(text: &str) -> Result<Self, Refusal> {
        compile::filter(text).map(Self)
    }

    /// The paths that `del(EXPRESSION)` would delete from `object`, or `None` if it would fail.
    pub fn paths(&self, object: Json<'_>, budget: &mut Budget) -> Option<Vec<Vec<String>>> {
        run::paths(&self.0, object, budget).ok()
    }
}

#[derive(Debug)]
enum Filter {
    Identity,
    Empty,
    /// `..`
    Descend,
    Literal(Data<'static>),
    /// `[f]`
    Collect(Box<Self>),
    /// A filter, then `.a`, `[]` and the like. The flag is a step's `?`.
    Path(Box<Self>, Vec<(Step, bool)>),
    Binary(Box<Self>, Operator, Box<Self>),
    /// `source as $name | body`
    Bind(Box<Self>, String, Box<Self>),
    Variable(String),
    /// `getpath(f)`
    GetPath(Box<Self>),
    /// `f?`
    Try(Box<Self>),
    If(Box<[Self; 3]>),
    First(Box<Self>),
    Nullary(Nullary),
    Unary(Unary, Box<Self>),
    Test(Regex),
}

#[derive(Debug)]
enum Step {
    Each,
    Index(Filter),
    Slice(Option<i64>, Option<i64>),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Pipe,
    Comma,
    Alternative,
    And,
    Or,
    Add,
    Compare(Cmp),
}

#[derive(Clone, Copy, Debug)]
/// jq's functions that take no argument.
enum Nullary {
    Not,
    Length,
    Keys,
    Type,
    Downcase,
    Upcase,
    ToString,
    ToEntries,
    Any,
    All,
}

#[derive(Clone, Copy, Debug)]
/// jq's functions that take one argument.
enum Unary {
    Has,
    StartsWith,
    EndsWith,
    Contains,
    Index,
    Split,
    Join,
    TrimStart,
    TrimEnd,
}

/// The steps that the expressions may still take on one object: a few milliseconds' worth.
#[derive(Debug)]
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(500_000)
    }
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// Stops at an operation that jq has and this subset lacks. The budget is emptied, so that the caller
    /// treats the result as unknown.
    fn give_up(&mut self) -> Stop {
        self.0 = 0;
        Stop::Exhausted
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        let left = self.0.checked_sub(steps);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(Stop::Exhausted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stop {
    /// One of jq's own errors, which `?` catches.
    Error,
    Exhausted,
}

//! Runs a compiled jq expression of Argo CD's `ignoreDifferences`, to find the paths that it selects.
//!
//! Each value carries the place in the object where it was found. All work is paid for in steps from a
//! `Budget`, so that no expression can hold up a request.

use std::borrow::Cow;

use super::{Budget, Data, Filter, Operator, Step, Stop};
use crate::json::Json;

/// What one token of a reported path costs, since each is allocated and then matched against findings.
const STEPS_A_TOKEN: usize = 4;

/// The paths that jq's `del(filter)` would delete from `object`, each as the tokens of a JSON pointer.
pub fn paths<'a>(
    filter: &'a Filter,
    object: Json<'a>,
    budget: &mut Budget,
) -> Result<Vec<Vec<String>>, Stop> {
    let root = Found { data: Data::read(object, budget)?, place: Location::Root };
    let mut machine = Interpreter { budget, trail: Vec::new(), variables: Vec::new() };
    let mut places = Vec::new();
    for found in machine.all(filter, &root)? {
        match found.place {
            Location::Slice { .. } => {
                places.extend(machine.children(&found)?.iter().map(|it| it.place));
            }
            place => places.push(place),
        }
    }
    places.into_iter().map(|it| machine.spell(it)).collect()
}

#[derive(Clone)]
struct Found<'a> {
    data: Data<'a>,
    place: Location,
}

#[derive(Clone, Copy, PartialEq)]
enum Location {
    Root,
    /// The place that this index of `Interpreter::trail` describes.
    Below(usize),
    /// Some items of the list at this entry, from `start` on.
    Slice {
        list: usize,
        start: usize,
    },
    /// The expression made the value up, so it cannot be deleted.
    Nowhere,
}

impl<'a> From<Data<'a>> for Found<'a> {
    fn from(data: Data<'a>) -> Self {
        let place = Location::Nowhere;
        Self { data, place }
    }
}

enum Key<'a> {
    Name(Cow<'a, str>),
    Position(usize),
}

struct Interpreter<'a, 'b> {
    budget: &'b mut Budget,
    /// Each place visited, as its parent and the key that leads from there.
    trail: Vec<(Location, Key<'a>)>,
    /// Innermost last.
    variables: Vec<(&'a str, Found<'a>)>,
}

type Outputs<'a> = Vec<Found<'a>>;

impl<'a> Interpreter<'a, '_> {
    fn all(&mut self, filter: &'a Filter, input: &Found<'a>) -> Result<Outputs<'a>, Stop> {
        let mut out = Vec::new();
        self.run(filter, input, &mut out)?;
        Ok(out)
    }

    /// Appends the outputs to `out`. Those before an error stay, as they do under `?`.
    fn run(
        &mut self,
        filter: &'a Filter,
        input: &Found<'a>,
        out: &mut Outputs<'a>,
    ) -> Result<(), Stop> {
        self.budget.spend(input.data.weight())?;
        match filter {
            Filter::Identity => out.push(input.clone()),
            Filter::Empty => {}
            Filter::Descend => self.descend(input, out)?,
            Filter::Literal(data) => {
                self.budget.spend(data.weight())?;
                out.push(match data {
                    Data::Text(text) => Data::Text(Cow::Borrowed(text)).into(),
                    other => other.clone().into(),
                });
            }
            Filter::Collect(items) => {
                let items = self.all(items, input)?.into_iter();
                out.push(Data::List(items.map(|item| item.data).collect()).into());
            }
            Filter::Path(start, steps) => {
                self.for_each(start, input, |this, found| this.walk(found, steps, input, out))?;
            }
            Filter::Binary(left, operator, right) => {
                self.binary(left, *operator, right, input, out)?;
            }
            Filter::Bind(source, name, body) => self.for_each(source, input, |this, value| {
                this.variables.push((name, value.clone()));
                let end = this.run(body, input, out);
                this.variables.pop();
                end
            })?,
            Filter::Variable(name) => out.push(self.variable(name, input)?),
            Filter::GetPath(path) => self.for_each(path, input, |this, path| {
                let mut keys = path.data.items(this.budget)?.into_iter();
                out.push(keys.try_fold(input.clone(), |from, key| this.index(&from, &key))?);
                Ok(())
            })?,
            Filter::Try(body) => caught(self.run(body, input, out))?,
            Filter::If(parts) => {
                let [condition, then, otherwise] = &**parts;
                self.for_each(condition, input, |this, answer| {
                    this.run(if answer.data.is_truthy() { then } else { otherwise }, input, out)
                })?;
            }
            Filter::First(body) => {
                let mut found = Vec::new();
                let end = self.run(body, input, &mut found);
                if found.is_empty() {
                    return end;
                }
                out.extend(found.into_iter().next());
            }
            Filter::Nullary(function) => out.push(input.data.apply(*function, self.budget)?.into()),
            Filter::Unary(function, argument) => {
                for argument in self.all(argument, input)? {
                    let result = input.data.apply_with(*function, &argument.data, self.budget)?;
                    out.push(result.into());
                }
            }
            Filter::Test(regex) => {
                // At worst a search visits each of the pattern's states at each byte.
                let text = input.data.as_text()?;
                self.budget.spend(text.len().saturating_mul(1 + regex.as_str().len() / 16))?;
                out.push(Data::Bool(regex.is_match(text)).into());
            }
        }
        Ok(())
    }

    /// The value of `$name`. It keeps its place in the object only if that is the place of `input`. Otherwise
    /// it counts as a computed value, which cannot be deleted.
    fn variable(&mut self, name: &str, input: &Found<'a>) -> Result<Found<'a>, Stop> {
        let bound = self.variables.iter().rfind(|(it, _)| *it == name);
        let (_, found) = bound.ok_or(Stop::Error)?;
        self.budget.spend(found.data.weight())?;
        Ok(if found.place == input.place { found.clone() } else { found.data.clone().into() })
    }

    /// Hands each output of `filter` to `then`, and only afterwards reports the error that ended them.
    fn for_each(
        &mut self,
        filter: &'a Filter,
        input: &Found<'a>,
        mut then: impl FnMut(&mut Self, &Found<'a>) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut outputs = Vec::new();
        let end = self.run(filter, input, &mut outputs);
        outputs.iter().try_for_each(|found| then(self, found))?;
        end
    }

    fn binary(
        &mut self,
        left: &'a Filter,
        operator: Operator,
        right: &'a Filter,
        input: &Found<'a>,
        out: &mut Outputs<'a>,
    ) -> Result<(), Stop> {
        match operator {
            Operator::Pipe => self.for_each(left, input, |this, found| this.run(right, found, out)),
            Operator::Comma => {
                self.run(left, input, out)?;
                self.run(right, input, out)
            }
            Operator::Alternative => {
                let mut found = Vec::new();
                caught(self.run(left, input, &mut found))?;
                found.retain(|found| found.data.is_truthy());
                if found.is_empty() {
                    return self.run(right, input, out);
                }
                out.append(&mut found);
                Ok(())
            }
            Operator::And | Operator::Or => self.for_each(left, input, |this, first| {
                let deciding = matches!(operator, Operator::Or);
                if first.data.is_truthy() == deciding {
                    out.push(Data::Bool(deciding).into());
                    return Ok(());
                }
                let seconds = this.all(right, input)?;
                out.extend(seconds.iter().map(|it| Found::from(Data::Bool(it.data.is_truthy()))));
                Ok(())
            }),
            Operator::Add => self.for_each(right, input, |this, second| {
                for first in this.all(left, input)? {
                    out.push(first.data.add(&second.data, this.budget)?.into());
                }
                Ok(())
            }),
            Operator::Compare(cmp) => self.for_each(right, input, |this, second| {
                for first in this.all(left, input)? {
                    let order = first.data.compare(&second.data, this.budget)?;
                    out.push(Data::Bool(cmp.run(&order, &std::cmp::Ordering::Equal)).into());
                }
                Ok(())
            }),
        }
    }

    /// Follows `steps` from `from`. An index is computed from `input`, the whole path's own input.
    fn walk(
        &mut self,
        from: &Found<'a>,
        steps: &'a [(Step, bool)],
        input: &Found<'a>,
        out: &mut Outputs<'a>,
    ) -> Result<(), Stop> {
        let Some(((step, is_optional), rest)) = steps.split_first() else {
            out.push(from.clone());
            return Ok(());
        };
        let mut reached = Vec::new();
        let end = match step {
            Step::Each => self.children(from).map(|all| reached = all),
            Step::Index(index) => self.for_each(index, input, |this, index| {
                reached.push(this.index(from, &index.data)?);
                Ok(())
            }),
            Step::Slice(start, end) => self.slice(from, *start, *end).map(|it| reached.push(it)),
        };
        (reached.iter()).try_for_each(|found| self.walk(found, rest, input, out))?;
        if *is_optional { caught(end) } else { end }
    }

    fn index(&mut self, from: &Found<'a>, index: &Data<'a>) -> Result<Found<'a>, Stop> {
        if let Data::Text(name) = index {
            let data = from.data.field(name, self.budget)?.unwrap_or(Data::Null);
            return Ok(self.below(from, Key::Name(name.clone()), data));
        }
        let index = index.as_integer().ok_or(Stop::Error)?;
        let items = match from.data {
            Data::Null => Vec::new(),
            _ => from.data.items(self.budget)?,
        };
        // An index past the end of a slice could name a real item of the whole list. So a missing item gets a
        // position that no list has.
        let position = position(index, items.len()).filter(|it| *it < items.len());
        let position = position.unwrap_or(usize::MAX);
        let data = items.into_iter().nth(position).unwrap_or(Data::Null);
        Ok(self.below(from, Key::Position(position), data))
    }

    fn slice(
        &mut self,
        from: &Found<'a>,
        start: Option<i64>,
        end: Option<i64>,
    ) -> Result<Found<'a>, Stop> {
        let bounds = |length| {
            let bound = |index| position(index, length).unwrap_or(0);
            (start.map_or(0, bound), end.map_or(length, bound))
        };
        if let Data::Text(text) = &from.data {
            self.budget.spend(from.data.weight())?;
            let (start, end) = bounds(text.chars().count());
            return Ok(Data::Text(text.chars().take(end).skip(start).collect()).into());
        }
        let items = match from.data {
            Data::Null => Vec::new(),
            _ => from.data.items(self.budget)?,
        };
        let (start, end) = bounds(items.len());
        let place = match from.place {
            Location::Below(list) => Location::Slice { list, start },
            Location::Slice { list, start: outer } => {
                Location::Slice { list, start: outer.saturating_add(start) }
            }
            Location::Root | Location::Nowhere => Location::Nowhere,
        };
        let data = Data::List(items.into_iter().take(end).skip(start).collect());
        Ok(Found { data, place })
    }

    fn children(&mut self, from: &Found<'a>) -> Result<Outputs<'a>, Stop> {
        Ok(if from.data.is_object() {
            (from.data.fields(self.budget)?.into_iter())
                .map(|(name, data)| self.below(from, Key::Name(name), data))
                .collect()
        } else {
            (from.data.items(self.budget)?.into_iter().enumerate())
                .map(|(position, data)| self.below(from, Key::Position(position), data))
                .collect()
        })
    }

    fn descend(&mut self, from: &Found<'a>, out: &mut Outputs<'a>) -> Result<(), Stop> {
        let mut waiting = vec![from.clone()];
        while let Some(found) = waiting.pop() {
            let children = self.children(&found);
            caught(children.map(|children| waiting.extend(children.into_iter().rev())))?;
            out.push(found);
        }
        Ok(())
    }

    fn below(&mut self, parent: &Found<'a>, key: Key<'a>, data: Data<'a>) -> Found<'a> {
        let place = Location::Below(self.trail.len());
        self.trail.push(match (parent.place, key) {
            (Location::Slice { list, start }, Key::Position(position)) => {
                (Location::Below(list), Key::Position(start.saturating_add(position)))
            }
            entry => entry,
        });
        Found { data, place }
    }

    /// The keys that lead from the root to `place`. It fails for a value that is not part of the object.
    fn spell(&mut self, mut place: Location) -> Result<Vec<String>, Stop> {
        let mut tokens = Vec::new();
        while let Location::Below(entry) = place {
            let (parent, key) = self.trail.get(entry).ok_or(Stop::Error)?;
            let token = match key {
                Key::Name(name) => name.to_string(),
                Key::Position(position) => position.to_string(),
            };
            self.budget.spend(STEPS_A_TOKEN + token.len() / 32)?;
            tokens.push(token);
            place = *parent;
        }
        tokens.reverse();
        matches!(place, Location::Root).then_some(tokens).ok_or(Stop::Error)
    }
}

/// A negative index counts from the end.
fn position(index: i64, length: usize) -> Option<usize> {
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 { length.checked_sub(distance) } else { Some(distance) }
}

/// Drops one of jq's own errors, as `?` does. A spent budget still stops the run.
fn caught(result: Result<(), Stop>) -> Result<(), Stop> {
    result.or_else(|stop| if stop == Stop::Error { Ok(()) } else { Err(stop) })
}

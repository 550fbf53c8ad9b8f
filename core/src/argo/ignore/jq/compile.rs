//! Compiles a jq expression of Argo CD's `ignoreDifferences` to a `Filter`.
//!
//! Anyone who can write an Application can write one, so its size is limited and only a subset of jq is
//! accepted. A refusal names the construct that is not supported.

use std::borrow::Cow;

use jaq_core::load::lex::{StrPart, Tok, Token};
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::load::{Lexer, Parser};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::{Opt, Part};
use regex::RegexBuilder;

use super::{Data, Filter, Nullary, Operator, Step, Unary};

// The lexer recurses on brackets and the parser on tokens, so these two bound the stack.
const MAX_BRACKETS: usize = 48;
const MAX_TOKENS: usize = 256;
/// The parser recurses on these without a bracket, so each counts as `PREFIX_TOKENS` more tokens.
const PREFIXES: [&str; 8] = ["-", "try", "if", "def", "label", "reduce", "foreach", "as"];
const PREFIX_TOKENS: usize = 10;
const MAX_BYTES: usize = 4096;
const MAX_REGEX_BYTES: usize = 64 << 10;

/// Why an expression is not run. Reads as the end of a sentence about it.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("is longer than {MAX_BYTES} bytes, {MAX_TOKENS} tokens or {MAX_BRACKETS} brackets")]
    TooLong,
    #[error("is not valid jq")]
    Syntax,
    #[error("has a regular expression that is invalid or too large")]
    Regex,
    #[error("uses {0}, which driftlock does not run")]
    Unsupported(Cow<'static, str>),
}

pub fn filter(text: &str) -> Result<Filter, Refusal> {
    if text.len() > MAX_BYTES || text.matches(['(', '[', '{']).count() > MAX_BRACKETS {
        return Err(Refusal::TooLong);
    }
    let tokens = Lexer::new(text).lex().map_err(|_| Refusal::Syntax)?;
    if tokens.iter().map(size).sum::<usize>() > MAX_TOKENS {
        return Err(Refusal::TooLong);
    }
    let term = Parser::new(&tokens).parse(Parser::term);
    lower(&term.map_err(|_| Refusal::Syntax)?)
}

/// How much `token` and all that it contains count toward `MAX_TOKENS`.
fn size(token: &Token<&str>) -> usize {
    let part_size = |part: &StrPart<&str, Token<&str>>| match part {
        StrPart::Term(token) => PREFIX_TOKENS + size(token),
        _ => 0,
    };
    1 + match &token.1 {
        // Parsing one of these takes far more stack than parsing an operator.
        _ if PREFIXES.contains(&token.0) => PREFIX_TOKENS,
        Tok::Block(tokens) => tokens.iter().map(size).sum(),
        Tok::Str(parts) => parts.iter().map(part_size).sum(),
        _ => 0,
    }
}

fn lower(term: &Term<&str>) -> Result<Filter, Refusal> {
    Ok(match term {
        Term::Id => Filter::Identity,
        Term::Recurse => Filter::Descend,
        Term::Num(_) | Term::Neg(_) => Filter::Literal(Data::Number(number(term)?)),
        Term::Str(None, parts) => interpolated(parts)?,
        Term::Str(..) => return Err(unsupported("a format")),
        Term::Arr(items) => collect(items.as_deref().map_or(Ok(Filter::Empty), lower)?),
        Term::BinOp(source, BinaryOp::Pipe(Some(Pattern::Var(name))), body) => {
            Filter::Bind(Box::new(lower(source)?), (*name).to_owned(), Box::new(lower(body)?))
        }
        Term::BinOp(left, op, right) => binary(lower(left)?, operator(op)?, lower(right)?),
        Term::TryCatch(body, None) => Filter::Try(Box::new(lower(body)?)),
        Term::IfThenElse(branches, otherwise) => {
            let mut filter = otherwise.as_deref().map_or(Ok(Filter::Identity), lower)?;
            for (condition, then) in branches.iter().rev() {
                filter = Filter::If(Box::new([lower(condition)?, lower(then)?, filter]));
            }
            filter
        }
        Term::Path(start, path) => {
            let steps = (path.0.iter())
                .map(|(part, opt)| Ok((step(part)?, matches!(opt, Opt::Optional))))
                .collect::<Result<_, _>>()?;
            Filter::Path(Box::new(lower(start)?), steps)
        }
        Term::Call(name, arguments) => call(name, arguments)?,
        Term::Var(name) if !["$ENV", "$__loc__"].contains(name) => {
            Filter::Variable((*name).to_owned())
        }
        Term::Var(name) | Term::Fold(name, ..) => return Err(unsupported(name.to_string())),
        Term::Obj(_) => return Err(unsupported("an object literal")),
        Term::TryCatch(..) => return Err(unsupported("catch")),
        Term::Def(..) => return Err(unsupported("def")),
        Term::Label(..) | Term::Break(_) => return Err(unsupported("label")),
    })
}

fn operator(op: &BinaryOp<&str>) -> Result<Operator, Refusal> {
    Ok(match op {
        BinaryOp::Pipe(None) => Operator::Pipe,
        BinaryOp::Comma => Operator::Comma,
        BinaryOp::Alt => Operator::Alternative,
        BinaryOp::And => Operator::And,
        BinaryOp::Or => Operator::Or,
        BinaryOp::Cmp(cmp) => Operator::Compare(*cmp),
        BinaryOp::Pipe(Some(_)) => return Err(unsupported("destructuring")),
        BinaryOp::Math(Math::Add) => Operator::Add,
        BinaryOp::Math(_) => return Err(unsupported("arithmetic")),
        _ => return Err(unsupported("an assignment")),
    })
}

fn step(part: &Part<Term<&str>>) -> Result<Step, Refusal> {
    let bound = |term: &Option<Term<&str>>| {
        let whole = |term| Data::Number(number(term)?).as_integer().ok_or(Refusal::Syntax);
        term.as_ref().map(whole).transpose()
    };
    Ok(match part {
        Part::Index(index) => Step::Index(lower(index)?),
        Part::Range(None, None) => Step::Each,
        Part::Range(from, to) => Step::Slice(bound(from)?, bound(to)?),
    })
}

fn call(name: &str, arguments: &[Term<&str>]) -> Result<Filter, Refusal> {
    let unary = |function, argument| Ok(Filter::Unary(function, Box::new(lower(argument)?)));
    let fold = |source, condition| {
        let fold = if name == "all" { Nullary::All } else { Nullary::Any };
        let answers = collect(pipe(source, condition));
        Ok(pipe(answers, Filter::Nullary(fold)))
    };
    match (name, arguments) {
        ("select", [condition]) => Ok(select(lower(condition)?)),
        ("map", [filter]) => Ok(collect(pipe(each(), lower(filter)?))),
        ("first", [filter]) => Ok(Filter::First(Box::new(lower(filter)?))),
        ("any" | "all", [condition]) => fold(each(), lower(condition)?),
        ("any" | "all", [source, condition]) => fold(lower(source)?, lower(condition)?),
        ("IN", [source]) => fold(Filter::Identity, equals(Filter::Identity, lower(source)?)),
        ("IN", [left, right]) => fold(Filter::Identity, equals(lower(left)?, lower(right)?)),
        ("has", [key]) => unary(Unary::Has, key),
        ("startswith", [prefix]) => unary(Unary::StartsWith, prefix),
        ("endswith", [suffix]) => unary(Unary::EndsWith, suffix),
        ("contains", [part]) => unary(Unary::Contains, part),
        ("index", [part]) => unary(Unary::Index, part),
        ("split", [separator]) => unary(Unary::Split, separator),
        ("join", [separator]) => unary(Unary::Join, separator),
        ("ltrimstr", [prefix]) => unary(Unary::TrimStart, prefix),
        ("rtrimstr", [suffix]) => unary(Unary::TrimEnd, suffix),
        ("getpath", [path]) => Ok(Filter::GetPath(Box::new(lower(path)?))),
        ("test", [pattern]) => test(&string(pattern)?, ""),
        ("test", [pattern, flags]) => test(&string(pattern)?, &string(flags)?),
        (_, []) => constant(name).ok_or_else(|| unsupported(name.to_owned())),
        _ => Err(unsupported(name.to_owned())),
    }
}

fn constant(name: &str) -> Option<Filter> {
    let index = |at| path(Step::Index(Filter::Literal(Data::Number(at))));
    Some(match name {
        "true" | "false" => Filter::Literal(Data::Bool(name == "true")),
        "null" => Filter::Literal(Data::Null),
        "empty" => Filter::Empty,
        "recurse" => Filter::Descend,
        "first" => index(0.0),
        "last" => index(-1.0),
        "not" => Filter::Nullary(Nullary::Not),
        "length" => Filter::Nullary(Nullary::Length),
        "keys" => Filter::Nullary(Nullary::Keys),
        "type" => Filter::Nullary(Nullary::Type),
        "ascii_downcase" => Filter::Nullary(Nullary::Downcase),
        "ascii_upcase" => Filter::Nullary(Nullary::Upcase),
        "tostring" => Filter::Nullary(Nullary::ToString),
        "to_entries" => Filter::Nullary(Nullary::ToEntries),
        "any" => Filter::Nullary(Nullary::Any),
        "all" => Filter::Nullary(Nullary::All),
        "values" => {
            let differs = Operator::Compare(Cmp::Ne);
            select(binary(Filter::Identity, differs, Filter::Literal(Data::Null)))
        }
        "objects" | "arrays" | "strings" | "numbers" | "booleans" | "nulls" => {
            let kind = text(name.trim_end_matches('s').to_owned());
            select(equals(Filter::Nullary(Nullary::Type), kind))
        }
        _ => return None,
    })
}

fn test(pattern: &str, flags: &str) -> Result<Filter, Refusal> {
    if flags.contains(|flag| !"gim".contains(flag)) {
        return Err(Refusal::Regex);
    }
    // Argo CD uses Go's regular expressions, where `\w` and `\d` are ASCII. Rust's Unicode classes would also
    // exceed the size limit. Escaped backslashes go first, so that `\\w` is not taken for a class.
    let pattern =
        (pattern.replace(r"\\", r"\x5c")).replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]");
    let regex = RegexBuilder::new(&pattern)
        .case_insensitive(flags.contains('i'))
        .dot_matches_new_line(flags.contains('m'))
        .size_limit(MAX_REGEX_BYTES)
        .dfa_size_limit(MAX_REGEX_BYTES)
        .nest_limit(32)
        .build();
    regex.map(Filter::Test).map_err(|_| Refusal::Regex)
}

fn number(term: &Term<&str>) -> Result<f64, Refusal> {
    match term {
        Term::Num(digits) => digits.parse().map_err(|_| Refusal::Syntax),
        Term::Neg(inner) => Ok(-number(inner)?),
        _ => Err(unsupported("arithmetic")),
    }
}

fn interpolated(parts: &[StrPart<&str, Term<&str>>]) -> Result<Filter, Refusal> {
    let add = |left: Option<Filter>, right| match left {
        Some(left) => binary(left, Operator::Add, right),
        None => right,
    };
    let (mut filter, mut literal) = (None, String::new());
    for part in parts {
        match part {
            StrPart::Str(piece) => literal.push_str(piece),
            StrPart::Char(c) => literal.push(*c),
            StrPart::Term(term) => {
                let before = add(filter, text(std::mem::take(&mut literal)));
                let value = pipe(lower(term)?, Filter::Nullary(Nullary::ToString));
                filter = Some(add(Some(before), value));
            }
        }
    }
    Ok(add(filter, text(literal)))
}

fn string(term: &Term<&str>) -> Result<String, Refusal> {
    let computed = || unsupported("a computed string");
    let Term::Str(None, parts) = term else {
        return Err(computed());
    };
    let piece = |part: &StrPart<&str, _>| match part {
        StrPart::Str(piece) => Ok(piece.to_string()),
        StrPart::Char(c) => Ok(c.to_string()),
        StrPart::Term(_) => Err(computed()),
    };
    parts.iter().map(piece).collect()
}

fn unsupported(what: impl Into<Cow<'static, str>>) -> Refusal {
    Refusal::Unsupported(what.into())
}

fn text(text: String) -> Filter {
    Filter::Literal(Data::Text(text.into()))
}

fn binary(left: Filter, operator: Operator, right: Filter) -> Filter {
    Filter::Binary(Box::new(left), operator, Box::new(right))
}

fn pipe(left: Filter, right: Filter) -> Filter {
    binary(left, Operator::Pipe, right)
}

fn equals(left: Filter, right: Filter) -> Filter {
    binary(left, Operator::Compare(Cmp::Eq), right)
}

fn select(condition: Filter) -> Filter {
    Filter::If(Box::new([condition, Filter::Identity, Filter::Empty]))
}

fn collect(filter: Filter) -> Filter {
    Filter::Collect(Box::new(filter))
}

fn path(step: Step) -> Filter {
    Filter::Path(Box::new(Filter::Identity), vec![(step, false)])
}

fn each() -> Filter {
    path(Step::Each)
}

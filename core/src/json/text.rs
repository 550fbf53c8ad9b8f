//! Helpers for text. Most escape users' text, so that a terminal or a shell cannot act on it.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether a terminal, an editor or a log reader may act on `c` rather than show it: control
/// characters, line separators, and the invisible ones that reorder text.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn push_printable(out: &mut String, c: char) {
    match c {
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        c if is_unprintable(c) => {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        }
        c => out.push(c),
    }
}

/// `text` on one line, with each unprintable character as its JSON escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    text.chars().for_each(|c| push_printable(&mut out, c));
    Cow::Owned(out)
}

/// `text` as a JSON string with nothing unprintable in it. YAML reads it the same way.
pub fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.push('"');
    for c in text.chars() {
        if matches!(c, '"' | '\\') {
            out.push('\\');
        }
        push_printable(&mut out, c);
    }
    out.push('"');
    out
}

/// `text` as one word of a shell command that a user may paste.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-./:@=,".contains(c);
    if !text.is_empty() && text.chars().all(is_safe) {
        return Cow::Borrowed(text);
    }
    let mut word = String::from("'");
    for c in printable(text).chars() {
        match c {
            // In fish a backslash escapes even within single quotes, so it too stands outside them.
            '\'' | '\\' => word.extend(['\'', '\\', c, '\'']),
            _ => word.push(c),
        }
    }
    Cow::Owned(word + "'")
}

/// At most `limit` bytes of `text`, ending in `...` if it was cut.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(limit.saturating_sub(3));
    Cow::Owned(format!("{}...", text.get(..end).unwrap_or_default()))
}

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(prefix).and_then(|t| t.strip_suffix(suffix));
    inside
        .and_then(|inside| {
            middle.split('*').try_fold(inside, |left, piece| Some(left.split_once(piece)?.1))
        })
        .is_some()
}

/// `1 object`, `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Indented JSON with a final newline. What JSON lets stand in a string but a terminal would obey
/// is escaped too.
pub fn indented_json(data: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut safe = String::new();
    for line in serde_json::to_string_pretty(data)?.lines() {
        safe.extend([&printable(line), "\n"]);
    }
    Ok(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\"\\\n\u{1b}[2J\u{9b}\u{202e}é";

    #[test]
    fn quoted_text_is_json_with_nothing_unprintable() {
        let quoted = quoted(HOSTILE);
        assert_eq!(quoted, r#""a\"\\\n\u001b[2J\u009b\u202eé""#);
        assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), HOSTILE);
    }

    #[test]
    fn a_shell_word_is_quoted_only_when_it_must_be() {
        assert_eq!(shell_word("deployment/web"), "deployment/web");
        assert_eq!(shell_word("$(id)'\n"), r"'$(id)'\'''\\'n'");
        assert_eq!(shell_word(r"a\"), r"'a'\\''");
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("ééééé", 6), "é...");
        assert_eq!(shortened("ééé", 6), "ééé");
    }

    #[test]
    fn a_star_stands_for_any_run() {
        for (pattern, text, matches) in [
            ("shop-*", "shop-", true),
            ("*", "", true),
            ("a*b*c", "a-b-b-c", true),
            ("a*a", "a", false),
            ("a*b*c", "a-c", false),
            ("shop", "shop-eu", false),
        ] {
            assert_eq!(wildcard_matches(pattern, text), matches, "{pattern} {text}");
        }
    }
}

//! Fitting lines to the terminal.

/// Where nothing says how wide the reader's window is.
pub const USUAL_WIDTH: usize = 100;

/// `None` unless stdout is a terminal.
pub fn terminal_width() -> Option<usize> {
    const NARROWEST: usize = 40;
    let (width, _) = terminal_size::terminal_size_of(std::io::stdout())?;
    Some(usize::from(width.0).max(NARROWEST))
}

/// Breaks `text` into lines of at most `width` characters: at a space or after a dot, if it can.
pub fn wrapped(text: &str, width: usize) -> Vec<&str> {
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some((limit, _)) = rest.char_indices().nth(width.max(1)) {
        let (fitting, _) = rest.split_at(limit);
        let late = |found: Option<usize>| found.filter(|at| *at > limit / 2);
        let place = late(fitting.rfind(' ')).or(late(fitting.rfind('.')));
        let line;
        (line, rest) = rest.split_at(place.map_or(limit, |at| at + 1));
        lines.push(line.trim_end());
    }
    lines.push(rest);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_between_words_or_fields_and_loses_nothing() {
        assert_eq!(wrapped("gone, undone by alice", 16), ["gone, undone by", "alice"]);
        assert_eq!(wrapped("+ spec.template.spec", 18), ["+ spec.template.", "spec"]);
        assert_eq!(wrapped("ééééé", 2), ["éé", "éé", "é"]);
        assert_eq!(wrapped("", 2), [""]);
    }
}

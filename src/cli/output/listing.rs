//! Differences laid out for people: as a coloured diff, or as Markdown for a pull request.

use std::fmt::{Display, Write};

use anstyle::Style;
use maud::html;
use serde::Serialize;
use serde_json::Value;

use super::wrap::{terminal_width, wrapped};
use super::{BOLD, DIM, Format, GREEN, RED, YELLOW};
use crate::app_scan::ChangedLine;
use crate::compare::Change;
use crate::json::text::{printable, shortened};
use crate::object::Path;

const MAX_VALUE_BYTES: usize = 200;

/// The most changed lines that are shown for one value. JSON output has them all.
pub const MOST_LINES: usize = 40;

/// GitHub takes comments of up to 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

#[derive(clap::Args)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = Format::among(&["text", "json", "yaml", "markdown"]))]
    output: Format,

    /// Print live values in Markdown and HTML too. Those of Secrets are never printed
    #[arg(long)]
    show_values: bool,
}

impl OutputArgs {
    /// Markdown and HTML go where more people read them than may read the cluster.
    pub fn shows_live_values(&self) -> bool {
        self.show_values || !matches!(self.output, Format::Markdown | Format::Html)
    }

    pub fn is_html(&self) -> bool {
        self.output == Format::Html
    }

    pub fn is_for_comment(&self) -> bool {
        self.output == Format::Markdown
    }

    pub fn print(
        &self,
        data: &impl Serialize,
        listing: impl FnOnce() -> Listing,
    ) -> anyhow::Result<()> {
        let lay_out =
            if self.output == Format::Markdown { Listing::markdown } else { Listing::terminal };
        self.output.print(data, || lay_out(&listing()))
    }
}

/// Titles and the summary are our own words. Everything else may be a user's, so it is escaped
/// and cannot act as Markdown or as a terminal's control sequence.
pub struct Listing {
    sections: Vec<Section>,
    pub summary: String,
    /// Which baseline is in use. It may hold a user's text, and has one line for each cluster.
    heading: String,
}

pub struct Section {
    title: &'static str,
    name: String,
    lines: Vec<Line>,
    fold: Fold,
}

/// In Markdown, whether a section is hidden until its reader asks for it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fold {
    Open,
    Starts,
    Continues,
}

struct Line {
    symbol: char,
    depth: usize,
    text: String,
    remark: String,
}

impl Listing {
    pub fn new(summary: String) -> Self {
        Self { sections: Vec::new(), summary, heading: String::new() }
    }

    pub fn headed(self, heading: String) -> Self {
        Self { heading, ..self }
    }

    /// Adds `section`, unless it has no lines.
    pub fn add(&mut self, section: Section) {
        self.sections.extend((!section.lines.is_empty()).then_some(section));
    }

    /// Starts a section, whose heading is `title` and then `name`.
    pub fn section(&mut self, title: &'static str, name: impl Display) -> &mut Section {
        let name = printable(&name.to_string()).into_owned();
        self.sections.push_mut(Section { name, ..Section::new(title) })
    }

    pub fn terminal(&self) -> String {
        let (mut out, width) = (String::new(), terminal_width());
        if !self.heading.is_empty() {
            let _ = writeln!(out, "{DIM}{}{DIM:#}\n", self.heading);
        }
        for Section { title, name, lines, .. } in &self.sections {
            let _ = writeln!(out, "{BOLD}{}{BOLD:#}", format!("{title} {name}").trim_end());
            for line in lines {
                let style = match line.symbol {
                    '+' => GREEN,
                    '-' => RED,
                    ' ' => Style::new(),
                    _ => YELLOW,
                };
                let symbol =
                    if line.symbol == ' ' { String::new() } else { format!("{} ", line.symbol) };
                let _ = write!(
                    out,
                    "  {}{style}{symbol}{}{style:#}",
                    "  ".repeat(line.depth),
                    line.text
                );
                let indent = 2 + 2 * line.depth;
                let length =
                    indent + symbol.len() + line.text.chars().count() + line.remark.chars().count();
                match width {
                    Some(width) if length > width && !line.remark.is_empty() => {
                        for part in
                            wrapped(line.remark.trim_start(), width.saturating_sub(indent + 2))
                        {
                            let _ = write!(out, "\n{:indent$}  {DIM}{part}{DIM:#}", "");
                        }
                        out.push('\n');
                    }
                    _ => {
                        let _ = writeln!(out, "{DIM}{}{DIM:#}", line.remark);
                    }
                }
            }
            out.push('\n');
        }
        out + &self.summary + "\n"
    }

    /// No line of a block starts with a user's text, so none can close the fence.
    fn markdown(&self) -> String {
        let mut out = format!("**{}**\n", self.summary);
        // The heading may have a line for each of many clusters, and must leave room for the findings.
        let mut heading = self.heading.lines();
        while out.len() < MAX_MARKDOWN_BYTES / 4
            && let Some(line) = heading.next()
        {
            let _ = writeln!(out, "\n{}", code_span(line).trim_start());
        }
        let more = heading.count();
        if more > 0 {
            let _ = writeln!(out, "\nAnd {more} more such lines.");
        }
        let (mut left_out, mut end_of_fold) = (0, "");
        for Section { title, name, lines, fold } in &self.sections {
            if left_out > 0 || out.len() + name.len() > MAX_MARKDOWN_BYTES {
                left_out += lines.len();
                continue;
            }
            if *fold != Fold::Continues {
                out.push_str(std::mem::take(&mut end_of_fold));
            }
            let heading = if *fold == Fold::Starts {
                end_of_fold = "\n</details>\n";
                format!(
                    "<details>{}",
                    html! { summary { (title) " " code { (name) } } }.into_string()
                )
            } else {
                format!("#### {title}{}", code_span(name))
            };
            let _ = write!(out, "\n{heading}\n\n```diff\n");
            for line in lines {
                let symbol = match line.symbol {
                    ' ' => '#',
                    '+' | '-' => line.symbol,
                    _ => '!',
                };
                let text =
                    format!("{symbol} {}{}{}\n", "  ".repeat(line.depth), line.text, line.remark);
                if left_out > 0 || out.len() + text.len() > MAX_MARKDOWN_BYTES {
                    left_out += 1;
                } else {
                    out.push_str(&text);
                }
            }
            out.push_str("```\n");
        }
        out.push_str(end_of_fold);
        if left_out > 0 {
            let _ = writeln!(
                out,
                "\n{left_out} more lines do not fit a comment. `-o text` shows them all."
            );
        }
        out
    }
}

fn code_span(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let ticks = "`".repeat(longest_run + 1);
    format!(" {ticks} {text} {ticks}")
}

impl Section {
    pub fn new(title: &'static str) -> Self {
        Self { title, name: String::new(), lines: Vec::new(), fold: Fold::Open }
    }

    pub fn fold(&mut self) {
        self.fold = Fold::Starts;
    }

    /// Hides it together with the section before it.
    pub fn continue_fold(&mut self) {
        self.fold = Fold::Continues;
    }

    pub fn line(&mut self, symbol: char, depth: usize, text: impl Display, remark: &str) {
        let remark =
            if remark.is_empty() { String::new() } else { format!("  ({})", printable(remark)) };
        let text = printable(&text.to_string()).into_owned();
        self.lines.push(Line { symbol, depth, text, remark });
    }

    pub fn text(&mut self, depth: usize, text: impl Display) {
        self.line(' ', depth, text, "");
    }

    /// A path of the object named on an earlier line, with its old and its new value.
    pub fn change(
        &mut self,
        change: Change,
        path: &Path,
        values: [Option<&Value>; 2],
        remark: &str,
    ) {
        self.line(change.symbol(), 1, path, remark);
        for (symbol, value) in ['-', '+'].into_iter().zip(values) {
            if let Some(value) = value {
                self.line(symbol, 3, shortened(&value.to_string(), MAX_VALUE_BYTES), "");
            }
        }
    }

    /// The same for a long value, of which only the lines that differ are shown.
    pub fn changed_lines(
        &mut self,
        change: Change,
        path: &Path,
        lines: &[ChangedLine],
        remark: &str,
    ) {
        self.line(change.symbol(), 1, path, remark);
        for ChangedLine { change, line, text } in lines.iter().take(MOST_LINES) {
            self.line(change.symbol(), 3, format!("{line}: {text}"), "");
        }
        if lines.len() > MOST_LINES {
            self.text(3, format!("and {} more, which -o json shows", lines.len() - MOST_LINES));
        }
    }

    /// Like `change`, with the old and the new value on the path's own line.
    pub fn change_on_one_line(
        &mut self,
        change: Change,
        path: &Path,
        values: [Option<&Value>; 2],
        remark: &str,
    ) {
        let shown = |value: &Value| shortened(&value.to_string(), MAX_VALUE_BYTES).into_owned();
        let text = match values.map(|it| it.map(shown)) {
            [Some(old), Some(new)] => format!("{path}: {old} -> {new}"),
            [Some(old), None] if change == Change::Changed => format!("{path}: was {old}"),
            [Some(value), None] | [None, Some(value)] => format!("{path}: {value}"),
            [None, None] => path.to_string(),
        };
        self.line(change.symbol(), 1, text, remark);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_inside_its_markdown() {
        let mut listing = Listing::new("Done.".into());
        listing.section("Application", "a``<img>\n").line('+', 0, "```\n# @all", "\u{1b}[2J");
        assert_eq!(
            listing.markdown(),
            "**Done.**\n\n#### Application ``` a``<img>\\n ```\n\n```diff\n+ ```\\n# @all  (\\u001b[2J)\n```\n"
        );
    }

    #[test]
    fn a_long_heading_leaves_room_for_the_findings() {
        let mut listing = Listing::new(String::new());
        listing.heading = "A line for a cluster.\n".repeat(5000);
        listing.section("Part", "shop").text(0, "a finding".to_owned());
        let markdown = listing.markdown();
        assert!(markdown.len() < 65_536);
        assert!(markdown.contains("more such lines") && markdown.contains("# a finding"));
    }

    #[test]
    fn markdown_fits_a_comment_and_says_what_it_left_out() {
        let mut listing = Listing::new(String::new());
        for _ in 0..100 {
            let section = listing.section("Part", "</code>");
            section.fold();
            (0..100).for_each(|_| section.text(0, "x".repeat(50)));
        }
        let markdown = listing.markdown();
        assert!(markdown.len() < 65_536);
        let left_out = 10_000 - markdown.matches("# x").count();
        assert!(markdown.contains(&format!("```\n\n</details>\n\n{left_out} more lines")));
        assert_eq!(markdown.matches("<details>").count(), markdown.matches("</details>").count());
        assert!(markdown.contains("<summary>Part <code>&lt;/code&gt;</code></summary>"));
    }
}

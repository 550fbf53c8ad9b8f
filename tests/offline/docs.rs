//! Every relative link in the Markdown files leads to a file, and to a heading if it names one.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repository;

/// The Markdown files directly in `directory`, and those below it if `recurse` is set.
fn pages_in(directory: &Path, recurse: bool) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() && recurse {
            pages.extend(pages_in(&path, recurse));
        } else if path.extension().is_some_and(|it| it == "md") {
            pages.push(path);
        }
    }
    pages
}

/// The text of a page, without its code blocks.
fn prose(page: &Path) -> String {
    let mut prose = String::new();
    let mut is_code = false;
    for line in std::fs::read_to_string(page).unwrap().lines() {
        if line.trim_start().starts_with("```") {
            is_code = !is_code;
        } else if !is_code {
            prose.push_str(line);
            prose.push('\n');
        }
    }
    prose
}

/// The anchor that GitHub gives a heading: `## Is it working?` has `is-it-working`.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|it| it.is_alphanumeric() || it == '-' || it == '_');
    anchor
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if !target.exists() {
        return false;
    }
    anchor.is_empty()
        || prose(&target).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn every_relative_link_resolves() {
    let mut pages = pages_in(&repository(""), false);
    for directory in ["docs", "charts", "deploy"] {
        pages.extend(pages_in(&repository(directory), true));
    }
    let links = Regex::new(r"\]\(([^)\s]+)\)").unwrap();
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        for found in links.captures_iter(&prose(page)) {
            let link = &found[1];
            if link.contains("://") {
                continue;
            }
            checked += 1;
            if !resolves(page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
    assert!(checked > 100, "only {checked} links were found");
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let readme = repository("README.md");
    assert!(resolves(&readme, "#limits"));
    assert!(!resolves(&readme, "#no-such-heading"));
    assert!(!resolves(&readme, "docs/no-such-page.md"));
}

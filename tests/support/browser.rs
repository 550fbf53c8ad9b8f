//! Headless Chromium, for the page of `scan -o html`.

use std::process::Command;

use serde_json::Value;

use super::{Scratch, run, tool};

/// Opens `page` in a window of this width, with further flags. Returns what Chromium prints.
pub fn open(page: &str, width: u32, flags: &[&str]) -> String {
    let folder = Scratch::new();
    let mut chromium = Command::new(tool("chromium"));
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--hide-scrollbars",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        &format!("--user-data-dir={}", folder.join("profile")),
    ]);
    // It does not start as root otherwise.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--window-size={width},1000")).args(flags);
    run(chromium.arg(format!("file://{}", folder.write("page.html", page)))).success()
}

/// The value of an expression in `page`. The page's own policy allows no script, and so is taken out.
pub fn evaluate(page: &str, width: u32, expression: &str) -> Value {
    let script = format!(
        "<script>document.title = encodeURIComponent(JSON.stringify({expression}))</script>"
    );
    let dom =
        open(&(page.replace("Content-Security-Policy", "x") + &script), width, &["--dump-dom"]);
    let title = dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
    serde_json::from_str(&percent_encoding::percent_decode_str(title).decode_utf8_lossy())
        .expect(title)
}

/// The text of the rows that a reader sees in a section, with these filters chosen.
pub fn rows(page: &str, section: &str, filters: &[(&str, &str)]) -> Vec<String> {
    let choices = filters
        .iter()
        .map(|(filter, value)| format!("document.getElementById({filter:?}).value = {value:?}, "));
    let rows = format!(
        "[...document.querySelectorAll('#{section} tbody tr')].filter(it => it.checkVisibility()).map(it => it.innerText)"
    );
    let rows: Vec<String> = serde_json::from_value(evaluate(
        page,
        1200,
        &format!("({}{rows})", String::from_iter(choices)),
    ))
    .unwrap();
    rows.iter().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")).collect()
}

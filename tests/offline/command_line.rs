//! What all commands share.

use std::process::Stdio;

use crate::support::{driftlock, run};

#[test]
fn an_unknown_command_exits_2() {
    let output = run(&mut driftlock(&["scna"])).exits(2);
    assert!(output.stderr.contains("scna"), "{output:?}");
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = driftlock(&["completion", "bash"]);
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!(output.status.code(), Some(141));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}

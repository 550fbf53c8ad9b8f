//! The program against a real control plane.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests")]

#[path = "../support/mod.rs"]
mod support;

mod adopt;
mod authors;
mod controllers;
mod defaults;
mod diff;
mod differential;
mod discovery;
mod exceptions;
mod false_alarms;
mod fix;
mod history;
mod incidents;
mod judgement;
mod login;
mod manual;
mod monitoring;
mod node;
mod policy;
mod production;
mod project;
mod proxies;
mod records;
mod reports;
mod scan;
mod schemas;
mod serve;
mod soak;
mod sources;
mod stand_in;
mod unmanaged;

//! The crate `driftlock_core` as WebAssembly, for driftlock's page in Argo CD's UI.
//!
//! The page fetches and draws. Whatever it must decide, it asks here, with the text of Argo CD's
//! answers. `extension/src/judge.ts` has the same calls as types.

#![cfg_attr(target_arch = "wasm32", allow(missing_docs, reason = "of the generated export"))]

mod commands;
mod excerpt;
mod hub;
mod people;
mod report;

use driftlock_core::app_scan::{NotScanned, is_outage};
use serde::{Deserialize, Serialize};

#[cfg(target_arch = "wasm32")]
wasm_minimal_protocol::initiate_protocol!();

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Request {
    Clusters { answer: String },
    Index(hub::IndexRequest),
    Plan(hub::PlanRequest),
    IsOutage { status: u16, message: String, is_remote: bool },
    Orphans { tree: String },
    Report(report::ReportRequest),
    People(people::PeopleRequest),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Reply<T> {
    Ok(T),
    NotScanned(NotScanned),
}

/// Answers one request in JSON.
///
/// # Errors
///
/// If the request is none of those that the page makes.
#[cfg_attr(target_arch = "wasm32", wasm_minimal_protocol::wasm_func)]
pub fn call(request: &[u8]) -> serde_json::Result<Vec<u8>> {
    match serde_json::from_slice(request)? {
        Request::Clusters { answer } => reply(hub::clusters(&answer)),
        Request::Index(request) => reply(hub::index(&request)),
        Request::Plan(request) => reply(hub::plan(&request)),
        Request::IsOutage { status, message, is_remote } => {
            reply(Ok(is_outage(status, &message, is_remote)))
        }
        Request::Orphans { tree } => reply(hub::orphans(&tree)),
        Request::Report(request) => reply(report::report(&request)),
        Request::People(request) => reply(Ok(people::people(&request))),
    }
}

fn reply<T: Serialize>(result: Result<T, NotScanned>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&result.map_or_else(Reply::NotScanned, Reply::Ok))
}

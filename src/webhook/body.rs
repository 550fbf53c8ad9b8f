//! Reads a request's body within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::callers::{BodyReservation, Connection};
use super::refusal::{MAX_BYTES, Refusal};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The body, and the memory that is set aside for as long as it is held.
pub async fn read(
    mut body: Body,
    connection: &Connection,
) -> Result<(Bytes, BodyReservation<'_>), Refusal> {
    let outcome = timeout(TIMEOUT, collect(&mut body, connection)).await;
    if matches!(outcome, Ok(Err(Refusal::TooLarge))) {
        // Closing with input unread resets the connection, and the caller never sees the reason.
        tokio::spawn(timeout(
            TIMEOUT,
            async move { while let Some(Ok(_)) = body.frame().await {} },
        ));
    }
    outcome.unwrap_or(Err(Refusal::TooSlow))
}

async fn collect<'c>(
    body: &mut Body,
    connection: &'c Connection,
) -> Result<(Bytes, BodyReservation<'c>), Refusal> {
    let declared = body.size_hint().exact();
    let limit = u32::try_from(declared.unwrap_or(MAX_BYTES.into())).ok();
    let limit = limit.filter(|it| *it <= MAX_BYTES).ok_or(Refusal::TooLarge)?;
    let reservation = connection.room_for(limit).await;
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|_| Refusal::Interrupted)?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit as usize {
            return Err(Refusal::TooLarge);
        }
        if bytes.is_empty() && declared.is_some() {
            // A usual review arrives in one piece, and is read where it lies.
            if data.len() == limit as usize {
                return Ok((data, reservation));
            }
            bytes.reserve_exact(limit as usize);
        }
        bytes.extend_from_slice(&data);
    }
    Ok((bytes.into(), reservation))
}

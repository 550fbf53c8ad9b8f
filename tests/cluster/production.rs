//! The chart as it is installed: its own service account, roles, flags and certificates.

mod balancer;
mod callers;
mod history;
mod image;
mod lifecycle;
mod outages;
mod release;
mod rolling;
mod scope;
mod stored;
mod stored_0_2;
mod upgrade;

//! The chart as it is installed: its own service account, roles, flags and certificates.

mod balancer;
mod history;
mod lifecycle;
mod outages;
mod release;
mod rolling;

//! Asks the API server about an account's rights, by a `SubjectAccessReview`.
//!
//! A controller is a program whose rights show that it is meant to write an object. By default its edits
//! pass.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use super::Lookups;
use super::api::{ApiError, Verb};
use crate::json::Json;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// How long an answer is used. An older one serves only while the API server gives none.
const LIFETIME: Duration = Duration::from_secs(30);
const MAX_ANSWERS: usize = 8192;

#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub user: &'a str,
    pub groups: &'a [String],
}

/// The object that an account writes.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    /// Empty for a cluster-scoped resource.
    pub namespace: &'a str,
    pub name: &'a str,
    pub is_custom: bool,
}

/// The `resourceAttributes` of an access review. An empty namespace or name is all of them.
#[derive(Clone, Copy, Serialize)]
struct Right<'a> {
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: &'a str,
}

/// Whoever may create anything is an administrator, even if their role spells out its verbs.
const ANYTHING: Right<'_> =
    Right { verb: "create", group: "*", resource: "*", subresource: "", namespace: "", name: "" };

pub struct AccessReviews {
    lookups: Lookups,
    /// By the review's text.
    answers: Mutex<HashMap<String, (Instant, bool)>>,
    failure: Mutex<Option<ApiError>>,
}

impl AccessReviews {
    pub fn new(lookups: Lookups) -> Self {
        Self { lookups, answers: Mutex::default(), failure: Mutex::default() }
    }

    /// Why the last review got no answer, if it got none.
    pub fn failure(&self) -> Option<ApiError> {
        self.failure.lock().clone()
    }

    /// Whether `account` has a controller's rights: it may write the resource in all namespaces, or this
    /// object by name but not its neighbours, or this custom resource's status. Rights that come from a
    /// wildcard over all resources are an administrator's, and prove nothing.
    pub async fn is_controller(
        &self,
        account: Account<'_>,
        written: Written<'_>,
        deadline: Instant,
    ) -> Result<bool, ApiError> {
        let Written { group, resource, subresource, namespace, name, is_custom } = written;
        let may = async |right| self.may(account, right, deadline).await;
        for verb in ["update", "patch"] {
            let everywhere = Right { verb, group, resource, subresource, namespace: "", name: "" };
            if may(everywhere).await? {
                return Ok(!may(ANYTHING).await?);
            }
            let here = Right { namespace, ..everywhere };
            if !may(here).await? && may(Right { name, ..here }).await? {
                return Ok(true);
            }
            if is_custom && may(Right { subresource: "status", name, ..here }).await? {
                return Ok(!may(Right { verb, namespace, ..ANYTHING }).await?);
            }
        }
        Ok(false)
    }

    /// Tells an administrator from a tenant, since only the former may see all details of the guard's health.
    pub async fn may_list_webhooks(&self, account: Account<'_>, deadline: Instant) -> bool {
        let right = Right {
            verb: "list",
            group: "admissionregistration.k8s.io",
            resource: "validatingwebhookconfigurations",
            ..ANYTHING
        };
        self.may(account, right, deadline).await.unwrap_or(false)
    }

    async fn may(
        &self,
        account: Account<'_>,
        right: Right<'_>,
        deadline: Instant,
    ) -> Result<bool, ApiError> {
        let review = json!({"spec": {"user": account.user, "groups": account.groups, "resourceAttributes": right}});
        let key = review.to_string();
        let held = self.answers.lock().get(&key).copied();
        if let Some((_, is_allowed)) = held.filter(|(at, _)| at.elapsed() < LIFETIME) {
            return Ok(is_allowed);
        }
        let answer = self.lookups.write(Verb::Create, REVIEWS, &review, deadline).await;
        let answer = answer.and_then(|it| {
            it.root().at(&["status", "allowed"]).and_then(Json::as_bool).ok_or(ApiError::Unreadable)
        });
        *self.failure.lock() = answer.clone().err();
        let Ok(is_allowed) = answer else {
            return held.map_or(answer, |(_, is_allowed)| Ok(is_allowed));
        };
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), is_allowed));
        Ok(is_allowed)
    }
}

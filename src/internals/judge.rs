//! The two webhooks with no cluster around them: built-in schemas, the catalog and `applied` baselines.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::argo::{Ignores, Installation, Listing};
use crate::judge::{self, Context, Request, Review, Subject};
use crate::object::Schema;
use crate::policy::{Catalog, Leftovers, Mode, Policies, Settings, Switches};

pub struct Judge {
    installation: Installation,
    policies: Policies,
}

impl Judge {
    pub fn enforcing() -> Self {
        Self::new(Mode::Enforce, Leftovers::Record)
    }

    /// It rewrites all that it can.
    pub fn exposing() -> Self {
        Self::new(Mode::Expose, Leftovers::Remove)
    }

    fn new(default_mode: Mode, leftovers: Leftovers) -> Self {
        let installation = Installation::default();
        let settings = Settings {
            default_mode,
            leftovers,
            catalog: Catalog::new(&installation.namespace, &Switches::default()).unwrap(),
            ..Settings::default()
        };
        Self {
            installation,
            policies: Policies::new(settings, []),
        }
    }

    /// `None` if the body is no review of a managed object.
    pub fn validate(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.answer(body, |request, subject, context| {
            let verdict = judge::validate(request, subject, context);
            judge::respond(request, verdict.as_ref().map(|it| (subject, it)), None, "")
        })
    }

    pub(crate) fn answer<T>(
        &self,
        body: &[u8],
        answer: impl FnOnce(&Request<'_>, &Subject, &Context<'_>) -> T,
    ) -> Option<T> {
        let review = Review::parse(body).ok()?;
        let request = review.request().ok()?;
        let subject = judge::subject(&request, None, &self.installation, |_| Listing::NobodyToAsk)?;
        let (object, now) = (&subject.object, Timestamp::UNIX_EPOCH);
        let context = Context {
            installation: &self.installation,
            schema: Schema::builtin().kind(&object.api_version, &object.kind),
            desired: None,
            ignores: &Ignores::default(),
            policy: &subject.policy(&self.policies, &BTreeMap::new(), now),
            parent: None,
            now,
        };
        Some(answer(&request, &subject, &context))
    }
}

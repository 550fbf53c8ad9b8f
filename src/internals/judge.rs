//! The two webhooks with no cluster around them: built-in schemas, the catalog and `applied` baselines.

use jiff::Timestamp;

use crate::argo::{ArgoFacts, Fact, Installation, Listed};
use crate::judge::{self, Facts, Inputs, Request, Writers};
use crate::object::Schema;
use crate::policy::{Catalog, Leftovers, Mode, Policies, Settings, Switches};
use crate::webhook::{self, Review};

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
            catalog: Catalog::new(&installation.namespaces(), &Switches::default()).unwrap(),
            ..Settings::default()
        };
        Self { installation, policies: Policies::new(settings, []) }
    }

    /// `None` if the body is no review of a managed object.
    pub fn validate(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.answer(body, |request, inputs| {
            let verdict = judge::validate(request, inputs);
            let judged = verdict.as_ref().map(|it| (inputs.subject, it));
            webhook::respond(request, judged, None, crate::webhook::Advice::default())
        })
    }

    pub(crate) fn answer<T>(
        &self,
        body: &[u8],
        answer: impl FnOnce(&Request<'_>, &Inputs<'_>) -> T,
    ) -> Option<T> {
        let review = Review::parse(body).ok()?;
        let request = review.request().ok()?;
        let subject = judge::subject(&request, None, &self.installation, |_| Listed::NobodyToAsk)?;
        let object = &subject.object;
        let facts = Facts {
            installation: &self.installation,
            policies: &self.policies,
            unread_policies: &[],
            namespace_labels: Fact::Absent,
            schema: Fact::or_unavailable(Schema::builtin().kind(&object.api_version, &object.kind)),
            writers: Writers::default(),
            argo: ArgoFacts {
                application: Fact::Absent,
                system_ignores: Fact::Absent,
                git: Fact::Absent,
            },
            now: Timestamp::UNIX_EPOCH,
        };
        let inputs = Inputs::new(&subject, request.marked_object()?, facts);
        Some(answer(&request, &inputs))
    }
}

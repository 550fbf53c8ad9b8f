//! `driftlock suggest`: proposes a policy with allow rules from the guard's records, and lists what mode
//! `enforce` would deny even with it.
//!
//! Only controllers get rules. Here that means a service account that does not write for people, or a user
//! that `--controller` names.

pub mod tally;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use self::tally::{Edits, Tally, Writer};
use crate::argo::{Installation, UI_MANAGER, service_account};
use crate::json::text::counted;
use crate::judge::author::{Manager, is_interface};
use crate::object::{GroupKind, ObjectRef, Path, Segment};
use crate::policy::ResourceKind;
use crate::policy::spec::{AllowRule, MAX_PATH_LENGTH};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Controller,
    Person,
    ArgocdUi,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    pub user: String,
    pub role: Role,
    pub kind: String,
    pub path: Path,
    pub count: usize,
    pub example: ObjectRef,
}

pub struct Rule {
    pub allow: AllowRule,
    pub evidence: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    pub records: usize,
    pub unreadable: usize,
    /// Null if no rule is needed.
    pub policy: Value,
    /// Users that write as Argo CD's syncs do, and that are not known to be its accounts.
    pub argocd_users: Vec<String>,
    pub still_denied: Vec<Denial>,
    #[serde(skip)]
    pub period: Option<(Timestamp, Timestamp)>,
    #[serde(skip)]
    pub rules: Vec<Rule>,
}

impl Proposal {
    pub fn new(
        tally: Tally,
        name: Option<String>,
        controllers: &[String],
        installation: &Installation,
    ) -> Self {
        let Tally { records, unreadable, period, .. } = tally;
        let mut proposal = Self { records, unreadable, period, ..Self::default() };
        for (user, writer) in tally.writers {
            let role = role(&user, &writer, controllers, installation);
            let is_unknown_sync = writer.syncs && installation.identify(&user).is_none();
            if is_unknown_sync && !user.contains('*') {
                proposal.argocd_users.push(user.clone());
            }
            // Argo CD's own account needs no rule. A person may use its field manager's name too, and is then
            // listed among the denied as well.
            if !is_unknown_sync || role != Role::Controller {
                for (kind, paths) in writer.edits {
                    proposal.add(&user, role, &kind, paths);
                }
            }
        }
        if !proposal.rules.is_empty() {
            // Allowed edits leave no records, so a later run lacks these rules. The date in the name keeps
            // its policy from replacing this one.
            let dated =
                period.map(|(_, last)| last.strftime("suggested-%Y%m%d-%H%M%S").to_string());
            let kind = ResourceKind::ClusterDriftPolicy.api_resource();
            proposal.policy = json!({
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "metadata": {"name": name.or(dated).as_deref().unwrap_or("suggested")},
                "spec": {"allow": Vec::from_iter(proposal.rules.iter().map(|rule| &rule.allow))},
            });
        }
        proposal
    }

    fn add(&mut self, user: &str, role: Role, kind: &GroupKind, paths: BTreeMap<Path, Edits>) {
        let kind = kind.to_string();
        let (allowed, denied): (Vec<_>, Vec<_>) = paths.into_iter().partition(|(path, edits)| {
            let text = path.to_string();
            // A `*` in a name would become a wildcard in the rule.
            let is_exact = ![user, &kind, &text].iter().any(|text| text.contains('*'));
            let fits = !path.is_empty() && text.len() <= MAX_PATH_LENGTH;
            role == Role::Controller && edits.is_ordinary && is_exact && fits
        });
        self.rules.extend(Rule::new(user, &kind, &allowed));
        self.still_denied.extend(denied.into_iter().map(|(path, edits)| Denial {
            user: user.to_owned(),
            role,
            kind: kind.clone(),
            path,
            count: edits.count,
            example: edits.example,
        }));
    }
}

fn role(user: &str, writer: &Writer, controllers: &[String], installation: &Installation) -> Role {
    let account = service_account(user);
    let mut edits = writer.edits.values().flat_map(BTreeMap::values);
    if controllers.iter().any(|controller| controller == user) {
        Role::Controller
    } else if installation.identify(user).is_some()
        || account.is_some_and(|(_, name)| name.ends_with(UI_MANAGER))
        || edits.any(|edits| edits.managers.contains(UI_MANAGER))
    {
        Role::ArgocdUi
    } else if account.is_some_and(|(_, name)| !is_interface(name)) {
        Role::Controller
    } else {
        Role::Person
    }
}

impl Rule {
    fn new(user: &str, kind: &str, paths: &[(Path, Edits)]) -> Option<Self> {
        let example = &paths.first()?.1.example;
        let count = paths.iter().map(|(_, edits)| edits.count).sum();
        let managers: BTreeSet<_> = paths.iter().flat_map(|(_, edits)| &edits.managers).collect();
        // In a rule, the name of a tool such as kubectl would hide hand edits from every scan.
        let (tools, own): (Vec<_>, Vec<_>) = managers
            .into_iter()
            .cloned()
            .partition(|it| it.contains('*') || Manager::of(it) != Manager::Program);
        let question =
            tools.first().map(|tool| format!(". It uses {tool}: is it really no person?"));
        Some(Self {
            evidence: format!(
                "{}, as in {example}{}",
                counted(count, "change"),
                question.unwrap_or_default()
            ),
            allow: AllowRule {
                users: Some(vec![user.to_owned()]),
                managers: Some(own).filter(|own| !own.is_empty()),
                kinds: Some(vec![kind.to_owned()]),
                paths: Some(patterns(paths.iter().map(|(path, _)| path))),
                ..AllowRule::default()
            },
        })
    }
}

/// The paths as they are, but with `[*]` for a list that the same edit was seen in several items of.
pub fn patterns<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<String> {
    let any_item = || Segment::Item(Vec::new());
    let mut alike = BTreeMap::<Vec<Segment>, Vec<Segment>>::new();
    for path in paths {
        // The key of a final item, such as a variable's name, says what the edit is.
        let is_place = |position, segment: &Segment| match segment {
            Segment::Field(_) => false,
            Segment::Item(_) => position + 1 < path.len(),
            Segment::Index(_) => true,
        };
        let segments = path.iter().enumerate();
        let shape = segments.map(|(at, it)| if is_place(at, it) { any_item() } else { it.clone() });
        let common = alike.entry(shape.collect()).or_insert_with(|| path.to_vec());
        for (kept, segment) in common.iter_mut().zip(path.iter()) {
            if kept != segment {
                *kept = any_item();
            }
        }
    }
    alike.into_values().map(|segments| Path::from_iter(segments).to_string()).collect()
}

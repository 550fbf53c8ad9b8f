//! Random work by people, programs, syncs and restores, under a guard that is stopped now and then.
//! The test knows who wrote each field. No program may be refused or lose a field, `fix` may take
//! only people's fields, and `scan` must find each of those.
//!
//! `DRIFTLOCK_ROUNDS` sets how many rounds are played, and `DRIFTLOCK_SEED` which.

use std::collections::BTreeMap;
use std::slice::from_ref;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Site, all_rules, edit_rules, program, restore, settle, start_guard};
use crate::support::manifests::deployment;
use crate::support::{App, Client, Cluster, Hub, SyncMode, await_rewrites, setting};

const OBJECTS: usize = 4;
const STEPS_A_ROUND: usize = 60;
/// After this many rounds the objects are full, and new ones take over.
const ROUNDS_AN_OBJECT: usize = 6;
/// More than the API server keeps entries for.
const TOOLS: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    KeyedList,
    AtomicList,
    Map,
    AtomicMap,
    SecretKey,
}

impl Place {
    fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicList | Self::AtomicMap)
    }

    fn pointer(self) -> &'static str {
        match self {
            Self::KeyedList => "/spec/template/spec/containers/0/env",
            Self::AtomicList => "/spec/template/spec/tolerations",
            Self::Map => "/metadata/labels",
            Self::AtomicMap => "/spec/template/spec/nodeSelector",
            Self::SecretKey => "/data",
        }
    }

    /// The field that names an item, if this is a list.
    fn key(self) -> Option<&'static str> {
        match self {
            Self::KeyedList => Some("name"),
            Self::AtomicList => Some("key"),
            Self::Map | Self::AtomicMap | Self::SecretKey => None,
        }
    }

    /// Gives `name` this value in `object`, or removes it.
    fn write(self, object: &mut Value, name: &str, value: Option<&str>, rng: &mut Rng) {
        let (parent, field) = self.pointer().rsplit_once('/').unwrap();
        let all = &mut object.pointer_mut(parent).unwrap()[field];
        let Some(key) = self.key() else {
            all[name] = json!(value);
            all.as_object_mut().unwrap().retain(|_, it| !it.is_null());
            return;
        };
        let mut items = all.as_array().cloned().unwrap_or_default();
        let position = items.iter().position(|it| it[key] == name);
        items.retain(|it| it[key] != name);
        if let Some(value) = value {
            let position = position.unwrap_or(rng.usize(..=items.len()));
            items.insert(position, json!({key: name, "value": value}));
        }
        *all = json!(items);
    }

    /// The path under which a scan reports `name`, if `object` has it.
    fn path(self, object: &Value, name: &str) -> Option<String> {
        let all = object.pointer(self.pointer())?;
        let position = match self.key() {
            Some(key) => all.as_array()?.iter().position(|it| it[key] == name)?,
            None => all.get(name).map(|_| 0)?,
        };
        Some(match self {
            Self::KeyedList => format!("spec.template.spec.containers[name=web].env[name={name}]"),
            Self::AtomicList => format!("spec.template.spec.tolerations[{position}]"),
            Self::Map => format!("metadata.labels.{name}"),
            Self::AtomicMap => format!("spec.template.spec.nodeSelector.{name}"),
            Self::SecretKey => format!("data.{name}"),
        })
    }
}

struct Writer {
    name: &'static str,
    is_person: bool,
    client: Client,
}

/// What the test knows of a field.
#[derive(Debug)]
struct Field {
    /// Who wrote its value.
    writer: &'static str,
    /// Who first wrote it.
    adder: &'static str,
    is_persons_value: bool,
    /// Whether a program has written it at any time, and so depends on its being there.
    is_programs_key: bool,
    /// Whether a person, and whether a program, wrote it while the guard was stopped.
    unseen: [bool; 2],
    /// Whether it was written unseen over an exposed edit, which Argo CD is then still told to remove.
    is_still_exposed: bool,
}

struct Subject {
    git: Value,
    path: String,
    fields: BTreeMap<(Place, String), Field>,
    steps: Vec<String>,
}

struct Game<'a> {
    cluster: &'a Cluster,
    rng: Rng,
    app: App,
    subjects: Vec<Subject>,
    writers: Vec<Writer>,
    restorer: Client,
    hub: Hub,
    counter: usize,
}

impl<'a> Game<'a> {
    fn new(cluster: &'a Cluster, mut rng: Rng) -> Self {
        let sync = if rng.bool() { SyncMode::Client } else { SyncMode::Server };
        let app = App::new(cluster, &cluster.namespace("random"), sync);
        let mut git = Vec::from_iter((0..OBJECTS).map(|it| deployment(&format!("web-{it}"))));
        git.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}));
        app.sync(&git);
        let home = &app.namespace;
        let person = |name| Writer {
            name,
            is_person: true,
            client: cluster.impersonate(name, &["editors"]),
        };
        let pod = |name, manager, scope: &str| {
            let client =
                program(cluster, home, name, scope, &edit_rules()).with_user_agent(manager);
            Writer { name, is_person: false, client }
        };
        let writers = vec![
            person("alice"),
            person("bob"),
            pod("injector", "injector", ""),
            pod("java", "fabric8-kubernetes-client", ""),
            pod("tenant", "kopf", home),
        ];
        let subject = |git: &Value| Subject {
            git: git.clone(),
            path: app.path_of(git),
            fields: BTreeMap::new(),
            steps: Vec::new(),
        };
        Self {
            cluster,
            rng,
            subjects: git.iter().map(subject).collect(),
            writers,
            restorer: program(cluster, home, "backup", "", &all_rules()),
            hub: Hub::start(vec![app.name.clone()], move |_, _| git.clone()),
            app,
            counter: 0,
        }
    }

    fn step(&mut self, is_guard_up: bool) {
        let number = self.rng.usize(..self.subjects.len());
        let subject = &mut self.subjects[number];
        match self.rng.u8(..20) {
            0 => {
                subject.steps.push(format!("sync, seen: {is_guard_up}"));
                self.app.sync(from_ref(&subject.git));
                // A guard that misses both such a write and the sync has no chance to keep the field.
                if !is_guard_up {
                    let live = self.cluster.get(&subject.path).success();
                    subject.fields.retain(|(place, name), field| {
                        !field.is_still_exposed || place.path(&live, name).is_some()
                    });
                }
                subject.forget_removed(self.cluster, "a sync");
            }
            1 => {
                subject.steps.push(format!("restore, seen: {is_guard_up}"));
                restore(&self.restorer, &self.restorer, &subject.path);
            }
            _ => self.edit(number, is_guard_up),
        }
    }

    fn edit(&mut self, number: usize, is_guard_up: bool) {
        let (rng, subject) = (&mut self.rng, &mut self.subjects[number]);
        let writer = rng.choice(&self.writers).unwrap();
        let place = if subject.git["kind"] == "Secret" {
            Place::SecretKey
        } else {
            rng.choice([Place::KeyedList, Place::AtomicList, Place::Map, Place::AtomicMap]).unwrap()
        };
        self.counter += 1;
        let names =
            subject.fields.keys().filter(|(at, _)| *at == place).map(|(_, name)| name.clone());
        // Base64 too, for a Secret.
        let fresh = format!("v{:07}", self.counter);
        let (name, value) = match (rng.u8(..5), rng.choice(Vec::from_iter(names))) {
            (0, Some(name)) => (name, Some(fresh)),
            (1, Some(name)) => (name, None),
            _ => (format!("k{}", self.counter), Some(fresh)),
        };
        // If the guard missed both a person's and a program's write of one value, nothing in the
        // cluster can tell them apart.
        let (own, other) = (usize::from(!writer.is_person), usize::from(writer.is_person));
        let is_missed_too = |((at, known), field): (&(Place, String), &Field)| {
            *at == place && (place.is_atomic() || *known == name) && field.unseen[other]
        };
        if !is_guard_up && subject.fields.iter().any(is_missed_too) {
            return;
        }

        let mut object = self.cluster.get(&subject.path).success();
        let lines = object["metadata"]["annotations"]["driftlock.dev/exposed"].to_string();
        let is_still_exposed = !is_guard_up
            && place.path(&object, &name).is_some_and(|path| lines.contains(&format!("{path} ")));
        place.write(&mut object, &name, value.as_deref(), rng);
        let tool = format!("?fieldManager=kubectl-{}", rng.usize(..TOOLS));
        let tool = if writer.is_person { tool.as_str() } else { "" };
        let reply = writer.client.put(&format!("{}{tool}", subject.path), &object);
        let status = reply.status;
        subject.steps.push(format!(
            "{}{tool} {place:?} {name}={value:?}: {status}, seen: {is_guard_up}",
            writer.name
        ));
        if writer.is_person && status == 403 {
            return assert!(reply.denial().contains("is managed by Argo CD"));
        }
        assert!(reply.succeeded(), "{reply:?}\n{}", subject.story());
        let earlier = subject.fields.remove(&(place, name.clone()));
        if value.is_some() {
            let mut unseen = earlier.as_ref().map_or([false; 2], |it| it.unseen);
            unseen[own] |= !is_guard_up;
            let adder = earlier.as_ref().map_or(writer.name, |it| it.adder);
            let is_programs_key = !writer.is_person || earlier.is_some_and(|it| it.is_programs_key);
            let field = Field {
                writer: writer.name,
                adder,
                is_persons_value: writer.is_person,
                is_programs_key,
                unseen,
                is_still_exposed,
            };
            subject.fields.insert((place, name), field);
        }
    }

    fn run(&self, args: &[&str]) -> crate::support::Output {
        let scope = ["deployments,secrets", "-n", &self.app.namespace];
        self.cluster.driftlock(&[args, &scope, &self.hub.flags()].concat())
    }

    /// Returns how many fields of people there are.
    fn check_scan(&self) -> usize {
        let result = self.run(&["scan", "-o=json"]).json();
        assert_eq!(result["notScanned"], json!([]));
        let mut count = 0;
        for subject in &self.subjects {
            let live = self.cluster.get(&subject.path).success();
            let entries =
                ["objects", "exposed"].iter().flat_map(|it| result[it].as_array().unwrap());
            let entries = entries.filter(|it| it["object"]["name"] == live["metadata"]["name"]);
            let found = Vec::from_iter(entries.flat_map(|it| it["findings"].as_array().unwrap()));
            for ((place, name), field) in
                subject.fields.iter().filter(|(_, it)| it.is_persons_value)
            {
                let path = place.path(&live, name).unwrap();
                let finding = found.iter().find(|it| it["path"] == path);
                let finding =
                    finding.unwrap_or_else(|| panic!("scan misses {name}\n{}", subject.story()));
                // An item of a keyed list is one finding, whose key stays with the person who added it.
                let is_adder = |user: &str| *place == Place::KeyedList && user == field.adder;
                // Whoever restores a field that the guard never saw written is all that it knows.
                let is_right = |user: &str| {
                    user == field.writer || is_adder(user) || user.ends_with(":backup")
                };
                assert!(
                    finding["user"].as_str().is_none_or(is_right),
                    "{name}: {finding}\n{}",
                    subject.story()
                );
                count += 1;
            }
        }
        count
    }

    /// Returns how many fields it took.
    fn check_fix(&mut self, is_guard_up: bool) -> usize {
        let output = self.run(&["fix", "--yes"]);
        assert!(matches!(output.code, Some(0 | 1)), "{output:?}");
        let each = self.subjects.iter_mut().map(|subject| {
            subject.steps.push(format!("fix, seen: {is_guard_up}"));
            subject.forget_removed(self.cluster, "fix")
        });
        each.sum()
    }
}

impl Subject {
    fn story(&self) -> String {
        format!("{} after:\n{}", self.path, self.steps.join("\n"))
    }

    /// Returns how many fields have gone, all of which must be people's own.
    fn forget_removed(&mut self, cluster: &Cluster, remover: &str) -> usize {
        let (live, story) = (cluster.get(&self.path).success(), self.story());
        let gone = self.fields.extract_if(.., |(place, name), _| place.path(&live, name).is_none());
        let check = |((_, name), field): &((Place, String), Field)| {
            assert!(!field.is_programs_key, "{remover} took {name}: {field:?}\n{story}");
        };
        gone.inspect(check).count()
    }
}

#[test]
fn no_program_is_harmed_and_no_persons_field_is_missed() {
    let (rounds, seed) =
        (setting("DRIFTLOCK_ROUNDS", ROUNDS_AN_OBJECT), setting("DRIFTLOCK_SEED", 1));
    println!("DRIFTLOCK_SEED={seed}");
    let Site { guard, cluster } = Site::new();
    let (mut guard, mut rng) = (Some(guard), Rng::with_seed(seed));
    let (mut found, mut fixed) = (0, 0);
    for _ in 0..rounds.div_ceil(ROUNDS_AN_OBJECT) {
        let mut game = Game::new(&cluster, rng.fork());
        for _ in 0..ROUNDS_AN_OBJECT {
            let is_guard_up = rng.u8(..3) > 0;
            if is_guard_up {
                guard.get_or_insert_with(|| start_guard(&cluster));
            } else if let Some(mut stopped) = guard.take() {
                stopped.process.signal("TERM");
                stopped.process.wait();
            }
            let mode = rng.choice(["audit", "audit", "warn", "expose", "enforce"]).unwrap();
            let label = format!("driftlock.dev/mode={mode}");
            cluster
                .kubectl(&["label", "--overwrite", "namespace", &game.app.namespace, &label])
                .success();
            await_rewrites(&cluster, &game.app.namespace);
            for subject in &mut game.subjects {
                subject.steps.push(format!("mode {mode}"));
            }
            for _ in 0..STEPS_A_ROUND {
                game.step(is_guard_up);
            }
            if let Some(guard) = &guard {
                settle(guard, &cluster);
            }
            found += game.check_scan();
            if rng.bool() {
                fixed += game.check_fix(is_guard_up);
            }
        }
    }
    println!("{rounds} rounds: scan found {found} fields of people, and fix took {fixed}");
    assert!(found > rounds && fixed > 0, "the rounds are too one-sided to prove anything");
}

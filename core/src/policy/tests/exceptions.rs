use super::*;

#[test]
fn an_exception_covers_its_users_objects_and_paths_until_the_instant_it_expires() {
    let more = json!({"match": {"names": ["web"]}, "paths": ["**.env"]});
    let policies = load(&[exception("DriftException", &more)]);
    let at = |time: &str| Object { now: time.parse().unwrap(), ..Object::web() };
    for (object, path, who, expected) in [
        (Object::web(), ENV, user("alice"), "excepted"),
        (Object::web(), ENV, Who::Managers(&[]), "excepted"),
        (Object::web(), ENV, user("bob"), "audit"),
        (Object::web(), "spec.paused", user("alice"), "audit"),
        (Object::web(), ".", user("alice"), "audit"),
        (Object { name: "api", ..Object::web() }, ENV, user("alice"), "audit"),
        (Object { namespace: "blog", ..Object::web() }, ENV, user("alice"), "audit"),
        (at("2027-01-05T17:59:59.999Z"), ENV, user("alice"), "excepted"),
        (at("2027-01-05T18:00:00Z"), ENV, user("alice"), "audit"),
    ] {
        assert_eq!(object.ruling(&policies, path, who), expected, "{path} {who:?}");
    }
}

#[test]
fn each_kind_of_exception_keeps_to_its_own_scope() {
    let role =
        Object { cluster_scoped: true, ..Object::of("rbac.authorization.k8s.io", "ClusterRole") };
    for (kind, expected) in [
        ("DriftException", ["excepted", "audit"]),
        ("ClusterDriftException", ["audit", "excepted"]),
    ] {
        let policies = load(&[exception(kind, &json!({}))]);
        assert_eq!(
            [&Object::web(), &role].map(|it| it.ruling(&policies, ".", user("alice"))),
            expected
        );
    }
}

#[test]
fn an_overlong_edited_or_ownerless_exception_grants_nothing() {
    let with = |more| exception("DriftException", &more);
    let longest = load(&[with(json!({"expiresAt": "2027-01-06T17:00:00Z"}))]);
    assert_eq!(readiness(&longest), Readiness::InForce);
    let mut edited = with(json!({}));
    edited["metadata"]["generation"] = json!(2);
    for (manifest, cause) in [
        (
            with(json!({"expiresAt": "2027-01-06T17:00:01Z"})),
            "it lasts 24h 1s, and --max-exception is 24h",
        ),
        (edited, "spec: was changed after the exception was created"),
        (with(json!({"users": null})), "spec: an exception needs users or groups"),
        (with(json!({"reason": " "})), "spec.reason: is empty"),
    ] {
        let policies = load(&[manifest]);
        assert_eq!(readiness(&policies).to_string(), cause);
        // Not even once what is left of it is short enough.
        let later = Object { now: "2027-01-05T17:30:00Z".parse().unwrap(), ..Object::web() };
        assert_eq!(later.ruling(&policies, ENV, user("alice")), "audit");
    }
}

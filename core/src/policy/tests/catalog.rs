use super::*;

fn with_catalog(switches: &Switches) -> Policies {
    let catalog = Catalog::new(&["gitops"], switches).unwrap();
    Policies::new(Settings { catalog, ..Settings::default() }, [])
}

#[test]
fn every_catalog_entry_compiles_cites_a_source_and_is_pinned() {
    let entries = crate::policy::catalog::entries().unwrap();
    let enable = entries.iter().map(|entry| entry.name.clone()).collect();
    with_catalog(&Switches { enable, ..Switches::default() });
    let docs = include_str!("../../../../docs/reference/policy.md");
    for entry in entries {
        assert!(entry.sources.iter().any(|url| url.starts_with("https://")), "{}", entry.name);
        let components = entry.rules.iter().filter_map(|rule| rule.users.as_ref()).flatten();
        for user in entry.users.iter().chain(components) {
            let is_pinned = !entry.namespaces.is_empty() && user.starts_with("{account}:");
            assert!(is_pinned, "{user} of {}", entry.name);
        }
        let state = if entry.opt_in.is_some() { "off" } else { "on" };
        let row = format!("| `{}` | {state} |", entry.name);
        assert!(docs.contains(&row), "docs/reference/policy.md lacks {row}");
    }
}

#[test]
fn a_catalog_entry_holds_for_its_paths_in_its_namespace_and_can_be_moved_or_switched_off() {
    let keda = |policies: &Policies, namespace, path| {
        let name = format!("system:serviceaccount:{namespace}:keda-operator");
        Object::web().ruling(policies, path, user(&name))
    };
    let (shipped, replicas) = (Policies::default(), "spec.replicas");
    assert_eq!(keda(&shipped, "keda", replicas), "allowed");
    assert_eq!(keda(&shipped, "keda", ENV), "audit");
    assert_eq!(keda(&shipped, "shop", replicas), "audit");
    assert_eq!(Object::web().ruling(&shipped, replicas, Who::Managers(&["keda"])), "allowed");

    // An entry for scans alone has no account to move, and still takes the flag.
    let moves = vec![("keda".into(), "tools".into()), ("reloader".into(), "tools".into())];
    let moved = with_catalog(&Switches { moves, ..Switches::default() });
    assert_eq!(keda(&moved, "tools", replicas), "allowed");
    assert_eq!(keda(&moved, "keda", replicas), "audit");
    for name in ["keda", "all"] {
        let off = with_catalog(&Switches { disable: vec![name.into()], ..Switches::default() });
        assert_eq!(keda(&off, "keda", replicas), "audit");
    }

    let downscaler = user("system:serviceaccount:kube-downscaler:kube-downscaler");
    assert_eq!(Object::web().ruling(&shipped, replicas, downscaler), "audit");
    let on =
        with_catalog(&Switches { enable: vec!["kube-downscaler".into()], ..Switches::default() });
    assert_eq!(Object::web().ruling(&on, replicas, downscaler), "allowed");
}

#[test]
fn argo_cds_server_may_issue_a_projects_token_and_not_widen_its_role() {
    let project = Object { namespace: "gitops", ..Object::of("argoproj.io", "AppProject") };
    let (policies, server) =
        (with_catalog(&Switches::default()), user("system:serviceaccount:gitops:argocd-server"));
    assert_eq!(project.ruling(&policies, "spec.roles[0].jwtTokens[0].iat", server), "allowed");
    assert_eq!(project.ruling(&policies, "spec.roles[0].groups[0]", server), "audit");
}

#[test]
fn argo_cds_server_may_fill_its_own_secret_and_no_other() {
    let policies = with_catalog(&Switches::default());
    let server = user("system:serviceaccount:gitops:argocd-server");
    for (namespace, name, expected) in [
        ("gitops", "argocd-secret", "allowed"),
        ("gitops", "web", "audit"),
        ("shop", "argocd-secret", "audit"),
    ] {
        let secret = Object { namespace, name, ..Object::of("", "Secret") };
        assert_eq!(secret.ruling(&policies, r#"data["admin.password"]"#, server), expected);
    }
}

#[test]
fn the_catalog_does_not_shield_every_secret_key_from_being_a_leftover() {
    let (secret, policies) = (Object::of("", "Secret"), Policies::default());
    assert_eq!(secret.ruling(&policies, "data.token", Who::Anyone), "audit");
    let variable = "spec.template.spec.containers[name=web].env[name=STAKATER_A]";
    assert_eq!(Object::web().ruling(&policies, variable, Who::Anyone), "allowed");
}

#[test]
fn bad_catalog_switches_are_refused_by_name() {
    let moving = |name: &str, to: &str| Switches {
        moves: vec![(name.into(), to.into())],
        ..Switches::default()
    };
    let both =
        Switches { enable: vec!["keda".into()], disable: vec!["keda".into()], moves: vec![] };
    for (switches, cause) in [
        (moving("kedda", "keda"), "the catalog has no entry \"kedda\"; it has argocd, "),
        (moving("keda", "*"), "\"*\" is not the name of a namespace"),
        (both, "the catalog entry keda is both enabled and disabled"),
    ] {
        let error = Catalog::new(&["argocd"], &switches).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}

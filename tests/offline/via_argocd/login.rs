//! Logins that expire, hosts that pass only gRPC, and an Argo CD that asks for no login.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shop, answer, argocd, scan};
use crate::support::remote::{Remote, respond};
use crate::support::{Output, Scratch, driftlock, manifests, run};

fn token(issuer: &str, lifetime: i64) -> String {
    let claims = json!({"iss": issuer, "exp": Timestamp::now().as_second() + lifetime});
    format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

fn log_in(server: &Remote, token: &str) -> Scratch {
    let address = server.url.trim_start_matches("http://");
    let config = json!({
        "current-context": "hub", "prompts-enabled": true,
        "contexts": [{"name": "hub", "server": address, "user": "hub"}],
        "servers": [{"server": address, "plain-text": true}],
        "users": [
            {"name": "hub", "auth-token": token, "refresh-token": "refresh-1"},
            {"name": "other", "auth-token": "0123"},
        ],
    });
    let folder = Scratch::new();
    folder.write("config", config.to_string());
    folder
}

fn stored(login: &Scratch) -> Value {
    manifests::from_yaml(&std::fs::read_to_string(login.join("config")).unwrap()).remove(0)
}

fn scan_with(login: &Scratch, flags: &[&str]) -> Output {
    run(driftlock(&[&["scan"], flags].concat()).env("ARGOCD_CONFIG_DIR", login.path()))
}

/// An Argo CD with its Dex, which accepts each refresh token once.
fn with_single_sign_on() -> Remote {
    single_sign_on_with(|| {})
}

fn single_sign_on_with(before_each_call: impl Fn() + Send + Sync + 'static) -> Remote {
    let (valid, shops) = (Arc::new(Mutex::new((1, String::new()))), [Shop::new("shop", "eu")]);
    Remote::start(None, move |call| {
        before_each_call();
        let url = format!("http://{}", call.headers["host"].to_str().unwrap());
        let (number, current) = &mut *valid.lock().unwrap();
        let expected = format!(
            "grant_type=refresh_token&refresh_token=refresh-{number}&client_id=argo-cd-cli"
        );
        let body = match call.path.as_str() {
            "/api/dex/.well-known/openid-configuration" => {
                json!({"token_endpoint": format!("{url}/api/dex/token")})
            }
            "/api/dex/token" if call.body == expected.as_bytes() => {
                (*number, *current) = (*number + 1, token(&format!("{url}/api/dex"), 3600));
                json!({"id_token": current, "refresh_token": format!("refresh-{number}")})
            }
            "/api/dex/token" => return respond(400, r#"{"error": "invalid_grant"}"#),
            _ if call.authorization == format!("Bearer {current}") => return answer(&shops, &call),
            "/api/v1/settings" => {
                json!({"appLabelKey": "app", "url": url, "dexConfig": {"connectors": [{}]}})
            }
            _ => return respond(401, ""),
        };
        respond(200, body.to_string())
    })
}

#[test]
fn an_expired_token_is_renewed_once_and_argocd_gets_the_new_refresh_token() {
    let argocd = with_single_sign_on();
    let expired = token(&format!("{}/api/dex", argocd.url), -60);
    let login = log_in(&argocd, &expired);
    let mut expected = stored(&login);
    // Only root can give it away, as only root can take it away.
    let _ = chown(login.join("config"), Some(4321), None);
    let owner = || std::fs::metadata(login.join("config")).unwrap().uid();
    let first_owner = owner();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| scan_with(&login, &[]).exits(0));
        }
    });
    assert_eq!(argocd.calls("/api/dex/token"), 1);
    let now = stored(&login);
    assert_ne!(now["users"][0]["auth-token"], expired);
    expected["users"][0]["auth-token"] = now["users"][0]["auth-token"].clone();
    expected["users"][0]["refresh-token"] = json!("refresh-2");
    assert_eq!(now, expected);
    // argocd refuses a file that others may read.
    let mode = std::fs::metadata(login.join("config")).unwrap().permissions().mode();
    assert_eq!((mode & 0o777, owner()), (0o600, first_owner));

    let spent = log_in(&argocd, &expired);
    let before = stored(&spent);
    let error = scan_with(&spent, &[]).exits(2).stderr;
    assert!(error.contains("invalid_grant") && error.contains("argocd login --sso"), "{error}");
    assert!(!error.contains("refresh-1"));
    assert_eq!(stored(&spent), before);
}

#[test]
fn a_config_file_that_cannot_be_replaced_still_gets_the_new_refresh_token() {
    let login = Arc::new(Scratch::new());
    let folder = Arc::clone(&login);
    // Without the file that was to replace it, the renaming fails as it does on a mounted file.
    let argocd = single_sign_on_with(move || {
        let files = std::fs::read_dir(folder.path()).unwrap().map(|it| it.unwrap().path());
        files.filter(|it| !it.ends_with("config")).for_each(|it| std::fs::remove_file(it).unwrap());
    });
    let expired = log_in(&argocd, &token(&format!("{}/api/dex", argocd.url), -60));
    login.write("config", stored(&expired).to_string());
    scan_with(&login, &[]).exits(0);
    assert_eq!(stored(&login)["users"][0]["refresh-token"], "refresh-2");
}

#[test]
fn another_context_never_stands_in_for_the_current_one() {
    let argocd = argocd(vec![Shop::new("shop", "eu")]);
    let login = log_in(&argocd, "mine");
    let mut config = stored(&login);
    config["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "core", "server": "kubernetes"}));
    config["servers"].as_array_mut().unwrap().push(json!({"server": "kubernetes", "core": true}));
    for current in [json!("core"), json!("deleted"), Value::Null] {
        config["current-context"] = current;
        login.write("config", config.to_string());
        let error = scan_with(&login, &[]).exits(2).stderr;
        assert!(error.contains("name another with --argocd-context"), "{error}");
    }
    assert_eq!(argocd.calls("/api/v1"), 0);
    scan_with(&login, &["--argocd-context", "hub"]).exits(0);
}

#[test]
fn a_refresh_token_goes_to_no_provider_but_its_own() {
    let argocd = with_single_sign_on();
    let error =
        scan_with(&log_in(&argocd, &token("https://id.example.com", -60)), &[]).exits(2).stderr;
    assert!(error.contains("another identity provider"), "{error}");
    assert_eq!(argocd.calls("/api/dex"), 0);
}

#[test]
fn a_host_for_grpc_is_named_as_the_cause_and_the_flags_cure_it() {
    let grpc = Remote::start(None, |_| respond(502, "<html>502 Bad Gateway</html>"));
    let shops = [Shop::new("shop", "eu")];
    let http = Remote::start(None, move |call| {
        if call.authorization == "Bearer mine" { answer(&shops, &call) } else { respond(401, "") }
    });
    let login = log_in(&grpc, "mine");
    let error = scan_with(&login, &[]).exits(2).stderr;
    assert!(error.contains("only gRPC") && error.contains("--argocd-context"), "{error}");
    scan_with(&login, &["--argocd-url", &http.url]).exits(2);
    scan_with(&login, &["--argocd-url", &http.url, "--argocd-context", "hub"]).exits(0);
}

#[test]
fn a_token_is_no_fault_where_argo_cd_asks_for_none() {
    for (may_do_anything, code) in [("yes", 0), ("no", 2)] {
        let shops = [Shop::new("shop", "eu")];
        let argocd = Remote::start(None, move |call| match call.path.as_str() {
            "/api/v1/session/userinfo" => respond(200, "{}"),
            path if path.contains("/can-i/") => {
                respond(200, json!({"value": may_do_anything}).to_string())
            }
            _ => answer(&shops, &call),
        });
        let error = scan(&argocd, &[]).exits(code).stderr;
        assert_eq!(error.contains("does not accept the token"), code == 2, "{error}");
    }
}

#[test]
fn without_a_login_or_a_kubeconfig_both_ways_are_named() {
    let error = run(&mut driftlock(&["scan"])).exits(2).stderr;
    assert!(error.contains("`argocd login`") && error.contains("--kubeconfig"), "{error}");
    let error = scan(&argocd(Vec::new()), &[]).exits(2).stderr;
    assert!(error.contains("shows you no Applications"), "{error}");
}

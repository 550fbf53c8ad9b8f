//! Talking to the API server as one user: raw calls, kubectl and driftlock.

use std::process::Command;
use std::sync::{LazyLock, mpsc};

use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{Output, TIMEOUT, driftlock, run, run_with_input, tool, wait_until};

/// An HTTP answer. Status 0 means that there was none, and `text` then says why.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub text: String,
    /// The `Warning` headers.
    pub warnings: Vec<String>,
}

impl Reply {
    /// Sends a request and blocks, inside an async test too.
    pub fn to(request: reqwest::RequestBuilder) -> Self {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        let (sender, receiver) = mpsc::channel();
        RUNTIME.spawn(async move { sender.send(Self::receive(request).await) });
        receiver.recv().unwrap().unwrap_or_else(|error| Self {
            status: 0,
            text: format!("{error:?}"),
            warnings: Vec::new(),
        })
    }

    async fn receive(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let warnings = response.headers().get_all("warning").iter();
        Ok(Self {
            status: response.status().as_u16(),
            warnings: warnings
                .map(|w| String::from_utf8_lossy(w.as_bytes()).into_owned())
                .collect(),
            text: response.text().await?,
        })
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Asserts success, and returns the body.
    #[track_caller]
    pub fn success(self) -> Value {
        assert!(self.succeeded(), "{self:#?}");
        self.json()
    }

    /// Asserts a 403, and returns its message.
    #[track_caller]
    pub fn denial(self) -> String {
        assert_eq!(self.status, 403, "{self:#?}");
        self.json()["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub(super) fn http_client(roots: Vec<reqwest::Certificate>) -> reqwest::Client {
    #[allow(deprecated, reason = "as in the program itself")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let builder = reqwest::Client::builder().no_proxy().timeout(TIMEOUT);
    builder.tls_certs_only(roots).build().unwrap()
}

/// A GET over plain HTTP.
pub fn http_get(url: &str) -> Reply {
    Reply::to(http_client(Vec::new()).get(url))
}

/// One user of one cluster.
#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub token: String,
    /// The path of a kubeconfig for this user.
    pub kubeconfig: String,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) user_agent: &'static str,
    pub(super) http: reqwest::Client,
    pub(super) cache: String,
}

impl Client {
    /// The API server takes the field manager of a raw call from the user agent, `test` by default.
    pub fn with_user_agent(&self, user_agent: &'static str) -> Self {
        Self { user_agent, ..self.clone() }
    }

    /// A raw call. `body` is its content type and its content.
    pub fn call(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Reply {
        let url = format!("{}{path}", self.url);
        let mut request = self.http.request(method.parse().unwrap(), url).bearer_auth(&self.token);
        request = request.header("user-agent", self.user_agent);
        for (name, value) in &self.headers {
            request = request.header(*name, value.as_bytes());
        }
        if let Some((content_type, content)) = body {
            request = request.header("content-type", content_type).body(content.to_string());
        }
        Reply::to(request)
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, None)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.call("DELETE", path, None)
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, Some(("application/json", body)))
    }

    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.call("PUT", path, Some(("application/json", body)))
    }

    pub fn merge_patch(&self, path: &str, patch: &Value) -> Reply {
        self.call("PATCH", path, Some(("application/merge-patch+json", patch)))
    }

    pub fn strategic_patch(&self, path: &str, patch: &Value) -> Reply {
        self.call("PATCH", path, Some(("application/strategic-merge-patch+json", patch)))
    }

    pub fn json_patch(&self, path: &str, patch: &Value) -> Reply {
        self.call("PATCH", path, Some(("application/json-patch+json", patch)))
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.post(&self.collection_of(object), object)
    }

    /// A forced server-side apply.
    pub fn apply(&self, manager: &str, object: &Value) -> Reply {
        let path = format!("{}?fieldManager={manager}&force=true", self.path_of(object));
        self.call("PATCH", &path, Some(("application/apply-patch+yaml", object)))
    }

    /// The stored version of the object that a manifest names.
    #[track_caller]
    pub fn live(&self, object: &Value) -> Value {
        self.get(&self.path_of(object)).success()
    }

    /// Waits until the API server's cache has the object as it is stored. A patch starts from that cache,
    /// and goes through admission twice if it was behind, so call this before a patch that is counted.
    #[track_caller]
    pub fn await_cache(&self, path: &str) {
        let live = self.get(path).success();
        let version = text(&live["metadata"]["resourceVersion"]);
        let cached = format!("{path}?resourceVersion={version}");
        wait_until("the API server's cache", || self.get(&cached).succeeded());
    }

    /// Applies a CRD, and waits until its kind can be used.
    pub fn install_crd(&self, crd: &Value) {
        self.apply("test", crd).success();
        let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
        let versions = spec["versions"].as_array().unwrap();
        let version = versions.iter().find(|version| version["served"] == true).unwrap();
        let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let list = format!("/apis/{api_version}/{}?limit=1", text(&names["plural"]));
        wait_until("the CRD to be served", || {
            self.resource(&api_version, text(&names["kind"])).is_some()
                && self.get(&list).succeeded()
        });
    }

    pub fn path_of(&self, object: &Value) -> String {
        format!("{}/{}", self.collection_of(object), text(&object["metadata"]["name"]))
    }

    pub fn collection_of(&self, object: &Value) -> String {
        let resource = self.resource_of(object);
        let (root, plural) = (api_root(text(&object["apiVersion"])), text(&resource["name"]));
        if resource["namespaced"] == true {
            format!("{root}/namespaces/{}/{plural}", text(&object["metadata"]["namespace"]))
        } else {
            format!("{root}/{plural}")
        }
    }

    pub fn serves(&self, object: &Value) -> bool {
        self.resource(text(&object["apiVersion"]), text(&object["kind"])).is_some()
    }

    /// The 34 of Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        let version = self.get("/version").success();
        text(&version["gitVersion"]).split('.').nth(1).unwrap().parse().unwrap()
    }

    pub fn is_namespaced(&self, object: &Value) -> bool {
        self.resource_of(object)["namespaced"] == true
    }

    fn resource_of(&self, object: &Value) -> Value {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        self.resource(api_version, kind)
            .unwrap_or_else(|| panic!("{api_version} {kind} is not served"))
    }

    fn resource(&self, api_version: &str, kind: &str) -> Option<Value> {
        let listed: Value = serde_json::from_str(&self.get(&api_root(api_version)).text).ok()?;
        let mut resources = listed["resources"].as_array()?.iter();
        resources.find(|r| r["kind"] == kind && !text(&r["name"]).contains('/')).cloned()
    }

    pub fn kubectl_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(tool("kubectl"));
        command.args(["--kubeconfig", &self.kubeconfig, "--cache-dir", &self.cache]).args(args);
        command.env_remove("KUBECTL_EXTERNAL_DIFF").env("KUBERC", "off");
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(&mut self.kubectl_command(args))
    }

    /// Runs kubectl with `-f -`, and the objects on stdin.
    pub fn kubectl_on(&self, args: &[&str], objects: &[Value]) -> Output {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        run_with_input(self.kubectl_command(args).args(["-f", "-"]), list.to_string())
    }

    pub fn driftlock_command(&self, args: &[&str]) -> Command {
        let mut command = driftlock(args);
        command.env("KUBECONFIG", &self.kubeconfig).env("XDG_STATE_HOME", &self.cache);
        command
    }

    pub fn driftlock(&self, args: &[&str]) -> Output {
        run(&mut self.driftlock_command(args))
    }
}

pub(super) fn api_root(api_version: &str) -> String {
    let prefix = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{prefix}/{api_version}")
}

#[track_caller]
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}"))
}

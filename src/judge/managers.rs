//! What a field manager's name suggests. Any client can borrow one, so none alone lets a request pass.

use std::sync::LazyLock;

use crate::argo::is_argo_manager;
use crate::json::text::wildcard_matches;

/// The API server merges its oldest Update entries into one of this name.
pub const MERGED_MANAGER: &str = "ancient-changes";

/// Whether it is one of Kubernetes' own controllers.
pub fn is_kubernetes(manager: &str) -> bool {
    matches!(
        manager,
        "cloud-controller-manager"
            | "clusterrole-aggregation-controller"
            | "k3s"
            | "kube-apiserver"
            | "kube-controller-manager"
            | "kube-scheduler"
            | "kubelet"
            | "kubelite"
    )
}

/// Whether the API server files fields under it whose writer it does not know.
pub fn is_anonymous(manager: &str) -> bool {
    matches!(manager, MERGED_MANAGER | "before-first-apply")
}

/// Whether it is neither Argo CD nor a person, as far as a name can tell.
pub fn is_program(manager: &str) -> bool {
    !is_argo_manager(manager) && !is_editing_tool(manager) && !is_anonymous(manager)
}

/// Whether it is a tool that people edit with.
pub fn is_editing_tool(manager: &str) -> bool {
    static PATTERNS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let lines = include_str!("editing_tools.txt").lines();
        let patterns = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        patterns.map(str::to_ascii_lowercase).collect()
    });
    let manager = manager.to_ascii_lowercase();
    PATTERNS.iter().any(|it| wildcard_matches(it, &manager))
}

#[cfg(test)]
mod tests {
    use super::is_editing_tool;

    #[test]
    fn only_the_listed_tools_are_peoples() {
        for tool in ["kubectl-edit", "argocd-server", "Terraform", "python-requests"] {
            assert!(is_editing_tool(tool), "{tool}");
        }
        for program in ["", "unknown", "manager", "helm-controller", "driftlock", "#"] {
            assert!(!is_editing_tool(program), "{program}");
        }
    }
}

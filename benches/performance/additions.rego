# The peer: OPA denies an update that adds a path which neither the stored object nor last-applied has.
# It knows no schema, so it keys a list by its items' names and takes any other list as one value.
package additions

review := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

response := {"uid": input.request.uid, "allowed": false, "status": {"code": 403, "message": message}} if {
	input.request.userInfo.username != "system:serviceaccount:argocd:argocd-application-controller"
	count(added) > 0
	applied := input.request.oldObject.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]
	declared := json.unmarshal(applied).spec
	strays := [concat(".", path) | some path in added; not declares(declared, path)]
	count(strays) > 0
	message := concat(", ", strays)
} else := {"uid": input.request.uid, "allowed": true}

# Rego cannot recurse. Each step goes one level down, and only into what changed.
added := {node.path |
	a := step([{"path": [], "new": input.request.object.spec, "old": input.request.oldObject.spec}])
	b := step(a)
	c := step(b)
	d := step(c)
	e := step(d)
	f := step(e)
	g := step(f)
	some level in [a, b, c, d, e, f, g, step(g)]
	some node in level
	node.old == null
}

step(nodes) := [{"path": array.concat(node.path, [key]), "new": new, "old": old} |
	some node in nodes
	node.old != null
	before := members(node.old)
	some key, new in members(node.new)
	old := object.get(before, key, null)
	new != old
	key != "kubectl.kubernetes.io/restartedAt"
]

members(value) := value if {
	is_object(value)
} else := {item.name: item | some item in value}

declares(spec, path) if {
	halfway := enter(enter(enter(enter(spec, path, 0), path, 1), path, 2), path, 3)
	enter(enter(enter(enter(halfway, path, 4), path, 5), path, 6), path, 7) != null
}

enter(value, path, depth) := value if {
	depth >= count(path)
} else := members(value)[path[depth]]

//! Kubernetes objects: their JSON, paths, schemas, defaults and field ownership.

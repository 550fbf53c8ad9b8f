//! What Argo CD leaves on an object, who it writes as, and what Git declares.

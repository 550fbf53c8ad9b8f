//! The settings of a policy, each ordered from weakest to strictest.
//!
//! A finding is a path at which an edit differs from Git. It is in scope if Argo CD's diff would miss it, or
//! always with `Scope::All`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The namespace label that sets the mode.
pub const MODE_LABEL: &str = "driftlock.dev/mode";

/// A word that names no value of its setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{word:?} is not one of {expected}")]
pub struct UnknownWord {
    word: String,
    expected: String,
}

/// Defines an enum that resources spell `Enforce`, and flags, labels and records `enforce`.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$mark:meta])* $variant:ident = $word:literal),+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        pub enum $name {
            $($(#[$mark])* $variant),+
        }

        impl $name {
            /// Every value, from weakest to strictest.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word in lower case.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = UnknownWord;

            fn from_str(word: &str) -> Result<Self, UnknownWord> {
                let mut known = Self::ALL.iter().copied();
                known.find(|it| it.as_str().eq_ignore_ascii_case(word)).ok_or_else(|| UnknownWord {
                    word: word.to_owned(),
                    expected: [$($word),+].join(", "),
                })
            }
        }
    };
}

words! {
    /// What happens to an edit with a finding in scope.
    Mode {
        Disabled = "disabled",
        #[default]
        Audit = "audit",
        Warn = "warn",
        Expose = "expose",
        Enforce = "enforce"
    }
}

words! {
    /// Which findings the mode acts on.
    Scope {
        #[default]
        Hidden = "hidden",
        All = "all"
    }
}

words! {
    /// What happens to fields that a sync drops from Git and Kubernetes keeps.
    Leftovers {
        #[default]
        Record = "record",
        Remove = "remove"
    }
}

words! {
    /// What happens to the edits of a writer that is known to be a controller.
    Controllers {
        #[default]
        Trust = "trust",
        Judge = "judge"
    }
}

words! {
    /// What happens when a person creates an object that no Application manages.
    UnmanagedAction {
        Ignore = "ignore",
        #[default]
        Record = "record",
        Judge = "judge"
    }
}

impl Mode {
    /// The mode that a namespace's labels ask for. `Policies::resolve` treats an unknown word as no label.
    pub fn of_namespace(labels: &BTreeMap<String, String>) -> Result<Option<Self>, UnknownWord> {
        labels.get(MODE_LABEL).map(|word| word.parse()).transpose()
    }
}

//! Hides ("seals") the names of a Secret's keys in the history: the recent edits that the guard stores in the
//! cluster, which anybody with the `view` role may read.
//!
//! A name is encrypted with a key that comes from the Secret's uid, and the history holds only a hash of that
//! uid. So only those who may read the Secret can read the names.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac::{self, HMAC_SHA256};

use crate::history::{Entry, History, SEALED, Taken};
use crate::kinds::Quirks;
use crate::object::{ObjectRef, Path, Segment};

/// What stands in a path for the name of a key that its reader may not know.
const HIDDEN: &str = "(hidden)";

/// Seals and opens the names in one Secret.
pub struct Seal(hmac::Key);

impl Seal {
    /// `None` unless `object` is a Secret whose `uid` is known and not yet sealed.
    pub fn of(object: &ObjectRef, uid: &str) -> Option<Self> {
        let is_known = !uid.is_empty() && !uid.starts_with(SEALED);
        let is_secret = Quirks::of(object).is_confidential;
        (is_secret && is_known).then(|| Self(hmac::Key::new(HMAC_SHA256, uid.as_bytes())))
    }

    fn derive(&self, purpose: &str) -> hmac::Tag {
        hmac::sign(&self.0, purpose.as_bytes())
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, self.derive("key").as_ref());
        key.ok().map(LessSafeKey::new)
    }

    /// What a history holds in place of the uid.
    pub fn uid(&self) -> String {
        format!("{SEALED}{}", BASE64_URL_SAFE_NO_PAD.encode(self.derive("uid")))
    }

    /// The nonce comes from the name, so that the edits of one key keep one path.
    fn encrypt(&self, name: &str) -> Option<String> {
        let nonce = *self.derive(&format!("nonce {name}")).as_ref().first_chunk::<NONCE_LEN>()?;
        let mut bytes = name.as_bytes().to_vec();
        let unique = Nonce::assume_unique_for_key(nonce);
        self.cipher()?.seal_in_place_append_tag(unique, Aad::empty(), &mut bytes).ok()?;
        Some(format!("{SEALED}{}", BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat())))
    }

    fn decrypt(&self, sealed: &str) -> Option<String> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed.strip_prefix(SEALED)?).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let name = self.cipher()?.open_in_place(nonce, Aad::empty(), rest).ok()?;
        String::from_utf8(name.to_vec()).ok()
    }

    pub fn seal_path(&self, path: &Path) -> Path {
        rename_key(path, |name| match name.strip_prefix(SEALED) {
            Some(_) => name.to_owned(),
            None => self.encrypt(name).unwrap_or_else(|| HIDDEN.to_owned()),
        })
    }

    fn open_path(&self, path: &Path) -> Path {
        rename_key(path, |name| self.decrypt(name).unwrap_or_else(|| name.to_owned()))
    }
}

fn rename_key(path: &Path, rename: impl FnOnce(&str) -> String) -> Path {
    match path.segments() {
        [Segment::Field(map), Segment::Field(key)] if map == "data" => {
            Path::of_fields(&["data", &rename(key)])
        }
        _ => path.clone(),
    }
}

/// Seals whatever is not yet sealed, as in a history that driftlock 0.2.0 wrote.
pub fn seal(history: &mut History) {
    history.entries.iter_mut().for_each(seal_entry);
    history.takeovers.iter_mut().for_each(seal_takeover);
}

pub fn seal_entry(entry: &mut Entry) {
    if let Some(seal) = Seal::of(&entry.object, &entry.uid) {
        entry.finding.path = seal.seal_path(&entry.finding.path);
        entry.uid = seal.uid();
    }
}

/// A takeover lists the fields that one field manager has lost to an edit, so its paths name keys too.
pub fn seal_takeover(taken: &mut Taken) {
    if let Some(seal) = Seal::of(&taken.object, &taken.uid) {
        rename_fields(taken, |path| seal.seal_path(path));
        taken.uid = seal.uid();
    }
}

/// Decrypts all that `history` holds about the Secret with this `uid`.
pub fn open(history: &mut History, uid: &str) {
    for entry in &mut history.entries {
        open_entry(entry, uid);
    }
    for taken in &mut history.takeovers {
        if let Some(seal) = Seal::of(&taken.object, uid).filter(|it| it.uid() == taken.uid) {
            rename_fields(taken, |path| seal.open_path(path));
            uid.clone_into(&mut taken.uid);
        }
    }
}

pub fn open_entry(entry: &mut Entry, uid: &str) {
    if let Some(seal) = Seal::of(&entry.object, uid).filter(|it| it.uid() == entry.uid) {
        entry.finding.path = seal.open_path(&entry.finding.path);
        uid.clone_into(&mut entry.uid);
    }
}

fn rename_fields(taken: &mut Taken, rename: impl Fn(&Path) -> Path) {
    let fields = std::mem::take(&mut taken.takeover.fields).into_iter();
    taken.takeover.fields = fields.map(|(path, checksums)| (rename(&path), checksums)).collect();
}

/// `path` with `(hidden)` in place of a Secret's key, for a reader who may not read `object`.
pub fn without_key(object: &ObjectRef, path: &Path) -> Path {
    if Quirks::of(object).is_confidential {
        rename_key(path, |_| HIDDEN.to_owned())
    } else {
        path.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secrets_own_uid_opens_a_name() {
        let secret =
            ObjectRef { api_version: "v1".into(), kind: "Secret".into(), ..ObjectRef::default() };
        let [own, other] = ["uid-1", "uid-2"].map(|uid| Seal::of(&secret, uid).unwrap());
        let path = Path::of_fields(&["data", "password"]);
        let sealed = own.seal_path(&path);
        assert!(!format!("{sealed} {}", own.uid()).contains("password"));
        assert_eq!(own.seal_path(&sealed), sealed);
        assert_eq!(own.open_path(&sealed), path);
        assert_eq!(other.open_path(&sealed), sealed);
        assert!(Seal::of(&secret, &own.uid()).is_none());
    }
}

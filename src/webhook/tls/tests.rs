use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::authority::Generation;
use super::rotation::{CertificateSpec, Keyring};
use super::{Identity, TlsError};
use crate::json::Document;

const OVERLAP: Duration = Duration::from_mins(10);

fn terms() -> CertificateSpec {
    CertificateSpec {
        names: vec!["guard.tools.svc".into(), "127.0.0.1".into()],
        validity: SignedDuration::from_hours(90 * 24),
        overlap: OVERLAP,
    }
}

fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + number * 86_400).unwrap()
}

fn step(ring: &Keyring, published_for: Option<Duration>, now: Timestamp) -> Option<Keyring> {
    ring.successor(&terms(), ring.current.as_ref(), published_for, now).unwrap()
}

fn first() -> Keyring {
    step(&Keyring::default(), None, day(0)).unwrap()
}

fn ca(generation: Option<&Generation>) -> &str {
    &generation.unwrap().ca
}

#[test]
fn a_ca_is_trusted_before_it_is_used_and_after() {
    let old = first();
    assert!(step(&old, Some(OVERLAP), day(59)).is_none());

    let announced = step(&old, Some(OVERLAP), day(61)).unwrap();
    let (old_ca, new_ca) = (ca(old.current.as_ref()), ca(announced.next.as_ref()));
    assert!(announced.current == old.current);
    assert_eq!(announced.bundle(), [old_ca, new_ca].concat());
    assert!(step(&announced, None, day(70)).is_none());
    assert!(step(&announced, Some(OVERLAP / 2), day(61)).is_none());

    let switched = step(&announced, Some(OVERLAP), day(61)).unwrap();
    assert!(switched.current == announced.next);
    assert_eq!(switched.bundle(), announced.bundle());
    assert!(step(&switched, Some(OVERLAP / 2), day(61)).is_none());

    let done = step(&switched, Some(OVERLAP), day(61)).unwrap();
    assert_eq!(done.bundle(), new_ca);
    assert!(step(&done, Some(OVERLAP), day(62)).is_none());
}

#[test]
fn an_emptied_secret_is_bridged_by_the_pair_in_use() {
    let serving = first().current;
    let ring = Keyring::default().successor(&terms(), serving.as_ref(), None, day(1));
    let ring = ring.unwrap().unwrap();
    assert!(ring.current == serving && ring.next.is_some());
}

#[test]
fn an_expired_or_damaged_pair_is_replaced_at_once() {
    let mut damaged = first();
    damaged.current.as_mut().unwrap().key = first().current.unwrap().key;
    for (ring, now) in [(first(), day(91)), (damaged, day(1))] {
        let current = step(&ring, None, now).unwrap().current.unwrap();
        assert!(current.serves(&terms().names, now));
    }
}

#[test]
fn a_new_name_starts_a_rotation() {
    let mut more = terms();
    more.names.push("guard.example.com".into());
    let ring = first().successor(&more, None, None, day(1)).unwrap().unwrap();
    assert!(ring.next.unwrap().serves(&more.names, day(1)));
}

#[test]
fn a_keyring_survives_its_secret() {
    let ring = step(&first(), None, day(61)).unwrap();
    let secret = Document::from_value(&json!({"data": ring.to_data()})).unwrap();
    assert!(Keyring::of_secret(secret.root()) == ring);
}

#[test]
fn each_fault_of_a_pair_is_named() {
    let [one, other] = [first(), first()].map(|ring| ring.current.unwrap());
    let fault = |certificate: &str, key: &str, now| {
        Identity::from_pem(certificate.as_bytes(), key.as_bytes(), now).unwrap_err()
    };
    let good = &one.certificate;
    assert!(matches!(fault("", &one.key, day(0)), TlsError::NoCertificate));
    assert!(matches!(fault(good, good, day(0)), TlsError::NoKey));
    assert!(matches!(fault(good, &other.key, day(0)), TlsError::WrongKey(_)));
    assert!(matches!(fault(good, &one.key, day(90)), TlsError::Expired(_)));
}

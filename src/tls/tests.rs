use std::time::Duration;

use jiff::Timestamp;

use super::chain::{Certificate, trusted_until};
use super::renewal::{CA_BUNDLE, FILE_NAMES, Files, Wanted, later};
use super::{Given, write_new};

const DAY: Duration = Duration::from_secs(24 * 3600);
const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn wanted(name: &str) -> Wanted {
    Wanted { names: [name.to_owned()].into(), lifetime: 9 * DAY, ca_lifetime: 60 * DAY }
}

fn first_files() -> Files {
    Files::default().renewed(&wanted("a.test"), START, false).unwrap()
}

fn bundle(files: &Files) -> Vec<Certificate> {
    Certificate::read_all(&files.0[CA_BUNDLE]).unwrap()
}

#[test]
fn a_client_whose_bundle_lags_trusts_every_certificate_through_several_cas() {
    let (wanted, mut files) = (wanted("a.test"), first_files());
    let mut history = vec![bundle(&files); 5];
    for day in 1..105 {
        let now = later(START, day * DAY);
        let known = history[history.len() - 5].clone();
        let is_trusted = files.next_ca().is_some_and(|next| known.contains(&next));
        let before = files.identity().unwrap().chain;
        files = files.renewed(&wanted, now, is_trusted).unwrap();
        let chain = files.identity().unwrap().chain;
        assert!(trusted_until(&chain, &known).unwrap() > later(now, 2 * DAY), "day {day}");
        assert!(trusted_until(&before, &bundle(&files)).unwrap() > now, "a replica that lags, day {day}");
        assert!(files.renewed(&wanted, now, false).unwrap() == files, "day {day} does not settle");
        assert!(bundle(&files).len() <= 2);
        history.push(bundle(&files));
    }
    history.dedup();
    assert!(history.len() >= 5, "the CA changed too seldom");
}

#[test]
fn a_ca_that_nobody_is_known_to_trust_signs_only_at_the_last_call() {
    let (wanted, first) = (wanted("a.test"), first_files());
    let mut files = first.clone();
    for day in 1..=59 {
        files = files.renewed(&wanted, later(START, day * DAY), false).unwrap();
        let is_old = trusted_until(&files.identity().unwrap().chain, &bundle(&first)).is_some();
        assert_eq!((is_old, files.next_ca().is_some()), (day < 59, (40..59).contains(&day)), "day {day}");
    }
}

#[test]
fn replicas_that_want_different_names_agree_on_both() {
    let files = first_files().renewed(&wanted("b.test"), START, false).unwrap();
    assert_eq!(files.identity().unwrap().chain[0].names(), ["a.test", "b.test"]);
    assert!(files.renewed(&wanted("a.test"), START, false).unwrap() == files);
}

#[test]
fn damaged_or_lapsed_files_are_repaired_and_a_sound_ca_is_kept() {
    let first = first_files();
    for name in FILE_NAMES {
        let mut damaged = first.clone();
        damaged.0.insert(name, b"-----BEGIN CERTIFICATE-----\n!".to_vec());
        let repaired = damaged.renewed(&wanted("a.test"), START, false).unwrap();
        let chain = repaired.identity().unwrap().chain;
        assert!(trusted_until(&chain, &bundle(&repaired)).is_some(), "{name}");
        assert_eq!(trusted_until(&chain, &bundle(&first)).is_some(), !name.starts_with("ca."), "{name}");
    }
    let now = later(START, 100 * DAY);
    assert!(first.renewed(&wanted("a.test"), now, false).unwrap().identity().unwrap().expires > now);
}

#[test]
fn a_key_without_a_ca_is_somebody_elses_even_if_its_certificate_cannot_be_read() {
    assert!(Files([("tls.key", b"key".to_vec()), ("tls.crt", b"\x30\x82".to_vec())].into()).are_foreign());
    assert!(Files([("ca.key", b"key".to_vec())].into()).are_foreign());
    assert!(Files([("ca.key", b"key".to_vec()), ("ca.crt", b"\x30\x82".to_vec())].into()).are_foreign());
    assert!(!first_files().are_foreign() && !Files::default().are_foreign());
}

#[tokio::test]
async fn given_files_offer_their_present_ca_and_fall_back_on_the_chain() {
    let folder = tempfile::tempdir().unwrap();
    let mut given = Given::new(folder.path().join("tls.crt"), folder.path().join("tls.key"));
    for _ in 0..3 {
        write_new(folder.path(), &wanted("a.test"), true).unwrap();
        let cas = Certificate::read_all(&std::fs::read(folder.path().join(CA_BUNDLE)).unwrap()).unwrap();
        for _ in 0..2 {
            let bundle = given.refresh(None).await.unwrap().identity.bundle;
            assert!(bundle.len() == cas.len() && cas.iter().all(|ca| bundle.contains(ca)));
        }
    }
    std::fs::remove_file(folder.path().join(CA_BUNDLE)).unwrap();
    let identity = given.refresh(None).await.unwrap().identity;
    assert_eq!(identity.bundle.first(), identity.chain.last());
}

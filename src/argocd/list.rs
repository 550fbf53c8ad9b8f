//! Parses the list of Applications as it arrives. Argo CD does not page it, and where it manages many
//! clusters, the list is larger than everything that the guard keeps in memory.

use std::fmt;
use std::io::{self, BufReader, Read};

use futures::stream::poll_fn;
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::Argocd;
use super::connection::{CALL, Call};
use crate::render::{Error, offload};

const MAX_LIST_BYTES: usize = 1 << 30;

impl Argocd {
    /// Folds each Application's JSON text into `state`.
    pub async fn list<S: Send + 'static>(
        &self,
        mut state: S,
        each: impl Fn(&mut S, &str) + Send + 'static,
    ) -> Result<S, Error> {
        // serde's reader blocks, so it runs on another thread and gets the download through this channel.
        let (sender, mut chunks) = mpsc::channel(4);
        let download = async move {
            let mut response = self.0.open(Call::get(&["applications"], &[])).await?;
            let mut size = 0;
            while let Some(chunk) = self.0.chunk(&mut response).await? {
                size += chunk.len();
                if size > MAX_LIST_BYTES {
                    return Err(Error::TooLarge { what: CALL, limit: MAX_LIST_BYTES });
                }
                if sender.send(io::Result::Ok(chunk)).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let stream = StreamReader::new(poll_fn(move |context| chunks.poll_recv(context)));
        let reader = BufReader::new(SyncIoBridge::new(stream));
        let parse = offload(move || {
            read_list(reader, &mut |text| each(&mut state, text))?;
            Ok(state)
        });
        let (downloaded, parsed) = tokio::join!(self.0.in_time(download), parse);
        downloaded.and(parsed)
    }
}

fn read_list(reader: impl Read, each: &mut dyn FnMut(&str)) -> Result<(), Error> {
    let mut json = serde_json::Deserializer::from_reader(reader);
    (json.deserialize_map(List(each)).and_then(|()| json.end()))
        .map_err(|_| Error::Nonsense("a list of Applications"))
}

struct List<'a>(&'a mut dyn FnMut(&str));

impl<'de> Visitor<'de> for List<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    /// An answer without `items` is an error. Taken for an empty list, it would drop all known Applications.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut has_items = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                map.next_value_seed(Items(&mut *self.0))?;
                has_items = true;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        has_items.then_some(()).ok_or_else(|| A::Error::missing_field("items"))
    }
}

struct Items<'a>(&'a mut dyn FnMut(&str));

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("items, or null")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            (self.0)(item.get());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_list_is_a_list() {
        for (answer, expected) in [
            (r#"{"metadata":{},"items":[{"a":1},{}]}"#, Some(2)),
            (r#"{"metadata":{},"items":null}"#, Some(0)),
            (r#"{"items":[{"a":1},"#, None),
            (r#"{"items":7}"#, None),
            ("{}", None),
            ("<html>", None),
        ] {
            let mut count = 0;
            let outcome = read_list(answer.as_bytes(), &mut |_| count += 1);
            assert_eq!(outcome.ok().map(|()| count), expected, "{answer}");
        }
    }
}

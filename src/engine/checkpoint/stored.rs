//! Writing a checkpoint, and reading each version of it.
//!
//! Version 2 is version 1 with one more field at the end. The version comes first, so that a newer
//! one is refused as that, whatever follows.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::checksum::checksum;
use super::saved::{NEWEST, Saved, Since2, check_version};
use super::taking::Checkpoint;
use crate::sync::Arc;

const FIELDS: &[&str] =
    &["version", "now", "next_id", "applied", "transforms", "checksum", "since_2"];

impl<K: Serialize> Serialize for Checkpoint<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (saved, added) = (&*self.0, self.0.since_2.as_ref());
        let mut fields = serializer.serialize_struct("Checkpoint", FIELDS.len())?;
        fields.serialize_field("version", &saved.version)?;
        fields.serialize_field("now", &saved.now)?;
        fields.serialize_field("next_id", &saved.next_id)?;
        fields.serialize_field("applied", &saved.applied)?;
        fields.serialize_field("transforms", &saved.transforms)?;
        fields.serialize_field("checksum", &saved.checksum)?;
        if let Some(Since2 { runs, retiring, keys }) = added {
            let keys: Vec<_> = match keys {
                Some(copies) => copies.iter().collect(),
                None => saved.keys().collect(),
            };
            let added = Since2 { runs: runs.clone(), retiring: retiring.clone(), keys: Some(keys) };
            fields.serialize_field("since_2", &Some(added))?;
        }
        fields.end()
    }
}

impl<'de, K: Deserialize<'de>> Deserialize<'de> for Checkpoint<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = deserializer.deserialize_struct("Checkpoint", FIELDS, Reader(PhantomData));
        let saved = read.map_err(|why| {
            de::Error::custom(format_args!(
                "not a checkpoint of format version {NEWEST} or earlier: {why}"
            ))
        })?;
        match (saved.version, saved.since_2.as_ref().map(|added| added.keys.is_some())) {
            (1, None) => Ok(Self(Arc::new(upgrade(saved)))),
            (2, Some(true)) => Ok(Self(Arc::new(saved))),
            (version, _) => Err(de::Error::custom(format_args!(
                "the checkpoint does not have the fields of format version {version}"
            ))),
        }
    }
}

/// Version 1 as version 2. A checksum that was wrong stays wrong by as much.
fn upgrade<K>(mut saved: Saved<K>) -> Saved<K> {
    let damage = saved.checksum ^ checksum(&saved);
    saved.version = NEWEST;
    saved.since_2 = Some(Since2 { runs: Vec::new(), retiring: Vec::new(), keys: None });
    saved.checksum = checksum(&saved) ^ damage;
    saved
}

/// As the derived one, but in a format with no names the version says how many fields there are.
struct Reader<K>(PhantomData<K>);

fn required<T, E: de::Error>(value: Option<T>, field: usize) -> Result<T, E> {
    value.ok_or_else(|| E::missing_field(FIELDS[field]))
}

impl<'de, K: Deserialize<'de>> Visitor<'de> for Reader<K> {
    type Value = Saved<K>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a checkpoint")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Saved<K>, A::Error> {
        let version = check_version(required(fields.next_element()?, 0)?)?;
        Ok(Saved {
            version,
            now: required(fields.next_element()?, 1)?,
            next_id: required(fields.next_element()?, 2)?,
            applied: required(fields.next_element()?, 3)?,
            transforms: required(fields.next_element()?, 4)?,
            checksum: required(fields.next_element()?, 5)?,
            since_2: if version == 1 { None } else { required(fields.next_element()?, 6)? },
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Saved<K>, A::Error> {
        Saved::deserialize(MapAccessDeserializer::new(fields))
    }
}

//! The saved form of a key's windows.
//!
//! Version 1 has the watermark and the windows. Version 2 adds their pane states, and is written
//! only if there are any. Shared slices are saved as part of their windows.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::kinds::ByEnd;
use super::pane_state::PaneState;
use super::pane_table::PaneTable;
use super::{OpenWindows, Window};
use crate::Timestamp;

const NAME: &str = "Saved";
const FIELDS: &[&str] = &["version", "watermark", "windows", "panes"];

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Field {
    Version,
    Watermark,
    Windows,
    Panes,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Panes<W, P> {
    /// In the order of the windows.
    open: Vec<P>,
    closed: Vec<W>,
}

impl<W: Window + Serialize, A: Serialize> Serialize for OpenWindows<W, A> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let windows: Vec<_> = self.windows.iter().collect();
        let mut completed: Vec<Option<A>> = windows.iter().map(|_| None).collect();
        if let Some(slices) = &self.slices {
            for (_, slice) in slices.by_start.iter() {
                let from = windows.partition_point(|(key, _)| *key < slice.first);
                let to = windows.partition_point(|(key, _)| *key <= slice.last);
                for (copy, (_, own)) in completed[from..to].iter_mut().zip(&windows[from..to]) {
                    let copy = copy.get_or_insert_with(|| (slices.copy)(own));
                    (slices.merge)(copy, &slice.accumulator);
                }
            }
        }
        let windows = windows.iter().zip(&completed);
        let windows: Vec<_> =
            windows.map(|((key, own), copy)| (&key.0, copy.as_ref().unwrap_or(own))).collect();

        let (version, fields): (u32, _) = if self.panes.is_some() { (2, 4) } else { (1, 3) };
        let mut saved = serializer.serialize_struct(NAME, fields)?;
        saved.serialize_field("version", &version)?;
        saved.serialize_field("watermark", &self.watermark)?;
        saved.serialize_field("windows", &windows)?;
        if let Some(panes) = &self.panes {
            let open = panes.states().iter().map(|(_, state)| state).collect();
            let closed = panes.closed.iter().map(|(key, ())| &key.0).collect();
            saved.serialize_field("panes", &Panes { open, closed })?;
        }
        saved.end()
    }
}

impl<'de, W, A> Deserialize<'de> for OpenWindows<W, A>
where
    W: Window + Deserialize<'de>,
    A: Clone + Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct(NAME, FIELDS, Loader(PhantomData))
    }
}

/// One window of one key.
#[cfg(feature = "recovery")]
pub(crate) struct OneWindow<W, A> {
    pub(crate) window: W,
    /// It has been woken for its end.
    pub(crate) has_ended: bool,
    /// `None` if its trigger has closed it.
    pub(crate) accumulator: Option<A>,
    pub(crate) state: Option<PaneState<W, A>>,
}

/// For a job's checkpoints, which keep a key's timers beside its windows.
#[cfg(feature = "recovery")]
impl<W: Window, A: Clone> OpenWindows<W, A> {
    /// Notes that `timer` is set already. Asking for it afresh could move it, and so the watermarks.
    pub(crate) fn adopt(&mut self, timer: crate::Timer) {
        if timer.domain() == crate::TimeDomain::Event {
            self.timer = super::open::EventTimer { at: timer.at(), output: timer.restraint() };
        } else if let Some(panes) = &mut self.panes {
            panes.timer = Some(timer.at());
        }
    }

    /// Adds a window of a step that kept them apart, and says whether it is new.
    pub(crate) fn put(&mut self, one: OneWindow<W, A>) -> bool {
        let key = ByEnd(one.window);
        let is_closed = self.panes.as_ref().is_some_and(|table| table.closed.contains(&key));
        if is_closed || self.windows.contains(&key) {
            return false;
        }
        if one.has_ended {
            self.watermark = self.watermark.max(Timestamp::from_millis(key.last().as_millis() + 1));
        }
        let Some(accumulator) = one.accumulator else {
            self.panes.get_or_insert_with(|| Box::new(PaneTable::new())).closed.insert(key, ());
            return true;
        };
        if let Some(saved) = one.state {
            let table = self.panes.get_or_insert_with(|| Box::new(PaneTable::new()));
            table.update(&key, |state| *state = saved);
        }
        self.windows.insert(key, accumulator);
        true
    }

    /// The windows one by one. They must have just been loaded, and so have no slices.
    pub(crate) fn take_apart(mut self) -> impl Iterator<Item = OneWindow<W, A>> {
        std::iter::from_fn(move || {
            let closed = self.panes.as_ref().and_then(|table| table.closed.first());
            let open = self.windows.first().map(|(key, _)| key);
            let key = open.or(closed.map(|(key, ())| key))?.clone();
            let state = self.panes.as_mut().and_then(|table| {
                table.closed.remove(&key);
                table.remove(&key)
            });
            let accumulator = self.windows.remove(&key);
            let has_ended = key.last() < self.watermark;
            Some(OneWindow { window: key.0, has_ended, accumulator, state })
        })
    }

    /// Converts every accumulator of windows that have just been loaded, and so have no slices.
    pub(crate) fn convert<B: Clone>(&self, convert: impl Fn(&W, A) -> B) -> OpenWindows<W, B> {
        let mut open = OpenWindows { watermark: self.watermark, ..OpenWindows::default() };
        for (key, accumulator) in self.windows.iter() {
            open.windows.insert(key.clone(), convert(&key.0, accumulator.clone()));
        }
        if let Some(old) = &self.panes {
            let table = open.panes.insert(Box::new(PaneTable::new()));
            table.closed = old.closed.clone();
            for (key, state) in old.states().iter() {
                table.update(key, |new| *new = state.clone().convert(&key.0, &convert));
            }
        }
        open
    }
}

/// Written by hand, since in a format without field names the version says how many follow.
struct Loader<W, A>(PhantomData<(W, A)>);

impl<'de, W, A> Visitor<'de> for Loader<W, A>
where
    W: Window + Deserialize<'de>,
    A: Clone + Deserialize<'de>,
{
    type Value = OpenWindows<W, A>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("saved windows")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut fields: S) -> Result<Self::Value, S::Error> {
        let has_panes = has_panes(fields.next_element()?)?;
        let (watermark, windows) = (fields.next_element()?, fields.next_element()?);
        let panes = if has_panes { fields.next_element()? } else { None };
        load(has_panes, watermark, windows, panes)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut fields: M) -> Result<Self::Value, M::Error> {
        let (mut version, mut watermark, mut windows, mut panes) = (None, None, None, None);
        while let Some(field) = fields.next_key()? {
            let repeated = match field {
                // Checked at once, so that a newer format is refused for its version.
                Field::Version => {
                    let found = fields.next_value()?;
                    has_panes(Some(found))?;
                    version.replace(found).is_some()
                }
                Field::Watermark => watermark.replace(fields.next_value()?).is_some(),
                Field::Windows => windows.replace(fields.next_value()?).is_some(),
                Field::Panes => panes.replace(fields.next_value()?).is_some(),
            };
            if repeated {
                return Err(M::Error::duplicate_field(FIELDS[field as usize]));
            }
        }
        load(has_panes(version)?, watermark, windows, panes)
    }
}

fn has_panes<E: Error>(version: Option<u32>) -> Result<bool, E> {
    match version.ok_or_else(|| E::missing_field("version"))? {
        version @ (1 | 2) => Ok(version == 2),
        version => Err(E::custom(format!(
            "the windows were saved in format version {version} and this release reads 1 and 2; \
             load them with the release that saved them"
        ))),
    }
}

fn load<W: Window, A: Clone, E: Error>(
    has_panes: bool,
    watermark: Option<Timestamp>,
    windows: Option<Vec<(W, A)>>,
    panes: Option<Panes<W, PaneState<W, A>>>,
) -> Result<OpenWindows<W, A>, E> {
    let watermark = watermark.ok_or_else(|| E::missing_field("watermark"))?;
    let windows = windows.ok_or_else(|| E::missing_field("windows"))?;
    let twice = |key: ByEnd<W>| E::custom(format!("window {:?} was saved twice", key.0));
    let mut open = OpenWindows { watermark, ..OpenWindows::default() };
    let mut order = Vec::new();
    for (window, accumulator) in windows {
        let key = ByEnd(window);
        if open.windows.contains(&key) {
            return Err(twice(key));
        }
        order.extend(has_panes.then(|| key.clone()));
        open.windows.insert(key, accumulator);
    }
    let panes = match (has_panes, panes) {
        (false, None) => return Ok(open),
        (false, Some(_)) => return Err(E::unknown_field("panes", &FIELDS[..3])),
        (true, panes) => panes.ok_or_else(|| E::missing_field("panes"))?,
    };
    if panes.open.len() != order.len() {
        let (windows, states) = (order.len(), panes.open.len());
        return Err(E::custom(format!("{windows} windows were saved with {states} pane states")));
    }
    let table = open.panes.insert(Box::new(PaneTable::new()));
    for (key, saved) in order.iter().zip(panes.open) {
        table.update(key, |state| *state = saved);
    }
    for key in panes.closed.into_iter().map(ByEnd) {
        if open.windows.contains(&key) || table.closed.contains(&key) {
            return Err(twice(key));
        }
        table.closed.insert(key, ());
    }
    Ok(open)
}

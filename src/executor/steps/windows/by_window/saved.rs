//! The tables in a checkpoint. Slices are saved as part of their windows, so that the next run may
//! have another assigner or trigger.

use super::{ByWindow, Cell, by_end};
use crate::executor::BoxError;
use crate::executor::codec::layout::StoredRow;
use crate::executor::codec::{Encoder, same_key};
use crate::executor::steps::windows::rows::{Row, Rows};
use crate::executor::steps::windows::saved::{Loaded, SavedBackend, SavedStep};
use crate::executor::steps::windows::waiting::Waiting;
use crate::window::{Aggregate, OneWindow, PaneState};

type Stored<X> =
    StoredRow<<X as super::Step>::Key, <X as super::Step>::Window, <X as super::Step>::Accumulator>;

impl<X: SavedStep> SavedBackend<X> for ByWindow<X> {
    fn step(&self) -> &X {
        &self.step
    }

    fn waiting(&self) -> &Waiting<X::Key, X::Accumulator> {
        &self.waiting
    }

    fn encode_keys(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        encoder.put::<usize>(&0_usize)
    }

    fn encode_tables(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        encoder.put::<usize>(&(self.ended.len() + self.open.len()))?;
        let mut completed = Rows::default();
        for &table in self.ended.values().chain(self.open.values()) {
            let own = &self.tables[table];
            encoder.put::<(X::Window, bool)>(&(&own.window.1, own.has_ended))?;
            let mut rows = &own.rows;
            let mut has_unheard_events = vec![false; rows.len()];
            if !own.has_ended && !self.slices.is_empty() {
                completed.copy_from(rows);
                self.add_slices(table, &mut completed, |row| has_unheard_events[row] = true);
                rows = &completed;
            }
            self.encode_rows(table, rows.as_slice(), &has_unheard_events, encoder)?;
        }
        Ok(())
    }

    fn encode_key_watermarks(&self, encoder: &mut Encoder) -> Result<(), BoxError> {
        encoder.put::<usize>(&0_usize)
    }

    fn load(&mut self, key: X::Key, hash: u32, loaded: Loaded<X>) -> Result<(), BoxError> {
        match loaded {
            Loaded::Key { open, rank } => open
                .take_apart()
                .try_for_each(|window| self.load_row(key.clone(), hash, rank, window)),
            Loaded::Window { window, rank } => self.load_row(key, hash, rank, window),
            Loaded::Waiter(waiter) => {
                self.waiting.push(waiter);
                Ok(())
            }
            Loaded::KeyWatermark { is_ahead: true, .. } => {
                Err(Loaded::<X>::NEEDS_KEY_WATERMARKS.into())
            }
            Loaded::KeyWatermark { .. } => Ok(()),
        }
    }

    /// In a checkpoint of version 1, a window may have ended on some shards and not on others. Its keys
    /// that have yet to fire go after the rest, in a table that is then due at once.
    fn finish_loading(&mut self) -> Result<(), BoxError> {
        let in_both = self.ended.extract_if(.., |window, _| self.open.contains_key(window));
        for (window, ended) in Vec::from_iter(in_both) {
            self.tables[ended].has_ended = false;
            let Some(behind) = self.open.insert(window.clone(), ended) else { continue };
            for place in 0..self.tables[behind].rows.len() {
                let row = self.tables[behind].rows[place].clone();
                let hash = row.hash;
                let (key, rank, accumulator, state) = self.stored_row(behind, place, row);
                let (window, accumulator) = (window.1.clone(), accumulator.into_iter().next());
                let one = OneWindow { window, has_ended: false, accumulator, state };
                self.add_loaded(ended, key, hash, rank, one)?;
            }
            self.free_table(behind);
        }
        Ok(())
    }
}

impl<X: SavedStep> ByWindow<X> {
    fn encode_rows(
        &self,
        table: usize,
        rows: &[Row<X::Key, X::Accumulator>],
        has_unheard_events: &[bool],
        encoder: &mut Encoder,
    ) -> Result<(), BoxError> {
        if !self.step.tracks_panes() {
            let stored = rows.iter().map(|Row { key, accumulator, rank, .. }| {
                (key, rank, std::slice::from_ref(accumulator), None::<()>)
            });
            return encoder.put_all::<Stored<X>>(rows.len(), stored);
        }
        let last = self.tables[table].window.0;
        let stored = rows.iter().enumerate().map(|(place, row)| {
            let mut stored = self.stored_row(table, place, row.clone());
            if let (.., Some(state)) = &mut stored
                && has_unheard_events.get(place) == Some(&true)
                && !self.tells_windows()
            {
                state.on_quiet_events(self.step.rules(), last, 1);
            }
            stored
        });
        encoder.put_all::<Stored<X>>(rows.len(), stored)
    }

    /// `row` is a copy of the one in `place` of `table`, or of what that will be.
    fn stored_row(
        &self,
        table: usize,
        place: usize,
        mut row: Row<X::Key, X::Accumulator>,
    ) -> Stored<X> {
        let table = &self.tables[table];
        if table.states.is_closed(place) {
            return (row.key, row.rank, Default::default(), None);
        }
        let state = self.step.tracks_panes().then(|| self.copy_state(table, place, &mut row));
        (row.key, row.rank, [row.accumulator].into(), state)
    }

    fn load_row(
        &mut self,
        key: X::Key,
        hash: u32,
        rank: u64,
        one: OneWindow<X::Window, X::Accumulator>,
    ) -> Result<(), BoxError> {
        // Under a trigger that closes no window, one that was closed starts afresh.
        if one.accumulator.is_none() && !self.step.rules().may_close() {
            return Ok(());
        }
        let table = self.window_table(by_end(one.window.clone()), one.has_ended);
        self.tables[table].ended_rows += usize::from(one.has_ended);
        self.add_loaded(table, key, hash, rank, one)
    }

    fn add_loaded(
        &mut self,
        number: usize,
        key: X::Key,
        hash: u32,
        rank: u64,
        OneWindow { window, has_ended, accumulator, state }: OneWindow<X::Window, X::Accumulator>,
    ) -> Result<(), BoxError> {
        let step = self.step.clone();
        let table = &mut self.tables[number];
        if table.rows.find(&key, hash).is_some() {
            return Err(same_key(&key));
        }
        let is_closed = accumulator.is_none();
        let accumulator = accumulator.unwrap_or_else(|| step.aggregate().empty());
        let quiet = if step.tracks_panes() { 0 } else { u32::MAX };
        let place = table.rows.push(Row { key, accumulator, rank, hash, quiet });
        self.len += 1;

        if is_closed {
            table.states.close(place);
        } else if step.tracks_panes() {
            let (rules, accumulator) = (step.rules(), &mut table.rows[place].accumulator);
            let mut state =
                state.unwrap_or_else(|| PaneState::implied(rules, &window, accumulator, has_ended));
            if let Some(empty) = state.keep_empty(rules, || step.aggregate().empty()) {
                *accumulator = empty.clone();
            }
            table.states.insert(place, state);
            self.update(Cell::new(number, place), |_, _, _, _| {});
        }
        Ok(())
    }
}

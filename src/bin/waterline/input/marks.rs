//! Finds the delimiters, line ends and quotes of a whole block, many bytes at a time.

use wide::u8x16;

/// Where they are in a block, in order.
#[derive(Default)]
pub struct Marks {
    /// They end with one that is beyond any block.
    pub delimiters: Vec<u32>,
    /// Every CR, LF and quote.
    pub stops: Vec<u32>,
}

impl Marks {
    pub fn find(&mut self, bytes: &[u8], delimiter: u8) {
        self.delimiters.clear();
        self.stops.clear();
        let (chunks, rest) = bytes.as_chunks::<64>();
        // A letter is no delimiter.
        let mut last = [b'x'; 64];
        last[..rest.len()].copy_from_slice(rest);
        for (chunk, start) in chunks.iter().chain([&last]).zip((0..).step_by(64)) {
            let (mut delimiters, mut stops) = (0, 0);
            for (index, &part) in chunk.as_chunks::<16>().0.iter().enumerate() {
                let is = |byte| u8x16::from_array(part).simd_eq(u8x16::splat(byte));
                delimiters |= u64::from(is(delimiter).to_bitmask()) << (16 * index);
                stops |= u64::from((is(b'\n') | is(b'\r') | is(b'"')).to_bitmask()) << (16 * index);
            }
            push_bits(&mut self.delimiters, start, delimiters);
            push_bits(&mut self.stops, start, stops);
        }
        self.delimiters.push(u32::MAX);
    }
}

#[inline(always)]
fn push_bits(places: &mut Vec<u32>, start: u32, mut bits: u64) {
    places.extend((0..bits.count_ones()).map(|_| {
        let place = start + bits.trailing_zeros();
        bits &= bits - 1;
        place
    }));
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn every_mark_is_found(text in "[aé;\"\r\n]{0,200}") {
        let places = |marks: &'static [char]| text.match_indices(marks).map(|it| it.0 as u32);
        let mut marks = Marks::default();
        marks.find(text.as_bytes(), b';');
        assert_eq!(marks.delimiters, Vec::from_iter(places(&[';']).chain([u32::MAX])));
        assert_eq!(marks.stops, Vec::from_iter(places(&['"', '\r', '\n'])));
    }
}

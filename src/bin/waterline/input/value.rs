//! The key and value of a Kafka record, as a row.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE};

use super::charset::Charset;
use super::columns::RECORD_KEY;
use super::{Decoder, Event, Flaw};

impl Decoder {
    /// Reads a record into `event`, and returns its value as `--late` has it. The value is in the
    /// encoding that a byte-order mark or `--encoding` names.
    pub fn read_value<'a>(
        &mut self,
        key: &[u8],
        value: &'a [u8],
        event: &mut Event,
    ) -> Result<Cow<'a, [u8]>, Flaw> {
        let mut names = self.learnt.columns.iter().flat_map(|column| column.name.split(','));
        if names.all(|name| name == RECORD_KEY) {
            return self.read_object("{}", Some(key), event).map(|()| value.into());
        }
        let value = self.without_schema_id(value)?;
        let (encoding, value) = match Encoding::for_bom(value) {
            Some((marked, length)) => (Some(marked), &value[length..]),
            None => (self.syntax.encoding, value),
        };
        let Some(encoding) = encoding else {
            return self.read_assumed(value, key, event).map(|()| value.into());
        };
        let text = encoding.decode_without_bom_handling_and_without_replacement(value);
        let text = text.ok_or_else(|| Charset::Declared.flaw())?;
        self.read_object(&text, Some(key), event)?;
        Ok(match text {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
    }

    /// A schema registry's clients write a zero and four bytes of an id before the value.
    fn without_schema_id<'a>(&self, value: &'a [u8]) -> Result<&'a [u8], Flaw> {
        match value {
            // In UTF-16, JSON itself starts with a zero.
            _ if self.syntax.encoding == Some(UTF_16BE) => Ok(value),
            [0, b'{', 0, ..] => Ok(value),
            [0, _, _, _, _, rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => Ok(rest),
            [0, _, _, _, _, ..] => Err(Flaw::bad(
                "has a schema registry's prefix and no JSON after it, so it looks like Avro or \
                 Protobuf; pipe it in as JSON, or use `--record-time` and no field of the value",
            )),
            _ => Ok(value),
        }
    }
}

//! From a file's bytes to a stream that should be UTF-8: unzipped, and out of any other encoding.

use std::io::{self, BufReader, Cursor, ErrorKind, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::charset::Charset;
use super::{Syntax, version_1};

pub type Stream = Box<dyn Read + Send>;

pub const CHUNK: usize = 64 << 10;
const GZIP: &[u8] = b"\x1f\x8b";

/// Formats that we cannot read, by first bytes that no text has, so that the message can say what
/// to do. `?` is any byte.
const FOREIGN: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; use `zstdcat FILE | waterline run - ...`"),
    (b"\xfd7zXZ\0", "compressed with xz; use `xzcat FILE | waterline run - ...`"),
    (b"BZh?1AY&SY", "compressed with bzip2; use `bzcat FILE | waterline run - ...`"),
    (b"\x1f\x9d", "packed with compress; use `zcat FILE | waterline run - ...`"),
    (
        b"PAR1\x15",
        "a Parquet file; use `duckdb -c \"COPY (FROM read_parquet('FILE')) TO '/dev/stdout'\" | \
         waterline run - ...`",
    ),
    (b"\xff\xfe\0\0", "in UTF-32; save it as UTF-8"),
    (b"\0\0\xfe\xff", "in UTF-32; save it as UTF-8"),
];

pub struct Decoded {
    pub stream: Stream,
    pub charset: Charset,
    /// The stream is the file, byte for byte.
    pub plain: bool,
}

/// Undoes gzip, and the encoding that a byte-order mark or `syntax` names.
pub fn decode(stream: Stream, syntax: &Syntax) -> io::Result<Decoded> {
    let (mut head, mut stream) = peek(stream)?;
    let is_zipped = head.starts_with(GZIP);
    if is_zipped {
        let unzipped = MultiGzDecoder::new(BufReader::with_capacity(CHUNK, stream));
        (head, stream) = peek(Box::new(Unzipped(unzipped)))?;
    }
    if let Some((_, what)) =
        FOREIGN.iter().find(|it| it.0.len() <= head.len() && agree(it.0, &head))
    {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let mut encoding = Encoding::for_bom(&head).map(|(marked, _)| marked).or(syntax.encoding);
    if syntax.began_in_version_1 {
        encoding = encoding.or(version_1::unmarked_utf_16(&head));
    }
    // UTF-8 is left as it is, so that a broken character is found in its row.
    let charset = Charset::of(encoding);
    if charset == Charset::Transcoded {
        stream = Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).build(stream));
    }
    Ok(Decoded { stream, charset, plain: !is_zipped && charset != Charset::Transcoded })
}

fn agree(magic: &[u8], head: &[u8]) -> bool {
    magic.iter().zip(head).all(|(&magic, &byte)| magic == byte || magic == b'?')
}

/// The first bytes, and the whole stream. No header and row are shorter than four bytes, so waiting
/// for those delays no result.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    let undecided =
        |head: &[u8]| FOREIGN.iter().any(|it| it.0.len() > head.len() && agree(it.0, head));
    while (head.len() < 4 || undecided(&head))
        && stream.by_ref().take(1).read_to_end(&mut head)? > 0
    {}
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Adds the way out to flate2's errors.
struct Unzipped<R>(R);

impl<R: Read> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => io::Error::other(format!(
                "the gzip data is cut short or damaged, or has other bytes after it ({error}); copy \
                 it again once it is complete, or pipe in what `zcat` can read"
            )),
            _ => error,
        })
    }
}

//! From a path to a stream of bytes in which ASCII means what it says: unzipped, and out of UTF-16.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;

pub type Stream = Box<dyn Read + Send>;

/// Formats that we cannot read, by their first bytes, so that the message can say what to do.
const FOREIGN: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; pipe it in with `zstdcat FILE | waterline ...`"),
    (b"\xfd7zX", "compressed with xz; pipe it in with `xzcat FILE | waterline ...`"),
    (b"BZh9", "compressed with bzip2; pipe it in with `bzcat FILE | waterline ...`"),
    (b"PAR1", "a Parquet file; export it as CSV or JSON Lines"),
    (b"\xff\xfe\0\0", "in UTF-32; save it as UTF-8"),
    (b"\0\0\xfe\xff", "in UTF-32; save it as UTF-8"),
];

/// Undoes gzip and the encoding, if it is given or the first bytes show it. Also tells whether the
/// stream is now known to be UTF-8.
pub fn decode(stream: Stream, encoding: Option<&'static Encoding>) -> io::Result<(Stream, bool)> {
    let (mut head, mut stream) = peek(stream)?;
    if head.starts_with(b"\x1f\x8b") {
        (head, stream) = peek(Box::new(Gunzip(MultiGzDecoder::new(stream))))?;
    }
    if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let unmarked = match head[..] {
        [1..=255, 0, _, _] => Some(UTF_16LE),
        [0, 1..=255, _, _] => Some(UTF_16BE),
        _ => None,
    };
    let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
    Ok(match marked.or(encoding).or(unmarked) {
        None => (stream, false),
        // Left as it is, so that a broken character spoils one row and not the rest of the file.
        Some(encoding) if encoding == encoding_rs::UTF_8 => (stream, true),
        Some(encoding) => (Box::new(Transcoder::new(stream, encoding)), true),
    })
}

/// The first four bytes, and the whole stream. No header and row are shorter than that, so waiting
/// for them delays no result.
fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Words the decoder's errors, which speak of deflate streams.
struct Gunzip(MultiGzDecoder<Stream>);

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidInput => io::Error::other(format!(
                "the gzip data is cut short or damaged ({error}); copy it again once it is \
                 complete, or pipe in what `zcat` can read"
            )),
            _ => error,
        })
    }
}

/// Turns another encoding into UTF-8 as it arrives. What is not legal in that encoding becomes a
/// byte that is not legal in UTF-8, which is then reported with its line and column.
struct Transcoder {
    source: BufReader<Stream>,
    decoder: Decoder,
    decoded: Cursor<Vec<u8>>,
    ended: bool,
}

impl Transcoder {
    const CHUNK: usize = 64 << 10;

    fn new(source: Stream, encoding: &'static Encoding) -> Self {
        Self {
            source: BufReader::with_capacity(Self::CHUNK, source),
            decoder: encoding.new_decoder_with_bom_removal(),
            decoded: Cursor::default(),
            ended: false,
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        let bytes = self.source.fill_buf()?;
        let last = bytes.is_empty();
        let decoded = self.decoded.get_mut();
        decoded.resize(Self::CHUNK, 0);
        let (result, read, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, decoded, last);
        decoded.truncate(written);
        match result {
            DecoderResult::Malformed(..) => decoded.push(0xff),
            DecoderResult::InputEmpty => self.ended = last,
            DecoderResult::OutputFull => {}
        }
        self.source.consume(read);
        self.decoded.set_position(0);
        Ok(())
    }
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && !self.ended {
            self.refill()?;
        }
        self.decoded.read(buffer)
    }
}

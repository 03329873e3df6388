use std::fs::File;
use std::io::Read;

/// A file under `tests/data`, unzipped.
pub fn read(name: &str) -> Vec<u8> {
    let file = File::open(format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

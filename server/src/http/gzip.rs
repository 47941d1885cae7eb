//! gzip, at its fastest level. Replies repeat themselves so much that more effort gains little.

use std::cell::RefCell;

use flate2::{Compress, Compression, FlushCompress, Status};
use hyper::header::HeaderValue;

/// The value of `Content-Encoding`.
pub const NAME: HeaderValue = HeaderValue::from_static("gzip");

/// A reply that fits in one packet arrives no sooner for being smaller.
pub const WORTHWHILE_BYTES: usize = 1200;

/// The size of deflate's window, as a power of two. This is the usual one.
const WINDOW_BITS: u8 = 15;

/// Compresses a whole reply.
pub fn compress(plain: &[u8]) -> Vec<u8> {
    thread_local! {
        // Allocating the compressor's tables would cost more than using them.
        static ENCODER: RefCell<Encoder> = RefCell::new(Encoder::new());
    }
    ENCODER.with_borrow_mut(|encoder| encoder.finish(plain))
}

/// Compresses a stream piece by piece, so that a client can decode each piece as it arrives.
pub struct Encoder(Compress);

impl Encoder {
    pub fn new() -> Encoder {
        Encoder(Compress::new_gzip(Compression::fast(), WINDOW_BITS))
    }

    pub fn piece(&mut self, plain: &[u8]) -> Vec<u8> {
        self.encode(plain, FlushCompress::Sync)
    }

    /// Compresses the last piece, and makes ready for another stream.
    pub fn finish(&mut self, plain: &[u8]) -> Vec<u8> {
        let packed = self.encode(plain, FlushCompress::Finish);
        self.0.reset();
        packed
    }

    fn encode(&mut self, plain: &[u8], flush: FlushCompress) -> Vec<u8> {
        let mut packed = Vec::with_capacity(64 + plain.len() / 4);
        let start = self.0.total_in();
        loop {
            let unread = &plain[(self.0.total_in() - start) as usize..];
            let status = self.0.compress_vec(unread, &mut packed, flush);
            let status = status.expect("deflate accepts any bytes");
            // Deflate stops short only when the output is full.
            if status == Status::StreamEnd || packed.len() < packed.capacity() {
                return packed;
            }
            packed.reserve(packed.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn decompress(packed: &[u8]) -> Vec<u8> {
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(packed).read_to_end(&mut plain).unwrap();
        plain
    }

    #[test]
    fn what_does_not_shrink_still_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = (0..100_000).map(|_| random.u8(..)).collect();
        for len in [0, 1, 100, noise.len()] {
            assert_eq!(decompress(&compress(&noise[..len])), noise[..len]);
        }

        let mut encoder = Encoder::new();
        let mut packed: Vec<u8> = noise.chunks(7000).flat_map(|p| encoder.piece(p)).collect();
        packed.extend(encoder.finish(&[]));
        assert_eq!(decompress(&packed), noise);
    }
}

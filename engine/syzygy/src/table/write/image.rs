//! The bytes of a file, without its holes.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    ops::Range,
};

use crate::table::checksum::{CHUNK_BYTES, Checksum, ChunkDigest};

/// A byte string that is built from front to back, and whose stretches of zeros take no room.
#[derive(Debug, Default)]
pub(super) struct Image {
    /// In ascending order.
    extents: Vec<Extent>,
    len_bytes: u64,
}

#[derive(Debug)]
struct Extent {
    offset: u64,
    bytes: Vec<u8>,
}

impl Extent {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// The bytes that lie in a chunk which it overlaps, and their place in that chunk.
    fn part_in(&self, chunk: &Range<u64>) -> (&[u8], Range<usize>) {
        let (start, end) = (self.offset.max(chunk.start), self.end().min(chunk.end));
        let from = |origin: u64| (start - origin) as usize..(end - origin) as usize;
        (&self.bytes[from(self.offset)], from(chunk.start))
    }
}

impl Image {
    pub fn push(&mut self, bytes: &[u8]) {
        match self.extents.last_mut() {
            Some(last) if last.end() == self.len_bytes => last.bytes.extend_from_slice(bytes),
            _ => self.extents.push(Extent { offset: self.len_bytes, bytes: bytes.to_vec() }),
        }
        self.len_bytes += bytes.len() as u64;
    }

    /// Like [`push`](Image::push), without a copy.
    pub fn push_owned(&mut self, bytes: Vec<u8>) {
        let extent = Extent { offset: self.len_bytes, bytes };
        self.len_bytes = extent.end();
        self.extents.push(extent);
    }

    pub fn push_zeros(&mut self, len_bytes: u64) {
        self.len_bytes += len_bytes;
    }

    pub fn align(&mut self, multiple_bytes: u64) {
        self.len_bytes = self.len_bytes.next_multiple_of(multiple_bytes);
    }

    pub fn append(&mut self, other: Image) {
        let moved = |extent: Extent| Extent { offset: self.len_bytes + extent.offset, ..extent };
        self.extents.extend(other.extents.into_iter().map(moved));
        self.len_bytes += other.len_bytes;
    }

    /// Writes the bytes and then their checksum to an empty file.
    pub fn write_with_checksum(&self, mut file: &File) -> io::Result<()> {
        for extent in &self.extents {
            file.seek(SeekFrom::Start(extent.offset))?;
            file.write_all(&extent.bytes)?;
        }
        file.seek(SeekFrom::Start(self.len_bytes))?;
        file.write_all(&self.checksum().0)
    }

    pub fn to_bytes_with_checksum(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len_bytes as usize];
        for extent in &self.extents {
            bytes[extent.offset as usize..extent.end() as usize].copy_from_slice(&extent.bytes);
        }
        bytes.extend(self.checksum().0);
        bytes
    }

    /// Hashes a chunk of nothing but zeros only once, however many there are.
    fn checksum(&self) -> Checksum {
        let mut buffer = vec![0; self.len_bytes.min(CHUNK_BYTES as u64) as usize];
        let of_zeros = ChunkDigest::of(&buffer);
        let digest = |start: u64| {
            let range = start..self.len_bytes.min(start + CHUNK_BYTES as u64);
            let chunk = &mut buffer[..(range.end - start) as usize];
            let first = self.extents.partition_point(|extent| extent.end() <= start);
            let beyond = self.extents.partition_point(|extent| extent.offset < range.end);
            if first == beyond && chunk.len() == CHUNK_BYTES {
                return of_zeros;
            }
            let parts = self.extents[first..beyond].iter().map(|extent| extent.part_in(&range));
            parts.clone().for_each(|(bytes, place)| chunk[place].copy_from_slice(bytes));
            let digest = ChunkDigest::of(chunk);
            parts.for_each(|(_, place)| chunk[place].fill(0));
            digest
        };
        let digests: Vec<_> = (0..self.len_bytes).step_by(CHUNK_BYTES).map(digest).collect();
        Checksum::of_chunks(&digests)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn holes_read_and_hash_as_zeros() {
        let mut tail = Image::default();
        tail.push_zeros(CHUNK_BYTES as u64 - 7);
        tail.push(b"across a boundary");
        tail.push_zeros(2 * CHUNK_BYTES as u64);
        let mut image = Image::default();
        image.push(b"head");
        image.append(tail);
        image.align(64);

        let mut file = tempfile::tempfile().unwrap();
        image.write_with_checksum(&file).unwrap();
        let mut bytes = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes.len(), 3 * CHUNK_BYTES + 64 + Checksum::BYTES);
        assert!(bytes[CHUNK_BYTES - 4..].starts_with(b"\0across a boundary\0"));

        let (body, trailer) = bytes.split_last_chunk().unwrap();
        assert_eq!(Checksum::of(body), Checksum(*trailer));
    }
}

//! The checksum file, or *seal*: a CRC32C for each segment of one table.
//!
//! It is a series of pages of one segment each, and the last may be shorter. Every page names its
//! table and checks itself, so verifying a read takes one page and no header. Numbers are
//! little-endian.
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | 0 | 8 | `syzring` and a zero byte |
//! | 8 | 4 | version: 1 |
//! | 12 | 4 | CRC32C of the rest of the page, from offset 16 |
//! | 16 | 8 | the page's number, from 0 |
//! | 24 | 8 | the table's size in bytes |
//! | 32 | 16 | the table's name, padded with zero bytes |
//! | 48 | 16 | the table's last 16 bytes, its embedded checksum |
//! | 64 | 4 each | CRC32C of up to 2,032 segments, padded with zero bytes to a multiple of 8 |

use std::path::{Path, PathBuf};

use super::{SEGMENT_BYTES, TableName};

/// What a checksum file's name adds to its table's.
pub const SUFFIX: &str = ".crc";

/// How many segments one page covers.
pub const SEGMENTS_PER_PAGE: u64 = (SEGMENT_BYTES - HEAD_BYTES as u64) / 4;

/// What is expected of a segment, for error messages.
pub const MISMATCH: &str = "a segment that matches its checksum file";
/// What is expected of a checksum file, for error messages.
pub const OTHER_VERSION: &str = "a checksum file made from this version of the table";

const HEAD_BYTES: usize = 64;
const MAGIC: [u8; 8] = *b"syzring\0";
const VERSION: u32 = 1;

/// The table that a checksum file was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    /// Its name.
    pub name: TableName,
    /// Its size.
    pub bytes: u64,
    /// Its last 16 bytes.
    pub trailer: [u8; 16],
}

/// Where the checksum file lies that is beside a table.
pub fn path_beside(table: &Path) -> PathBuf {
    let mut path = table.as_os_str().to_owned();
    path.push(SUFFIX);
    path.into()
}

/// The checksum of one segment. A table's last segment is short, and is not padded.
pub fn crc(segment: &[u8]) -> u32 {
    crc32c::crc32c(segment)
}

/// Where in the checksum file the CRC of the segment with this table offset is.
pub fn crc_offset(table_offset: u64) -> u64 {
    let segment = table_offset / SEGMENT_BYTES;
    let (page, place) = (segment / SEGMENTS_PER_PAGE, segment % SEGMENTS_PER_PAGE);
    page * SEGMENT_BYTES + HEAD_BYTES as u64 + 4 * place
}

/// The size of the checksum file for a table of this size.
pub fn file_bytes(table_bytes: u64) -> u64 {
    (crc_offset(table_bytes.saturating_sub(1)) + 4).next_multiple_of(8)
}

/// Makes page `number` from the CRCs of its segments.
pub fn write_page(subject: &Subject, number: u64, crcs: &[u32]) -> Vec<u8> {
    let mut page = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
    page.extend([number, subject.bytes].iter().flat_map(|field| field.to_le_bytes()));
    page.extend(subject.name.to_string().bytes());
    page.resize(48, 0);
    page.extend(subject.trailer);
    page.extend(crcs.iter().flat_map(|crc| crc.to_le_bytes()));
    page.resize(page.len().next_multiple_of(8), 0);
    let own = crc(&page[16..]);
    page[12..16].copy_from_slice(&own.to_le_bytes());
    page
}

/// Makes a whole checksum file from the CRCs of all segments.
pub fn write_file(subject: &Subject, crcs: &[u32]) -> Vec<u8> {
    let pages = (0..).zip(crcs.chunks(SEGMENTS_PER_PAGE as usize));
    pages.flat_map(|(number, crcs)| write_page(subject, number, crcs)).collect()
}

/// The CRC that a whole checksum file has for the segment with this table offset.
pub fn crc_in(file: &[u8], table_offset: u64) -> Option<u32> {
    let crc = file.get(crc_offset(table_offset) as usize..)?.first_chunk()?;
    Some(u32::from_le_bytes(*crc))
}

/// The table that these are made from, if they are the first pages of a sound checksum file.
pub fn subject_of(pages: &[u8]) -> Option<Subject> {
    let pages = pages.chunks(SEGMENT_BYTES as usize).zip(0..);
    let mut subjects = pages.map(|(page, number)| check_page(page, number).ok());
    let first = subjects.next()?;
    first.filter(|_| subjects.all(|subject| subject == first))
}

/// Checks that `page` is sound and is page `number` of its file. Returns the table that it belongs
/// to.
///
/// # Errors
///
/// If it is not, the error says what was expected instead.
pub fn check_page(page: &[u8], number: u64) -> Result<Subject, &'static str> {
    fn field<const N: usize>(head: &[u8; HEAD_BYTES], at: usize) -> [u8; N] {
        std::array::from_fn(|byte| head[at + byte])
    }
    let head = page.first_chunk().filter(|head| field(head, 0) == MAGIC);
    let head = head.ok_or("a checksum file that starts each page with its magic")?;
    if u32::from_le_bytes(field(head, 8)) != VERSION {
        return Err("a checksum file of version 1");
    }
    if u32::from_le_bytes(field(head, 12)) != crc(&page[16..]) {
        return Err("a checksum file whose page matches its own checksum");
    }
    let bytes = u64::from_le_bytes(field(head, 24));
    let rest = file_bytes(bytes).saturating_sub(number.saturating_mul(SEGMENT_BYTES));
    if u64::from_le_bytes(field(head, 16)) != number || page.len() as u64 != rest.min(SEGMENT_BYTES)
    {
        return Err("a checksum file with whole pages in their places");
    }
    let name = str::from_utf8(&head[32..48]).ok().map(|name| name.trim_end_matches('\0'));
    let name =
        name.and_then(TableName::from_file_name).ok_or("a checksum file that names a table")?;
    Ok(Subject { name, bytes, trailer: field(head, 48) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(bytes: u64) -> Subject {
        Subject { name: TableName::from_file_name("KRvK.rtbw").unwrap(), bytes, trailer: [7; 16] }
    }

    #[test]
    fn version_1_stays_as_it_is() {
        assert_eq!(crc(b"123456789"), 0xe306_9283);
        let page = write_page(&subject(208), 0, &[0x0403_0201]);
        let rest = [
            &[0; 8][..],
            &[208, 0, 0, 0, 0, 0, 0, 0],
            b"KRvK.rtbw\0\0\0\0\0\0\0",
            &[7; 16],
            &[1, 2, 3, 4, 0, 0, 0, 0],
        ]
        .concat();
        assert_eq!(page, [b"syzring\0\x01\0\0\0", &crc(&rest).to_le_bytes()[..], &rest].concat());
        assert_eq!(check_page(&page, 0), Ok(subject(208)));
    }

    #[test]
    fn every_flipped_bit_and_a_misplaced_page_are_noticed() {
        let subject = subject(2035 * SEGMENT_BYTES + 16);
        let page = write_page(&subject, 1, &[1, 2, 3, 4]);
        assert_eq!(check_page(&page, 1), Ok(subject));
        assert!(check_page(&page, 0).is_err());
        for bit in 0..8 * page.len() {
            let mut damaged = page.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(check_page(&damaged, 1).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn the_seven_piece_tables_need_under_10_gib() {
        assert!(file_bytes(17 << 40) < 10 << 30);
    }
}

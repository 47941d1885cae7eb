//! The cache of decoded Huffman codes.
//!
//! A decoded code takes 25 KiB, and the 7-piece tables have over ten thousand of them, so they
//! cannot all stay in memory. All threads share one bounded cache. In front of it each thread keeps
//! the codes that it used last, so that most lookups take no lock.

use std::sync::Arc;

use crate::table::{Code, Stop};

/// Identifies the code of one subtable. Ids are given out as the tables' headers are parsed.
pub type CodeId = u64;

const LOCAL_SLOTS: usize = 256;

/// The codes that all threads share.
pub struct SharedCodes(quick_cache::sync::Cache<CodeId, Arc<Code>>);

impl SharedCodes {
    pub fn new(bytes: u64) -> SharedCodes {
        SharedCodes(quick_cache::sync::Cache::new(bytes as usize / size_of::<Code>()))
    }
}

/// One thread's own codes. Each id maps to one slot, and displaces whatever was there.
pub struct LocalCodes([Option<(CodeId, Arc<Code>)>; LOCAL_SLOTS]);

impl Default for LocalCodes {
    fn default() -> LocalCodes {
        LocalCodes([const { None }; _])
    }
}

impl LocalCodes {
    /// Returns a code from this thread's slots, or else from the shared cache, or else by calling
    /// `read`.
    #[inline]
    pub fn get(
        &mut self,
        id: CodeId,
        shared: &SharedCodes,
        read: impl FnOnce() -> Result<Code, Stop>,
    ) -> Result<&Code, Stop> {
        let slot = &mut self.0[id as usize % LOCAL_SLOTS];
        slot.take_if(|(held, _)| *held != id);
        match slot {
            Some((_, code)) => Ok(code),
            None => Ok(&slot.insert((id, fetch(id, shared, read)?)).1),
        }
    }
}

#[cold]
#[inline(never)]
fn fetch(
    id: CodeId,
    shared: &SharedCodes,
    read: impl FnOnce() -> Result<Code, Stop>,
) -> Result<Arc<Code>, Stop> {
    if let Some(code) = shared.0.get(&id) {
        return Ok(code);
    }
    let code = Arc::new(read()?);
    shared.0.insert(id, Arc::clone(&code));
    Ok(code)
}

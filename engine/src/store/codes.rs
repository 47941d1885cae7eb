//! The cache of decoded Huffman codes.
//!
//! A code takes 25 KiB, and the 7-piece tables have over ten thousand, so they cannot all stay.
//! Each thread keeps the ones it used last in front of the shared cache, and so takes no lock.

use std::sync::Arc;

use crate::table::{Code, Stop};

/// Numbers the subtables of all opened tables, in the order of opening.
pub type CodeId = u64;

const LOCAL_SLOTS: usize = 256;

pub struct SharedCodes(quick_cache::sync::Cache<CodeId, Arc<Code>>);

impl SharedCodes {
    pub fn new(bytes: u64) -> SharedCodes {
        SharedCodes(quick_cache::sync::Cache::new(bytes as usize / size_of::<Code>()))
    }
}

pub struct LocalCodes([Option<(CodeId, Arc<Code>)>; LOCAL_SLOTS]);

impl Default for LocalCodes {
    fn default() -> LocalCodes {
        LocalCodes([const { None }; _])
    }
}

impl LocalCodes {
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

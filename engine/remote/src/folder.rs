//! A folder's contents, as a catalog takes them.

use std::{path::Path, sync::Arc};

use syzring_files::catalog::{Listing, Remote, RemoteFolder};

use super::{Failure, contents::Contents, file::File, source::Source};

pub fn listed(
    source: &Arc<Source>,
    contents: Contents,
    refused: Vec<(String, Failure)>,
) -> RemoteFolder {
    let shown = |path: &str| source.visitor.address.join(path).to_string();
    let listing = |(path, version): (String, _)| {
        let file = Remote(Arc::new(File::new(Arc::clone(source), path.clone(), version)));
        let listing = Listing::remote(Path::new(&shown(&path)), file);
        (path, listing)
    };
    let refusal = |(path, failure): (String, Failure)| (shown(&path), Arc::new(failure.into()));
    let files = contents.into_iter().map(listing).collect();
    RemoteFolder::new(shown(""), files, refused.into_iter().map(refusal).collect())
}

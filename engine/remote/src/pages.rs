//! Finds a mirror's files through its index pages.
//!
//! Only the links are read. They are all that the pages of nginx, Apache and Caddy have in common:
//! sizes are rounded on some, and long names are cut short in the text.

use futures_util::{StreamExt, stream::FuturesUnordered};
use html5gum::{Token, Tokenizer};
use object_store::path::Path;
use reqwest::Url;
use syzring_files::catalog::is_catalog_file;

use crate::{contents::Contents, failure::Failure, transport::Transport};

/// A symbolic link can make a mirror's folders go on for ever.
const MAX_DEPTH: usize = 8;
const MAX_FOLDERS: usize = 1000;

/// How many pages are asked for at once.
const AT_ONCE: usize = 16;

/// The files in a folder and its subfolders, and the subfolders that the mirror refuses to list.
///
/// If a page is merely out of reach, all fails. Its tables would otherwise seem to be missing.
pub async fn list(transport: &Transport) -> Result<(Contents, Vec<(String, Failure)>), Failure> {
    let (mut contents, mut refused) = (Contents::new(), Vec::new());
    let (mut unvisited, mut pages, mut folders) = (vec![String::new()], FuturesUnordered::new(), 1);
    loop {
        while pages.len() < AT_ONCE.min(transport.host.status.depth)
            && let Some(folder) = unvisited.pop()
        {
            pages.push(async move { (transport.page(&folder).await, folder) });
        }
        let (page, folder) = match pages.next().await {
            None => return Ok((contents, refused)),
            Some((Ok(page), folder)) => (page, folder),
            Some((Err(failure), folder)) if folder.is_empty() || failure.is_transient() => {
                return Err(failure);
            }
            Some((Err(failure), folder)) => {
                refused.push((folder, failure));
                continue;
            }
        };
        for name in names_on_page(&page.url, &page.body) {
            let path = format!("{folder}{name}");
            if is_catalog_file(&name) {
                contents.insert(path, None);
            } else if name.ends_with('/') && path.matches('/').count() <= MAX_DEPTH {
                unvisited.push(path);
                folders += 1;
            }
        }
        if folders > MAX_FOLDERS {
            return Err(Failure::Misbehaves("has over 1,000 folders there; name a narrower one"));
        }
    }
}

/// The names that the page at `url` lists, each once. Those of folders end with a slash. Links that
/// sort the page or lead anywhere else are left out.
pub fn names_on_page(url: &Url, page: &[u8]) -> Vec<String> {
    let folder = &url.path()[..url.path().rfind('/').map_or(0, |slash| slash + 1)];
    let folder = Path::from_url_path(folder).ok();
    let name = |token| {
        let Token::StartTag(tag) = token else { return None };
        let link = tag.attributes.get(&b"href"[..]).filter(|_| *tag.name == b"a")?;
        let link = url.join(str::from_utf8(link).ok()?).ok()?;
        (link.origin() == url.origin() && link.query().is_none()).then_some(())?;
        let path = Path::from_url_path(link.path()).ok()?;
        let slash = if link.path().ends_with('/') { "/" } else { "" };
        (path.parent()? == *folder.as_ref()?).then_some([path.filename()?, slash].concat())
    };
    let mut names = Vec::from_iter(Tokenizer::new(page).flatten().filter_map(name));
    names.sort();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(url: &str, page: &str) -> Vec<String> {
        names_on_page(&url.parse().unwrap(), page.as_bytes())
    }

    #[test]
    fn each_server_lists_the_same() {
        let nginx = r#"<pre><a href="../">../</a>
            <a href="6%20WDL/">6 WDL/</a> 01-Jan-2020 10:00 -
            <a href="KRvK.rtbw">KRv..&gt;</a> 01-Jan-2020 10:00 208</pre>"#;
        let apache = r#"<th><a href="?C=N;O=D">Name</a></th><a href="/">Parent Directory</a>
            <a href="6%20WDL/"><img src="/icons/folder.gif"></a><A HREF='6%20WDL/'>6 WDL/</A>
            <a href=KRvK.rtbw>KRvK.rtbw</a><td>1.2G</td>"#;
        let caddy = r##"<h1><a href="../">/</a><a href="">t</a></h1><a href="#">top</a>
            <a href="?sort=size&amp;order=asc">Size</a><a href="..">Up</a><use href="icon/"/>
            <a href="./6%20WDL/"><span>6 WDL/</span></a><a href="./KRvK.rtbw">KRvK.rtbw</a>
            <!-- <a href="KQvK.rtbw"> --><a href="https://example.com/t/KQvK.rtbw">Served</a>"##;
        let absolute = r#"<a href="/t/6%20WDL/"></a><a href="http://host/%74/KRvK.rtbw"></a>"#;
        for page in [nginx, apache, caddy, absolute] {
            assert_eq!(names("http://host/t/", page), ["6 WDL/", "KRvK.rtbw"], "{page}");
        }
        assert_eq!(names("http://host/", nginx), ["6 WDL/", "KRvK.rtbw"]);
    }

    #[test]
    fn no_link_leads_out_of_the_folder() {
        for link in ["../a/", "%2e%2e/", "..%2fa/", "//other/t/a/", "a/b/", "a%0a/", "/ta/", "./"] {
            assert_eq!(names("http://host/t/", &format!("<a href='{link}'>")), [""; 0], "{link}");
        }
    }
}

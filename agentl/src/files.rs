//! Reading and writing whole text files.

use std::io::Write;
use std::path::Path;

use crate::error::{Error, Result};
use crate::text::line_at;

/// Reads a file as UTF-8, or as what its byte-order mark declares.
pub(crate) fn read_file(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::file(path))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(Error::data(
            format!("{}:{line}", path.display()),
            "not UTF-8 text; save the file as UTF-8",
        ));
    }
    Ok(text.into_owned())
}

/// Replaces a file in one step, so that a crash or a full disk leaves the old one whole.
pub(crate) fn write_file(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new().make_in(folder, |draft| std::fs::File::create_new(draft))?;
        if let Ok(old) = target.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.persist(target).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(Error::file(path))
}

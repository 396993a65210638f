//! Files and the disks that hold them.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
#[cfg(unix)]
pub use std::os::unix::fs::{FileExt as FileAt, symlink};
use std::path::Path;
#[cfg(windows)]
use std::time::Duration;

/// Reads and writes from many threads. Unlike those of Unix, they move the position of the file.
#[cfg(windows)]
pub trait FileAt: std::os::windows::fs::FileExt {
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        whole(bytes.len(), |done| self.seek_read(&mut bytes[done..], offset + done as u64))
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        whole(bytes.len(), |done| self.seek_write(&bytes[done..], offset + done as u64))
    }
}

#[cfg(windows)]
impl FileAt for File {}

#[cfg(windows)]
fn whole(len: usize, mut transfer: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        done += Some(transfer(done)?).filter(|&count| count > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    }
    Ok(())
}

#[cfg(windows)]
pub use std::os::windows::fs::symlink_file as symlink;

/// Asks the system to start fetching bytes that will soon be read.
pub fn read_ahead(_file: &File, _bytes: Range<usize>) {
    #[cfg(target_os = "linux")]
    if let len @ Some(_) = std::num::NonZero::new(_bytes.len() as u64) {
        _ = rustix::fs::fadvise(_file, _bytes.start as u64, len, rustix::fs::Advice::WillNeed);
    }
}

/// What this user may still write to the disk of a file that was made in the folder.
pub fn free_bytes(_file: &File, _folder: &Path) -> io::Result<u64> {
    cfg_select! {
        unix => Ok(rustix::fs::fstatvfs(_file).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))?),
        windows => fs4::available_space(_folder),
    }
}

/// Windows renames no folder with an open file in it, and its virus scanners open every new file for a moment.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(windows)]
    for pause in (0..11).map(|attempt| Duration::from_millis(1 << attempt)) {
        use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
        match fs::rename(from, to).map_err(|error| error.raw_os_error().map(i32::cast_unsigned)) {
            Ok(()) => return Ok(()),
            Err(Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION)) => std::thread::sleep(pause),
            Err(_) => break,
        }
    }
    fs::rename(from, to)
}

/// Makes now the time of a file's last change. On Windows, a file that is open for reading cannot do that.
pub fn touch(path: &Path) -> io::Result<()> {
    File::options().read(true).write(cfg!(windows)).open(path)?.set_modified(std::time::SystemTime::now())
}

/// Whether the name of a file can end in `text`. Windows starts a hidden stream at a colon, and drops dots and spaces
/// from the end.
pub fn can_end_name(text: &str) -> bool {
    let is_changed = cfg!(windows) && (text.contains(':') || text.ends_with(['.', ' ']));
    !is_changed && !text.contains(|character| character == '\0' || std::path::is_separator(character))
}

/// Makes the missing folders of `path`, on Unix for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.recursive(true).create(path)
}

/// Visits `path`, and then all the files and folders under it. Links are passed over.
pub fn each_entry(path: &Path, visit: &mut dyn FnMut(&Path, &Metadata) -> io::Result<()>) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_symlink() {
        visit(path, &metadata)?;
    }
    if metadata.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| each_entry(&entry?.path(), visit))?;
    }
    Ok(())
}

/// Only Linux tells.
pub fn is_mount_point(_path: &Path) -> bool {
    cfg_select! {
        target_os = "linux" => {
            use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
            statx(CWD, _path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
                .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
        }
        _ => false,
    }
}

/// Fails if the content of a mount point cannot be replaced by one that is `_growth` bytes larger.
pub fn check_writable(_mount_point: &Path, _growth: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        rustix::fs::access(_mount_point, rustix::fs::Access::WRITE_OK)?;
        let disk = rustix::fs::statvfs(_mount_point)?;
        if disk.f_blocks > 0 && _growth > disk.f_bavail.saturating_mul(disk.f_frsize) {
            return Err(rustix::io::Errno::NOSPC.into());
        }
    }
    Ok(())
}

/// The program, or the Python module, that holds this code.
#[allow(unsafe_code)]
pub fn own_file() -> Option<std::path::PathBuf> {
    #[cfg(unix)]
    // SAFETY: all zeros are a valid `Dl_info`, and `dladdr` leaves null or a string in it that lives as this code does.
    unsafe {
        use std::ffi::{CStr, OsStr};
        use std::os::unix::ffi::OsStrExt;
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_file as *const libc::c_void, &mut found);
        let name = (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname).to_bytes());
        if let Some(absolute) = name.filter(|name| name.starts_with(b"/")) {
            return Some(OsStr::from_bytes(absolute).into());
        }
    }
    std::env::current_exe().ok()
}

/// Opens a file to add to. If it is new, on Unix only the user can read it.
pub fn append_privately(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

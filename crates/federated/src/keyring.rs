//! A user's own key, and the keys of the sites and coordinators that the user trusts.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ferrodml_error::{Error, Result, bail, error};
use rcgen::{KeyPair, PublicKeyData};
use tempfile::NamedTempFile;

use crate::Address;

const OWN_KEY: &str = "key.pem";
const TRUSTED: &str = "trusted";
const TRUSTED_MARK: &str = "ferrodml trusted keys 1";

/// The DER of an Ed25519 key's `SubjectPublicKeyInfo`. Its text is that in Base64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(crate) Vec<u8>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    Site(Address),
    /// With the name that it has in a worker's log.
    Coordinator(String),
}

/// The folder that has the keys. They are read anew for each connection.
#[derive(Clone, Debug)]
pub struct Keyring(PathBuf);

impl Keyring {
    /// The one in `folder`, or else in the user's configuration folder.
    pub fn find(folder: Option<&Path>) -> Result<Self> {
        let folder = folder.map(Path::to_owned).or_else(|| Some(dirs::config_dir()?.join("ferrodml")));
        folder
            .map(Self)
            .ok_or_else(|| error!(Site, "there is no home folder for the keys").with_help("pass `--keys DIR`"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// It is made when it is first needed.
    pub(crate) fn own_pair(&self) -> Result<KeyPair> {
        let path = self.0.join(OWN_KEY);
        if !path.exists() {
            let fresh = KeyPair::generate_for(&rcgen::PKCS_ED25519).map_err(|cause| fault(&path, cause))?;
            // Of two processes that start together, one wins.
            if let Err(cause) = self.draft(&fresh.serialize_pem())?.persist_noclobber(&path)
                && !path.exists()
            {
                return Err(fault(&path, cause));
            }
        }
        let text = fs::read_to_string(&path).map_err(|cause| fault(&path, cause))?;
        KeyPair::from_pem(&text).map_err(|cause| fault(&path, cause))
    }

    pub fn own_key(&self) -> Result<PublicKey> {
        self.own_pair().map(|pair| PublicKey(pair.subject_public_key_info()))
    }

    pub fn trusted(&self) -> Result<Vec<(Peer, PublicKey)>> {
        let path = self.0.join(TRUSTED);
        let text = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            text => text.map_err(|cause| fault(&path, cause))?,
        };
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        if lines.next() != Some((TRUSTED_MARK, 1)) {
            return Err(fault(&path, format_args!("its first line is not `{TRUSTED_MARK}`")));
        }
        let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [kind, name, key] => Ok((Peer::new(kind, name)?, key.parse()?)),
            _ => bail!(Value, "expected `site ADDRESS KEY` or `coordinator NAME KEY`"),
        };
        let placed =
            |(line, number)| entry(line).map_err(|cause: Error| fault(&path, format_args!("line {number}: {cause}")));
        lines.filter(|(line, _)| !line.is_empty()).map(placed).collect()
    }

    /// Gives `peer` this key in place of an earlier one. Without a key it is trusted no more.
    pub fn set(&self, peer: Peer, key: Option<PublicKey>) -> Result<()> {
        let _lock = self.lock()?;
        let (earlier, mut entries): (Vec<_>, Vec<_>) = self.trusted()?.into_iter().partition(|(own, _)| *own == peer);
        if earlier.is_empty() && key.is_none() {
            bail!(Name, "the {peer} is not trusted");
        }
        entries.extend(key.map(|key| (peer, key)));
        let lines: String = entries.iter().map(|(peer, key)| format!("{peer} {key}\n")).collect();
        let path = self.0.join(TRUSTED);
        self.draft(&format!("{TRUSTED_MARK}\n{lines}"))?.persist(&path).map(drop).map_err(|cause| fault(&path, cause))
    }

    /// Two changes at once must not undo each other.
    fn lock(&self) -> Result<fs::File> {
        let path = self.0.join("trusted.lock");
        let locked = self.create().and_then(|()| fs::File::create(&path)).and_then(|file| file.lock().map(|()| file));
        locked.map_err(|cause| fault(&path, cause))
    }

    fn create(&self) -> std::io::Result<()> {
        self.0.parent().map_or(Ok(()), fs::create_dir_all)?;
        ferrodml_system::create_private_folder(&self.0)
            .or_else(|cause| if self.0.is_dir() { Ok(()) } else { Err(cause) })
    }

    /// A file in the folder that only the user can read.
    fn draft(&self, text: &str) -> Result<NamedTempFile> {
        let write = || {
            let mut file = self.create().and_then(|()| NamedTempFile::new_in(&self.0))?;
            file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all()).map(|()| file)
        };
        write().map_err(|cause| fault(&self.0, cause))
    }
}

fn fault(path: &Path, cause: impl fmt::Display) -> Error {
    error!(Site, "cannot use the keys in {}: {cause}", path.display())
}

impl Peer {
    pub fn new(kind: &str, name: &str) -> Result<Self> {
        let is_word = !name.is_empty() && name.chars().all(|own| own.is_alphanumeric() || ".-_@".contains(own));
        match kind {
            "site" => name.parse().map(Self::Site),
            "coordinator" if is_word => Ok(Self::Coordinator(name.into())),
            "coordinator" => {
                bail!(Value, "the name of a coordinator has only letters, digits and `.-_@`, unlike {name:?}")
            }
            _ => bail!(Value, "expected `site` or `coordinator`, not {kind:?}"),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Site(address) => write!(f, "site {address}"),
            Self::Coordinator(name) => write!(f, "coordinator {name}"),
        }
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const BYTES: usize = 44;
        let key = STANDARD_NO_PAD.decode(text).ok().filter(|bytes| bytes.len() == BYTES).map(Self);
        key.ok_or_else(|| error!(Value, "{text:?} is not a key: one has 59 characters, and `ferrodml trust` shows it"))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD_NO_PAD.encode(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_version_1_opens() {
        let fixture = Keyring(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/trusted_v1"));
        let peers: Vec<_> = fixture.trusted().unwrap().into_iter().map(|(peer, _)| peer.to_string()).collect();
        assert_eq!(peers, ["site clinic.example:8001", "site [::1]:4040", "coordinator ada@lab"]);
    }

    #[test]
    fn a_key_is_made_once_and_a_peer_has_one() {
        let folder = tempfile::tempdir().unwrap();
        let [ring, other] = ["a/b", "c"].map(|name| Keyring(folder.path().join(name)));
        let (own, theirs, peer) = (ring.own_key().unwrap(), other.own_key().unwrap(), Peer::new("site", "x").unwrap());
        assert!(own == ring.own_key().unwrap() && own != theirs && own.to_string().parse() == Ok(own.clone()));
        [own, theirs.clone()].into_iter().for_each(|key| ring.set(peer.clone(), Some(key)).unwrap());
        assert_eq!(ring.trusted().unwrap(), [(peer.clone(), theirs)]);
        ring.set(peer.clone(), None).unwrap();
        assert!(ring.set(peer, None).is_err());
    }
}

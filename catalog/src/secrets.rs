//! Encrypts remote passwords with a key that is kept beside the catalog, not in it. A copy of the catalog file alone,
//! as in a backup or a bug report, gives no password away.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use fedgate_api::{Error, Result, SqlState};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SystemRandom, generate};

const KEY_FILE: &str = "secret.key";
/// Marks the format: ChaCha20-Poly1305, as the hex of a random nonce and the ciphertext.
const VERSION: &str = "1:";

pub struct Keyring(LessSafeKey, hmac::Key);

impl Keyring {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(KEY_FILE);
        let failed = |cause| Error::io(format_args!("use the key file {}", path.display()), cause);
        let bytes = match fs::read(&path) {
            Err(missing) if missing.kind() == ErrorKind::NotFound => {
                let bytes = random::<32>()?;
                write_whole(dir, &path, &bytes).map_err(failed)?;
                bytes.to_vec()
            }
            read => read.map_err(failed)?,
        };
        let key = UnboundKey::new(&CHACHA20_POLY1305, &bytes).map_err(|_| {
            Error::new(SqlState::DATA_CORRUPTED, format!("the key file {} is damaged", path.display()))
                .with_hint("Restore it from a backup, or delete it and set each remote password again.")
        })?;
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &bytes), b"digests");
        Ok(Self(LessSafeKey::new(key), hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())))
    }

    /// The key that is there. Unlike a gateway's start, it makes none.
    pub fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(KEY_FILE);
        fs::metadata(&path).map_err(|cause| Error::io(format_args!("use the key file {}", path.display()), cause))?;
        Self::open(dir)
    }

    /// Bytes that look random to whoever lacks the key, and are always the same for a text.
    pub fn digest(&self, text: &str) -> Vec<u8> {
        hmac::sign(&self.1, text.as_bytes()).as_ref().to_vec()
    }

    pub fn seal(&self, secret: &str) -> Result<String> {
        let (nonce, mut bytes) = (random::<NONCE_LEN>()?, secret.as_bytes().to_vec());
        let sealing = self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes);
        sealing.map_err(Error::internal)?;
        Ok(format!("{VERSION}{}{}", hex::encode(nonce), hex::encode(bytes)))
    }

    pub fn unseal(&self, sealed: &str) -> Result<String> {
        let opening = || {
            let mut bytes = hex::decode(sealed.strip_prefix(VERSION)?).ok()?;
            let (nonce, ciphertext) = bytes.split_first_chunk_mut()?;
            let secret = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), ciphertext).ok()?;
            String::from_utf8(secret.to_vec()).ok()
        };
        opening().ok_or_else(|| {
            Error::new(SqlState::INVALID_AUTHORIZATION, "the remote password was encrypted with another key").with_hint(
                format!(
                    "Restore {KEY_FILE} in the data directory, or set REMOTE_PASSWORD again with ALTER USER MAPPING."
                ),
            )
        })
    }
}

fn random<const N: usize>() -> Result<[u8; N]>
where
    [u8; N]: ring::rand::RandomlyConstructable,
{
    Ok(generate(&SystemRandom::new()).map_err(Error::internal)?.expose())
}

/// A crash leaves either no file or all of it.
fn write_whole(dir: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let unfinished = path.with_extension("new");
    let mut file = crate::private_file(&unfinished)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(unfinished, path)?;
    File::open(dir)?.sync_all()
}

//! `inet` and `cidr`.

use std::net::{IpAddr, Ipv4Addr};

use bytes::{BufMut, BytesMut};

use super::Type;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Network {
    pub address: IpAddr,
    /// The length of the mask.
    pub bits: u8,
}

impl Network {
    /// PostgreSQL also reads abbreviated addresses, so other text is refused and not called invalid.
    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let (address, bits) = text.split_once('/').map_or((text, None), |(address, bits)| (address, Some(bits)));
            let host = Self::host(address.parse().ok()?);
            let plain = |bits: &str| bits.parse().ok().filter(|number: &u8| number.to_string() == bits);
            Some(Self { bits: bits.map_or(Some(host.bits), plain).filter(|bits| *bits <= host.bits)?, ..host })
        };
        read().ok_or_else(|| Error::unsupported(format!("the spelling \"{text}\" of a network address")))
    }

    fn host(address: IpAddr) -> Self {
        Self { address, bits: if address.is_ipv4() { 32 } else { 128 } }
    }

    /// The address, from the highest bit down.
    pub fn number(self) -> u128 {
        match self.address {
            IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
            IpAddr::V6(address) => address.to_bits(),
        }
    }

    /// [`Self::number`] with only its first `bits` bits.
    pub fn prefix(self, bits: u8) -> u128 {
        self.number() & !u128::MAX.checked_shr(bits.into()).unwrap_or(0)
    }

    pub fn address_text(self) -> String {
        match self.address {
            IpAddr::V6(address) if (1 << 16..1 << 32).contains(&address.to_bits()) => {
                format!("::{}", Ipv4Addr::from_bits(address.to_bits() as u32))
            }
            address => address.to_string(),
        }
    }

    /// Its text form as `ty`. An `inet` leaves out a mask that covers the whole address.
    pub fn to_text(self, ty: Type) -> String {
        let bare = ty == Type::INET && self.bits == Self::host(self.address).bits;
        if bare { self.address_text() } else { format!("{}/{}", self.address_text(), self.bits) }
    }

    /// Like [`Self::to_text`], but a `cidr` must have no bit set beyond its mask.
    pub(super) fn checked_text(self, ty: Type) -> Result<String> {
        let text = self.to_text(ty);
        if ty == Type::CIDR && self.prefix(self.bits) != self.number() { Err(ty.invalid(&text)) } else { Ok(text) }
    }

    pub(super) fn write_binary(self, ty: Type, out: &mut BytesMut) {
        let (family, length) = if self.address.is_ipv4() { (2, 4) } else { (3, 16) };
        out.put_slice(&[family, self.bits, (ty == Type::CIDR).into(), length]);
        out.put_slice(&self.number().to_be_bytes()[..length.into()]);
    }

    pub(super) fn from_binary(bytes: &[u8]) -> Option<Self> {
        let inet = postgres_protocol::types::inet_from_sql(bytes).ok()?;
        Some(Self { address: inet.addr(), bits: inet.netmask() })
    }
}

//! A log whose bytes are not those that the source wrote.

use std::os::unix::fs::FileExt;

use super::end;
use crate::replication::{Origin, Pair, for_each_flavor};
use crate::rig::Flavor;

for_each_flavor!(an_event_that_is_damaged_or_unknown_stops_all_changes);

/// Places in an event: of its type, of where it ends, and of the length of a map's first name.
const TYPE: u64 = 4;
const END: u64 = 13;
const NAME: u64 = 27;

async fn an_event_that_is_damaged_or_unknown_stops_all_changes(flavor: Flavor) {
    let (mut pair, _server) = Pair::alone(flavor, "").await;
    let damaged = ("CRC32", "XX001", "a damaged event");
    let cases: [(_, _, u64, &[u8]); 5] = [
        (damaged, "Update_rows", 40, b"?"),
        (damaged, "Table_map", NAME, &[255]),
        (damaged, "Update_rows", TYPE, &[27]),
        (damaged, "Update_rows", END, &[0; 4]),
        (("NONE", "0A000", "type 120"), "Update_rows", TYPE, &[120]),
    ];
    for ((checksum, state, what), kind, place, bytes) in cases {
        pair.after(&format!("SET GLOBAL binlog_checksum = {checksum}"), &["t"]).await;
        let before = pair.target.run("TABLE t").await;
        pair.gateway.stop("KILL").await;
        let (file, offset) = end(&pair.source).await;
        let change = "UPDATE t SET n = n + 1 WHERE id = 1";
        let events = pair.source.ask(&format!("{change}; SHOW BINLOG EVENTS IN '{file}' FROM {offset}")).await;
        let start = events.lines().find(|own| own.contains(kind)).unwrap().split('|').nth(1).unwrap();
        let path = pair.source.ask(&format!("SELECT concat(@@datadir, '{file}')")).await;
        let log = std::fs::File::options().write(true).open(path).unwrap();
        log.write_all_at(bytes, start.parse::<u64>().unwrap() + place).unwrap();
        pair.admin = pair.gateway.start().await;
        // MariaDB does not send the event before a map, so the damage is only known to be past that.
        let named = format!("{} in {file}", if kind == "Table_map" { "" } else { start });
        pair.is_stopped().await.is(state, &[what, &named, "FLUSH BINARY LOGS"]);
        assert_eq!(pair.target.run("TABLE t").await, before);
        pair.source.ask("FLUSH BINARY LOGS").await;
        pair.admin.run("DROP SUBSCRIPTION t").await;
        pair.subscribe("t", "").await;
        pair.agrees("t").await;
    }
}

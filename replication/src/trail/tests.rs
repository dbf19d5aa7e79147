use fedgate_api::{Gap, LogEvent, Row, SqlState, Stamp};

use super::*;

/// The nth ends at the position 10 n.
fn transaction(number: u64, rows: usize, text: &str) -> Vec<LogEvent> {
    let begin = LogEvent::Begin(Stamp { position: 10 * number - 1, id: number as u32, time: 7 });
    let change = LogEvent::Change { part: 1, old: None, new: Some(Row::of_texts(&[text])), is_update: false };
    [vec![begin], vec![change; rows], vec![LogEvent::Truncate(vec![2, 3]), LogEvent::Commit(10 * number)]].concat()
}

fn write(trail: &Arc<Trail>, segment_bytes: u64, transactions: &[Vec<LogEvent>]) -> Writer {
    let mut writer = Writer::new(trail, segment_bytes).unwrap();
    writer.push(&LogEvent::Columns(1, ["a".to_owned()].into())).unwrap();
    for events in transactions {
        events.iter().for_each(|event| writer.push(event).unwrap());
        writer.sync().unwrap();
    }
    writer
}

fn read(trail: &Arc<Trail>, from: u64, until: u64) -> Result<Vec<LogEvent>> {
    let (mut reader, mut events) = (Reader::new(trail, from), Vec::new());
    while let Some(event) = reader.next(until)? {
        assert!(matches!(event, LogEvent::Begin(_)) || reader.columns(1)?[..] == ["a"]);
        events.push(event);
    }
    assert_eq!(reader.position(), until.min(trail.end.borrow().position).max(from));
    Ok(events)
}

#[test]
fn any_range_is_read_across_blocks_and_segments() {
    let (dir, large) = (tempfile::tempdir().unwrap(), "x".repeat(100_000));
    let all = Vec::from_iter(
        (1..=8).map(|number| transaction(number, number as usize, if number % 3 == 0 { &large } else { "y" })),
    );
    let trail = Trail::create(dir.path(), 0).unwrap();
    write(&trail, 300, &all);
    assert!(trail.segments.lock().len() > 3);
    for (from, until) in (0..=8).flat_map(|from| (from..=9).map(move |until| (from, until))) {
        assert_eq!(read(&trail, 10 * from as u64, 10 * until as u64 + 5).unwrap(), all[from..until.min(8)].concat());
    }
}

#[test]
fn a_tail_that_is_torn_at_any_byte_loses_only_whole_transactions() {
    let (dir, all) = (tempfile::tempdir().unwrap(), Vec::from_iter((1..=3).map(|number| transaction(number, 2, "y"))));
    let trail = Trail::create(dir.path(), 0).unwrap();
    write(&trail, u64::MAX, &all);
    let (path, mut counts) = (trail.path(0), Vec::new());
    let bytes = std::fs::read(&path).unwrap();
    for length in format::head(Mark::default()).len()..=bytes.len() {
        std::fs::write(&path, [&bytes[..length], &[0xee; 40]].concat()).unwrap();
        let trail = Trail::open(dir.path()).unwrap().unwrap();
        let kept = trail.end.borrow().position as usize / 10;
        write(&trail, u64::MAX, &all[kept..]);
        assert_eq!(read(&trail, 0, 30).unwrap(), all.concat());
        counts.push(kept);
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 2, 3]);
}

#[test]
fn an_open_transaction_is_hidden_and_then_cut() {
    let (dir, mut unfinished) = (tempfile::tempdir().unwrap(), transaction(2, 9, &"x".repeat(100_000)));
    unfinished.pop();
    let trail = Trail::create(dir.path(), 0).unwrap();
    write(&trail, u64::MAX, &[transaction(1, 1, "y"), unfinished]);
    assert_eq!(read(&trail, 0, 20).unwrap(), transaction(1, 1, "y"));
    assert_eq!(Trail::open(dir.path()).unwrap().unwrap().bytes(), trail.bytes());
}

#[test]
fn what_is_removed_or_damaged_is_never_skipped() {
    let (dir, all) = (tempfile::tempdir().unwrap(), Vec::from_iter((1..=4).map(|number| transaction(number, 1, "y"))));
    let trail = Trail::create(dir.path(), 0).unwrap();
    write(&trail, 1, &all);
    assert!(!trail.trim(15, u64::MAX).unwrap());
    assert_eq!(read(&trail, 10, 40).unwrap(), all[1..].concat());
    assert_eq!(read(&trail, 0, 40).unwrap_err().state, SqlState::DATA_CORRUPTED);
    File::options()
        .write(true)
        .open(trail.path(20))
        .unwrap()
        .set_len(format::head(Mark::default()).len() as u64)
        .unwrap();
    assert_eq!(read(&Trail::open(dir.path()).unwrap().unwrap(), 10, 40).unwrap_err().state, SqlState::DATA_CORRUPTED);
    assert!(trail.trim(15, 0).unwrap());
    assert_eq!(read(&trail, 40, 40).unwrap(), []);
}

#[test]
fn each_gap_keeps_its_number() {
    for (number, gap) in Gap::ALL.into_iter().enumerate() {
        let (event, mut bytes) = (LogEvent::Gap(vec![7], gap), Vec::new());
        format::put_event(&event, &mut bytes);
        assert_eq!(bytes, [b'G', 0, 0, 0, 1, 0, 0, 0, 7, number as u8]);
        assert_eq!(format::event(&mut bytes.into()), Some(event));
    }
}

/// These bytes stay as they are once their format is released.
#[test]
fn format_1_is_read() {
    let dir = tempfile::tempdir().unwrap();
    let trail = Trail::create(dir.path(), 0).unwrap();
    let mut stored = std::fs::read("../tests/cases/trail-1.bin").unwrap();
    std::fs::write(trail.path(0), &stored).unwrap();
    assert_eq!(read(&Trail::open(dir.path()).unwrap().unwrap(), 0, 10).unwrap(), transaction(1, 1, "y"));
    stored[format::FIRST_BLOCK as usize - 1] = 2;
    std::fs::write(trail.path(0), &stored).unwrap();
    assert!(Trail::open(dir.path()).is_err_and(|error| error.message.contains("has format 2")));
}

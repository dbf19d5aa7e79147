//! Measures, and sums up what was measured.

use std::time::{Duration, Instant};

use tokio::process::Command;

use crate::rig::{Gateway, PASSWORD, Source};

const SAMPLE_TIME: Duration = Duration::from_millis(20);

/// The figures of one route's turns.
#[derive(Clone, Default)]
pub struct Runs(pub Vec<f64>);

impl Runs {
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// Three cells of a table: the median, the range, and the median of each turn's ratio to that of `base`.
    /// A shared machine's speed drifts, so the ratio of two medians would be the less exact.
    pub fn beside(&self, base: &Self, places: usize) -> String {
        let (median, least, most) = (self.median(), self.percentile(0), self.percentile(100));
        let ratio = Self(self.0.iter().zip(&base.0).map(|(own, base)| own / base).collect()).median();
        format!("{median:.places$} | {least:.places$} to {most:.places$} | {ratio:.2}")
    }
}

pub fn geometric_mean(figures: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = figures.len() as f64;
    (figures.map(f64::ln).sum::<f64>() / count).exp()
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// With the seconds that it took.
pub async fn timed<T>(work: impl Future<Output = T>) -> (T, f64) {
    let began = Instant::now();
    (work.await, began.elapsed().as_secs_f64())
}

/// With the gateway's largest private memory meanwhile, in MB. The kernel's own peak includes pages of the program
/// file, which come and go with the machine's cache.
pub async fn watched<T>(gateway: &Gateway, work: impl Future<Output = T>) -> (T, u64) {
    let (mut work, mut most) = (std::pin::pin!(work), 0);
    loop {
        most = most.max(gateway.kilobytes("RssAnon:"));
        if let Ok(outcome) = tokio::time::timeout(SAMPLE_TIME, &mut work).await {
            return (outcome, most.div_ceil(1024));
        }
    }
}

/// What a script prints, every command of which must succeed.
pub async fn shell(script: &str) -> String {
    let output = Command::new("bash").args(["-o", "pipefail", "-c", script]).kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// For the source's ordinary user.
pub fn url(Source { name, port, .. }: &Source) -> String {
    format!("postgresql://{name}:{PASSWORD}@127.0.0.1:{port}/{name}")
}

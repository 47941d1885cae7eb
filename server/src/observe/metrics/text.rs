//! Prometheus's text format.

use std::fmt::{Display, Write};

pub type Label<'a> = (&'a str, &'a dyn Display);

#[derive(Default)]
pub struct Text(pub String);

/// A metric whose description has been written, and whose samples follow.
pub struct Family<'a> {
    out: &'a mut String,
    name: &'a str,
}

impl Text {
    /// A counter if the name ends in `_total`, and otherwise a gauge.
    pub fn family<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.describe(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help)
    }

    pub fn histograms<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.describe(name, "histogram", help)
    }

    pub fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help).sample(&[], value);
    }

    fn describe<'a>(&'a mut self, name: &'a str, kind: &str, help: &str) -> Family<'a> {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Family { out: &mut self.0, name }
    }
}

impl Family<'_> {
    pub fn sample(&mut self, labels: &[Label<'_>], value: impl Display) {
        self.line("", labels, value);
    }

    /// Writes one histogram. `counts` has a count for each bound, and then one for all larger
    /// values. `bounds` and `sum` are divided by `divisor` to give the metric's unit, such as
    /// seconds.
    pub fn histogram(
        &mut self,
        labels: &[Label<'_>],
        (bounds, divisor): (&[u64], f64),
        counts: impl Iterator<Item = u64>,
        sum: u64,
    ) {
        let bounds = bounds.iter().map(|&bound| (bound as f64 / divisor).to_string());
        let mut total = 0;
        for (bound, count) in bounds.chain(["+Inf".to_owned()]).zip(counts) {
            total += count;
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), total);
        }
        self.line("_sum", labels, sum as f64 / divisor);
        self.line("_count", labels, total);
    }

    fn line(&mut self, suffix: &str, labels: &[Label<'_>], value: impl Display) {
        self.out.extend([self.name, suffix]);
        for (index, (name, text)) in labels.iter().enumerate() {
            let text = text.to_string().replace('\\', r"\\").replace('"', "\\\"");
            let before = if index == 0 { '{' } else { ',' };
            let _ = write!(self.out, "{before}{name}=\"{}\"", text.replace('\n', r"\n"));
        }
        let _ = writeln!(self.out, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_escaped_and_buckets_add_up() {
        let mut text = Text::default();
        let counts = [2, 1].into_iter();
        text.histograms("t", "T.").histogram(&[("f", &"\"\\\n")], (&[500], 1e3), counts, 1250);
        let expected = r#"# HELP t T.
# TYPE t histogram
t_bucket{f="\"\\\n",le="0.5"} 2
t_bucket{f="\"\\\n",le="+Inf"} 3
t_sum{f="\"\\\n"} 1.25
t_count{f="\"\\\n"} 3
"#;
        assert_eq!(text.0, expected);
    }
}

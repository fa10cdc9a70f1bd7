// The events on the page as tables, with no second upload. A test holds each to the server's own.

const decimals = (number) => number.toFixed(6);

/** One line that no spreadsheet takes for a formula, or for a quoted cell that holds one. */
const asText = (cell) =>
  cell.replace(/[\p{Cc}\u2028\u2029]/gu, " ").replace(/^(?=\s*[=+\-@"])/, "'");

const quoted = (cell) => (/[",]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
const lines = (rows, separator) => rows.map((row) => `${row.join(separator)}\n`).join("");
const times = ({ start, end }) => [decimals(start), decimals(end)];

const details = (event) => [
  asText(event.label),
  decimals(event.probability),
  event.start_time ?? "",
  event.end_time ?? "",
  event.peak_dbfs.toFixed(1),
  event.snr_db.toFixed(1),
];

function csv(events) {
  const header = "start end label probability start_time end_time peak_dbfs snr_db".split(" ");
  const row = (event) => [...times(event), ...details(event)].map(quoted);
  return lines([header, ...events.map(row)], ",");
}

function raven(events, audio) {
  const header = [
    ...["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"],
    ...["Low Freq (Hz)", "High Freq (Hz)", "Annotation"],
    ...["Probability", "Clock Start", "Clock End", "Peak (dBFS)", "SNR (dB)"],
  ];
  const band = ["0.0", (audio.sample_rate / 2).toFixed(1)];
  const row = (event, at) => [
    ...[at + 1, "Spectrogram 1", 1],
    ...[...times(event), ...band, ...details(event)],
  ];
  return lines([header, ...events.map(row)], "\t");
}

const audacity = (events) =>
  lines(events.map((event) => [...times(event), asText(event.label)]), "\t");

export const EXPORTS = [
  { title: "CSV", suffix: ".csv", write: csv },
  { title: "Raven", suffix: ".selections.txt", write: raven },
  { title: "Audacity", suffix: ".labels.txt", write: audacity },
];

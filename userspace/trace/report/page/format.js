// Numbers as text, in the units that the terminal report uses. Times are in nanoseconds.
const SECOND = 1e9;

const formatCount = new Intl.NumberFormat("en-US").format;
const counted = (count, one, many = one + "s") => `${formatCount(count)} ${count === 1 ? one : many}`;
const percent = (part, whole) => `${whole > 0 ? Math.round(Math.min(part / whole, 1) * 100) : 0}%`;

function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024; ++unit) bytes /= 1024;
  return `${bytes.toFixed(unit === 0 || bytes >= 100 ? 0 : 1)} ${units[unit]}`;
}

function formatTime(time) {
  const seconds = time / SECOND;
  if (time > 0 && seconds < 1e-3) return `${(seconds * 1e6).toFixed(0)} µs`;
  if (seconds < 1) return `${(seconds * 1e3).toFixed(0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(seconds < 600 ? 1 : 0)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// A moment in the job, with as many digits as tell it from one that is `step` later.
function formatMoment(time, step) {
  const decimals = Math.max(0, Math.ceil(-Math.log10(step / SECOND) - 1e-9));
  const seconds = Number((time / SECOND).toFixed(decimals));
  if (step < 30 * SECOND && seconds < 600) return `${seconds.toFixed(decimals)} s`;
  const minutes = String(Math.floor(seconds / 60) % 60).padStart(2, "0");
  const rest = (seconds % 60).toFixed(decimals).padStart(decimals > 0 ? decimals + 3 : 2, "0");
  return `${Math.floor(seconds / 3600)}:${minutes}:${rest}`;
}

// A mapping counts in full, so a figure that owes much to mappings is an upper bound. As is_upper_bound() has it.
const formatBound = (bytes, mapped) => (mapped > bytes / 10 ? "≤\u00a0" : "") + formatSize(bytes);
const formatRead = (traffic) => formatBound(traffic.read, traffic.mappedToRead);
const formatWritten = (traffic) => formatBound(traffic.written, traffic.mappedToWrite);
const formatMoved = (traffic) => formatBound(traffic.bytes, traffic.mappedToRead + traffic.mappedToWrite);
const MEASURES = { read: formatRead, written: formatWritten, time: (traffic) => formatTime(traffic.time) };

const describeTraffic = (traffic) => [
  ["Read", formatRead(traffic)],
  ["Written", formatWritten(traffic)],
  ["In I/O", `${formatTime(traffic.time)}, ${counted(traffic.calls, "call")}`],
];

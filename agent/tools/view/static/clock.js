// The page's clock, in milliseconds. It never goes back, and unlike the browser's timer it runs while a phone sleeps.

let offset = -Infinity;

export function now() {
  offset = Math.max(offset, Date.now() - performance.now());
  return performance.now() + offset;
}

export function ago(at) {
  const seconds = Math.max(now() - at, 0) / 1000;
  const [unit, length] = [["days", 86400], ["h", 3600], ["min", 60]].find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${unit} ago`;
}

// Turns the store's running totals into points to chart. The totals cover every
// process, so it does not matter which daemon answers.

import { queueKey } from './route.js';

export const historySpan = 5 * 60_000;
// Rates and percentiles are taken over this long, or they would jump with each reading.
const smoothing = 5_000;

const histories = new Map();

export const points = (scope) => histories.get(queueKey(scope))?.points ?? [];

/** Adds a reading of a queue. A tenant has no totals, so its points have only depth and oldest. */
export function record(stats, at) {
  const history = histories.get(queueKey(stats)) ?? { readings: [], points: [] };
  histories.set(queueKey(stats), history);
  const point = { at, depth: stats.depth, oldest: stats.oldest_ms };
  if (stats.totals) {
    const { readings } = history;
    // Totals fall only when the store has lost its data.
    if (readings.at(-1)?.stats.totals.accepted > stats.totals.accepted) readings.length = 0;
    while (readings.length > 1 && at - readings[1].at >= smoothing) readings.shift();
    const seconds = (at - readings[0]?.at) / 1000;
    if (seconds > 0.5) Object.assign(point, flow(readings[0].stats, stats, seconds));
    point.limit = stats.rate_per_second;
    readings.push({ at, stats });
  }
  history.points = [...history.points.filter((old) => old.at < at && at - old.at <= historySpan), point];
  for (const [key, other] of histories) if (at - other.points.at(-1).at > historySpan) histories.delete(key);
}

function flow(before, after, seconds) {
  const rates = Object.entries(after.totals).map(([name, total]) => [name, Math.max(0, total - before.totals[name]) / seconds]);
  const earlier = new Map(before.waits.map((bucket) => [bucket.up_to_ms, bucket.count]));
  const waits = after.waits.map((bucket) => ({ ...bucket, count: bucket.count - (earlier.get(bucket.up_to_ms) ?? 0) }));
  return { ...Object.fromEntries(rates), p50: percentile(waits, 0.5), p99: percentile(waits, 0.99) };
}

/** Interpolates within the bucket that holds the percentile. Each starts at 1/√2 of its bound. */
export function percentile(buckets, share) {
  let rank = share * buckets.reduce((sum, bucket) => sum + bucket.count, 0);
  for (const { up_to_ms: bound, count } of buckets) {
    if (count > 0 && rank <= count) return bound * Math.SQRT2 ** (rank / count - 1);
    rank -= count;
  }
  return undefined;
}

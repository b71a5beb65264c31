// A queue drawn as a bucket: the level is its room used, and it drips while it sends.

import { h } from './dom.js';
import { condition, fill, sending } from './health.js';
import { points } from './history.js';

const [brim, floor] = [12, 56];

export function bucket(stats) {
  // Any job at all shows as a film of water, however large the bucket.
  const level = stats.depth > 0 ? Math.max(fill(stats), 0.06) : 0;
  const { accepted, sent } = points(stats).at(-1) ?? {};
  const { tone, troubled } = condition(stats);
  const label = `${Math.round(fill(stats) * 100)}% full`;
  return h('svg.bucket', { viewBox: '0 0 64 72', role: 'img', 'aria-label': label, 'data-tone': troubled && tone },
    accepted > 0 && h('line.inflow', { x1: 32, x2: 32, y1: 1, y2: floor }),
    h('g', { 'clip-path': 'url(#bucket-inside)' },
      h('rect.water', { width: 64, height: floor, y: (floor - level * (floor - brim)).toFixed(1) })),
    h('path.wall', { d: 'M4.5 9l6.3 45.2a6 6 0 0 0 6 5.3h30.4a6 6 0 0 0 6-5.3L59.5 9' }),
    (sending(stats) || sent > 0) && h('circle.drip', { cx: 32, cy: 65, r: 2.4 }));
}

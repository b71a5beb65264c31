// A line chart of a queue's history. The legend gives the newest values, or those under the pointer.

import { h } from './dom.js';
import { clock, duration } from './format.js';
import { historySpan, points } from './history.js';
import { state, update } from './state.js';

const [width, height] = [600, 100];
const shortestSpan = 30_000;
// A longer silence is drawn as a gap. A hidden tab reads every ten seconds.
const longestStep = 15_000;

/** Each line is {field, label, ink}: a field of the points, and one of the stylesheet's inks. */
export function chart(scope, { title, format, lines }) {
  const all = points(scope);
  const end = all.at(-1).at;
  const span = Math.min(historySpan, Math.max(shortestSpan, end - all[0].at));
  const top = roundUp(Math.max(0, ...lines.flatMap(({ field }) => all.map((point) => point[field] ?? 0))));
  const x = (point) => (width * (1 - (end - point.at) / span)).toFixed(1);
  const y = (value) => (height * (1 - value / top)).toFixed(1);
  const pointed = state.pointedAt && all.findLast((point) => point.at <= state.pointedAt);
  const shown = pointed || all.at(-1);

  const onpointermove = ({ clientX, currentTarget }) => {
    const box = currentTarget.getBoundingClientRect();
    update({ pointedAt: end - (span * (box.right - clientX)) / box.width });
  };
  const draw = ({ field, ink }, i) => runs(all, field).map((run) => {
    const path = `M${run.map((point) => `${x(point)} ${y(point[field])}`).join('L')}`;
    return h('g', { 'data-ink': ink },
      i === 0 && h('path.area', { d: `${path}V${height}H${x(run[0])}z` }),
      h('path.trace', { d: `${path}h0` }));
  });
  return h('figure.chart',
    h('figcaption', title && h('h3', title), h('ul.legend', lines.map(({ field, label, ink }) =>
      h('li', { 'data-ink': ink }, label, ' ', h('b', shown[field] === undefined ? '–' : format(shown[field])))))),
    h('span.scale', format(top)),
    h('svg', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true', onpointermove, onpointerleave },
      h('path.grid', { d: [0, height / 2, height].map((at) => `M0 ${at}H${width}`).join('') }),
      lines.map(draw).reverse(),
      pointed && h('path.pointer', { d: `M${x(pointed)} 0V${height}` })),
    h('div.times', h('span', `${duration(span)} ago`), h('span', pointed ? clock(pointed.at) : 'now')));
}

const onpointerleave = () => update({ pointedAt: null });

/** Splits points into the stretches that have a value for field. */
function runs(all, field) {
  const found = [];
  all.forEach((point, i) => {
    if (point[field] === undefined) return;
    const previous = all[i - 1];
    if (previous?.[field] === undefined || point.at - previous.at > longestStep) found.push([]);
    found.at(-1).push(point);
  });
  return found;
}

/** A round number with some room above value. */
function roundUp(value) {
  if (value === 0) return 1;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1.2, 1.5, 2, 3, 4, 6, 8, 10, 12].find((step) => step * magnitude >= value * 1.08);
}

// Numbers and times as people read them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const tiny = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });

export const count = (n) => whole.format(n);
export const compact = (n) => (n < 1 ? tiny : short).format(n);
export const perSecond = (n) => `${compact(n)}/s`;
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const clock = (time) => new Date(time).toLocaleTimeString();
export const moment = (time) => new Date(time).toLocaleString();
export const scopeName = ({ downstream, tenant }) => (tenant ? `${downstream} / ${tenant}` : downstream);

// A unit, the next smaller one, the seconds in that, and how many of it make the first.
const units = [['d', 'h', 3600, 24], ['h', 'm', 60, 60], ['m', 's', 1, 60]];

/** Gives milliseconds in their two largest units. */
export function duration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${Math.round(ms / 100) / 10}s`;
  const seconds = ms / 1000;
  if (seconds < 59.5) return `${Math.round(seconds)}s`;
  const [big, small, size, ratio] = units.find(([, , size, ratio]) => Math.round(seconds / size) >= ratio);
  const total = Math.round(seconds / size);
  return `${Math.floor(total / ratio)}${big}${total % ratio ? ` ${total % ratio}${small}` : ''}`;
}

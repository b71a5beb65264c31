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

const units = [['d', 86_400], ['h', 3600], ['m', 60], ['s', 1]];

/** Gives milliseconds in their two largest units. */
export function duration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${Math.round(ms / 100) / 10}s`;
  const seconds = Math.round(ms / 1000);
  const i = units.findIndex(([, size]) => seconds >= size);
  const [[name, size], [nextName, nextSize] = []] = units.slice(i);
  const rest = Math.floor((seconds % size) / nextSize);
  return `${Math.floor(seconds / size)}${name}${rest ? ` ${rest}${nextName}` : ''}`;
}

// What the buttons do. Whatever cannot be undone asks first.

import * as api from './api.js';
import { confirm } from './dialog.js';
import { counted, scopeName } from './format.js';
import { loadJobs, refresh } from './load.js';
import { state, update } from './state.js';

const mayRepeat = 'A call whose outcome is unknown may already have taken effect. Retrying makes it again.';
const isFinal = 'A canceled job is never sent and cannot be retried.';

let noticeTimer;

export function notify(text, tone) {
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(update, tone === 'bad' ? 15_000 : 5_000, { notice: null });
  update({ notice: { text, tone } });
}

async function perform(request, describe) {
  try {
    notify(describe(await request), 'good');
  } catch (problem) {
    notify(problem.count ? `Stopped after ${counted(problem.count, 'job')}: ${problem.message}` : problem.message, 'bad');
  }
  await refresh();
  loadJobs();
}

export const pause = (scope) => perform(api.pause(scope), () => `Paused ${scopeName(scope)}. It still accepts jobs.`);
export const resume = (scope) => perform(api.resume(scope), () => `Resumed ${scopeName(scope)}.`);

export async function retry(job) {
  if (job.state === 'unknown' && !(await confirm(`Retry job ${job.id}?`, mayRepeat, 'Retry job'))) return;
  await perform(api.retry(job), () => `Job ${job.id} is back in line.`);
}

export async function cancel(job) {
  if (!(await confirm(`Cancel job ${job.id}?`, isFinal, 'Cancel job'))) return;
  await perform(api.cancel(job), () => `Canceled job ${job.id}.`);
}

export async function retryAll(scope, jobState) {
  const consequence = jobState === 'unknown' ? mayRepeat : 'Each goes back in line with fresh attempts.';
  if (!(await confirm(`Retry every ${jobState} job of ${scopeName(scope)}?`, consequence, 'Retry all'))) return;
  await perform(api.retryAll(scope, jobState), ({ count }) => `Put ${counted(count, 'job')} back in line.`);
}

export async function cancelAll(scope, jobState) {
  if (!(await confirm(`Cancel every ${jobState} job of ${scopeName(scope)}?`, isFinal, 'Cancel all'))) return;
  await perform(api.cancelAll(scope, jobState), ({ count }) => `Canceled ${counted(count, 'job')}.`);
}
